import logging
import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from validator.cli.options import Settings, checked_range, common_options, range_options
from validator.cli.output import DONE, INVALID, show
from validator.cli.progress import Progress

if TYPE_CHECKING:
    from validator.cli.session import StopRequest
    from validator.node.rpc.remote import RemoteChain

BLOCKS_A_CALL = 50
_COUNTS = ("blocks", "transactions", "inputs")

log = logging.getLogger(__name__)


@click.command()
@range_options
@common_options
def command(settings: Settings, first: int, last: int | None) -> None:
    """Validate a stored range again; change nothing.

    Spent coins come from undo data, so this cannot recheck that a coin existed, nor BIP30. To recheck
    everything, `export` and then `import` into a new data directory.
    """
    from validator.cli.running import running_node
    from validator.cli.session import StopRequest

    started = time.monotonic()
    with StopRequest() as stop, running_node(settings) as node, closing(Progress(first)) as progress:
        if node:
            first, end = checked_range(first, last, node.height)
            found = _through_node(node, first, end, progress, stop)
        else:
            end, found = _here(settings, first, last, progress, stop)
    stop.raise_if_stopped(f"stopped after {found['blocks']} blocks")

    failed = "failure" in found
    facts: dict[str, Any] = {"result": "failed" if failed else "passed", "from": first, "to": end}
    facts |= {name: found[name] for name in _COUNTS} | {"seconds": round(time.monotonic() - started, 2)}
    if failed:
        log.error("failed: %s", found["message"])
        facts["failure"] = found["failure"]
    show(facts, settings.as_json)
    sys.exit(INVALID if failed else DONE)


def _here(
    settings: Settings, first: int, last: int | None, progress: Progress, stop: "StopRequest"
) -> tuple[int, dict[str, Any]]:
    """The last height, and what was found."""
    from validator.chain.rechecking import describe_failure
    from validator.chain.replay import replay
    from validator.chain.tree import Entry
    from validator.cli.session import reading

    with reading(settings, settings.workers) as chain:
        first, end = checked_range(first, last, chain.tip.height)

        def passed(entry: Entry) -> bool:
            progress.update(entry.height, end)
            return stop.keep_going()

        result = replay(chain, first, end, passed)
    found = {name: getattr(result, name) for name in _COUNTS}
    return end, found | (
        describe_failure(result.failed, result.failure) if result.failed and result.failure else {}
    )


def _through_node(
    node: "RemoteChain", first: int, end: int, progress: Progress, stop: "StopRequest"
) -> dict[str, Any]:
    """The node's workers do the work, a few blocks to a call so that there is progress to show."""
    found: dict[str, Any] = dict.fromkeys(_COUNTS, 0)
    for start in range(first, end + 1, BLOCKS_A_CALL):
        reached = min(start + BLOCKS_A_CALL - 1, end)
        part = node.replay(start, reached)
        found = part | {name: found[name] + part[name] for name in _COUNTS}
        progress.update(reached, end)
        if "failure" in found or not stop.keep_going():
            break
    return found
