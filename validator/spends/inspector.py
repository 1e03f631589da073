"""Goes to what fails in a transaction, and traces and diagnoses it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from script.errors import ScriptError, ScriptErrorCode
from script.flags import LOW_S
from script.machine import Machine
from script.sighash import SignatureHasher
from script.trace import Trace, trace_input
from script.transaction import witness_size
from script.verify import verify_input
from validator.spends.diagnosis import Diagnosis, diagnose
from validator.spends.inquiry import Report
from validator.spends.records import Hints
from validator.spends.shape import shape_fault
from validator.spends.spend import judge

MAX_DIAGNOSED = 10  # inputs of one transaction
_LONG_WITNESS = 200_000


class Inspection(NamedTuple):
    report: Report
    input_index: int
    trace: Trace
    diagnosis: Diagnosis | None


class Inspector:
    """Give its `verify` to whatever judges the transaction, and a long script runs once, not twice."""

    def __init__(self, keep: range = range(0), stack_items: int = 0, hints: Hints = Hints()) -> None:  # noqa: B008
        self._keep, self._stack_items, self._hints = keep, stack_items, hints
        self._long: tuple[tuple[object, ...], Trace] | None = None

    def verify(self, machine: Machine, hasher: SignatureHasher, index: int) -> None:
        if witness_size(hasher.tx.witnesses[index]) < _LONG_WITNESS:
            verify_input(machine, hasher, index)
        elif error := self._trace(hasher, index, machine.flags).error:
            raise ScriptError(error)

    def _trace(self, hasher: SignatureHasher, index: int, flags: int) -> Trace:
        key = (hasher.tx.wtxid, hasher.amounts, hasher.scripts, hasher.complete, index, flags)
        if self._long is None or self._long[0] != key:
            self._long = key, trace_input(hasher, index, flags, self._keep, self._stack_items)
        return self._long[1]

    def inspect(self, report: Report, index: int) -> Inspection:
        """Raises PrevoutsMissing if a taproot signature covers an output that is not known."""
        spend = report.spend
        trace = self._trace(spend.hasher(), index, spend.flags)
        diagnosis = diagnose(spend, index, trace, report.line.hints.joined(self._hints))
        has_cause = diagnosis and diagnosis.causes
        if trace.error and not has_cause and (fault := shape_fault(spend, index, trace)):
            diagnosis = Diagnosis([], hint=fault)
        return Inspection(report, index, trace, diagnosis)

    def diagnoses(self, report: Report) -> dict[int, Diagnosis]:
        """By input, for the first few that fail."""
        failing = islice(failing_inputs(report), MAX_DIAGNOSED)
        return {index: found for index in failing if (found := self.inspect(report, index).diagnosis)}

    def with_relay_advice(self, report: Report) -> Report:
        """A high S is the one mistake in signing that only relay refuses."""
        relay = report.relay
        if not (relay and relay.reason and ScriptErrorCode.SIG_HIGH_S.value in relay.reason):
            return report
        strict = replace(report.spend, flags=report.spend.flags | LOW_S)
        found = self.diagnoses(report._replace(spend=strict, verdict=judge(strict)))
        texts = [
            f"Input {n}: {c.text}" for n, each in found.items() for c in each.causes if c.code == "high-s"
        ]
        return report._replace(relay=relay._replace(advice=" ".join(texts)))


def failing_inputs(report: Report) -> Iterator[int]:
    return (index for index, verdict in enumerate(report.verdict.inputs) if verdict.valid is False)


def input_to_show(report: Report) -> int:
    """The first that fails; or else the one that a broken rule blames; or else the first that can be run."""
    rejection = report.verdict.rejection
    blamed = [] if rejection is None or rejection.input_index is None else [rejection.input_index]
    passing = [index for index, verdict in enumerate(report.verdict.inputs) if verdict.valid]
    return [*failing_inputs(report), *blamed, *passing, 0][0]
