"""Puts each case to both sides, counts the comparisons, and shrinks a disagreement into a fixture."""

import json
import random
from collections import Counter
from pathlib import Path

import pbk

from script import flags
from script.batch import MIN_BATCH, BatchVerifier
from script.hashes import sha256
from script.machine import Machine
from script.sighash import SignatureHasher
from script.templates import OutputType, solve
from script.transaction import Transaction
from tests.differential import encodings, spends
from tests.differential.tape import Tape
from tests.differential.targets import UNREADABLE, BlockBytes, Spending, to_json
from tests.support.scripts import outcome
from validator.interop import kernel as mirror

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures" / "differential"
TAPE_SIZE = 512

_GENERATORS = [spends.spending, encodings.transaction, encodings.block, spends.spending]


class Disagreement(AssertionError):
    pass


def case_from(data):
    tape = Tape(data)
    return tape.pick(_GENERATORS)(tape)


def tapes(seed):
    source = random.Random(f"differential {seed}")
    while True:
        yield source.randbytes(TAPE_SIZE)


def compare(case):
    """The answers, if both sides give the same."""
    theirs, ours = case.answers(pbk), case.answers(mirror)
    if theirs != ours:
        question = next(question for question in theirs if theirs[question] != ours.get(question))
        told = f"{question}: the kernel says {theirs[question]}, we say {ours.get(question)}"
        raise Disagreement(f"{told}\n{json.dumps(to_json(case))}")
    return theirs


class Run:
    """Compares cases and keeps the score. Each input also takes the node's own path, with batched checks."""

    def __init__(self):
        self.comparisons, self.cases, self.accepted = Counter(), Counter(), Counter()
        self.outcomes = Counter()  # of the inputs, under all flags
        self.full_batches = 0
        self._batch = BatchVerifier()
        self._machine = Machine(flags.CONSENSUS, self._batch)
        self._spare = Machine(flags.CONSENSUS, BatchVerifier())
        self._deferred = []
        self._forgeries = {}  # the latest of each kind, or the many of taproot would hide those of ECDSA

    def add(self, case):
        answers = compare(case)
        if isinstance(case, Spending):
            target = "scripts"
            tx = Transaction.parse(case.data)
            hasher = SignatureHasher(tx, *zip(*case.prevouts, strict=True))
            accepted = [answers[index, flags.CONSENSUS] for index in range(len(case.prevouts))]
            for index, valid in enumerate(accepted):
                self._run_batched(hasher, index, valid, case)
            self.comparisons["batched"] += len(accepted)
        elif isinstance(case, BlockBytes):
            target, accepted = "blocks", [answers.get(("check", 3)) == "VALID"]
        else:
            target, accepted = "transactions", [answers is not UNREADABLE]
        self.comparisons[target] += len(answers)
        self.cases[target] += len(accepted)
        self.accepted[target] += sum(accepted)

    def _run_batched(self, hasher, index, valid, case):
        """The two machines live as long as the run, so each input meets what earlier failures left behind."""
        pending = self._batch.pending
        result = outcome(hasher, index, machine=self._machine if valid else self._spare)
        if not valid and not self._spare.verifier.settle():
            result = "deferred check"
            is_taproot = solve(hasher.scripts[index]).type is OutputType.WITNESS_V1_TAPROOT
            self._forgeries[is_taproot] = hasher, index
        if valid != (result == "OK"):
            raise Disagreement(f"input {index} with batched checks: {result}\n{json.dumps(to_json(case))}")
        self.outcomes[result] += 1
        if self._batch.pending > pending:
            self._deferred.append((hasher, index))
        if self._batch.pending >= MIN_BATCH:
            self.settle()

    def settle(self):
        """The batch must pass, then fail once it holds an input whose deferred check the kernel rejects."""
        inputs, self._deferred = self._deferred, []
        self.full_batches += self._batch.pending >= MIN_BATCH
        if not self._batch.settle():
            raise Disagreement("a valid batch failed")
        place = self.comparisons.total() % (len(inputs) + 1)
        for forgery in self._forgeries.values():
            spoilt = [*inputs[:place], forgery, *inputs[place:]]
            # An ECDSA forgery is refused at once if this verifier has not seen its key.
            results = {outcome(hasher, index, machine=self._machine) for hasher, index in spoilt}
            if self._batch.settle() and results == {"OK"}:
                raise Disagreement("a batch passed with a forgery")

    def summary(self):
        lines = [f"{self.comparisons.total():,} comparisons, no disagreement"]
        for target, count in sorted(self.cases.items()):
            share = self.accepted[target] / count
            lines.append(f"  {target}: {self.comparisons[target]:,} on {count:,} cases, {share:.1%} accepted")
        batches = f"{self.full_batches} full batches, each with and without a forgery"
        return "\n".join([*lines, f"  batched: {self.comparisons['batched']:,} inputs, {batches}"])


def fails(data):
    """A crash of ours is a finding too."""
    try:
        run = Run()
        run.add(case_from(data))
        run.settle()
    except Exception:
        return True
    return False


def shrink(data, fails=fails):
    """A shorter and plainer tape that still fails: pieces are cut out or zeroed, in ever smaller sizes."""
    before = None
    while data != before:
        before = data
        for size in (256, 64, 16, 4, 2, 1):
            for pos in reversed(range(0, len(data), size)):
                head, piece, tail = data[:pos], data[pos : pos + size], data[pos + size :]
                tries = (head + tail, head + bytes(len(piece)) + tail)
                data = next((tried for tried in tries if tried != data and fails(tried)), data)
    return data


def keep_finding(data, folder=FIXTURES / "findings"):
    """Writes the shrunk case itself, which means the same whatever becomes of the generators."""
    text = json.dumps(to_json(case_from(shrink(data) if fails(data) else data))) + "\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{sha256(text.encode())[:6].hex()}.json"
    path.write_text(text)
    return path
