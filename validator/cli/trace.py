import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli.options import Settings, reading_options
from validator.cli.output import DONE, INVALID, USAGE, Failure, to_json
from validator.cli.spend_source import ChainAtHand, spend_options
from validator.cli.txid import read_txid

if TYPE_CHECKING:
    from validator.spends.inquiry import Inquiry, Report
    from validator.spends.inspector import Inspection, Inspector
    from validator.spends.records import Record

MAX_STEPS = 100_000
MAX_ITEMS_SHOWN = 2_000_000  # steps times stack items

_COUNT = click.IntRange(0)


@click.command()
@click.argument("file", required=False)
@click.option("--txid", callback=read_txid, metavar="TXID", help="The transaction, in FILE or in the chain.")
@click.option("--line", "number", type=click.IntRange(1), metavar="N", help="The line of FILE.")
@click.option("--input", "index", type=_COUNT, metavar="N", help="[default: the first that fails, or 0]")
@click.option("--from-step", type=_COUNT, default=0, metavar="N", help="The first step to show.")
@click.option(
    "--steps",
    type=click.IntRange(0, MAX_STEPS),
    default=1000,
    show_default=True,
    metavar="N",
    help="How many to show. The last 20 are always shown too.",
)
@click.option(
    "--stack-items",
    type=click.IntRange(0, 1000),
    default=8,
    show_default=True,
    metavar="N",
    help="How much of each stack to show, from the top.",
)
@click.option(
    "--html",
    is_flag=False,
    flag_value="-",
    metavar="[PAGE]",
    help="Write a page that steps through the spend, to PAGE or to standard output.",
)
@spend_options
@reading_options
def command(
    settings: Settings,
    file: str | None,
    txid: bytes | None,
    number: int | None,
    index: int | None,
    from_step: int,
    steps: int,
    stack_items: int,
    html: str | None,
    height: int | None,
    no_chain: bool,
    internal_keys: tuple[bytes, ...],
    merkle_roots: tuple[bytes, ...],
) -> None:
    """Show what fails in a transaction, step by step.

    FILE is as for verify-tx, and its first line is used unless --txid or --line names another. Without FILE,
    --txid is looked for in the pool, the txid index and the block at --height.
    """
    from validator.spends.inquiry import Inquiry
    from validator.spends.inspector import Inspector
    from validator.spends.reader import UnreadableFile, read_argument
    from validator.spends.records import BadLine, Hints, place_of

    if steps * stack_items > MAX_ITEMS_SHOWN:
        raise click.UsageError(f"--steps times --stack-items may be {MAX_ITEMS_SHOWN:,} at most")
    if file is None and txid is None and html not in (None, "-"):  # trace --html FILE
        file, html = html, "-"
    if file is None and (txid is None or number):
        raise click.UsageError("give FILE, or --txid")
    if html == "-" and settings.as_json:
        raise click.UsageError("--html and --json cannot both go to standard output; give --html PAGE")

    inspector = Inspector(
        range(from_step, from_step + steps), stack_items, Hints(internal_keys, merkle_roots)
    )
    records: Iterator[Record] = iter([BadLine(0, "", {}, txid=txid)]) if file is None else read_argument(file)
    try:
        with ChainAtHand(settings, not no_chain, height) as chain:
            inquiry = Inquiry(records, lambda: chain.source, height, inspector.verify)
            report = _chosen(inquiry, chain, txid, number)
            if report is None:
                wanted = " with that txid" * bool(txid) + f" on line {number}" * bool(number)
                raise Failure(f"{(file or '')[:200]} holds no transaction{wanted}", USAGE)
            where = "give it, or --height" if chain.source else f"give it, as {chain.absence.message}"
    except UnreadableFile as error:
        raise Failure(str(error), USAGE) from None
    if report.warning:
        click.echo(f"{place_of(report.line)}: {report.warning}", err=True)
    inspection = _inspect(inspector, inspector.with_relay_advice(report), index, where)
    _show(inspection, html, settings.as_json)
    if inspection.trace.error or report.verdict.valid is False:
        raise click.exceptions.Exit(INVALID)
    # Only our own form can say that a prevout is unknown on purpose.
    is_settled = report.verdict.valid or report.line.fields.get("prevouts")
    raise click.exceptions.Exit(DONE if is_settled else USAGE)


def _chosen(
    inquiry: "Inquiry", chain: ChainAtHand, txid: bytes | None, number: int | None
) -> "Report | None":
    """Of an array or a block: the first transaction that fails, or else the first that can be traced."""
    from validator.spends.records import Line, place_of

    best: Report | None = None
    for record in inquiry:
        if best and record.number != best.line.number:
            break
        own_txid = record.tx.txid if isinstance(record, Line) else record.txid
        if number not in (None, record.number) or (txid and own_txid and own_txid != txid):
            continue
        try:
            line = chain.transaction_of(record, inquiry)
        except Failure as failure:
            message = f"{place_of(record)}: {failure.message}" if record.number else failure.message
            if own_txid or number or not txid:
                raise Failure(message, failure.exit_code) from None
            click.echo(message, err=True)
            continue
        report = inquiry.report(line)
        if txid or line.item is None or report.verdict.valid is False:
            return report
        if best is None or (report.verdict.valid and (best.line.tx.is_coinbase or not best.verdict.valid)):
            best = report
    return best


def _inspect(inspector: "Inspector", report: "Report", index: int | None, advice: str) -> "Inspection":
    from script.errors import PrevoutsMissing
    from script.transaction import format_outpoint
    from validator.spends.inspector import input_to_show
    from validator.spends.spend import NOT_RUN

    tx, rejection = report.spend.tx, report.verdict.rejection
    if index is not None and index >= len(tx.outpoints):
        raise Failure(f"there is no input {index}: the transaction has {len(tx.outpoints)}, from 0", USAGE)
    index = input_to_show(report) if index is None else index
    if rejection and (
        not tx.outpoints or report.verdict.inputs[index] is NOT_RUN or not report.spend.prevouts[index]
    ):
        raise Failure(f"the transaction is INVALID, with no script to trace: {rejection}", INVALID)
    if tx.is_coinbase:
        raise Failure("this is a coinbase, which spends nothing, so there is no script to trace", USAGE)
    if report.spend.prevouts[index] is None:
        spent = format_outpoint(tx.outpoints[index])
        raise Failure(f"input {index} spends {spent}, which is not known; {advice}", USAGE)
    try:
        return inspector.inspect(report, index)
    except PrevoutsMissing:
        raise Failure(
            f"the taproot signature of input {index} covers every prevout; give all", USAGE
        ) from None


def _show(inspection: "Inspection", html: str | None, as_json: bool) -> None:
    from validator.spends.trace_view import TraceText, conclusion, trace_json

    if html:
        from validator.spends.pages import DOCTYPE, trace_page

        page = trace_page(inspection).encode()
        if html == "-":
            click.echo(page, nl=False)
            return
        if (path := Path(html).expanduser()).is_file() and path.stat().st_size:
            with path.open("rb") as old:
                if old.read(len(DOCTYPE)).lower() != DOCTYPE:  # most likely the input, put after --html
                    raise Failure(f"{path} exists and is not a page, so it is left as it is", USAGE)
        path.write_bytes(page)
    if as_json:
        click.echo(to_json(trace_json(inspection)))
    else:
        click.echo(conclusion(inspection) if html else "\n".join(TraceText(_width()).lines(inspection)))


def _width() -> int | None:
    """Of the terminal, even if the output goes there through a pager."""
    if (columns := os.environ.get("COLUMNS", "")).isdecimal():
        return int(columns) or None
    for descriptor in (1, 2):
        with suppress(OSError):
            return os.get_terminal_size(descriptor).columns or None
    return None
