"""The transactions of the pool, their indexes, and the ways in which they leave."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum
from heapq import heappop, heappush
from itertools import chain

import trio

from validator.chain.view import TipView
from validator.mempool.entry import Chunk, PoolEntry, with_descendants
from validator.mempool.graph import Graph
from validator.mempool.minimum import RollingMinimum
from validator.mempool.usage import DELTA_BYTES
from validator.policy.fees import rate_of, virtual_size
from validator.policy.options import PoolOptions

log = logging.getLogger(__name__)

_EXPIRY_LOOKAHEAD = 3600  # seconds


class Removal(Enum):
    EXPIRY = "expiry"
    SIZE_LIMIT = "sizelimit"
    REORG = "reorg"
    BLOCK = "block"
    CONFLICT = "conflict"  # with a transaction of a block
    REPLACED = "replaced"


def saturated(fee: int) -> int:
    """Core holds prioritised fees in 64 bits, and stops at the ends."""
    return min(max(fee, -(2**63)), 2**63 - 1)


class Mempool:
    """Holds what it is given. `Admission` decides what enters, and `Follower` applies blocks to it.

    Others read its tables and never write them, except that relay discards from `unbroadcast`.
    """

    def __init__(self, view: TipView, clock: Callable[[], float], options: PoolOptions) -> None:
        self.view, self.clock, self.options = view, clock, options
        self.by_txid: dict[bytes, PoolEntry] = {}
        self.by_wtxid: dict[bytes, PoolEntry] = {}
        self.spenders: dict[bytes, PoolEntry] = {}  # by outpoint
        self.deltas: dict[bytes, int] = {}  # prioritisation by txid, whether or not the transaction is here
        self.unbroadcast: set[bytes] = set()  # txids of our own that no peer has asked for yet
        self.total_vsize = self.total_fee = self._entries_usage = 0
        self.sequence = 1  # counts arrivals and departures
        self.updates = 0  # counts whatever could change a block template
        self.loaded = False  # the saved pool has been read, if there was one
        self.in_step = trio.Event()  # with the chain; each reorganisation gets a new one, set at its end
        self.in_step.set()
        self.on_added: list[Callable[[PoolEntry], None]] = []
        self.on_removed: list[Callable[[Collection[PoolEntry], Removal], None]] = []
        self.on_submitted: list[Callable[[PoolEntry], None]] = []  # the operator wants it announced
        self.graph = Graph(self.by_txid)
        self.mining_key, self.chunks = self.graph.mining_key, self.graph.chunks
        self._minimum = RollingMinimum(clock, options)
        # Every entry that is older than the horizon, in a heap by time. Looking only that far ahead spares
        # an index of them all.
        self._horizon = 0
        self._oldest: list[tuple[int, bytes]] = []

    def __len__(self) -> int:
        return len(self.by_txid)

    async def until_in_step(self) -> None:
        """In a reorganisation, the pool is neither the old chain's nor the new one's."""
        while not self.in_step.is_set():
            await self.in_step.wait()

    @property
    def usage(self) -> int:
        """The bytes that count against `max_bytes`."""
        return self._entries_usage + DELTA_BYTES * len(self.deltas)

    def min_fee(self) -> int:
        """The rate that evictions have made necessary, or zero. The relay minimum applies besides."""
        return self._minimum.current(self.usage) if self._minimum.rate else 0

    def coin(self, outpoint: bytes) -> bytes | None:
        """An output of the pool or an unspent one of the chain, even if the pool spends it."""
        entry = self.by_txid.get(outpoint[:32])
        return entry.coin(outpoint) if entry else self.view.coin(outpoint)

    def in_mining_order(self) -> Iterator[PoolEntry]:
        return (entry for chunk in self.chunks() for entry in chunk.entries)

    def prioritise(self, txid: bytes, delta: int) -> None:
        """Treat the transaction as if it paid this much more, on top of any earlier delta."""
        if total := saturated(self.deltas.pop(txid, 0) + delta):
            self.deltas[txid] = total
        if entry := self.by_txid.get(txid):
            self.graph.reprice(entry, saturated(entry.modified_fee + delta))
            self.updates += 1

    def add(self, entry: PoolEntry) -> None:
        """Its parents are here, and nothing that conflicts with it. Listeners hear at `confirm_arrival`."""
        self.by_txid[entry.txid] = self.by_wtxid[entry.wtxid] = entry
        for point in entry.outpoints:
            self.spenders[point] = entry
        self.graph.add(entry)
        if entry.time < self._horizon:
            heappush(self._oldest, (entry.time, entry.txid))
        self.total_vsize += entry.vsize
        self.total_fee += entry.fee
        self._entries_usage += entry.usage
        self.updates += 1

    def confirm_arrival(self, entry: PoolEntry) -> None:
        self.sequence += 1
        for listener in self.on_added:
            listener(entry)

    def remove(self, entries: Collection[PoolEntry], why: Removal) -> None:
        """Each of them goes with all its descendants, or else with all its ancestors."""
        self.graph.remove(entries)
        for entry in entries:
            del self.by_txid[entry.txid], self.by_wtxid[entry.wtxid]
            for point in entry.outpoints:
                del self.spenders[point]
            self.unbroadcast.discard(entry.txid)
            self.total_vsize -= entry.vsize
            self.total_fee -= entry.fee
            self._entries_usage -= entry.usage
        self.sequence += len(entries)
        self.updates += len(entries)
        for listener in self.on_removed:
            listener(entries, why)

    def remove_with_descendants(self, entries: Iterable[PoolEntry], why: Removal) -> None:
        self.remove(with_descendants(entries), why)

    def remove_for_block(
        self, mined: list[PoolEntry], txids: Sequence[bytes], spends: Sequence[Sequence[bytes]]
    ) -> None:
        """Drop the entries that a block has `mined`, and those that it has made impossible."""
        self.remove(mined, Removal.BLOCK)
        for conflict in filter(None, map(self.spenders.get, chain.from_iterable(spends))):
            self.deltas.pop(conflict.txid, None)
            self.remove_with_descendants([conflict], Removal.CONFLICT)
        for txid in txids if self.deltas else ():
            self.deltas.pop(txid, None)

    def note_block(self) -> None:
        self._minimum.note_block()
        self.updates += 1

    def keep_within_limits(self) -> None:
        """Drop what has expired, then the worst chunks until the pool fits."""
        self._expire(int(self.clock()) - self.options.expiry_seconds)
        while self.usage > self.options.max_bytes and self.by_txid:
            self._evict(next(self.chunks(worst_first=True)))

    def _evict(self, chunk: Chunk) -> None:
        self._minimum.raise_above(rate_of(chunk.fee, virtual_size(chunk.weight)))
        self.remove(chunk.entries, Removal.SIZE_LIMIT)
        log.debug("The pool is full: evicted %d transactions", len(chunk.entries))

    def _expire(self, before: int) -> None:
        if before > self._horizon:
            self._horizon = horizon = before + _EXPIRY_LOOKAHEAD
            self._oldest = sorted([(e.time, e.txid) for e in self.by_txid.values() if e.time < horizon])
        while self._oldest and self._oldest[0][0] < before:
            entry = self.by_txid.get(heappop(self._oldest)[1])
            if entry and entry.time < before:  # it may have left and come again
                self.remove_with_descendants([entry], Removal.EXPIRY)
