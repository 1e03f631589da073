"""When the chain's state is made durable. `Store.commit` has the order in which it is written."""

from collections.abc import Callable
from threading import Event, Thread
from time import perf_counter

from validator.chain.events import Committed, Events
from validator.chain.jobs import Returned, Run
from validator.chain.store import Store
from validator.chain.utxos import Utxos

# Seconds after the last commit
COMMIT_WHEN_IDLE = 30.0
COMMIT_WHEN_BUSY = 600.0
LARGE_CACHE = 4 << 20  # writing more than this takes long enough for peers and callers to notice
FULL_SHARE = 0.9  # of the cache; the rest is for the blocks that come while it is written


class Committer:
    """Commits when asked to, when the cache of coins is full, and when changes have waited long enough.

    A large commit is written by a thread. Blocks go on meanwhile, unless the cache overflows before it ends.
    """

    def __init__(
        self, store: Store, utxos: Utxos, events: Events, cache_bytes: float, steady: Callable[[], float]
    ) -> None:
        self._store, self._coins, self._utxos, self._events = store, store.coins, utxos, events
        self._coins.cache_limit, self._steady = cache_bytes, steady
        self._committed_at = steady()
        # Set as the writer ends. Once Ctrl-C has interrupted a `join`, Python takes the thread for ended.
        self._written: Event | None = None
        self._outcome = Returned(None, None)  # of the last writer
        self._stalled_at: float | None = None  # since when blocks have waited for it
        self.requested = False
        self.begun = self.ended = 0  # commits
        self.seconds = 0.0  # that the chain's thread has spent on commits, or waited for them
        self.longest_pause = 0.0  # in which a commit kept blocks from starting

    @property
    def is_writing(self) -> bool:
        return self._written is not None

    @property
    def is_stalled(self) -> bool:
        """No block may start until the writer has ended."""
        return self._stalled_at is not None

    @property
    def is_dirty(self) -> bool:
        return bool(self._store.tree.dirty) or self._utxos.tip is not self._store.committed_tip

    def cache_is_full(self) -> bool:
        return self._coins.cache_bytes > self._coins.cache_limit * (1 if self.is_writing else FULL_SHARE)

    def is_due(self, idle: bool) -> bool:
        if self.is_writing:
            return False
        if self.requested or self.cache_is_full():
            return True
        age = self._steady() - self._committed_at
        return age > (COMMIT_WHEN_IDLE if idle else COMMIT_WHEN_BUSY) and self.is_dirty

    def begin(self) -> None:
        """No block may be ahead of the tip, since the stored coins are the head's."""
        tip, started = self._utxos.tip, perf_counter()
        assert self._utxos.head is tip and not self._utxos.is_torn and not self.is_writing
        self.requested = False
        self.begun += 1
        if self._coins.unsealed_bytes > LARGE_CACHE:
            written = Event()
            Thread(target=self._write, args=[self._store.prepare_commit(tip), written], name="commit").start()
            self._written = written
            self._count_pause(started)
        else:
            self._store.commit(tip)
            self._count_pause(started)
            self._end()

    def poll(self) -> None:
        """End the commit if it has been written, and otherwise stall if the cache has overflowed."""
        self.wait(0)
        if self.is_writing and not self.is_stalled and self.cache_is_full():
            self._stalled_at = perf_counter()

    def wait(self, timeout: float | None = None) -> None:
        """End the commit that is being written, if it is done within this time. Its error is raised here."""
        if not self._written:
            return
        started = perf_counter()
        has_ended = self._written.wait(timeout)
        if not self.is_stalled:
            self.seconds += perf_counter() - started
        if has_ended:
            if self._stalled_at is not None:
                self._count_pause(self._stalled_at)
            self._written = self._stalled_at = None
            if self._outcome.error:
                raise self._outcome.error
            self._end()

    def _write(self, write: Callable[[], None], written: Event) -> None:
        try:
            self._outcome = Run(write, ()).outcome()
        finally:
            written.set()

    def _count_pause(self, since: float) -> None:
        pause = perf_counter() - since
        self.seconds += pause
        self.longest_pause = max(self.longest_pause, pause)

    def _end(self) -> None:
        self._committed_at = self._steady()
        self.ended += 1
        self._events.tell(Committed(self._store.committed_tip))
