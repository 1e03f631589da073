"""When the chain's state is made durable. `Store.commit` has the order in which it is written."""

from collections.abc import Callable
from time import perf_counter

from validator.chain.events import Committed, Events
from validator.chain.store import Store
from validator.chain.utxos import Utxos

# Seconds after the last commit
COMMIT_WHEN_IDLE = 30.0
COMMIT_WHEN_BUSY = 600.0


class Committer:
    """Commits when asked to, when the cache of coins is full, and when changes have waited long enough."""

    def __init__(
        self, store: Store, utxos: Utxos, events: Events, cache_bytes: float, steady: Callable[[], float]
    ) -> None:
        self._store, self._utxos, self._events = store, utxos, events
        self._cache_bytes, self._steady = cache_bytes, steady
        self._committed_at = steady()
        self.requested = False
        self.seconds = 0.0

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

    def commit(self) -> None:
        """No block may be ahead of the tip, since the stored coins are the head's."""
        tip, started = self._utxos.tip, perf_counter()
        assert self._utxos.head is tip and not self._utxos.is_torn
        self._store.commit(tip)
        self.requested, self._committed_at = False, self._steady()
        self.seconds += perf_counter() - started
        self._events.tell(Committed(tip))
