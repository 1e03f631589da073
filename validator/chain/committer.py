"""When the chain's state is made durable. `Store.commit` has the order in which it is written."""

from collections.abc import Callable
from threading import Thread
from time import perf_counter

from validator.chain.events import Committed, Events
from validator.chain.jobs import Returned, Run
from validator.chain.store import Store
from validator.chain.utxos import Utxos

# Seconds after the last commit
COMMIT_WHEN_IDLE = 30.0
COMMIT_WHEN_BUSY = 600.0
LARGE_CACHE = 32 << 20  # writing more than this takes long enough for peers and callers to notice


class Committer:
    """Commits when asked to, when the cache of coins is full, and when changes have waited long enough.

    A large commit is written by a thread. No block may move until it ends, but the view can still be read.
    """

    def __init__(
        self, store: Store, utxos: Utxos, events: Events, cache_bytes: float, steady: Callable[[], float]
    ) -> None:
        self._store, self._utxos, self._events = store, utxos, events
        self._cache_bytes, self._steady = cache_bytes, steady
        self._committed_at = steady()
        self._writer: Thread | None = None
        self._outcome = Returned(None, None)  # of the last writer
        self._started = 0.0
        self.requested = False
        self.seconds = 0.0

    @property
    def is_writing(self) -> bool:
        return self._writer is not None

    @property
    def is_dirty(self) -> bool:
        return bool(self._store.tree.dirty) or self._utxos.tip is not self._store.committed_tip

    def cache_is_full(self) -> bool:
        return self._store.coins.cache_bytes > self._cache_bytes

    def is_due(self, idle: bool) -> bool:
        if self.requested or self.cache_is_full():
            return True
        age = self._steady() - self._committed_at
        return age > (COMMIT_WHEN_IDLE if idle else COMMIT_WHEN_BUSY) and self.is_dirty

    def begin(self) -> None:
        """No block may be ahead of the tip, since the stored coins are the head's."""
        tip, self._started = self._utxos.tip, perf_counter()
        assert self._utxos.head is tip and not self._utxos.is_torn and not self._writer
        self.requested = False
        if self._store.coins.cache_bytes > LARGE_CACHE:
            self._writer = Thread(target=self._write, args=[self._store.prepare_commit(tip)], name="commit")
            self._writer.start()
        else:
            self._store.commit(tip)
            self._end()

    def wait(self, timeout: float | None = None) -> None:
        """End the commit that is being written, if it is done within this time. Its error is raised here."""
        if self._writer:
            self._writer.join(timeout)
            if not self._writer.is_alive():
                self._writer = None
                if self._outcome.error:
                    raise self._outcome.error
                self._end()

    def _write(self, write: Callable[[], None]) -> None:
        self._outcome = Run(write, ()).outcome()

    def _end(self) -> None:
        self._committed_at = self._steady()
        self.seconds += perf_counter() - self._started
        self._events.tell(Committed(self._utxos.tip))
