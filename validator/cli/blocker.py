import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from validator.cli.evidence import json_option
from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, INVALID, USAGE, Failure, show
from validator.cli.spend_source import open_spend_source
from validator.cli.txid import read_txid


def selection_options(function: Callable[..., None]) -> Callable[..., None]:
    number = click.IntRange(0)
    height = click.option(
        "--height", type=number, metavar="H", help="The record at H.  [default: the newest]"
    )
    txid = click.option(
        "--txid", callback=read_txid, metavar="TXID", help="Not a record, but this transaction of block H."
    )
    index = click.option("--input", "index", type=number, metavar="N", help="With --txid.  [default: 0]")
    return height(txid(index(function)))


@click.group()
def command() -> None:
    """See why validation stopped, and turn that into a test."""


@command.command("show")
@selection_options
@common_options
def show_record(settings: Settings, **selection: Any) -> None:
    """Show a blocker record, or the same fields for any stored input."""
    record = _selected(settings, **selection)
    show(record if settings.as_json else record | {"replay": None}, settings.as_json)


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--expect", required=True, type=click.Choice(["valid", "invalid"]), help="Bitcoin Core's verdict."
)
@click.option("--notes", default="", metavar="TEXT", help="What the case teaches, for the ledger.")
@selection_options
@common_options
def fixture(settings: Settings, file: Path, expect: str, notes: str, **selection: Any) -> None:
    """Write a record or a stored input as a fixture that replays without the chain.

    Under fixtures/, with a name that ends in .json, it is a test and a row of the ledger.
    """
    from storage.datadir import write_json
    from validator.evidence.ledger import ledger_row

    if file.exists():
        raise click.UsageError(f"{file} exists already")
    record = _selected(settings, **selection)
    if not record["replay"]:
        raise Failure(f"this {record['failure']} rests on more coins than a fixture can hold", USAGE)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_json(file, record | {"expected": expect, "follower_notes": notes})
    show(ledger_row(file), settings.as_json)


@command.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH..."
)
@json_option
def ledger(paths: tuple[Path, ...], as_json: bool) -> None:
    """Replay fixtures, or folders of them, and list them. Exits 1 if any is still open."""
    from validator.evidence.ledger import fixture_paths, ledger_row
    from validator.evidence.report import as_text

    rows = [ledger_row(path) for path in fixture_paths(paths)]
    if not rows:
        raise Failure("there is no blocker fixture there", USAGE)
    if as_json:
        show({"rows": rows}, as_json)
    else:
        columns = ["fixture", "chain", "height", "expected", "status", "verdict"]
        click.echo(as_text([columns, *([str(row[name]) for name in columns] for row in rows)]))
    sys.exit(DONE if all(row["status"] == "cleared" for row in rows) else INVALID)


def _selected(
    settings: Settings, height: int | None, txid: bytes | None, index: int | None
) -> dict[str, Any]:
    from validator.evidence.blockers import record_paths
    from validator.evidence.documents import read_document

    if txid is not None or index is not None:
        if txid is None or height is None:
            raise click.UsageError("a stored input is named by --height and --txid together")
        return _stored_input(settings, height, txid, index or 0)
    folder = settings.datadir / settings.network.name
    for path in record_paths(folder):
        if height is None or path.name.startswith(f"{height}-"):
            return read_document(path, "blocker")
    raise Failure(
        f"{folder} has no blocker record" + ("" if height is None else f" at height {height}"), USAGE
    )


def _stored_input(settings: Settings, height: int, txid: bytes, index: int) -> dict[str, Any]:
    from validator.evidence.blockers import of_input
    from validator.spends.lookup import stored_spend

    with open_spend_source(settings) as source:
        spend, block_hash = stored_spend(source, txid, height), source.block_hash(height)
    if index >= len(spend.prevouts):
        raise click.BadParameter(f"its last input is {len(spend.prevouts) - 1}", param_hint="--input")
    return of_input(settings.network.name, height, block_hash, spend, index)
