"""Learning each peer's chain of headers, while storing none that a stranger made cheaply.

A stranger's headers are stored only if they lead to the network's minimum work, and to nearly the work of our
tip. When one message does not get that far, the chain goes through `presync`. `asking` decides whom to ask.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from p2p import limits, messages
from p2p.asking import AUTOMATIC, Asker, Inquiry, is_trusted
from p2p.clock import Now
from p2p.errors import Disconnect, Misbehaviour
from p2p.messages import Item, Message
from p2p.part import Part, Routes
from p2p.peer import Allowance, ConnectionType, Peer
from p2p.presync import Mark, Trails
from p2p.view import ChainView, Entry, HeaderRefusal, HeaderRefused
from script.block import parent_hash_of
from script.hashes import hash256


@dataclass
class _Run:
    """Where one peer's full messages have ended, by the work of the chain."""

    last: int = 0
    furthest: int = 0
    replays: int = 0

    def note(self, work: int) -> None:
        """A full message promises more, so a peer that repeated itself could keep a sync from ending."""
        self.replays = 0 if work > self.furthest else self.replays + (work <= self.last)
        self.last, self.furthest = work, max(work, self.furthest)
        if self.replays > limits.HEADER_REPLAYS:
            raise Disconnect("it sends the same headers again and again")

    def note_end(self, work: int) -> None:
        """A chain that is growing towards the minimum work is read afresh each time, through no fault."""
        if work > self.furthest:
            self.furthest, self.replays = work, 0


@dataclass
class _Record:
    """What one peer has told us."""

    unknown: bytes | None = None  # the last block that it announced and we did not know
    sent_sendheaders: bool = False
    known_run: _Run = field(default_factory=_Run)
    presync_run: _Run = field(default_factory=_Run)
    side_headers: Allowance = field(default_factory=lambda: Allowance(*limits.SIDE_HEADERS))


class HeaderSync(Part):
    """Keeps `Peer.best` up to date. Core's ProcessHeadersMessage, and its handling of a block's inv."""

    def __init__(self, chain: ChainView, now: Now, listened: Now) -> None:
        # Called when a peer has shown that it has a block; with true if it sent the header itself.
        self.on_shown: list[Callable[[Peer, Entry, bool], None]] = []
        self._chain = chain
        self._now, self._listened = now, listened
        self._trails = Trails()
        self._asker = Asker(chain, self._trails, now, listened)
        self._inquiries = self._asker.inquiries
        self._records: dict[Peer, _Record] = {}

    def routes(self) -> Routes:
        return Routes({"headers": self._on_headers}, inv={messages.INV_BLOCK: self._on_inventory})

    def on_ready(self, peer: Peer) -> None:
        self._records[peer] = _Record()
        self._asker.add(peer)

    def on_gone(self, peer: Peer) -> None:
        self._records.pop(peer, None)
        self._asker.remove(peer)

    def on_turn(self, peer: Peer) -> None:
        record = self._records[peer]
        self._resolve(peer, record)
        if record.sent_sendheaders or peer.best is None:
            return
        # Any earlier, the headers of its new blocks would get in the way of a presync.
        if peer.best.work > self._chain.work_required_of(peer.type is ConnectionType.NAMED):
            record.sent_sendheaders = True
            if peer.protocol >= messages.SENDHEADERS_VERSION:
                peer.send(Message("sendheaders"))

    def tick(self) -> None:
        self._asker.tick()

    def describe(self, peer: Peer) -> Mapping[str, object]:
        position = self._inquiries[peer].position
        return {"presynced_headers": position.height if isinstance(position, Mark) else -1}

    # How far each peer has got

    @property
    def presynced_height(self) -> int:
        """How far a chain that is not stored yet has been read, or 0."""
        return self._trails.height

    def was_asked(self, peer: Peer) -> bool:
        return self._inquiries[peer].started

    def answered_at(self, peer: Peer) -> float | None:
        """When it last showed where its chain ends, on `Engine.listened`."""
        return self._inquiries[peer].answered_at

    def is_silent(self, peer: Peer) -> bool:
        """It has left a question open for too long."""
        inquiry, now = self._inquiries[peer], self._listened()
        overdue = inquiry.asked_at is not None and now - inquiry.asked_at > limits.HEADERS_RESPONSE_TIME
        return inquiry.quiet_for(now) > limits.ANSWER_TIME or (overdue and not peer.blocks_in_flight)

    def caught_up(self, peer: Peer) -> bool:
        """The peer has shown all the headers that we can use now, and still answers."""
        inquiry = self._inquiries.get(peer)
        if inquiry is None or not peer.serves_blocks or self.is_silent(peer):
            return False
        if inquiry.position:
            return inquiry.asked_at is None and not self._asker.is_queued(inquiry)
        return inquiry.started and inquiry.answered_at is not None

    def is_undecided(self, peer: Peer) -> bool:
        """We are still finding out where its chain ends."""
        inquiry = self._inquiries[peer]
        under_way = self._asker.is_queued(inquiry) or (inquiry.started and inquiry.asked_at is not None)
        return under_way and not self.caught_up(peer) and not self.is_silent(peer)

    # Questions from outside

    def ask_again(self, peer: Peer) -> None:
        """Ask where its chain ends now, unless a question is open."""
        self._asker.ask_again(self._inquiries[peer])

    def ask_from(self, peer: Peer, start: Entry) -> None:
        """Ask for the headers after `start`, unless a question has been open for only a short while."""
        self._asker.remind(self._inquiries[peer], start)

    def reconsider(self) -> None:
        """Call when blocks that were invalid may no longer be. Their peers are asked for the rest."""
        for peer in self._inquiries:
            if peer.on_invalid_chain:
                self.ask_again(peer)

    # What peers send

    def _on_inventory(self, peer: Peer, items: list[Item]) -> None:
        lookup, best, unknown = self._chain.lookup, None, None
        for _, block_hash in items:
            if (entry := lookup(block_hash)) is None:
                unknown = block_hash
            elif best is None or entry.work >= best.work:
                best = entry
        if best:
            self._show(peer, best, by_header=False)
        if unknown:
            self._records[peer].unknown = unknown
            self._asker.on_unknown_inventory(self._inquiries[peer], unknown)

    def _on_headers(self, peer: Peer, payload: bytes) -> bool:
        return self.take(peer, messages.parse_headers(payload))

    def take(self, peer: Peer, headers: list[bytes]) -> bool:
        """Act on a headers message. Returns whether any header was new and stored."""
        chain, inquiry = self._chain, self._inquiries[peer]
        if not headers:
            self._on_empty(inquiry)
            return False
        parent_hash, last_hash = parent_hash_of(headers[0]), hash256(headers[-1])
        full = len(headers) == limits.MAX_HEADERS
        if (known := chain.lookup(last_hash)) and not known.failed:
            self._work_of(headers)  # those before it must be its ancestors
            if full and not peer.is_excused:
                self._records[peer].known_run.note(known.work)
            self._reach(inquiry, known, full)
            return False
        parent = chain.lookup(parent_hash)
        if parent and is_trusted(peer, self._chain):
            return self._store(inquiry, parent, headers, full)

        work = self._work_of(headers)
        if parent and last_hash in inquiry.proven:  # the mark vouches for all that is linked to it
            inquiry.proven.remove(last_hash)
            return self._store(inquiry, parent, headers, more=True)
        if parent and parent.work + work >= self._anti_dos_work():
            self._ration_side_headers(peer, parent.work + work, len(headers))
            return self._store(inquiry, parent, headers, full)
        if previous := parent or self._mark(inquiry, parent_hash):
            return self._presync(inquiry, previous, headers, previous.work + work)
        self._records[peer].unknown = last_hash
        self._asker.ask_about_news(inquiry)
        return False

    def take_announced(self, peer: Peer, header: bytes) -> Entry | None:
        """Accept the header of a compact block. A peer may pass one on before it has validated the block."""
        if self._chain.lookup(parent_hash_of(header)) is None:
            if not self._chain.initial_download:
                self._asker.ask_about_news(self._inquiries[peer])
            return None
        is_new = self._chain.lookup(hash256(header)) is None
        if entry := self._take_one(peer, header, spare_known_invalid=True):
            self._show(peer, entry, by_header=False)
            if is_new:
                self._credit(peer, entry)
        return entry

    def has_enough_work(self, header: bytes) -> bool:
        """Its parent is known, and it is not too cheap to store. Raises Misbehaviour if its proof is bad."""
        parent = self._chain.lookup(parent_hash_of(header))
        return parent is not None and parent.work + self._work_of([header]) >= self._anti_dos_work()

    def take_pushed(self, peer: Peer, header: bytes) -> Entry | None:
        """Accept the header of a whole block that we did not ask for."""
        if self._chain.lookup(parent_hash_of(header)) is None and not self._chain.lookup(hash256(header)):
            raise Misbehaviour("it sent a block whose parent is unknown")
        return self._take_one(peer, header, spare_known_invalid=peer.inbound)

    def _take_one(self, peer: Peer, header: bytes, spare_known_invalid: bool) -> Entry | None:
        chain = self._chain
        if chain.lookup(hash256(header)) is None and (parent := chain.lookup(parent_hash_of(header))):
            work = parent.work + self._work_of([header])
            if work < self._anti_dos_work():
                return None
            self._ration_side_headers(peer, work, 1)
        try:
            return chain.accept_header(header)
        except HeaderRefused as refused:
            self._punish(peer, refused, spare_known_invalid)
            return None

    def _on_empty(self, inquiry: Inquiry) -> None:
        peer, chain = inquiry.peer, self._chain
        # Its chain may end on one of the blocks that we named, and hold some that we still need.
        if peer.best is None and not peer.inbound and chain.best_header.parent and not inquiry.asked_lower:
            self._asker.ask_lower(inquiry)
        else:
            self._on_too_little_work(inquiry)

    def _on_too_little_work(self, inquiry: Inquiry) -> None:
        if inquiry.peer.type in AUTOMATIC and self._chain.best_header.work < self._chain.minimum_work:
            raise Disconnect("its chain has less than the network's minimum work")
        self._asker.on_answer(inquiry, None)

    # Cheap headers

    def _anti_dos_work(self) -> int:
        """Core's GetAntiDoSWorkThreshold: the tip's work less a day of blocks like it."""
        tip = self._chain.tip
        own_work = tip.work - tip.parent.work if tip.parent else tip.work
        return max(tip.work - limits.FORK_MARGIN * own_work, self._chain.minimum_work)

    def _work_of(self, headers: list[bytes]) -> int:
        total, previous = 0, parent_hash_of(headers[0])
        for header in headers:
            if parent_hash_of(header) != previous:
                raise Misbehaviour("its headers do not form a chain")
            previous = hash256(header)
            if not (work := self._chain.header_work(header, previous)):
                raise Misbehaviour("a header lacks proof of work")
            total += work
        return total

    def _ration_side_headers(self, peer: Peer, work: int, count: int) -> None:
        """On a test network, stale tips cost next to nothing."""
        if work <= self._chain.best_header.work and not is_trusted(peer, self._chain):
            allowance, now = self._records[peer].side_headers, self._listened()
            allowance.spend(count, now)
            if allowance.balance(now) < 0:
                raise Disconnect("too many headers on side chains")

    def _mark(self, inquiry: Inquiry, block_hash: bytes) -> Mark | None:
        own = inquiry.position
        return own if isinstance(own, Mark) and own.hash == block_hash else self._trails.get(block_hash)

    def _presync(self, inquiry: Inquiry, previous: Entry | Mark, headers: list[bytes], work: int) -> bool:
        enough, full = work >= self._anti_dos_work(), len(headers) == limits.MAX_HEADERS
        inquiry.proven = set()
        if not (enough or full):
            self._records[inquiry.peer].presync_run.note_end(work)
            self._on_too_little_work(inquiry)
            return False
        mark = self._trails.extend(previous, headers, hash256(headers[-1]), work)
        if not enough:
            self._records[inquiry.peer].presync_run.note(work)
            self._asker.on_answer(inquiry, mark)
            return False
        start, kept, inquiry.proven = self._trails.redeem(mark)
        return self._store(inquiry, start, kept, more=full or bool(inquiry.proven))

    # Storing

    def _store(self, inquiry: Inquiry, entry: Entry, headers: list[bytes], more: bool) -> bool:
        peer, accept = inquiry.peer, self._chain.accept_header
        # A height limit only stops us asking. Whatever comes all the same is kept, or it would come again.
        beyond_reach = entry.height >= self._chain.tip.height + limits.HEADERS_AHEAD
        if not headers or (beyond_reach and self._asker.far_enough(peer, entry)):
            self._reach(inquiry, entry, more=True)
            return False
        try:
            for header in headers:
                if parent_hash_of(header) != entry.hash:
                    raise Misbehaviour("its headers do not form a chain")
                entry = accept(header)
        except HeaderRefused as refused:
            self._punish(peer, refused, spare_known_invalid=peer.inbound)
            self._reach(inquiry, entry, more=False)  # it still supplies the blocks before this one
            if refused.refusal is HeaderRefusal.TOO_EARLY:
                inquiry.retry_at = self._listened() + limits.EARLY_HEADER_RETRY
            else:
                peer.on_invalid_chain = True
            return False
        self._credit(peer, entry)
        self._reach(inquiry, entry, more)
        for other, record in self._records.items():
            self._resolve(other, record)
        return True

    def _punish(self, peer: Peer, refused: HeaderRefused, spare_known_invalid: bool) -> None:
        """A named peer on an invalid chain is kept: the operator may be about to put it right."""
        spared = spare_known_invalid and refused.refusal is HeaderRefusal.KNOWN_INVALID
        if not (spared or refused.refusal is HeaderRefusal.TOO_EARLY or peer.type is ConnectionType.NAMED):
            peer.on_invalid_chain = True
            peer.punish(Misbehaviour(f"it sent an invalid header: {refused}"))

    def _credit(self, peer: Peer, entry: Entry) -> None:
        peer.useful_at = self._now()
        if entry.work > self._chain.tip.work:
            peer.announced_at = peer.useful_at

    def _reach(self, inquiry: Inquiry, entry: Entry, more: bool) -> None:
        peer, chain = inquiry.peer, self._chain
        peer.on_invalid_chain, more = False, more or entry is inquiry.stop
        self._show(peer, entry, by_header=True)
        too_little = peer.best and peer.best.work < chain.minimum_work
        if too_little and not more and peer.type in AUTOMATIC and chain.initial_download:
            peer.drop(Disconnect("its chain has less than the network's minimum work"))
        self._asker.on_answer(inquiry, entry if more else None)

    def _resolve(self, peer: Peer, record: _Record) -> None:
        if record.unknown and (entry := self._chain.lookup(record.unknown)):
            record.unknown = None
            self._show(peer, entry, by_header=False)

    def _show(self, peer: Peer, entry: Entry, by_header: bool) -> None:
        if peer.best is None or entry.work >= peer.best.work or (peer.best.failed and by_header):
            peer.best = entry
        if not peer.ended:
            for listener in self.on_shown:
                listener(peer, entry, by_header)
