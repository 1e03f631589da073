"""Which block to ask of which peer, and when to stop waiting for it.

Each peer is asked for the missing blocks of its own chain, provided that chain has more work than our
tip. So a peer that shows a better chain and withholds its blocks cannot keep us from an honest one.
"""

from collections import deque
from dataclasses import dataclass, field

from p2p import limits, messages
from p2p.clock import Now
from p2p.errors import Misbehaviour, Stall
from p2p.messages import Item, Service
from p2p.part import Part, Routes
from p2p.peer import ConnectionType, Peer
from p2p.stats import Stats
from p2p.view import ChainView, Entry, descends
from script.block import block_hash as hash_of

_BLOCK_OVERHEAD = 1_024  # the memory that a queued block costs beyond its bytes


@dataclass(eq=False)
class _Source:
    peer: Peer
    # The route is the window: the peer's chain from the first missing block up to `end`.
    route: deque[Entry] = field(default_factory=deque)
    end: Entry | None = None
    goal: Entry | None = None
    scanned: int = 0  # the route's entries before this are not to be asked for
    owed: dict[bytes, float] = field(default_factory=dict)  # when each block was asked for
    depth: int = limits.FIRST_DEPTH
    delivered_at: float = 0.0
    blocking_since: float | None = None  # an idle peer could fetch a block that we wait for from this one
    overtaken: bool = False  # what it owes may be asked of others


class Downloader(Part):
    def __init__(self, chain: ChainView, clock: Now, stats: Stats) -> None:
        self._chain = chain
        self._clock = clock
        self._stats = stats
        self._sources: dict[Peer, _Source] = {}
        self._assigned: dict[bytes, _Source] = {}
        self._block_size = 100_000.0  # a moving average, which turns limits in bytes into counts
        self._patience = limits.MIN_PATIENCE
        self._counted_until = 0.0

    def routes(self) -> Routes:
        notfound = dict.fromkeys((messages.INV_BLOCK, messages.INV_WITNESS_BLOCK), self.on_not_found)
        return Routes({"block": self.on_block}, notfound=notfound)

    def block_refused(self, peer: Peer | None, reason: str, invalid: bool) -> None:
        """A body was rejected: either the block is `invalid`, or only this copy of it was bad."""
        self.replan()
        # A named peer on an invalid chain is kept: the operator may be about to put it right.
        if peer and not (invalid and peer.type is ConnectionType.NAMED):
            peer.punish(Misbehaviour(reason))

    def on_ready(self, peer: Peer) -> None:
        if peer.services & Service.WITNESS and peer.services & (Service.NETWORK | Service.NETWORK_LIMITED):
            self._sources[peer] = _Source(peer)
            # Peers that we chose come first, since anyone can fill the inbound slots.
            ranked = sorted(self._sources.items(), key=lambda item: item[0].type is ConnectionType.INBOUND)
            self._sources = dict(ranked)

    def on_gone(self, peer: Peer) -> None:
        if source := self._sources.pop(peer, None):
            self._release(source)

    def replan(self) -> None:
        """Call when a block that was offered may be wanted again."""
        for source in self._sources.values():
            source.goal = source.end = None

    def in_flight(self, peer: Peer) -> list[bytes]:
        return list(self._sources[peer].owed) if peer in self._sources else []

    def has_more(self, peer: Peer) -> bool:
        """The peer can supply a block that we need."""
        source = self._sources.get(peer)
        return source is not None and (self._plan(source) or bool(self._repairs(source)))

    @property
    def congested(self) -> bool:
        """Blocks came larger than expected: read no more until validation has caught up."""
        return self._chain.queued_bytes > limits.QUEUE_BYTES

    def advance(self) -> None:
        """Top up each peer's requests. Cheap when there is nothing to do."""
        for source in self._sources.values():
            depth = min(source.depth, max(limits.MIN_DEPTH, int(limits.PEER_BYTES / self._block_size)))
            # Waiting until half have come makes for few, large getdata messages.
            if len(source.owed) * 2 > depth or source.overtaken or source.peer.ended:
                continue
            if self._plan(source):
                self._ask(source, self._pick(source, min(depth - len(source.owed), self._room())))

    def on_block(self, peer: Peer, block: bytes) -> bool:
        """Returns whether the block was asked for. Any other is dropped unread."""
        block_hash = hash_of(block)
        source = self._sources.get(peer)
        if source is None or (asked_at := source.owed.pop(block_hash, None)) is None:
            return False
        self._count_delivery(source, len(block), asked_at)
        self._assigned.pop(block_hash, None)
        entry = self._chain.lookup(block_hash)
        if entry and self._chain.wants(entry):
            self._chain.offer(entry, block, peer.id)
        if self.congested:
            peer.hold("congestion", lambda: not self.congested)
        return True

    def on_not_found(self, peer: Peer, items: list[Item]) -> None:
        source = self._sources.get(peer)
        if source and any(block_hash in source.owed for _, block_hash in items):
            raise Stall("it lacks a block of its own chain")

    def tick(self) -> None:
        now = self._clock()
        congested = self.congested
        for source in self._sources.values():
            if congested:  # the delay is ours
                source.delivered_at = source.peer.useful_at = now
            elif source.owed:
                self._check_timeouts(source, now)
            if not source.owed:
                self._ask(source, [e for e in self._repairs(source) if e.hash not in self._assigned])
        self._overtake_blockers(now)

    # Planning

    def _plan(self, source: _Source) -> bool:
        """Bring the route up to date. Returns whether it starts with a block that this peer can supply."""
        chain, route = self._chain, source.route
        goal = self._goal(source.peer)
        if goal is None:
            return False
        if source.end is None or (goal is not source.goal and not descends(chain, goal, source.end)):
            route.clear()
            source.end, source.scanned = chain.fork(chain.tip, goal), 0
        source.goal = goal
        while True:
            while route and not chain.wants(route[0]):
                route.popleft()
                source.scanned = max(0, source.scanned - 1)
            if source.end is goal or len(route) > limits.WINDOW_BLOCKS // 2:
                return bool(route) and _keeps(source.peer, route[0])
            start = source.end
            source.end = chain.ancestor(goal, min(goal.height, start.height + limits.WINDOW_BLOCKS // 2))
            route.extend(chain.path(start, source.end))

    def _goal(self, peer: Peer) -> Entry | None:
        while peer.best and peer.best.failed:
            peer.best, peer.on_invalid_chain = peer.best.parent, True
        goal, limit = peer.best, self._chain.height_limit
        if goal and limit is not None and goal.height > limit:
            goal = self._chain.ancestor(goal, limit)
        return goal if goal and goal.work > self._chain.tip.work else None

    def _room(self) -> int:
        """How many more blocks fit in the queue."""
        return int((limits.WINDOW_BYTES - self._chain.queued_bytes) / self._block_size) - len(self._assigned)

    def _pick(self, source: _Source, count: int) -> list[Entry]:
        route = source.route
        # Blocks far beyond the first missing one would only pile up behind it.
        reach = min(len(route), int(limits.WINDOW_BYTES / self._block_size))
        picked: list[Entry] = []
        while len(picked) < count and source.scanned < reach:
            entry = route[source.scanned]
            source.scanned += 1
            if entry.hash not in self._assigned and self._chain.wants(entry):
                picked.append(entry)
        return picked

    def _repairs(self, source: _Source) -> list[Entry]:
        peer, chain = source.peer, self._chain
        if not chain.damaged or peer.best is None:
            return []
        # To follow a peer onto a better branch we must read the blocks of ours, which it may well have kept.
        ends = [peer.best, chain.tip] if peer.best.work > chain.tip.work else [peer.best]
        return [
            entry
            for entry in chain.damaged
            if chain.wants(entry) and any(descends(chain, end, entry) for end in ends) and _keeps(peer, entry)
        ][: limits.FIRST_DEPTH]

    # Requests

    def _ask(self, source: _Source, entries: list[Entry]) -> None:
        if not entries:
            return
        now = self._count_fetch_time()
        if not source.owed:
            source.delivered_at = now
        hashes = [entry.hash for entry in entries]
        source.owed.update(dict.fromkeys(hashes, now))
        self._assigned.update(dict.fromkeys(hashes, source))
        source.peer.send(messages.inventory("getdata", messages.INV_WITNESS_BLOCK, hashes))

    def _count_delivery(self, source: _Source, size: int, asked_at: float) -> None:
        now = source.delivered_at = source.peer.useful_at = self._count_fetch_time()
        # Depth doubles with each round trip until requests begin to queue for longer than the target.
        if now - asked_at < limits.TARGET_LATENCY:
            source.depth = min(source.depth + 1, limits.MAX_DEPTH)
            self._patience = max(limits.MIN_PATIENCE, self._patience * 0.85)
        else:
            source.depth = max(source.depth - 1, limits.MIN_DEPTH)
        if not source.owed:
            source.overtaken, source.blocking_since = False, None
        self._block_size += (size + _BLOCK_OVERHEAD - self._block_size) / 8
        source.peer.blocks_received += 1
        self._stats.blocks_fetched += 1
        self._stats.block_bytes += size

    def _count_fetch_time(self) -> float:
        """Call before `_assigned` changes. Returns the time."""
        now = self._clock()
        if self._assigned:
            self._stats.fetch_seconds += now - self._counted_until
        self._counted_until = now
        return now

    def _release(self, source: _Source) -> None:
        self._count_fetch_time()
        for block_hash in source.owed:
            if self._assigned.get(block_hash) is source:
                del self._assigned[block_hash]
        for other in self._sources.values():
            other.scanned = 0

    # Slow peers

    def _check_timeouts(self, source: _Source, now: float) -> None:
        waited = now - source.delivered_at
        silent = now - source.peer.received_at > limits.BLOCK_SILENCE_TIMEOUT
        # Bytes that keep coming may be a large block on a slow line, so they earn more time.
        if waited > (limits.BLOCK_SILENCE_TIMEOUT if silent or source.overtaken else limits.BLOCK_TIMEOUT):
            source.peer.drop(Stall(f"no block for {waited:.0f} s"))

    def _overtake_blockers(self, now: float) -> None:
        """Free the requests of any peer that has kept another waiting idle for too long."""
        starved = (
            self._chain.queued_bytes < limits.WINDOW_BYTES // 2
        )  # or else validation is what we wait for
        idle = [s for s in self._sources.values() if starved and not s.owed and self._plan(s)]
        blockers = {self._assigned.get(source.route[0].hash) for source in idle}
        for source in self._sources.values():
            if source not in blockers:
                source.blocking_since = None
            elif source.blocking_since is None:
                source.blocking_since = now
            elif now - source.blocking_since >= self._patience:
                source.overtaken, source.depth = True, limits.MIN_DEPTH
                self._release(source)
                # The slow line may be our own, and then asking twice only makes it worse.
                self._patience = min(self._patience * 2, limits.MAX_PATIENCE)
                self._stats.count_stall()


def _keeps(peer: Peer, entry: Entry) -> bool:
    """A pruned peer hangs up when asked for an old block."""
    if peer.services & Service.NETWORK.value:
        return True
    claimed = max(peer.best.height if peer.best else 0, peer.version.height if peer.version else 0)
    return claimed - entry.height < limits.PRUNED_PEER_DEPTH
