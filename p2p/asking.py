"""Whom to ask for headers, and when.

Every peer is asked where its chain ends, but a long run of headers is taken from one at a time: the one that
has the *lead*. The lead passes on if that peer is slow, and after a while in any case, so that no peer can
keep us from the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from p2p import limits, messages
from p2p.clock import Now
from p2p.errors import Stall
from p2p.meter import Meter
from p2p.peer import ConnectionType, Peer
from p2p.permissions import Permission
from p2p.presync import Mark, Trails
from p2p.view import ChainView, Entry, locator_entries

AUTOMATIC = (ConnectionType.FULL_RELAY, ConnectionType.BLOCK_RELAY)  # chosen by us, to follow the chain
_HALF_A_MESSAGE = 80_000  # bytes of headers


def is_trusted(peer: Peer, chain: ChainView) -> bool:
    """The operator has vouched for it, so its headers need show no work."""
    named = peer.type is ConnectionType.NAMED and not chain.work_required_of(named=True)
    return named or Permission.NOBAN in peer.permissions


@dataclass(eq=False)
class Inquiry:
    """What we have asked of one peer. Times are on `Engine.listened`, unless they say otherwise."""

    peer: Peer
    meter: Meter
    ready_at: float
    started: bool = False  # it has had its first question
    prompted: bool = False  # an inv of its own earned it a question before that
    asked_lower: bool = False
    named: list[Entry] = field(default_factory=list)  # the stored blocks in the latest locator
    stop: Entry | None = None  # the latest question asked for nothing beyond this
    asked_at: float | None = None  # of the question that is open
    ask_again_from: float = -math.inf  # on `Engine.now`: until then, an open question will cover any news
    answered_at: float | None = None  # when it last showed us where its chain ends
    position: Entry | Mark | None = None  # where its last answer stopped, if it has more
    proven: set[bytes] = field(default_factory=set)  # marks of its own trail that we fetch again
    retry_at: float = math.inf  # when to ask again unprompted
    led_at: float = -math.inf
    deadline: float = math.inf  # on `Engine.now`, for the first peer of a long sync

    @property
    def claim(self) -> int:
        """The height that it gave at the handshake. It may be a lie, so it only steers our questions."""
        return self.peer.version.height if self.peer.version else 0

    def quiet_for(self, now: float) -> float:
        """Seconds for which a question has been open and nothing came. Blocks may precede the answer."""
        return 0.0 if self.asked_at is None else now - max(self.asked_at, self.meter.heard_at)


class Asker:
    """Keeps an inquiry for each peer, and decides which of them has the lead."""

    def __init__(self, chain: ChainView, trails: Trails, now: Now, listened: Now) -> None:
        self.inquiries: dict[Peer, Inquiry] = {}
        self._chain = chain
        self._trails = trails
        self._now, self._listened = now, listened
        self._lead: Inquiry | None = None
        self._patience = limits.HEADERS_PATIENCE
        self._last_prompt: bytes | None = None

    def add(self, peer: Peer) -> None:
        now = self._listened()
        self.inquiries[peer] = Inquiry(peer, Meter(peer, now), now)
        self._serve_queue()

    def remove(self, peer: Peer) -> None:
        if (inquiry := self.inquiries.pop(peer, None)) and inquiry is self._lead:
            self._lead = None
            self._serve_queue()

    def is_queued(self, inquiry: Inquiry) -> bool:
        """It has headers that we could use now, or may have, and waits to be asked."""
        if inquiry.asked_at is not None or inquiry.peer.ended:
            return False
        if position := inquiry.position:
            return isinstance(position, Mark) or not self.far_enough(inquiry.peer, position)
        peer = inquiry.peer
        return not inquiry.started and peer.serves_blocks and peer.type is not ConnectionType.ADDR_FETCH

    def far_enough(self, peer: Peer, entry: Entry) -> bool:
        """Headers cost memory, so they run only so far ahead of the blocks that back them."""
        tip, limit = self._chain.tip, self._chain.height_limit
        ceiling = tip.height + limits.HEADERS_AHEAD
        if entry.height < (ceiling if limit is None else min(ceiling, limit)):
            return False
        # Short of the minimum work, the rest would have to be read all over again to prove it.
        return entry.work > tip.work and entry.work >= self._chain.work_required_of(
            peer.type is ConnectionType.NAMED
        )

    # Answers and news

    def on_answer(self, inquiry: Inquiry, position: Entry | Mark | None) -> None:
        """Headers came that follow something we know. `position` is their end, if the peer has more."""
        now = self._listened()
        inquiry.asked_at, inquiry.ask_again_from, inquiry.position = None, -math.inf, position
        if position is None:
            inquiry.answered_at, inquiry.deadline = now, math.inf
        if inquiry is self._lead:
            if self.is_queued(inquiry) and now - inquiry.led_at < limits.LEAD_TIME:
                self._ask_on(inquiry)
            else:
                self._lead = None
        self._serve_queue()

    def on_unknown_inventory(self, inquiry: Inquiry, block_hash: bytes) -> None:
        """As in Core, each new block earns a question for one more of the callers that have had none."""
        if inquiry.started:
            self.ask_about_news(inquiry)
        elif not inquiry.prompted and block_hash != self._last_prompt:
            inquiry.prompted, self._last_prompt = True, block_hash
            self.ask_about_news(inquiry)

    def ask_about_news(self, inquiry: Inquiry) -> None:
        """Unless an answer that is still to come will cover it."""
        in_line = self.is_queued(inquiry) and not inquiry.peer.inbound
        if not inquiry.position and not in_line:
            self.remind(inquiry, self._chain.best_header)

    def remind(self, inquiry: Inquiry, start: Entry) -> None:
        if self._now() > inquiry.ask_again_from:
            self.ask(inquiry, start)

    def ask_again(self, inquiry: Inquiry) -> None:
        """Ask a peer that has shown us the end of its chain where it is now."""
        if inquiry.started and inquiry.asked_at is None and not inquiry.position:
            self._ask_on(inquiry)

    def ask(self, inquiry: Inquiry, start: Entry, *others: Entry | Mark) -> None:
        """The peer answers from the highest that it has of `others`, `start` and the ancestors of that."""
        self._send(inquiry, [*others, *locator_entries(self._chain, start)])

    def ask_lower(self, inquiry: Inquiry) -> None:
        """Name only blocks just below those that we named before, so that a chain that ends on one shows."""
        inquiry.asked_lower, named = True, inquiry.named
        lower = [entry.parent for entry in named if entry.parent and entry.parent not in named]
        self._send(inquiry, [*lower, self._chain.ancestor(self._chain.tip, 0)])

    def _send(self, inquiry: Inquiry, places: Sequence[Entry | Mark]) -> None:
        places = sorted(dict.fromkeys(places), key=lambda place: -place.height)
        inquiry.named = [place for place in places if not isinstance(place, Mark)]
        best = self._chain.best_header
        inquiry.stop = best if self.far_enough(inquiry.peer, best) else None
        stop_hash = best.hash if inquiry.stop else messages.NO_HASH
        inquiry.peer.send(messages.getheaders([place.hash for place in places], stop_hash))
        inquiry.asked_at = self._listened()
        inquiry.ask_again_from = self._now() + limits.HEADERS_RESPONSE_TIME
        # Core announces nothing while its own tip is old, and a named peer may be the only one we have.
        named = inquiry.peer.type is ConnectionType.NAMED
        inquiry.retry_at = inquiry.asked_at + limits.NAMED_PEER_POLL if named else math.inf

    # The lead

    def tick(self) -> None:
        now = self._listened()
        for inquiry in self.inquiries.values():
            if inquiry.asked_at is not None:
                inquiry.meter.sample(now)
                self._check_timeouts(inquiry, now)
            elif now >= inquiry.retry_at:
                self.ask_again(inquiry)
        if (lead := self._lead) and self._is_slow(lead, now) and any(map(self._may_be_asked, self._queue())):
            self._lead = None
            if lead.quiet_for(now) < limits.HEADERS_PATIENCE:  # bytes come, so the slow line may be ours
                self._patience = min(2 * self._patience, limits.HEADERS_TIMEOUT)
                peer = lead.peer
                if (
                    peer.type in AUTOMATIC
                    and not peer.blocks_in_flight
                    and lead.meter.partial < _HALF_A_MESSAGE
                ):
                    peer.drop(Stall("its headers come too slowly"))  # or we would get them twice
        self._serve_queue()

    def _is_slow(self, lead: Inquiry, now: float) -> bool:
        waited = 0.0 if lead.asked_at is None else now - lead.asked_at
        return waited > self._patience or lead.quiet_for(now) > limits.HEADERS_PATIENCE

    def _check_timeouts(self, inquiry: Inquiry, now: float) -> None:
        """Other peers are only passed over, as in Core: some clients never answer getheaders."""
        peer = inquiry.peer
        if peer.type is ConnectionType.NAMED and inquiry.quiet_for(now) > limits.HEADERS_TIMEOUT:
            peer.drop(Stall(f"no headers for {limits.HEADERS_TIMEOUT:.0f} s"))
        elif self._now() > inquiry.deadline and not self._nearly_synced():
            others = any(other.preferred and other is not peer for other in self.inquiries)
            if others and Permission.NOBAN not in peer.permissions:
                peer.drop(Stall("it took too long over its headers"))

    def _queue(self) -> list[Inquiry]:
        """Those that we chose come first, and among them those that can take the presync further."""
        height = self._trails.height
        waiting = filter(self.is_queued, self.inquiries.values())
        return sorted(waiting, key=lambda one: (not one.peer.preferred, one.claim < height, one.led_at))

    def _serve_queue(self) -> None:
        for inquiry in filter(self._may_be_asked, self._queue()):
            has_little = not inquiry.started and inquiry.claim <= self._chain.best_header.height + limits.NEAR
            if has_little or self._nearly_synced():
                self._ask_on(inquiry)
            elif self._lead is None:
                self._lead, inquiry.led_at = inquiry, self._listened()
                self._ask_on(inquiry)

    def _may_be_asked(self, inquiry: Inquiry) -> bool:
        """In a long sync Core asks no further caller until it announces a block. We do after a while."""
        if inquiry.position or not inquiry.peer.inbound or self._nearly_synced():
            return True
        return not self._has_started() or self._listened() - inquiry.ready_at > limits.CALLER_WAIT

    def _has_started(self) -> bool:
        return any(inquiry.started for inquiry in self.inquiries.values())

    def _nearly_synced(self) -> bool:
        return self._chain.best_header.time > self._now() - limits.RECENT_HEADER

    def _ask_on(self, inquiry: Inquiry) -> None:
        chain, position = self._chain, inquiry.position
        best = chain.best_header
        if not self._has_started():
            blocks_behind = max(self._now() - best.time, 0) / chain.spacing
            inquiry.deadline = self._now() + limits.HEADERS_SYNC_TIME + blocks_behind / 1_000
        inquiry.started = True
        if inquiry.proven and position and not isinstance(position, Mark):
            self.ask(inquiry, position)  # or its messages would not end on the marks
            return
        # From the parent, so that a peer on our best header has something to show.
        start = best if position is best else best.parent or best
        others: list[Entry | Mark] = [position] if position else []
        if not (inquiry.peer.inbound or is_trusted(inquiry.peer, chain)):
            others += self._trails.best()
        # A locator is sparse far back, so a peer that lags would send much that we have.
        if shown := inquiry.peer.best:
            others += [shown.parent] if shown.parent and shown.height <= start.height else []
        elif 0 < inquiry.claim <= start.height:
            others.append(chain.ancestor(start, inquiry.claim - 1))
        self.ask(inquiry, start, *others)
