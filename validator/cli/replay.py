import logging
import sys
import time
from contextlib import closing
from typing import Any

import click

from validator.cli.options import Settings, checked_range, common_options, range_options
from validator.cli.output import DONE, INVALID, show

log = logging.getLogger(__name__)


@click.command()
@range_options
@common_options
def command(settings: Settings, first: int, last: int | None) -> None:
    """Validate a stored range again; change nothing.

    Spent coins come from undo data, so this cannot recheck that a coin existed, nor BIP30. To recheck
    everything, `export` and then `import` into a new data directory.
    """
    from script.hashes import to_hex
    from validator.chain.replay import replay
    from validator.chain.tree import Entry
    from validator.cli.progress import Progress
    from validator.cli.session import StopRequest, reading
    from validator.consensus.rejection import Rejection

    started = time.monotonic()
    with (
        StopRequest() as stop,
        reading(settings, settings.workers) as chain,
        closing(Progress(first)) as progress,
    ):
        first, end = checked_range(first, last, chain.tip.height)

        def passed(entry: Entry) -> bool:
            progress.update(entry.height, end)
            return stop.keep_going()

        result = replay(chain, first, end, passed)
    stop.raise_if_stopped(f"stopped after {result.blocks} blocks")

    facts: dict[str, Any] = {
        "result": "failed" if result.failed else "passed",
        "from": first,
        "to": end,
        "blocks": result.blocks,
        "transactions": result.transactions,
        "inputs": result.inputs,
        "seconds": round(time.monotonic() - started, 2),
    }
    if result.failed:
        log.error("failed: %s", result.failure)
        where = {"height": result.failed.height, "block_hash": to_hex(result.failed.hash)}
        damage = where | {"reason": "damaged", "detail": str(result.failure)}
        facts["failure"] = result.failure.to_json() if isinstance(result.failure, Rejection) else damage
    show(facts, settings.as_json)
    sys.exit(INVALID if result.failed else DONE)
