"""Which block to ask of which peer, and what to do with the blocks that come.

Each peer is asked for the missing blocks of its own chain, provided that chain has as much work as our tip.
So a peer that shows a better chain and withholds its blocks cannot keep us from an honest one. `route` finds
the missing blocks, `flights` records the requests, `pace` deals with slow peers, and `repairs` with blocks
that are damaged on our disk.
"""

from collections.abc import Callable, Mapping
from itertools import islice

from p2p import limits, messages
from p2p.engine import Engine
from p2p.errors import Disconnect, Malformed, Misbehaviour, Stall
from p2p.flights import Flights, Source
from p2p.headers import HeaderSync
from p2p.messages import Item
from p2p.meter import Meter
from p2p.pace import Pacer, Stalling
from p2p.part import Part, Routes
from p2p.peer import ConnectionType, Peer
from p2p.repairs import Repairs
from p2p.route import Route
from p2p.view import BodyRefusal, ChainView, Entry, descends
from script.block import HEADER_SIZE
from script.block import block_hash as hash_of

_BLOCK_OVERHEAD = 1_024  # the memory that a queued block costs beyond its bytes
_FIRST_BLOCK_SIZE = 100_000.0


class Downloader(Part):
    """Fetches blocks from all peers at once, and offers them to the chain in whatever order they come."""

    def __init__(self, chain: ChainView, headers: HeaderSync, engine: Engine) -> None:
        self.flights = Flights(engine.stats, engine.now, engine.listened)
        self.compact_wanted: Callable[[Peer], bool] = lambda peer: (
            False
        )  # may it be asked for a compact block
        self.repairs = Repairs(chain, self.flights, engine.listened)
        # Called with the peer whose block has become the tip, unless more are on their way.
        self.on_new_tip: list[Callable[[Peer], None]] = []
        self._chain, self._headers, self._stats = chain, headers, engine.stats
        self._clock, self._now, self._listened = engine.clock, engine.now, engine.listened
        self._sources = self.flights.sources
        self._pacer = Pacer(self.flights, engine.stats, engine.listened, self._can_supply)
        self._stalling = Stalling(chain, self.flights, engine.now)
        self._block_size = _FIRST_BLOCK_SIZE  # of late, for a new peer to begin with
        self._best_offer: Entry | None = None  # the best chain that a peer is supplying
        self._best_source: Source | None = None
        self._screened_bytes = 0
        self._offered: dict[Entry, Peer] = {}  # blocks whose effect a peer is waiting for
        self._at_rest: Entry | None = None  # with this tip, no peer had a block that we lack
        headers.on_shown.append(self._on_shown)

    def routes(self) -> Routes:
        notfound = dict.fromkeys((messages.INV_BLOCK, messages.INV_WITNESS_BLOCK), self._on_not_found)
        return Routes({"block": self._on_block}, notfound=notfound)

    def on_ready(self, peer: Peer) -> None:
        meter = Meter(peer, self._listened())
        self._sources[peer] = Source(peer, Route(self._chain), meter, self._block_size)
        for other in [other for other in self._sources if peer.preferred and not other.preferred]:
            self._sources[other] = self._sources.pop(other)  # the first get the first pick

    def on_gone(self, peer: Peer) -> None:
        if source := self._sources.pop(peer, None):
            self.flights.release(source, source.owed)
            self._choose_best_offer()

    def describe(self, peer: Peer) -> Mapping[str, object]:
        return {"inflight": [entry.height for entry in self.flights.of(peer)]}

    def advance(self) -> None:
        """Top up each peer's requests. Cheap when there is nothing to do."""
        if self._offered:
            self._conclude_offers()
        self.repairs.advance()
        if self._at_rest is self._chain.tip:
            return
        self._at_rest = self._chain.tip
        for source in self._sources.values():
            depth = min(source.depth, max(limits.MIN_DEPTH, int(limits.PEER_BYTES / source.block_size)))
            # Waiting until half have come makes for few, large getdata messages.
            if len(source.owed) * 2 > depth or source.overtaken:
                self._at_rest = None
            elif first_missing := self._first_missing(source):
                self._at_rest = None
                self._top_up(source, depth, first_missing)

    def tick(self) -> None:
        self._choose_best_offer()
        if self.congested:  # the delay is ours
            for source in self._sources.values():
                source.meter.heard_at = source.busy_since = self._listened()
                source.waiting_since, source.stalling_since = self._now(), None
        elif any(source.owed for source in self._sources.values()):
            self._pacer.tick(starved=self._chain.queued_bytes < limits.WINDOW_BYTES // 2)
            self._stalling.tick()
        self.repairs.look_again()

    # How the download stands

    @property
    def congested(self) -> bool:
        """Blocks came larger than expected: read no more until validation has caught up."""
        return self._chain.queued_bytes > limits.QUEUE_BYTES

    @property
    def can_direct_fetch(self) -> bool:
        """The tip is so recent that a block is asked of the first peer to announce it."""
        return self._chain.tip.time > self._clock() - limits.DIRECT_FETCH_AGE * self._chain.spacing

    def has_more(self, peer: Peer) -> bool:
        """The peer can supply a block that would take us further, or mend a damaged one."""
        if (source := self._sources.get(peer)) is None:
            return False
        if self._best_source and self._best_source.peer.ended:  # its connection has yet to close
            self._choose_best_offer()
        goal = self._first_missing(source) and source.route.goal
        return (goal is not None and goal.work > self._chain.tip.work) or bool(
            self.repairs.from_chain_of(source)
        )

    def sent_bad_copy(self, peer: Peer) -> bool:
        """It has announced no block since, and so is asked for none."""
        return self._sources[peer].resting

    def is_withholding(self, peer: Peer) -> bool:
        """It owes a block, and has sent nothing of it for some time."""
        return self._sources[peer].quiet_for(self._listened()) > limits.ANSWER_TIME

    # Requests from outside

    def replan(self) -> None:
        """Call when a block that was offered, or was invalid, may be wanted again."""
        for source in self._sources.values():
            source.route.reset()
        self._choose_best_offer()
        self._headers.reconsider()

    def expect(self, peer: Peer, entry: Entry) -> bool:
        """Note a request that the caller makes itself. False if the peer owes the block already."""
        source = self._sources[peer]
        if is_new := entry not in source.owed:
            self.flights.add(source, [entry])
        return is_new

    def forget(self, peer: Peer, entry: Entry) -> None:
        """Expect the block of this peer no longer."""
        if (source := self._sources.get(peer)) and entry in source.owed:
            self.flights.remove(source, entry)
            self.flights.release(source, [entry])
            self._at_rest = None

    def fetch(self, peer: Peer, entry: Entry) -> None:
        """Ask this peer for the block, whatever its chain, and in place of any other."""
        for holder in self.flights.holders(entry):
            self.forget(holder, entry)
        self.flights.ask(self._sources[peer], [entry])

    def take_rebuilt(self, peer: Peer, entry: Entry, block: bytes) -> None:
        """Offer a block that was put together from a compact one. Its peer need not have validated it."""
        if entry in self._sources[peer].owed:
            self.flights.remove(self._sources[peer], entry)
        if not (entry.stored or entry.failed):
            self._chain.offer(entry, block, None)
            self._await_effect(peer, entry)
            self._chain.stop_waiting()

    def block_refused(self, sender: Peer | None, reason: str, refusal: BodyRefusal) -> None:
        """The chain has rejected a body."""
        invalid = refusal is BodyRefusal.INVALID
        if sender in self._sources and not invalid:
            self._sources[sender].resting = True
        for source in self._sources.values():
            source.route.reset()
        self._choose_best_offer()
        # A named peer on an invalid chain is kept: the operator may be about to put it right. Core ignores
        # a message that does not decode, but we have no use for such a peer if we chose it ourselves.
        if sender is None or (invalid and sender.type is ConnectionType.NAMED):
            return
        if refusal is BodyRefusal.UNDECODABLE and sender.inbound:
            sender.chatter.spend(limits.UNDECODABLE_CHATTER, self._listened())
        else:
            sender.punish(Misbehaviour(reason))

    # What peers send

    def _on_shown(self, peer: Peer, entry: Entry, by_header: bool) -> None:
        source = self._sources[peer]
        source.resting, self._at_rest = False, None
        self.repairs.look_again()
        if self._best_offer is None or entry.work > self._best_offer.work:
            self._choose_best_offer()
        if (
            by_header
            and entry.work >= self._chain.tip.work
            and self.can_direct_fetch
            and source.has_witnesses
        ):
            self._fetch_directly(source, entry)

    def _on_block(self, peer: Peer, block: bytes) -> bool:
        """Returns whether the block was asked of this peer."""
        if len(block) <= HEADER_SIZE:
            raise Malformed("a block message without a block")
        chain, source = self._chain, self._sources[peer]
        entry = chain.lookup(hash_of(block))
        has_room = self._screened_bytes < limits.DOUBTFUL_BYTES
        if entry is None and has_room and self._headers.has_enough_work(block[:HEADER_SIZE]):
            self._screen(source, block)
            return False
        if entry is None or entry not in source.owed:
            self._on_pushed(source, block)
            return False
        self._count_delivery(source, entry, len(block))
        # A copy that is queued already may be a stranger's bad one.
        if chain.wants(entry) or not (entry.stored or entry.failed or source.overtaken):
            self._offer(source, entry, block)
        if len(block) > _FIRST_BLOCK_SIZE and not source.was_tested:
            # A block that waits for its parent's is not checked, so bad copies could flow for a long while.
            source.was_tested = True
            chain.stop_waiting()
        if source.overtaken:
            self._pacer.hang_up_if_overtaken(source)
        return True

    def _screen(self, source: Source, block: bytes) -> None:
        """As in Core, a bad copy of a block that we have never heard of leaves no header behind."""
        peer, finished = source.peer, []

        def done(refusal: BodyRefusal | None, reason: str) -> None:
            finished.append(True)
            self._screened_bytes -= len(block)
            try:
                if refusal:
                    self.block_refused(peer, f"it sent a bad copy of a block: {reason}", refusal)
                elif peer in self._sources:
                    self._on_pushed(source, block)
            except Misbehaviour as error:
                peer.punish(error)
            except Disconnect as error:
                peer.drop(error)

        peer.hold("screening", lambda: finished)
        self._screened_bytes += len(block)
        self._chain.screen(block, done)

    def _on_pushed(self, source: Source, block: bytes) -> None:
        """Core's AcceptBlock for a block that we did not ask for: it is kept only if it may soon count."""
        chain, tip = self._chain, self._chain.tip
        entry = self._headers.take_pushed(source.peer, block[:HEADER_SIZE])
        if entry is None or entry.failed or (entry.stored and not chain.wants(entry)):
            return
        may_count = entry.work >= max(tip.work, chain.minimum_work)
        is_near = entry.height <= tip.height + limits.PUSHED_BLOCK_REACH
        if (may_count and is_near) or entry in chain.damaged or self.flights.holders(entry):
            if not chain.wants(entry):  # the copy that is queued may be a bad one
                if chain.queued_bytes >= limits.DOUBTFUL_BYTES:
                    return
                source.peer.hold("a second copy", lambda: chain.has_settled(entry))
            if entry in source.begged:
                self._stats.blocks_fetched += 1
                self._stats.block_bytes += len(block)
            self._offer(source, entry, block)
            chain.stop_waiting()  # its parent may never come

    def _on_not_found(self, peer: Peer, items: list[Item]) -> None:
        """Core sends none for a block, and ignores one. It spares us a long wait."""
        owed = self._sources[peer].owed
        if not peer.inbound and any(self._chain.lookup(block_hash) in owed for _, block_hash in items):
            raise Stall("it lacks a block of its own chain")

    def _offer(self, source: Source, entry: Entry, block: bytes) -> None:
        peer = source.peer
        self._chain.offer(entry, block, peer.id)
        if peer.inbound or not source.owed or entry.height + limits.NEAR > self._chain.best_header.height:
            self._await_effect(peer, entry)
        else:
            peer.last_block_time = self._clock()
        if self.congested:
            peer.hold("congestion", lambda: not self.congested)

    def _await_effect(self, peer: Peer, entry: Entry) -> None:
        """Core validates a block before it reads on, and peers take its next reply as proof of that."""
        self._offered.setdefault(entry, peer)
        peer.hold("block", lambda: entry not in self._offered, letting=("block",))

    def _conclude_offers(self) -> None:
        chain = self._chain
        for entry in [entry for entry in self._offered if chain.has_settled(entry)]:
            peer = self._offered.pop(entry)
            if not entry.stored:
                self._at_rest = None
                continue
            peer.last_block_time = self._clock()
            for holder in self.flights.holders(entry):
                if holder.inbound or not self._sources[holder].overtaken:  # or it would pass for reliable
                    self.flights.remove(self._sources[holder], entry)
            if entry is chain.tip and not (chain.initial_download or self.flights.claimed or peer.ended):
                for listener in self.on_new_tip:
                    listener(peer)

    def _count_delivery(self, source: Source, entry: Entry, size: int) -> None:
        now, request = self.flights.remove(source, entry)
        latency, meter = now - request.asked_at, source.meter
        self._block_size = source.block_size = _next_estimate(source.block_size, size)
        if entry.height <= self.flights.left_over_up_to:
            self.flights.left_over_size = _next_estimate(self.flights.left_over_size, size)
        # Depth doubles with each round trip until requests begin to queue for longer than the target.
        if latency < limits.TARGET_LATENCY:
            source.depth = min(source.depth + 1, limits.MAX_DEPTH)
        else:
            affordable = int(meter.rate * limits.TARGET_LATENCY / max(source.block_size - _BLOCK_OVERHEAD, 1))
            source.depth = max(min(source.depth - 1, affordable), limits.MIN_DEPTH)
        meter.heard_at = now
        source.peer.useful_at = source.waiting_since
        source.peer.blocks_received += 1
        self._stats.blocks_fetched += 1
        self._stats.block_bytes += size
        self._stalling.note_block()

    # Planning

    def _chain_of(self, source: Source) -> Entry | None:
        """The end of the valid chain that it can supply, if that is worth having."""
        peer, end, limit = source.peer, source.peer.best, self._chain.height_limit
        if end is None or source.resting or peer.ended:
            return None
        if end.work < self._chain.work_required_of(peer.type is ConnectionType.NAMED):
            return None
        end = source.route.last_valid(end) if end.failed else end
        if limit is not None and end.height > limit:
            end = self._chain.ancestor(end, limit)
        tip = self._chain.tip
        if end is tip or end.work < tip.work:
            return None
        return end if peer.serves_blocks and source.has_witnesses else None

    def _choose_best_offer(self) -> None:
        now = self._listened()
        supplying = [s for s in self._sources.values() if s.quiet_for(now) < limits.ANSWER_TIME]
        offers = [(end, s) for s in supplying if (end := self._chain_of(s)) and self._keeps_all(s, end)]
        self._best_offer, self._best_source = max(offers, key=lambda one: one[0].work, default=(None, None))
        self._at_rest = None

    def _keeps_all(self, source: Source, end: Entry) -> bool:
        """A pruned peer can show a better chain that it cannot lead us to."""
        chain = self._chain
        return source.keeps(chain.ancestor(end, min(chain.fork(chain.tip, end).height + 1, end.height)))

    def _first_missing(self, source: Source) -> Entry | None:
        """The first block that we lack of its chain, if it can supply that one."""
        if self._best_source and self._best_source.peer.ended:  # its connection has yet to close
            self._choose_best_offer()
        chain, goal, offer = self._chain, self._chain_of(source), self._best_offer
        if goal is None:
            return None
        # While a much better chain is coming in, blocks on a lesser branch would be fetched for nothing.
        if (
            offer
            and offer.work > goal.work
            and self._is_far_ahead(offer)
            and not descends(chain, offer, goal)
        ):
            goal = chain.fork(offer, goal)
        entry = source.route.lead_to(goal)
        return entry if entry and source.keeps(entry) else None

    def _is_far_ahead(self, entry: Entry) -> bool:
        return not entry.failed and entry.height > self._chain.tip.height + limits.NEAR

    def _can_supply(self, source: Source, entry: Entry) -> bool:
        end = None if source.overtaken else self._chain_of(source)
        return end is not None and descends(self._chain, end, entry) and source.keeps(entry)

    def _top_up(self, source: Source, depth: int, first_missing: Entry) -> None:
        flights, unclaimed = self.flights, source.route.unclaimed(self.flights.claimed)
        if (first := next(unclaimed, None)) is None:
            if not source.owed:
                self._stalling.note_idle(source, first_missing)
            return
        size = source.block_size
        if first.height <= flights.left_over_up_to:
            size = flights.left_over_size
            affordable = max(source.meter.rate * limits.TARGET_LATENCY, _FIRST_BLOCK_SIZE * limits.MIN_DEPTH)
            depth = min(depth, max(limits.MIN_DEPTH, int(affordable / size)))
        if (count := min(depth - len(source.owed), int(self._room() / size))) > 0:
            self.flights.ask(source, [first, *islice(unclaimed, count - 1)])

    def _room(self) -> float:
        """How many more bytes fit in the queue. One peer's misjudged requests do not stop the others."""
        busy = (source for source in self._sources.values() if source.owed and not source.overtaken)
        expected = sum(min(len(source.owed) * source.block_size, limits.PEER_BYTES) for source in busy)
        return limits.WINDOW_BYTES - self._chain.queued_bytes - expected

    def _fetch_directly(self, source: Source, last: Entry) -> None:
        """Core's HeadersDirectFetchBlocks: the way to the block is short, so ask the peer that showed it."""
        chain, limit, entry = self._chain, self._chain.height_limit, last
        if last.failed or (limit is not None and last.height > limit):
            return
        missing: list[Entry] = []
        while entry.parent and not descends(chain, chain.tip, entry):
            if len(missing) > limits.DIRECT_FETCH_BLOCKS:
                return
            if chain.wants(entry) and entry not in self.flights.claimed:
                missing.append(entry)
            entry = entry.parent
        missing = missing[::-1][: max(limits.DIRECT_FETCH_BLOCKS - len(source.owed), 0)]
        alone = (
            len(missing) == 1 and not self.flights.claimed and last.parent and chain.validated(last.parent)
        )
        compact = alone and self.compact_wanted(source.peer)
        self.flights.ask(
            source, missing, messages.INV_COMPACT_BLOCK if compact else messages.INV_WITNESS_BLOCK
        )


def _next_estimate(estimate: float, size: int) -> float:
    """Quick to expect large blocks and slow to expect small ones, since only the first mistake is dear."""
    cost = size + _BLOCK_OVERHEAD
    return estimate + (cost - estimate) / (2 if cost > estimate else 4)
