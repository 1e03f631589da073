"""The quick checks of one transaction against the chain and the pool: Core's PreChecks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from script.coin import height_of, is_from_coinbase, output_of, pack_origin
from script.transaction import SEQUENCE_DISABLE, Transaction, outpoint
from validator.chain.view import TipView
from validator.consensus import sigops
from validator.consensus.inputs import relative_locks
from validator.mempool.entry import POOL_HEIGHT, PoolEntry
from validator.mempool.pool import Mempool, saturated
from validator.policy import dust, fees, next_block, standard, truc
from validator.policy.next_block import LockPoints
from validator.policy.refusal import Refusal

MAX_AHEAD_BYTES = 1_000_000


@dataclass(slots=True)
class Candidate:
    """A transaction on its way in. `entry.parents` may hold earlier members of its package."""

    tx: Transaction
    entry: PoolEntry
    coins: Sequence[bytes]
    spent_scripts: list[bytes]
    conflicts: list[PoolEntry]  # those that spend one of its coins, and any sibling that it evicts
    evicts_sibling: bool = False


def is_confirmed(tx: Transaction, view: TipView) -> bool:
    """As far as the UTXO set can tell: one of its outputs is there."""
    return any(view.coin(outpoint(tx.txid, index)) for index in range(len(tx.outputs)))


def lock_points(tx: Transaction, coins: Sequence[bytes], view: TipView) -> LockPoints | None:
    """An unconfirmed coin counts as one of the next block."""
    if tx.version < 2 or min(tx.sequences) >= SEQUENCE_DISABLE:
        return None
    height = len(view.active)
    coins = [pack_origin(height, False) + output_of(c) if height_of(c) == POOL_HEIGHT else c for c in coins]
    locks = relative_locks(tx, coins, lambda made_at: view.median_time(max(made_at - 1, 0)))
    newest = max(
        [made_at for lock in locks if (made_at := height_of(coins[lock.input_index])) < height] or [0]
    )
    return LockPoints.of(locks, newest, view.active[newest].hash)


class Screening:
    """Turns transactions into candidates, or raises `Refusal`. It does not change the pool."""

    def __init__(self, pool: Mempool) -> None:
        self._pool = pool
        self._tip, self._median_time = pool.view.tip, pool.view.median_time()
        self._ahead: dict[bytes, Candidate] = {}  # by txid, the oldest first
        self._ahead_entries: dict[bytes, PoolEntry] = {}
        self._ahead_bytes = 0

    def look_ahead(self, transactions: Sequence[Transaction], raws: Sequence[bytes]) -> list[Candidate]:
        """Those that would pass `examine` if all before them entered. The work is kept for when they come."""
        self._note_tip()
        found = []
        for tx, raw in zip(transactions, raws or [b""] * len(transactions), strict=True):
            self._take_ahead(tx.txid)
            with suppress(Refusal):
                found.append(candidate := self._examine(tx, raw, self._ahead_entries, may_replace=True))
                self._ahead[tx.txid], self._ahead_entries[tx.txid] = candidate, candidate.entry
                self._ahead_bytes += tx.size
        while self._ahead_bytes > MAX_AHEAD_BYTES:  # some never came
            self._take_ahead(next(iter(self._ahead)))
        return found

    def examine(
        self, tx: Transaction, raw: bytes, earlier: Mapping[bytes, PoolEntry], may_replace: bool
    ) -> Candidate:
        """All that comes before the fee floors. `earlier` has the members of its package so far, by txid."""
        self._note_tip()
        candidate = self._take_ahead(tx.txid)
        if candidate is None or candidate.tx is not tx or not self._still_holds(candidate.entry, earlier):
            return self._examine(tx, raw, earlier, may_replace)
        candidate.conflicts = self._conflicts(tx, may_replace)
        return candidate

    def _note_tip(self) -> None:
        view = self._pool.view
        if view.tip is not self._tip:
            self._tip, self._median_time = view.tip, view.median_time()
            self._ahead, self._ahead_entries, self._ahead_bytes = {}, {}, 0

    def _take_ahead(self, txid: bytes) -> Candidate | None:
        if candidate := self._ahead.pop(txid, None):
            self._ahead_bytes -= len(self._ahead_entries.pop(txid).raw)
        return candidate

    def _still_holds(self, entry: PoolEntry, earlier: Mapping[bytes, PoolEntry]) -> bool:
        """On one tip, only its parents, its priority and its conflicts can have changed."""
        pool = self._pool
        for parent in entry.parents:
            if (pool.by_txid.get(parent.txid) or earlier.get(parent.txid)) is not parent:
                return False
        return entry.modified_fee == entry.fee + pool.deltas.get(entry.txid, 0)

    def _conflicts(self, tx: Transaction, may_replace: bool) -> list[PoolEntry]:
        pool = self._pool
        next_block.is_not_in_the_pool(tx.wtxid in pool.by_wtxid, tx.txid in pool.by_txid)
        if pool.spenders.keys().isdisjoint(tx.outpoints):
            return []
        next_block.replaces_only_if_it_may(may_replace)
        return list(dict.fromkeys(filter(None, map(pool.spenders.get, tx.outpoints))))

    def _examine(
        self, tx: Transaction, raw: bytes, earlier: Mapping[bytes, PoolEntry], may_replace: bool
    ) -> Candidate:
        pool, view, options = self._pool, self._pool.view, self._pool.options
        height = self._tip.height + 1

        next_block.is_a_loose_transaction(tx)
        its_dust = standard.check_standard(tx, options) if options.require_standard else ()
        standard.is_not_tiny(tx)
        next_block.is_final_in_the_next_block(tx, height, self._median_time)
        conflicts = self._conflicts(tx, may_replace)
        coins, parents = self._find_coins(tx, earlier)
        locks = lock_points(tx, coins, view)
        next_block.is_unlocked_in_the_next_block(locks, height, self._median_time)
        fee, _, scripts = next_block.may_spend_its_coins(tx, coins, height)
        if options.require_standard:
            standard.check_standard_inputs(tx, scripts)

        cost = sigops.transaction_cost(tx, scripts, standard.STANDARD_FLAGS)
        modified_fee = saturated(fee + pool.deltas[tx.txid]) if tx.txid in pool.deltas else fee
        dust.pays_nothing_if_it_has_dust(its_dust, fee, modified_fee)
        standard.has_a_standard_sigops_cost(cost)
        weight = fees.adjusted_weight(tx.weight, cost, options.bytes_per_sigop)
        spends_coinbase = any(map(is_from_coinbase, coins))
        raw = raw or tx.serialize()
        entry = PoolEntry(tx, raw, fee, modified_fee, cost, weight, parents, its_dust, locks, spends_coinbase)
        return Candidate(tx, entry, coins, scripts, conflicts)

    def check_fee_floors(self, fee: int, vsize: int) -> None:
        fees.meets_the_pool_minimum(fee, vsize, self._pool.min_fee())
        fees.meets_the_relay_minimum(fee, vsize, self._pool.options.min_relay_fee)

    def check_family(self, candidate: Candidate, may_evict_sibling: bool) -> None:
        parents, vsize = self.pool_parents(candidate), candidate.entry.vsize
        if sibling := truc.check_truc(candidate.tx, vsize, parents, candidate.conflicts, may_evict_sibling):
            candidate.conflicts.append(sibling)
            candidate.evicts_sibling = True

    def pool_parents(self, candidate: Candidate) -> list[PoolEntry]:
        return [parent for parent in candidate.entry.parents if parent.txid in self._pool.by_txid]

    def _find_coins(
        self, tx: Transaction, earlier: Mapping[bytes, PoolEntry]
    ) -> tuple[list[bytes], tuple[PoolEntry, ...]]:
        pool = self._pool
        coins: list[bytes | None] = []
        parents: dict[bytes, PoolEntry] = {}
        for point in tx.outpoints:
            txid = point[:32]
            if parent := pool.by_txid.get(txid) or earlier.get(txid):
                parents[txid] = parent
            coins.append(coin := parent.coin(point) if parent else pool.view.coin(point))
            if coin is None:
                break
        next_block.has_its_coins(coins, lambda: is_confirmed(tx, pool.view))
        return cast("list[bytes]", coins), tuple([parents[txid] for txid in sorted(parents)])
