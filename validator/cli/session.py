"""Opening the chain for a command."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from script.hashes import to_hex
from storage.datadir import Datadir
from validator.chain.chain import Chain
from validator.chain.events import Connected, Event, FoundDamaged, Rejected
from validator.chain.status import StatusPublisher
from validator.cli.options import Settings
from validator.cli.output import USAGE, Failure
from validator.cli.progress import Progress

if TYPE_CHECKING:
    from validator.node.settings import NodeSettings

log = logging.getLogger(__name__)


class OpenChain(NamedTuple):
    """A chain that a command is extending, and the publisher of its status."""

    chain: Chain
    status: StatusPublisher

    def tip_facts(self) -> dict[str, Any]:
        tip = self.chain.tip
        return {"height": tip.height, "bestblock": to_hex(tip.hash), "txouts": self.chain.coin_count}


@contextmanager
def writing(settings: "Settings | NodeSettings", to_height: int | None = None) -> Iterator[OpenChain]:
    """The chain, for a command that extends it: with progress, rejections logged and its status published."""
    with Chain(settings.datadir, settings.network, settings.workers, settings.dbcache) as chain:
        chain.height_limit = to_height
        for loss in chain.store.losses(chain.active):
            log.warning("%s", loss)
        status = StatusPublisher(chain)
        status.publish(sync_status="starting", last_error=None)
        try:
            with closing(Progress(chain.tip.height)) as progress:
                chain.listeners.append(lambda event: _report(event, chain, progress))
                yield OpenChain(chain, status)
                chain.save()
        except Exception as error:
            status.facts |= {"sync_status": "error", "last_error": str(error)}
            raise
        finally:
            if status.current()["current_blocker"]:
                status.facts["sync_status"] = "blocks_blocked"
            status.publish(runtime_status="stopped", active_writer_pid=None, lock_status="unlocked")


@contextmanager
def reading(settings: Settings, workers: int = 0) -> Iterator[Chain]:
    """A chain that already exists, for a command that leaves it as it is."""
    datadir = Datadir(settings.datadir, settings.network.name)
    if datadir.read_marker() is None:
        advice = f". {others}" if (others := settings.other_networks) else "; run `sync` or `import` first"
        raise Failure(f"there is no chain in {datadir.path}{advice}", USAGE)
    with Chain(settings.datadir, settings.network, workers) as chain:
        yield chain


def _report(event: Event, chain: Chain, progress: Progress) -> None:
    if isinstance(event, Connected):
        best, limit = chain.tree.best_header.height, chain.height_limit
        progress.update(event.entry.height, best if limit is None else min(best, limit))
    elif isinstance(event, Rejected):
        log.warning("rejected: %s", event.rejection)
        if event.entry.failed and event.entry.work > chain.tip.work:
            from validator.evidence.blockers import write_record

            write_record(chain, event)
    elif isinstance(event, FoundDamaged):
        log.warning("%s", event.message)


class StopRequest:
    """Turns Ctrl-C and SIGTERM into a flag, so that work stops between steps and is saved."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._wake: Callable[[], None] | None = None

    def __enter__(self) -> "StopRequest":
        self._before = {
            number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self.signal = number
        if self._wake:
            self._wake()

    @contextmanager
    def waking(self, wake: Callable[[], None]) -> Iterator[None]:
        """For work that sleeps between its steps. `wake` is called inside the signal's handler."""
        self._wake = wake
        try:
            yield
        finally:
            self._wake = None

    def keep_going(self) -> bool:
        return self.signal is None

    def raise_if_stopped(self, message: str) -> None:
        if self.signal:
            raise Failure(message, 128 + self.signal)
