import json
import os
import sys
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

import click

from script.hashes import to_hex
from validator.cli.options import Settings, reading_options
from validator.cli.output import DONE, INVALID, USAGE, Failure
from validator.cli.spend_source import ChainAtHand, spend_options
from validator.spends.records import Hints, Record, place_of

if TYPE_CHECKING:
    from validator.spends.diagnosis import Diagnosis
    from validator.spends.inquiry import Report
    from validator.spends.inspector import Inspector

_WITHOUT_A_CHAIN = "Without a chain, give its final PSBT, or add its parents' hex on lines of their own."


@click.command()
@click.argument("file")
@spend_options
@reading_options
def command(
    settings: Settings,
    file: str,
    height: int | None,
    no_chain: bool,
    internal_keys: tuple[bytes, ...],
    merkle_roots: tuple[bytes, ...],
) -> None:
    """Judge the transactions in FILE.

    FILE may end in .xz, be - for standard input, or be the text itself. It holds transactions or blocks as
    hex or bytes, final PSBTs, Core's or Esplora's JSON, txids, or lines of

    \b
      {"tx": HEX, "prevouts": [{"amount": SATS, "script_pubkey": HEX}, ...]}

    With a chain in the data directory, it also says whether the next block could hold each one, and whether
    Core would relay it. A bad line is reported and the rest still run.
    """
    from validator.spends.inquiry import Inquiry
    from validator.spends.reader import UnreadableFile, read_argument

    printer = _Printer(settings.as_json, Hints(internal_keys, merkle_roots), os.path.isfile(file))
    try:
        with ChainAtHand(settings, not no_chain, height) as chain:
            inquiry = Inquiry(read_argument(file), lambda: chain.source, height)
            for record in inquiry:
                try:
                    line = chain.transaction_of(record, inquiry)
                except Failure as failure:
                    printer.bad_line(record, failure.message, failure.exit_code)
                    continue
                report = inquiry.report(line)
                # Only our own form can say that a prevout is unknown on purpose.
                if all(report.spend.prevouts) or line.tx.is_coinbase or line.fields.get("prevouts"):
                    printer.report(report)
                elif chain.source:
                    printer.report(report)
                    hint = "; for a confirmed transaction, give --height" if height is None else ""
                    printer.problem(line, f"a prevout is spent or not in the chain{hint}", USAGE)
                elif any(report.spend.prevouts) or report.verdict.rejection or line.item is not None:
                    printer.report(report)
                    problem = f"some prevouts are not given, and {chain.absence.message}"
                    printer.problem(line, problem, chain.absence.exit_code)
                else:
                    problem = f"no prevouts are given, and {chain.absence.message.rstrip('.')}"
                    printer.bad_line(line, f"{problem}. {_WITHOUT_A_CHAIN}", chain.absence.exit_code)
    except UnreadableFile as error:
        raise Failure(str(error), USAGE) from None
    if not printer.counts:
        raise Failure(f"{file} holds no transactions", USAGE)
    printer.finish()
    raise click.exceptions.Exit(printer.status)


class _Printer:
    def __init__(self, as_json: bool, hints: Hints, is_batch: bool) -> None:
        from validator.spends import wording

        self._as_json, self._hints, self._wording = as_json, hints, wording
        self._is_batch = is_batch  # otherwise, whoever writes the input may be waiting for each answer
        self._encode = json.JSONEncoder(check_circular=False).encode
        self._said: set[str] = set()  # of the present record
        self._said_at = 0
        self._left_unchecked = False
        self.counts: Counter[str] = Counter()
        self.status = DONE

    @cached_property
    def _inspector(self) -> "Inspector":
        from validator.spends.inspector import Inspector

        return Inspector(hints=self._hints)

    def report(self, report: "Report") -> None:
        line, valid = report.line, report.verdict.valid
        self.counts[self._wording.WORDS[valid]] += 1
        diagnoses = {}
        if valid is False:
            self.status = max(self.status, INVALID)
            diagnoses = self._inspector.diagnoses(report)
        elif report.unchecked:
            self._left_unchecked = True
        if report.relay and not report.relay.allowed:
            report = self._inspector.with_relay_advice(report)
        if self._as_json:
            facts = report.verdict.to_json()
            for index, diagnosis in diagnoses.items():
                facts["inputs"][index]["diagnosis"] = diagnosis.to_json()
            facts |= {"line": line.number, "item": line.item} | self._wording.chain_facts(report)
            self._write(self._encode(facts))
        else:
            self._write("\n  ".join(self._describe(report, diagnoses)))
        if report.warning:
            self.problem(line, report.warning, DONE)

    def _describe(self, report: "Report", diagnoses: "dict[int, Diagnosis]") -> list[str]:
        verdict = report.verdict
        wording = self._wording
        word = (
            wording.ONLY_AS_GIVEN if wording.is_valid_only_as_given(report) else wording.WORDS[verdict.valid]
        )
        lines = [f"{place_of(report.line)}: {to_hex(verdict.txid)} {word}"]
        if verdict.rejection and not (
            report.next_block and report.next_block.reason == verdict.rejection.reason
        ):
            lines.append(str(verdict.rejection))
        for index, (valid, error, detail) in enumerate(verdict.inputs):
            if not valid:
                lines.append(f"input {index}: {error}: {detail}")
            if index in diagnoses:
                causes, message, hint = diagnoses[index]
                if message and not causes:
                    lines.append(f"  {wording.NO_CAUSE} `trace --input {index}` shows what it must sign.")
                lines += [f"  {text}" for text in (*(cause.text for cause in causes), hint) if text]
        return [*lines, *self._wording.chain_lines(report)]

    def bad_line(self, record: Record, problem: str, status: int) -> None:
        self.counts["not judged"] += 1
        self.problem(record, problem, status)
        if self._as_json:
            facts = {
                "txid": None,
                "valid": None,
                "error": problem,
                "line": record.number,
                "item": record.item,
            }
            self._write(self._encode({**facts, "inputs": []}))

    def problem(self, record: Record, problem: str, status: int) -> None:
        """What many transactions of one block or array share is said of the first alone."""
        self.status = max(self.status, status)
        if self._said_at != record.number:
            self._said_at, self._said = record.number, set()
        if problem not in self._said:
            self._said.add(problem)
            sys.stdout.flush()
            click.echo(f"{place_of(record)}: {problem}", err=True)

    def finish(self) -> None:
        if self._left_unchecked and not self._as_json:
            self._write(self._wording.NOT_CHECKED)
        sys.stdout.flush()
        click.echo(", ".join(f"{count} {word.lower()}" for word, count in self.counts.items()), err=True)

    def _write(self, text: str) -> None:
        sys.stdout.write(text + "\n")
        if not self._is_batch:
            sys.stdout.flush()
