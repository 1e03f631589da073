import csv
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import click

from validator.cli.options import Settings, checked_range, common_options, range_options

if TYPE_CHECKING:
    from validator.chain.figures import Row


@click.command()
@range_options
@common_options
def command(settings: Settings, first: int, last: int | None) -> None:
    """Print a row of figures for each block.

    Sizes, fees, and inputs and outputs by script type, as CSV, or with --json as JSON Lines. Amounts are in
    satoshis. It also works beside `run`.
    """
    from validator.chain.figures import block_figures
    from validator.cli.running import running_node
    from validator.cli.session import reading

    with running_node(settings) as node, ExitStack() as stack:
        if node:
            first, last = checked_range(first, last, node.height)
            rows = node.figures(range(first, last + 1))
        else:
            chain = stack.enter_context(reading(settings, settings.workers))
            first, last = checked_range(first, last, chain.tip.height)
            chain.height_limit = chain.tip.height
            rows = block_figures(chain, chain.active[first : last + 1])
        if not sys.stdout.isatty():
            rows = _with_progress(rows, first, last)
        if settings.as_json:
            sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            _write_csv(rows)
        sys.stdout.flush()


def _with_progress(rows: Iterable["Row"], first: int, last: int) -> Iterator["Row"]:
    from validator.cli.progress import Progress

    with closing(Progress(first)) as progress:
        for height, row in enumerate(rows, first):
            progress.update(height, last)
            yield row


def _write_csv(rows: Iterable["Row"]) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(row)
        writer.writerow((row | {"coinbase_text": _as_text(str(row["coinbase_text"]))}).values())


def _as_text(text: str) -> str:
    """A miner chose this. Behind an apostrophe, a spreadsheet takes it for no formula, number or date.

    Where the list separator is a semicolon, one would begin a new cell, whatever the quotes.
    """
    return text and "'" + text.replace(";", r"\x3b")
