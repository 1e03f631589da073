import logging
import sys
import time
from pathlib import Path

import click

from validator.cli.indexing import index_options, keeping_indexes
from validator.cli.options import Settings, common_options, to_height_option
from validator.cli.output import DONE, INVALID, USAGE, show

log = logging.getLogger(__name__)


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH..."
)
@to_height_option
@index_options
@common_options
def command(settings: Settings, paths: tuple[Path, ...], to_height: int | None, **indexes: bool) -> None:
    """Validate block files or a Core blocks folder.

    Files are in Core's framing, plain or compressed. Goes on past an invalid block, ends on the valid chain
    with most work, and then exits 1. Opens no socket.
    """
    from validator.chain.importing import import_blocks
    from validator.cli.session import StopRequest, writing

    started = time.monotonic()
    with StopRequest() as stop, writing(settings, to_height) as session:
        session.status.publish(sync_status="blocks_syncing")
        with keeping_indexes(session.chain, indexes, stop.keep_going):
            result = import_blocks(session.chain, paths, stop.keep_going)
        session.status.publish(sync_status="blocks_idle")
    for rejection in result.header_rejections:
        log.warning("rejected: %s", rejection)
    for message in result.notes + result.faults:
        log.warning("%s", message)
    stop.raise_if_stopped(f"stopped at height {session.chain.tip.height}; the same command resumes")

    facts = session.tip_facts() | {
        "blocks_read": result.blocks_read,
        "rejected": len(result.rejections),
        "seconds": round(time.monotonic() - started, 2),
    }
    if settings.as_json:
        facts |= {"rejections": [r.to_json() for r in result.rejections], "faults": result.faults}
    show(facts, settings.as_json)
    sys.exit(INVALID if result.rejections else USAGE if result.faults else DONE)
