import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, INVALID, USAGE, Failure
from validator.cli.spend_source import Completer

if TYPE_CHECKING:
    from validator.spends.spend import Verdict

_WORDS = {True: "valid", False: "INVALID", None: "undecided"}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--height",
    type=click.IntRange(0),
    metavar="H",
    help="Look for prevouts also among the outputs that the stored block at this height spent.",
)
@common_options
def command(settings: Settings, file: Path, height: int | None) -> None:
    """Judge the transactions in FILE, one a line.

    FILE may be - for standard input, or end in .xz. A line is

    \b
      {"tx": HEX, "prevouts": [{"amount": SATS, "script_pubkey": HEX}, ...]}

    with a prevout or null for each input, and needs no chain. For a line of bare hex, the prevouts are
    looked up among the unspent outputs in the data directory. A bad line is reported and the rest still run.
    """
    from script.curve import Verifier
    from validator.spends.reader import BadLine, UnreadableFile, read_spends
    from validator.spends.spend import judge

    report, verifier = _Report(settings.as_json), Verifier()
    try:
        with Completer(settings, height) as completer:
            for line in read_spends(file):
                if isinstance(line, BadLine):
                    report.bad_line(line.number, line.problem, USAGE)
                    continue
                try:
                    spend = completer.spend(line)
                except Failure as failure:
                    report.bad_line(line.number, failure.message, failure.exit_code)
                    continue
                report.verdict(line.number, judge(spend, verifier))
                if line.prevouts is None and not all(spend.prevouts):
                    hint = "; for a confirmed transaction, give --height" if height is None else ""
                    report.problem(line.number, f"a prevout is spent or not in the chain{hint}", USAGE)
    except UnreadableFile as error:
        raise Failure(str(error), USAGE) from None
    if not report.counts:
        raise Failure(f"{file} holds no transactions", USAGE)
    click.echo(", ".join(f"{count} {word.lower()}" for word, count in report.counts.items()), err=True)
    raise click.exceptions.Exit(report.status)


class _Report:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self.counts: Counter[str] = Counter()
        self.status = DONE

    def verdict(self, number: int, verdict: "Verdict") -> None:
        self.counts[_WORDS[verdict.valid]] += 1
        if verdict.valid is False:
            self.status = max(self.status, INVALID)
        if self._as_json:
            print(json.dumps(verdict.to_json() | {"line": number}), flush=True)
        else:
            print(*_describe(number, verdict), sep="\n", flush=True)

    def bad_line(self, number: int, problem: str, status: int) -> None:
        self.counts["not judged"] += 1
        self.problem(number, problem, status)
        if self._as_json:
            facts = {"txid": None, "valid": None, "error": problem, "line": number}
            print(json.dumps({**facts, "inputs": []}), flush=True)

    def problem(self, number: int, problem: str, status: int) -> None:
        self.status = max(self.status, status)
        click.echo(f"line {number}: {problem}", err=True)


def _describe(number: int, verdict: "Verdict") -> Iterator[str]:
    from script.hashes import to_hex

    yield f"line {number}: {to_hex(verdict.txid)} {_WORDS[verdict.valid]}"
    if verdict.rejection:
        yield f"  {verdict.rejection}"
    for index, (valid, error, detail) in enumerate(verdict.inputs):
        if not valid:
            yield f"  input {index}: {error}: {detail}"
