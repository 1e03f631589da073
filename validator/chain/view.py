"""The chain as its readers see it: the tip, and what lies behind it. Blocks in flight do not show."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from storage.errors import Damaged
from validator.chain.contents import Contents
from validator.chain.events import Events, FoundDamaged
from validator.chain.store import Store
from validator.chain.tree import Entry
from validator.chain.utxos import Utxos


class AwaitedBlock(NamedTuple):
    """The block whose verdict the chain is waiting for."""

    entry: Entry
    tx_count: int
    input_count: int
    seconds: float  # since it got its coins


class ChainProgress(NamedTuple):
    """How the work stands, for telemetry and pages. No decision about a block may rest on it."""

    in_flight: bool  # workers hold blocks
    queued_bytes: int  # of bodies that wait only for a worker
    head_height: int  # of the last block that has been applied, with or without a verdict
    awaited: AwaitedBlock | None
    cache_bytes: int  # of coins, estimated
    seconds_by_stage: dict[str, float]  # stages overlap, and the workers' times add up over all workers


class TipView:
    """Read-only, and for the chain's own thread; only `tip`, `coin_count` and `progress` may be read in any.

    An entry's `median_time()` is its median time past, and `position` what the rules know of its place.
    """

    def __init__(
        self, store: Store, utxos: Utxos, events: Events, progress: Callable[[], ChainProgress]
    ) -> None:
        self._store, self._tree, self._utxos, self._events = store, store.tree, utxos, events
        self.network = store.network
        self.active: Sequence[Entry] = utxos.active  # the validated chain, by height
        self.damaged: set[Entry] = set()  # stored blocks that must be fetched again
        self.lookup, self.fork, self.path = self._tree.get, self._tree.fork, self._tree.path
        self.coin = utxos.coin
        self.progress = progress
        self.subscribe = events.subscribe

    @property
    def tip(self) -> Entry:
        return self.active[-1]

    @property
    def best_header(self) -> Entry:
        return self._tree.best_header

    @property
    def coin_count(self) -> int:
        return self._utxos.count

    def at(self, height: int) -> Entry | None:
        """The active chain's block at this height."""
        return self.active[height] if 0 <= height < len(self.active) else None

    def is_active(self, entry: Entry) -> bool:
        return entry.height < len(self.active) and self.active[entry.height] is entry

    def ancestor(self, entry: Entry, height: int) -> Entry:
        """The block at `height`, which is at most the entry's own, on the way to `entry`."""
        if height <= entry.height and self.is_active(entry):
            return self.active[height]
        return self._tree.ancestor(entry, height)

    def median_time(self, height: int = -1) -> int:
        """The median time past of the active chain's block at this height; by default, of the tip."""
        return self.active[height].median_time()

    def read_block(self, entry: Entry) -> bytes:
        """Raises LookupError if it is not stored. If it is `Damaged`, it is also wanted again."""
        if entry in self.damaged:
            raise Damaged(f"the stored copy of {entry} is damaged")
        try:
            return self._store.read_block(entry)
        except Damaged as error:
            self.note_damage(entry, str(error))
            raise

    def note_damage(self, entry: Entry, message: str) -> None:
        """The stored copy is not to be used again."""
        if entry not in self.damaged:
            self.damaged.add(entry)
            self._events.tell(FoundDamaged(entry, message))

    def read_undo(self, entry: Entry) -> list[bytes]:
        """The coins that a block took from earlier blocks, in input order. It must have been connected."""
        return self._store.read_undo(entry)

    def contents(self, entry: Entry) -> Contents:
        """A stored block's contents. Nothing is read or parsed until a part is, which any thread may do."""
        store = self._store
        return Contents(entry.height, partial(store.read_block, entry), partial(store.read_undo, entry))
