"""Keeps the pool in step with the chain, through blocks and reorganisations."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from typing import cast

import trio

from script.coin import height_of, is_from_coinbase
from script.transaction import LOCKTIME_THRESHOLD, Transaction, outpoint
from validator.chain.contents import Need
from validator.chain.events import Connected, Disconnected, Event, Settled
from validator.consensus.inputs import COINBASE_MATURITY
from validator.consensus.transactions import WITNESS_SCALE
from validator.mempool.admission import Admission
from validator.mempool.entry import PoolEntry
from validator.mempool.pool import Removal
from validator.mempool.screening import lock_points
from validator.mempool.turns import Turns
from validator.policy import next_block
from validator.policy.refusal import Refusal

MAX_DISCONNECTED_BYTES = 20_000_000  # past this, the transactions of the highest blocks are given up
MAX_INVALIDATED_BLOCKS = 10  # `invalidateblock` takes back the transactions of no more than these
BATCH_BYTES = 50_000  # up to this much comes back at once, and more in batches of this size
_CONTENTS = Need.TXIDS | Need.SPENDS | Need.OFFSETS
_OVERHEAD = 700  # about what Core counts for a small transaction, beyond its bytes


class Follower:
    """Between a disconnection and the end of its reorganisation, the pool may spend coins that are gone.

    That end comes once the chain has settled and the transactions of the blocks that left have been offered
    to the pool. If those are many, `take_back_in_turns` offers them while the tip stands still, since what
    comes back depends on the tip.
    """

    def __init__(self, admission: Admission) -> None:
        self._admission, self._pool, self._view = admission, admission.pool, admission.pool.view
        # Each is given a block's height, and the entries that the block takes from us.
        self.on_block: list[Callable[[int, list[PoolEntry]], None]] = []
        self._disconnected: OrderedDict[bytes, bytes] = OrderedDict()  # by txid, the last mined first
        self._disconnected_bytes = self._invalidated = self._work_to_beat = 0
        self._backlog = trio.Event()
        # As in Core, those that have come back are joined to the children that awaited them only at the end.
        self._returned: dict[PoolEntry, None] = {}
        self._lost_again: list[PoolEntry] = []
        self._subscription = self._view.subscribe(self._hear)
        self.close = self._subscription.cancel
        self._pool.on_added.append(lambda _: self._ask_for_contents())
        self._pool.on_removed.append(self._note_removal)

    @property
    def _is_reorganising(self) -> bool:
        return not self._pool.in_step.is_set()

    async def take_back_in_turns(self) -> None:
        """Waits for a large reorganisation and works it off, with its scripts in a worker."""
        await self._backlog.wait()
        self._backlog, turns = trio.Event(), Turns()
        while self._disconnected:
            batch = list(self._next_batch())
            await self._admission.prepare(batch)
            for tx in batch:
                self._offer(tx, take_back=True)
                await turns.share()
        self.finish()

    def finish(self) -> None:
        """Do at once whatever `take_back_in_turns` has left."""
        if self._subscription.holds_tip:
            self._settle_at_once(take_back=True)

    def _settle_at_once(self, take_back: bool) -> None:
        """Core's MaybeUpdateMempoolForReorg."""
        while self._disconnected:
            self._offer(Transaction.parse(next(reversed(self._disconnected.values()))), take_back)
        self._join_and_prune()
        self._subscription.holds_tip = False
        self._pool.in_step.set()

    def _ask_for_contents(self) -> None:
        """While the pool is empty, as in a first sync, the workers prepare nothing for it."""
        is_needed = self._pool.by_txid or self._pool.deltas or self._disconnected
        self._subscription.needs = _CONTENTS if is_needed else Need.NOTHING

    def _hear(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._connect(event)
        elif isinstance(event, Disconnected):
            self._disconnect(event)
        elif isinstance(event, Settled):
            self._invalidated = 0
            if self._is_reorganising and not self._subscription.holds_tip:
                self._settle(take_back=True)
        else:
            return
        self._ask_for_contents()

    def _connect(self, event: Connected) -> None:
        pool = self._pool
        is_needed = self._disconnected or pool.deltas or (event.tx_count > 1 and pool.by_txid)
        txids = event.contents.txids if is_needed else []
        mined = [entry for txid in txids if (entry := pool.by_txid.get(txid))]
        if txids:
            pool.remove_for_block(mined, txids, event.contents.spends)
        for listener in self.on_block:
            listener(event.entry.height, mined)
        for txid in txids if self._disconnected else ():
            self._forget(txid)
        pool.note_block()
        if self._is_reorganising and event.entry.work > self._work_to_beat:  # Core waits no longer
            self._settle(take_back=True)

    def _disconnect(self, event: Disconnected) -> None:
        if not self._is_reorganising:
            self._pool.in_step, self._work_to_beat = trio.Event(), event.entry.work
        self._pool.updates += 1
        # Nothing is parsed yet, as the new branch holds most of these again.
        for index, txid in reversed(list(enumerate(event.contents.txids))):
            raw = self._disconnected[txid] = event.contents.transaction(index)
            self._disconnected_bytes += len(raw) + _OVERHEAD
        while self._disconnected_bytes > MAX_DISCONNECTED_BYTES:
            self._offer(Transaction.parse(next(iter(self._disconnected.values()))), take_back=False)
        if event.entry.failed:  # by the operator's word, and then Core settles the pool block by block
            self._invalidated += 1
            self._settle(take_back=self._invalidated <= MAX_INVALIDATED_BLOCKS)

    def _settle(self, take_back: bool) -> None:
        if take_back and self._disconnected_bytes > BATCH_BYTES:
            self._subscription.holds_tip = True
            self._backlog.set()
        else:
            self._settle_at_once(take_back)

    def _next_batch(self) -> Iterator[Transaction]:
        size = 0
        for raw in reversed(self._disconnected.values()):
            yield Transaction.parse(raw)
            if (size := size + len(raw)) >= BATCH_BYTES:
                return

    def _forget(self, txid: bytes) -> bytes:
        if raw := self._disconnected.pop(txid, b""):
            self._disconnected_bytes -= len(raw) + _OVERHEAD
        return raw

    def _offer(self, tx: Transaction, take_back: bool) -> None:
        """It comes back, or else whatever spends it leaves."""
        raw = self._forget(tx.txid)
        if take_back:
            self._admission.take_back(tx, raw)
        if entry := self._pool.by_txid.get(tx.txid):
            self._returned[entry] = None
        else:
            self._pool.remove_with_descendants(self._spenders_of(tx.txid, len(tx.outputs)), Removal.REORG)
        self._drop_orphans()

    def _note_removal(self, entries: Collection[PoolEntry], _: Removal) -> None:
        """One that came back may be replaced by another, if blocks of two branches have left."""
        for entry in entries if self._returned else ():
            if entry in self._returned:
                del self._returned[entry]
                self._lost_again.append(entry)

    def _drop_orphans(self) -> None:
        """The pool could not remove these with their parents, to which they were not joined yet."""
        while self._lost_again:
            lost = self._lost_again.pop()
            self._pool.remove_with_descendants(self._spenders_of(lost.txid, lost.output_count), Removal.REORG)

    def _spenders_of(self, txid: bytes, output_count: int) -> list[PoolEntry]:
        points = [outpoint(txid, index) for index in range(output_count)]
        return list(dict.fromkeys(filter(None, map(self._pool.spenders.get, points))))

    def _join_and_prune(self) -> None:
        pool, options = self._pool, self._pool.options
        new_parents: dict[PoolEntry, list[PoolEntry]] = {}
        for parent in self._returned:
            for child in self._spenders_of(parent.txid, parent.output_count):
                if parent not in child.parents:
                    new_parents.setdefault(child, []).append(parent)
        self._returned = {}
        no_room = pool.graph.adopt(new_parents, options.cluster_count, options.cluster_vsize * WITNESS_SCALE)
        pool.remove(no_room, Removal.SIZE_LIMIT)

        height, median_time = self._view.tip.height + 1, self._view.median_time()
        early = [entry for entry in pool.by_txid.values() if not self._is_due(entry, height, median_time)]
        pool.remove_with_descendants(early, Removal.REORG)
        pool.keep_within_limits()

    def _is_due(self, entry: PoolEntry, height: int, median_time: int) -> bool:
        """Could the next block still hold it? Most entries are not parsed to find out."""
        view, locks = self._view, entry.locks
        locktime = int.from_bytes(entry.raw[-4:], "little")
        try:
            if locktime >= (height if locktime < LOCKTIME_THRESHOLD else median_time):
                next_block.is_final_in_the_next_block(entry.parse(), height, median_time)
            if locks and (
                locks.newest_height >= height or view.active[locks.newest_height].hash != locks.newest_hash
            ):
                entry.locks = lock_points(entry.parse(), self._coins(entry), view)
            next_block.is_unlocked_in_the_next_block(entry.locks, height, median_time)
        except Refusal:
            return False
        coins = self._coins(entry) if entry.spends_coinbase else []
        return all(height - height_of(coin) >= COINBASE_MATURITY for coin in filter(is_from_coinbase, coins))

    def _coins(self, entry: PoolEntry) -> list[bytes]:
        """By now, whatever spent a coin that is gone has left."""
        return cast("list[bytes]", list(map(self._pool.coin, entry.outpoints)))
