"""Taking transactions from peers: announcements, the transactions themselves, and their way into the pool.

No transaction is judged as it arrives. It joins its sender's line, and `Intake.work` serves the lines in
turn, so a peer that floods us delays mostly itself. A peer's other messages wait until its line is empty.
As in Core, no peer is punished for a transaction, since policy and soft forks differ between honest nodes.
"""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from p2p.clock import Now
from p2p.errors import Disconnect
from p2p.messages import INV_TX, INV_WITNESS_TX, INV_WTX, Item
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.permissions import Permission
from p2p.relay.outlet import Outlet
from p2p.relay.pool import Answer, Pool
from p2p.relay.wanted import MAX_ANNOUNCEMENTS, Wanted
from script.encoding import DecodeError
from script.transaction import Transaction, read_transaction

log = logging.getLogger(__name__)

LINE_BYTES = 200_000  # nothing more is read from a peer while this much of it waits
BATCH_BYTES = 50_000  # handed to `Pool.prepare` together
OPEN_BATCHES = 2  # of one peer: the next is parsed while the scripts of the last one run
PARSED_BYTES = 2_000_000  # of all lines together; parsed, a transaction can take 15 times its size
_OVERHEAD = 100  # a waiting message counts for this many bytes more than it has
MAX_NOT_FOUND = MAX_ANNOUNCEMENTS + 16  # a longer list cannot be an answer

Arrival = tuple[Transaction, bytes]


@dataclass
class _Batch:
    arrivals: list[Arrival] = field(default_factory=list)
    is_prepared: bool = False


@dataclass
class _Line:
    """One peer's transactions, in the order that they came. Each passes through the three queues."""

    unread: deque[bytes] = field(default_factory=deque)
    unread_bytes: int = 0
    preparing: deque[_Batch] = field(default_factory=deque)
    ready: deque[Arrival] = field(default_factory=deque)
    ready_bytes: int = 0
    parsed_bytes: int = 0  # preparing or ready
    # Work on an orphan goes before all of those. It too waits for `Pool.prepare`.
    errand: Callable[[], None] | None = None
    errand_is_ready: bool = False

    def __bool__(self) -> bool:
        return bool(self.unread or self.preparing or self.ready or self.errand)

    @property
    def wants_a_batch(self) -> bool:
        return bool(self.unread) and len(self.preparing) < OPEN_BATCHES and self.ready_bytes < BATCH_BYTES


class Intake(Part):
    """`wake` is called when there is something for `work` to do. `set_aside` is given the txid, wtxid and
    bytes of each transaction that the pool refused but that a block might yet hold."""

    def __init__(
        self,
        pool: Pool,
        outlet: Outlet,
        now: Now,
        clock: Now,
        random: Random,
        wake: Callable[[], None],
        set_aside: Callable[[bytes, bytes, bytes], None],
    ) -> None:
        self.wanted = Wanted(pool, now, random)
        self._pool, self._outlet, self._clock, self._wake, self._set_aside = (
            pool,
            outlet,
            clock,
            wake,
            set_aside,
        )
        self._peers: dict[int, Peer] = {}
        self._lines: dict[Peer, _Line] = {}
        self._turns: dict[Peer, None] = {}  # peers that may have work, next first
        self._parsed_bytes = 0
        self._waiting_for_room: dict[Peer, None] = {}

    def routes(self) -> Routes:
        types = (INV_TX, INV_WITNESS_TX, INV_WTX)
        return Routes(
            messages={"tx": self._on_tx},
            inv=dict.fromkeys(types, self._on_inv),
            notfound=dict.fromkeys(types, self._on_not_found),
        )

    def on_ready(self, peer: Peer) -> None:
        self._peers[peer.id], self._lines[peer] = peer, _Line()
        self.wanted.add_peer(peer)

    def on_gone(self, peer: Peer) -> None:
        self._peers.pop(peer.id, None)
        self._turns.pop(peer, None)
        self._waiting_for_room.pop(peer, None)
        if (line := self._lines.pop(peer, None)) is not None:
            self._free(line, line.parsed_bytes)
        self.wanted.remove_peer(peer)

    def advance(self) -> None:
        self.wanted.send_requests()

    # Messages

    def _on_inv(self, peer: Peer, items: list[Item]) -> None:
        other_spelling = INV_TX if peer.wtxid_relay else INV_WTX
        items = [item for item in items if item[0] != other_spelling]
        if items and not peer.may_send_transactions:
            raise Disconnect("it announced a transaction, though we asked for none")
        self._outlet.note_known(peer, (tx_hash for _, tx_hash in items))
        if not self._pool.in_initial_download:
            for item in items:
                self.wanted.on_announcement(peer, item)

    def _on_not_found(self, peer: Peer, items: list[Item]) -> None:
        if len(items) <= MAX_NOT_FOUND:
            self.wanted.on_answer(peer, (tx_hash for _, tx_hash in items))

    def _on_tx(self, peer: Peer, payload: bytes) -> bool:
        if not peer.may_send_transactions:
            raise Disconnect("it sent a transaction, though we asked for none")
        if self._pool.in_initial_download:
            return False
        if len(payload) > self._pool.most_bytes:  # merely to parse it could take a second
            self.wanted.note_oversize(peer, payload)
            return False
        line = self._lines[peer]
        line.unread.append(payload)
        line.unread_bytes += len(payload) + _OVERHEAD
        if line.unread_bytes >= LINE_BYTES:
            peer.hold("a full line", until=lambda: line.unread_bytes < LINE_BYTES // 2)
        self._queue(peer)
        return True

    def _queue(self, peer: Peer) -> None:
        if (line := self._lines.get(peer)) is not None:
            self._turns[peer] = None
            has_orphans = self.wanted.orphanage.has_work
            peer.hold("transactions", until=lambda: not line and not has_orphans(peer.id), letting=("tx",))
            self._wake()

    # Work

    def work(self) -> bool:
        """Take one step for the peer whose turn it is. False if there was nothing to do."""
        if not self._turns:
            return False
        peer = next(iter(self._turns))
        del self._turns[peer]
        line, orphanage = self._lines[peer], self.wanted.orphanage
        if errand := line.errand:
            if not line.errand_is_ready:
                return True
            line.errand = None
            errand()
        elif orphanage.has_work(peer.id):
            raw = orphanage.take_to_retry(peer.id).raw
            orphan = Transaction.parse(raw)
            self._plan_errand(peer, [orphan], lambda: self._note(orphan, self._pool.accept(orphan, raw)))
        elif line.wants_a_batch and self._has_room(peer):
            self._prepare(peer, line)
        elif line.ready:
            tx, raw = line.ready.popleft()
            line.ready_bytes -= len(raw)
            self._free(line, len(raw))
            self._consider(peer, tx, raw)
        else:
            return True
        self._turns[peer] = None
        return True

    def _has_room(self, peer: Peer) -> bool:
        """If there is none, the peer gets a turn ahead of the others once there is."""
        if self._parsed_bytes >= PARSED_BYTES:
            self._waiting_for_room[peer] = None
        return self._parsed_bytes < PARSED_BYTES

    def _free(self, line: _Line, size: int) -> None:
        line.parsed_bytes -= size
        self._parsed_bytes -= size
        if self._waiting_for_room and self._parsed_bytes < PARSED_BYTES:
            self._turns, self._waiting_for_room = self._waiting_for_room | self._turns, {}
            self._wake()

    def _prepare(self, peer: Peer, line: _Line) -> None:
        goal, batch = line.unread_bytes - BATCH_BYTES, _Batch()
        line.preparing.append(batch)
        while line.unread and line.unread_bytes > goal:
            payload = line.unread.popleft()
            line.unread_bytes -= len(payload) + _OVERHEAD
            try:
                tx = read_transaction(payload, 0)
            except DecodeError as error:
                log.debug("%s: ignoring a transaction that does not decode: %s", peer, error)
            else:
                batch.arrivals.append((tx, payload[: tx.size]))
                line.parsed_bytes += tx.size
                self._parsed_bytes += tx.size

        def done() -> None:
            batch.is_prepared = True
            while line.preparing and line.preparing[0].is_prepared:
                arrivals = line.preparing.popleft().arrivals
                line.ready += arrivals
                line.ready_bytes += sum(len(raw) for _, raw in arrivals)
            self._queue(peer)

        new = [(tx, raw) for tx, raw in batch.arrivals if self._is_new(tx)]
        self._pool.prepare([tx for tx, _ in new], done, [raw for _, raw in new])

    def _plan_errand(self, peer: Peer, transactions: list[Transaction], errand: Callable[[], None]) -> None:
        line = self._lines[peer]
        line.errand, line.errand_is_ready = errand, False

        def done() -> None:
            line.errand_is_ready = True
            self._queue(peer)

        self._pool.prepare(transactions, done, ())

    def _is_new(self, tx: Transaction) -> bool:
        return not self.wanted.have_seen(tx.wtxid) and not self.wanted.is_too_cheap(tx.wtxid)

    def _consider(self, peer: Peer, tx: Transaction, raw: bytes) -> None:
        self._outlet.note_known(peer, [tx.wtxid if peer.wtxid_relay else tx.txid])
        self.wanted.on_answer(peer, (tx.txid, tx.wtxid))
        if self._is_new(tx):
            answer = self._pool.accept(tx, raw)
            self._note(tx, answer)
            if answer is Answer.ACCEPTED:
                peer.last_transaction_time = self._clock()
                return
            if answer is not Answer.WITNESS_STRIPPED:
                self._set_aside(tx.txid, tx.wtxid, raw)
            if answer is Answer.MISSING_INPUTS:
                self._outlet.note_known(peer, self.wanted.adopt(tx, raw, peer))
        elif Permission.FORCERELAY in peer.permissions and (entry := self._pool.by_txid.get(tx.txid)):
            self._outlet.announce(entry)
        needs_a_child = self.wanted.is_too_cheap(tx.wtxid) and not self.wanted.have_seen(tx.wtxid)
        if needs_a_child and (orphan := self.wanted.child_to_pay_for(tx, peer)):
            child = Transaction.parse(orphan.raw)
            self._plan_errand(peer, [tx, child], lambda: self._try_pair(tx, child))

    def _try_pair(self, parent: Transaction, child: Transaction) -> None:
        """One parent, one child: the only package that can be put together from single transactions."""
        passed, answers = self._pool.accept_pair(parent, child)
        if not passed:
            self.wanted.note_failed_pair(parent, child)
        for tx in (child, parent):  # the child first, or its parent's arrival would have it tried again
            if answer := answers.get(tx.wtxid):
                self._note(tx, answer)

    def _note(self, tx: Transaction, answer: Answer) -> None:
        self.wanted.note(tx, answer)
        if answer is Answer.ACCEPTED:
            if entry := self._pool.by_wtxid.get(tx.wtxid):
                self._outlet.announce(entry)
            for peer_id in self.wanted.orphanage.peers_with_work():
                self._queue(self._peers[peer_id])
