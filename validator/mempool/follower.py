"""Keeps the pool in step with the chain, through blocks and reorganisations."""

from collections import OrderedDict
from collections.abc import Callable
from typing import cast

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
from validator.policy import next_block
from validator.policy.refusal import Refusal

MAX_DISCONNECTED_BYTES = 20_000_000  # past this, the transactions of the highest blocks are given up
MAX_INVALIDATED_BLOCKS = 10  # `invalidateblock` takes back the transactions of no more than these
_CONTENTS = Need.TXIDS | Need.SPENDS | Need.OFFSETS
_OVERHEAD = 700  # about what Core counts for a small transaction, beyond its bytes


class Follower:
    """Between a disconnection and the end of its reorganisation, the pool may spend coins that are gone."""

    def __init__(self, admission: Admission) -> None:
        self._admission, self._pool, self._view = admission, admission.pool, admission.pool.view
        self.is_reorganising = False
        # Each is given a block's height, and the entries that the block takes from us.
        self.on_block: list[Callable[[int, list[PoolEntry]], None]] = []
        self._disconnected: OrderedDict[bytes, bytes] = OrderedDict()  # by txid, the last mined first
        self._disconnected_bytes = self._invalidated = self._work_to_beat = 0
        self._subscription = self._view.subscribe(self._hear)
        self.close = self._subscription.cancel
        self._pool.on_added.append(lambda _: self._ask_for_contents())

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
            if self.is_reorganising:
                self._settle(take_back=True)
        else:
            return
        self._ask_for_contents()

    def _connect(self, event: Connected) -> None:
        pool = self._pool
        is_needed = event.tx_count > 1 and (pool.by_txid or self._disconnected)
        txids = event.contents.txids if is_needed or pool.deltas else []
        mined = [entry for txid in txids if (entry := pool.by_txid.get(txid))]
        if txids:
            pool.remove_for_block(mined, txids, event.contents.spends)
        for listener in self.on_block:
            listener(event.entry.height, mined)
        for txid in txids if self._disconnected else ():
            self._forget(txid)
        pool.note_block()
        if self.is_reorganising and event.entry.work > self._work_to_beat:  # Core waits no longer
            self._settle(take_back=True)

    def _disconnect(self, event: Disconnected) -> None:
        if not self.is_reorganising:
            self.is_reorganising, self._work_to_beat = True, event.entry.work
        self._pool.updates += 1
        # Nothing is parsed yet, as the new branch holds most of these again.
        for index, txid in reversed(list(enumerate(event.contents.txids))):
            raw = self._disconnected[txid] = event.contents.transaction(index)
            self._disconnected_bytes += len(raw) + _OVERHEAD
        while self._disconnected_bytes > MAX_DISCONNECTED_BYTES:
            txid, raw = self._disconnected.popitem(last=False)
            self._disconnected_bytes -= len(raw) + _OVERHEAD
            self._give_up(Transaction.parse(raw))
        if event.entry.failed:  # by the operator's word, and then Core settles the pool block by block
            self._invalidated += 1
            self._settle(take_back=self._invalidated <= MAX_INVALIDATED_BLOCKS)

    def _forget(self, txid: bytes) -> None:
        if raw := self._disconnected.pop(txid, None):
            self._disconnected_bytes -= len(raw) + _OVERHEAD

    def _give_up(self, tx: Transaction) -> None:
        self._pool.remove_with_descendants(self._spenders_of(tx), Removal.REORG)

    def _spenders_of(self, tx: Transaction) -> list[PoolEntry]:
        points = [outpoint(tx.txid, index) for index in range(len(tx.outputs))]
        return list(
            dict.fromkeys([spender for point in points if (spender := self._pool.spenders.get(point))])
        )

    def _settle(self, take_back: bool) -> None:
        """Core's MaybeUpdateMempoolForReorg."""
        pool, options = self._pool, self._pool.options
        disconnected = [(Transaction.parse(raw), raw) for raw in reversed(self._disconnected.values())]
        self._disconnected.clear()
        self._disconnected_bytes, self.is_reorganising = 0, False
        for tx, raw in disconnected:
            if tx.txid not in pool.by_txid and not (take_back and self._admission.take_back(tx, raw)):
                self._give_up(tx)

        new_parents: dict[PoolEntry, list[PoolEntry]] = {}
        for tx, _ in disconnected:
            if parent := pool.by_txid.get(tx.txid):
                for child in self._spenders_of(tx):
                    if parent not in child.parents:
                        new_parents.setdefault(child, []).append(parent)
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
