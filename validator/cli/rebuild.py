import logging
import time
from contextlib import ExitStack, closing

import click

from validator.cli.options import Settings, common_options
from validator.cli.output import ENVIRONMENT, Failure, show

log = logging.getLogger(__name__)


@click.command()
@common_options
def command(settings: Settings) -> None:
    """Rebuild a damaged data directory from its blocks.

    Makes the coins, the undo data and the block index again, in place, validating every stored block. The
    block files are left as they are. It is safe to interrupt, and the same command resumes. Opens no socket.
    """
    from validator.chain.chain import Chain
    from validator.chain.events import Connected, Event
    from validator.chain.rebuilding import rebuild
    from validator.cli.progress import Progress
    from validator.cli.session import StopRequest

    started = time.monotonic()
    with StopRequest() as stop, ExitStack() as stack:

        def show_progress(chain: Chain) -> None:
            progress = stack.enter_context(closing(Progress(chain.tip.height)))

            def hear(event: Event) -> None:
                if isinstance(event, Connected):
                    progress.update(event.entry.height, chain.view.best_header.height)

            chain.subscribe(hear)

        result = rebuild(
            settings.datadir,
            settings.network,
            settings.workers,
            settings.dbcache,
            stop.keep_going,
            show_progress,
        )
    if not result.finished:
        stop.raise_if_stopped(f"stopped at height {result.height}; the same command resumes")
    for problem in result.problems:
        log.warning("%s", problem)
    if result.shortfall:
        raise Failure(
            f"rebuilt up to height {result.height}, but {result.shortfall}. "
            "The directory is sound again, and `sync` or `import` brings the rest",
            ENVIRONMENT,
        )
    facts = {name: getattr(result, name) for name in ("height", "bestblock", "txouts", "blocks_read")}
    show(facts | {"seconds": round(time.monotonic() - started, 2)}, settings.as_json)
