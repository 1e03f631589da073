from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, INVALID, USAGE, Failure, to_json
from validator.cli.spend_source import Completer, open_spend_source
from validator.cli.txid import read_txid

if TYPE_CHECKING:
    from validator.spends.spend import Spend

MAX_STEPS = 100_000
MAX_ITEMS_SHOWN = 2_000_000  # steps times stack items

_COUNT = click.IntRange(0)


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--txid", callback=read_txid, metavar="TXID", help="The transaction, in FILE or the stored block."
)
@click.option("--line", "number", type=click.IntRange(1), metavar="N", help="The line of FILE.")
@click.option("--height", type=_COUNT, metavar="H", help="The stored block that holds the transaction.")
@click.option("--input", "index", type=_COUNT, default=0, show_default=True, metavar="N")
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
@common_options
def command(
    settings: Settings,
    file: Path | None,
    txid: bytes | None,
    number: int | None,
    height: int | None,
    index: int,
    from_step: int,
    steps: int,
    stack_items: int,
) -> None:
    """Show one input's scripts step by step.

    The transaction is a line of FILE as for verify-tx (the first, unless --txid or --line names another), or
    else --txid in the stored block at --height.
    """
    from script.errors import PrevoutsMissing
    from script.hashes import to_hex
    from script.trace import trace_input
    from script.transaction import format_outpoint
    from validator.spends.trace_view import trace_json, trace_table

    if steps * stack_items > MAX_ITEMS_SHOWN:
        raise click.UsageError(f"--steps times --stack-items may be {MAX_ITEMS_SHOWN:,} at most")
    if file:
        spend = _from_file(settings, file, txid, number, height)
    elif txid and height is not None and number is None:
        spend = _from_chain(settings, txid, height)
    else:
        raise click.UsageError("give FILE, or --txid and --height")

    tx = spend.tx
    if index >= len(tx.outpoints):
        raise Failure(f"there is no input {index}: the transaction has {len(tx.outpoints)}, from 0", USAGE)
    spent, prevout = format_outpoint(tx.outpoints[index]), spend.prevouts[index]
    if prevout is None:
        raise Failure(f"input {index} spends {spent}, which is not known; give it, or --height", USAGE)
    try:
        trace = trace_input(
            spend.hasher(), index, spend.flags, range(from_step, from_step + steps), stack_items
        )
    except PrevoutsMissing:
        raise Failure(
            f"the taproot signature of input {index} covers every prevout; give all", USAGE
        ) from None

    if settings.as_json:
        facts = {"txid": to_hex(tx.txid), "input": index, "spends": spent, "amount": prevout.amount}
        click.echo(to_json(facts | {"script_pubkey": prevout.script_pubkey.hex()} | trace_json(trace)))
    else:
        click.echo(f"input {index} of {to_hex(tx.txid)}\nspends {spent} ({prevout.amount} sat)\n")
        click.echo("\n".join(trace_table(trace)))
    raise click.exceptions.Exit(INVALID if trace.error else DONE)


def _from_file(
    settings: Settings, file: Path, txid: bytes | None, number: int | None, height: int | None
) -> "Spend":
    from validator.spends.reader import BadLine, UnreadableFile, read_spends

    try:
        for line in read_spends(file):
            if number not in (None, line.number):
                continue
            if isinstance(line, BadLine):
                if number or not txid:
                    raise Failure(f"line {line.number}: {line.problem}", USAGE)
                click.echo(f"line {line.number}: {line.problem}", err=True)
            elif txid in (None, line.tx.txid):
                with Completer(settings, height) as completer:
                    return completer.spend(line)
    except UnreadableFile as error:
        raise Failure(str(error), USAGE) from None
    wanted = " with that txid" * bool(txid) + f" on line {number}" * bool(number)
    raise Failure(f"{file} holds no transaction{wanted}", USAGE)


def _from_chain(settings: Settings, txid: bytes, height: int) -> "Spend":
    from validator.spends.lookup import stored_spend

    with open_spend_source(settings) as source:
        return stored_spend(source, txid, height)
