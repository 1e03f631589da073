"""Learning each peer's chain of headers, while storing none that a stranger made cheaply.

A stranger's headers are stored only if they lead to the network's minimum work and to more work than
our tip. When one message does not get that far, the chain is *presynced*: read to the end with only
its proof of work checked, keeping nothing but the last hash of each message. If it has the work, it
is fetched again, and a message is stored when it ends on a kept hash, which commits to all before it.
"""

import math
from dataclasses import dataclass, field

from p2p import limits, messages
from p2p.clock import Now
from p2p.errors import Disconnect, Misbehaviour, Stall
from p2p.messages import Item, Message, Service
from p2p.part import Part, Routes
from p2p.peer import Allowance, ConnectionType, Peer
from p2p.view import ChainView, Entry, HeaderRefused, Refusal, locator
from script.hashes import hash256


@dataclass
class _Presync:
    start: Entry
    end: bytes
    work: int
    marks: set[bytes] = field(default_factory=set)


@dataclass
class _State:
    asked_at: float | None = None  # of the unanswered getheaders
    retry_at: float = math.inf  # when to ask again unprompted
    paused: bool = False  # it has more, but we are far enough ahead
    asked_from_tip: bool = False
    presync: _Presync | None = None
    proven: set[bytes] = field(default_factory=set)
    side_headers: Allowance = field(default_factory=lambda: Allowance(*limits.SIDE_HEADERS))


def _only_listens(peer: Peer) -> bool:
    """A wallet or a monitor that called us. It may never answer getheaders, and says nothing of the tip."""
    return peer.type is ConnectionType.INBOUND and not peer.services & (
        Service.NETWORK | Service.NETWORK_LIMITED
    )


class HeaderSync(Part):
    def __init__(self, chain: ChainView, minimum_work: int, clock: Now) -> None:
        self._chain = chain
        self._minimum_work = minimum_work
        self._clock = clock
        self._states: dict[Peer, _State] = {}

    def routes(self) -> Routes:
        return Routes({"headers": self.on_headers}, inv={messages.INV_BLOCK: self.on_inventory})

    def on_ready(self, peer: Peer) -> None:
        if peer.protocol >= messages.SENDHEADERS_VERSION:
            peer.send(Message("sendheaders"))
        self._states[peer] = _State()
        if _only_listens(peer):
            return
        # From the parent, so that a peer on our best header has something to show.
        best = self._chain.best_header
        self._ask(peer, best.parent or best)

    def on_gone(self, peer: Peer) -> None:
        self._states.pop(peer, None)

    def caught_up(self, peer: Peer) -> bool:
        """The peer has shown all the headers that we can use now."""
        state = self._states.get(peer)
        if state is None or _only_listens(peer):
            return False
        return state.asked_at is None and not self._can_resume(peer, state)

    def tick(self) -> None:
        now = self._clock()
        for peer, state in self._states.items():
            if state.asked_at is not None:
                # The answer may be queued behind blocks that we asked for earlier.
                if now - max(state.asked_at, peer.useful_at) > limits.HEADERS_TIMEOUT:
                    peer.drop(Stall(f"no headers for {limits.HEADERS_TIMEOUT:.0f} s"))
            elif self._can_resume(peer, state) or (now >= state.retry_at and not state.paused):
                self._ask(peer, peer.best or self._chain.tip)

    def on_inventory(self, peer: Peer, items: list[Item]) -> None:
        if entry := self._chain.lookup(items[-1][1]):
            if peer.best is None or entry.work >= peer.best.work:
                peer.best = entry
        else:
            self._ask_about_news(peer)

    def on_headers(self, peer: Peer, payload: bytes) -> bool:
        """Returns whether any header was new and stored."""
        state, headers = self._states[peer], messages.parse_headers(payload)
        if not headers:
            self._on_empty(peer, state)
            return False
        first_parent, last = messages.parent_hash(headers[0]), hash256(headers[-1])
        full = len(headers) == limits.MAX_HEADERS
        if (known := self._chain.lookup(last)) and not known.failed:
            state.presync = None
            self._reached(peer, state, known, full)
        elif state.presync and state.presync.end == first_parent:
            self._presync(peer, state, state.presync, headers)
        elif (parent := self._chain.lookup(first_parent)) is None:
            self._ask_about_news(peer)
        elif peer.type is ConnectionType.NAMED:
            return self._store(peer, state, parent, headers)
        elif last in state.proven:
            self._work_of(headers)  # the mark vouches only for headers that are linked to it
            return self._store(peer, state, parent, headers)
        else:
            return self._on_unproven(peer, state, parent, headers)
        return False

    def _on_empty(self, peer: Peer, state: _State) -> None:
        state.asked_at = state.presync = None
        tip = self._chain.tip
        if peer.best is None and tip is not self._chain.best_header and not state.asked_from_tip:
            # Its chain ends somewhere in our locator, perhaps on blocks that we still need.
            state.asked_from_tip = True
            self._ask(peer, tip.parent or tip)
        else:
            self._on_nothing_useful(peer)

    def _on_nothing_useful(self, peer: Peer) -> None:
        if peer.type is ConnectionType.FULL_RELAY and self._chain.best_header.work < self._minimum_work:
            raise Disconnect("its chain has less than the network's minimum work")

    def _on_unproven(self, peer: Peer, state: _State, parent: Entry, headers: list[bytes]) -> bool:
        work = parent.work + self._work_of(headers)
        if work < self._required_work():
            self._presync(peer, state, _Presync(parent, parent.hash, parent.work), headers)
            return False
        if work <= self._chain.best_header.work:
            state.side_headers.spend(len(headers), self._clock())
            if state.side_headers.balance(self._clock()) < 0:
                raise Disconnect("too many headers on side chains")
        return self._store(peer, state, parent, headers)

    def _presync(self, peer: Peer, state: _State, presync: _Presync, headers: list[bytes]) -> None:
        presync.work += self._work_of(headers)
        presync.end = hash256(headers[-1])
        presync.marks.add(presync.end)
        state.asked_at = state.presync = None
        if presync.work >= self._required_work():
            state.proven = presync.marks
            self._ask(peer, presync.start)
        elif len(presync.marks) >= limits.PRESYNC_BATCHES:
            raise Misbehaviour("endless headers with too little work")
        elif len(headers) == limits.MAX_HEADERS:
            state.presync = presync
            self._ask(peer, presync.start, after=presync.end)
        else:
            self._on_nothing_useful(peer)

    def _required_work(self) -> int:
        return max(self._minimum_work, self._chain.tip.work + 1)

    def _work_of(self, headers: list[bytes]) -> int:
        total, previous = 0, messages.parent_hash(headers[0])
        for header in headers:
            if messages.parent_hash(header) != previous:
                raise Misbehaviour("its headers do not form a chain")
            previous = hash256(header)
            if not (work := self._chain.header_work(header, previous)):
                raise Misbehaviour("a header lacks proof of work")
            total += work
        return total

    def _store(self, peer: Peer, state: _State, entry: Entry, headers: list[bytes]) -> bool:
        if self._far_enough(entry):
            self._reached(peer, state, entry, more=True)
            return False
        accept = self._chain.accept_header
        try:
            for header in headers:
                if messages.parent_hash(header) != entry.hash:
                    raise Misbehaviour("its headers do not form a chain")
                entry = accept(header)
        except HeaderRefused as refused:
            self._reached(peer, state, entry, more=False)
            if refused.refusal is Refusal.TOO_EARLY:
                state.retry_at = self._clock() + limits.EARLY_HEADER_RETRY
            elif peer.type is ConnectionType.NAMED:  # it still supplies the blocks before this one
                peer.on_invalid_chain = True
            else:
                raise Misbehaviour(f"invalid header at height {entry.height + 1}: {refused}") from None
            return False
        peer.useful_at = self._clock()
        self._reached(peer, state, entry, more=len(headers) == limits.MAX_HEADERS)
        return True

    def _reached(self, peer: Peer, state: _State, entry: Entry, more: bool) -> None:
        peer.best, peer.on_invalid_chain = entry, False
        state.asked_at = None
        state.paused = more
        if self._can_resume(peer, state):
            self._ask(peer, entry)

    def _can_resume(self, peer: Peer, state: _State) -> bool:
        return state.paused and peer.best is not None and not self._far_enough(peer.best)

    def _far_enough(self, entry: Entry) -> bool:
        """Headers cost memory, so they run only so far ahead of the blocks that back them."""
        tip, limit = self._chain.tip, self._chain.height_limit
        ceiling = tip.height + limits.HEADERS_AHEAD
        return entry.work > tip.work and entry.height >= (ceiling if limit is None else min(ceiling, limit))

    def _ask_about_news(self, peer: Peer) -> None:
        """An answer that is still to come will cover the news. If none comes, `tick` drops the peer."""
        state = self._states[peer]
        if state.asked_at is None and not state.paused:
            self._ask(peer, peer.best or self._chain.tip)

    def _ask(self, peer: Peer, start: Entry, after: bytes | None = None) -> None:
        state = self._states[peer]
        state.asked_at, state.paused = self._clock(), False
        # Core announces nothing while its own tip is old, and a named peer may be the only one we have.
        state.retry_at = state.asked_at + (
            limits.NAMED_PEER_POLL if peer.type is ConnectionType.NAMED else math.inf
        )
        hashes = locator(self._chain, start)
        peer.send(messages.getheaders([after, *hashes] if after else hashes))
