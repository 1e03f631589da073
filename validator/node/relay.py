"""Joins the pool and the chain to the parts of the protocol that relay transactions."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter

import trio

from p2p import limits
from p2p.connection import Signal
from p2p.relay.feefilter import FeeFilters
from p2p.relay.intake import Intake
from p2p.relay.outlet import Outlet
from p2p.relay.pool import Answer
from script.transaction import Transaction
from validator.chain.contents import Contents, Need
from validator.chain.events import Connected, Disconnected, Event, Settled
from validator.mempool.admission import Admission
from validator.mempool.entry import PoolEntry
from validator.mempool.outcome import Fate, Outcome
from validator.node.node import Node
from validator.node.tip import subscribe_at_the_tip
from validator.policy.fees import fee_at
from validator.policy.refusal import Category
from validator.policy.standard import MAX_STANDARD_WEIGHT

SLICE_SECONDS = 0.005  # of judging transactions, before everything else on the loop has a turn
SLOW_SECONDS = 0.05  # after a slice that took this long, the rest of the node gets as long again
REBROADCAST_SECONDS = (600, 900)  # the least and the most between two tries

_ANSWERS = {
    Category.MISSING_INPUTS: Answer.MISSING_INPUTS,
    Category.RECONSIDERABLE: Answer.FEE_TOO_LOW,
    Category.WITNESS_STRIPPED: Answer.WITNESS_STRIPPED,
    Category.INPUTS_NOT_STANDARD: Answer.REFUSED_WITH_ANY_WITNESS,
}

Prepare = Callable[[Sequence[Transaction], Callable[[], None], Sequence[bytes]], None]


class _PoolForPeers:
    """The pool, as `p2p.relay.pool.Pool` describes it."""

    def __init__(self, node: Node, admission: Admission, prepare: Prepare) -> None:
        self._chain, self._admission, self._pool = node.peer_view, admission, admission.pool
        self.by_txid, self.by_wtxid = self._pool.by_txid, self._pool.by_wtxid
        self.mining_key, self.prepare = self._pool.mining_key, prepare
        self.most_bytes = MAX_STANDARD_WEIGHT if self._pool.options.require_standard else limits.MAX_PAYLOAD
        self._last_block: Contents | None = None
        self._places: dict[bytes, int] = {}  # in that block; filled when first asked for

    @property
    def sequence(self) -> int:
        return self._pool.sequence

    @property
    def in_initial_download(self) -> bool:
        return self._chain.initial_download

    def fee_floors(self) -> tuple[int, int]:
        return self._pool.options.min_relay_fee, self._pool.min_fee()

    def pays(self, entry: PoolEntry, rate: int) -> bool:
        return entry.fee >= fee_at(rate, entry.vsize)

    def accept(self, tx: Transaction, raw: bytes) -> Answer:
        return _answer(self._admission.accept(tx, raw=raw))

    def accept_pair(self, parent: Transaction, child: Transaction) -> tuple[bool, Mapping[bytes, Answer]]:
        refusal, outcomes = self._admission.accept_package([parent, child])
        answers = {wtxid: _answer(o) for wtxid, o in outcomes.items() if o.state is not Fate.IN_POOL}
        return refusal is None, answers

    def note_fetched(self, txid: bytes) -> None:
        self._pool.unbroadcast.discard(txid)

    def note_block(self, block: Contents) -> None:
        self._last_block, self._places = block, {}

    def from_last_block(self, tx_hash: bytes) -> bytes | None:
        if (block := self._last_block) is None:
            return None
        if not self._places:
            self._places = {
                name: place for ids in (block.txids, block.wtxids) for place, name in enumerate(ids)
            }
        return block.transaction(self._places[tx_hash]) if tx_hash in self._places else None


def _answer(outcome: Outcome) -> Answer:
    if outcome.state is Fate.ACCEPTED:
        return Answer.ACCEPTED
    return _ANSWERS.get(outcome.refusal.category, Answer.REFUSED) if outcome.refusal else Answer.REFUSED


class Relay:
    """Transaction relay for one node. Even a blocks-only node has it, for what is submitted to it by RPC."""

    def __init__(
        self,
        node: Node,
        admission: Admission,
        prepare: Prepare,
        set_aside: Callable[[bytes, bytes, bytes], None],
    ) -> None:
        self._node, self._pool = node, admission.pool
        self._work = Signal()
        engine, chance = node.engine, random.SystemRandom()
        self._view = view = _PoolForPeers(node, admission, prepare)
        self._outlet = engine.add(Outlet(view, engine.now, chance))
        self._intake = engine.add(
            Intake(view, self._outlet, engine.now, node.clock, chance, self._work.set, set_aside)
        )
        if engine.options.relay_transactions:
            engine.add(FeeFilters(view, engine.now, chance))
        self.orphans = self._intake.wanted.orphanage.orphans
        self._pool.on_submitted.append(self._announce)
        needs = Need.TXIDS | Need.WTXIDS | Need.SPENDS | Need.OFFSETS
        self.subscription = subscribe_at_the_tip(node, self._hear, needs)

    def rebroadcast(self) -> None:
        """Announce again what was submitted here and has not been fetched by any peer."""
        for txid in self._pool.unbroadcast & self._pool.by_txid.keys():
            self._announce(self._pool.by_txid[txid])

    async def keep_working(self) -> None:
        while True:
            await self._work.wait()
            more = True
            while more:
                await self._pool.until_in_step()
                started = perf_counter()
                while (more := self._intake.work()) and perf_counter() - started < SLICE_SECONDS:
                    pass
                self._node.engine.advance()
                taken = perf_counter() - started
                await trio.sleep(taken if taken > SLOW_SECONDS else 0)

    def _announce(self, entry: PoolEntry) -> None:
        self._outlet.announce(entry)
        self._work.set()

    def _hear(self, event: Event) -> None:
        wanted = self._intake.wanted
        if isinstance(event, Connected):
            block = event.contents
            self._view.note_block(block)
            wanted.on_connected({*block.txids, *block.wtxids}, itertools.chain.from_iterable(block.spends))
        elif isinstance(event, Disconnected):
            wanted.on_disconnected()
        elif isinstance(event, Settled):
            wanted.on_new_tip()


def next_rebroadcast() -> float:
    """Random, so that the period does not tell this node from others."""
    return random.uniform(*REBROADCAST_SECONDS)
