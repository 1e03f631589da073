"""When to stop waiting for a peer's blocks.

A request cannot be taken back except by hanging up, and a header says nothing of its block's size. So a peer
that was trusted with a thousand empty blocks may turn out to owe a thousand full ones. Such a peer, or a slow
or silent one, is *overtaken*: its blocks go to others, and it is dropped before it can send them as well.
"""

import math
from collections.abc import Callable

from p2p import limits
from p2p.asking import AUTOMATIC
from p2p.clock import Now
from p2p.errors import Disconnect, Stall
from p2p.flights import Flights, Source
from p2p.stats import Stats
from p2p.view import ChainView, Entry

_SENDING = 500.0  # bytes a second
_BEGUN = 8_192  # bytes of a message; a v2 handshake, which is no message, has fewer
_FULL = 0.75  # of its capacity, a link counts as full, since both figures are rough
_HALF_LIFE = 120.0  # seconds, of what we know of the link's capacity
_PAUSE = 1.0  # seconds
_LONGEST_BACKOFF = 120.0  # seconds, of TCP
_MUCH_SLOWER = 6  # than the fastest peer. Peers that share a full link get about equal parts of it


class Pacer:
    """Our own rules, which aim to keep the link full while fetching each block once."""

    def __init__(
        self, flights: Flights, stats: Stats, listened: Now, can_supply: Callable[[Source, Entry], bool]
    ) -> None:
        self._flights = flights
        self._stats = stats
        self._listened = listened
        self._can_supply = can_supply
        self._capacity = 0.0  # of the link: the most bytes a second that it has carried of late
        self._most_senders = 0  # of large blocks at once. With few, the capacity may be theirs and not ours
        self._load, self._received = 0.0, 0
        self._ticked_at = self._heard_at = self._recovered_at = 0.0
        self._has_probed = False

    def tick(self, starved: bool) -> None:
        """Call while blocks are owed. Validation is `starved` unless it is what we wait for."""
        now, sources = self._listened(), list(self._flights.sources.values())
        for source in sources:
            source.meter.sample(now)
        self._watch_link(sources, now)
        for source in sources:
            if source.owed and not source.peer.ended:
                self._judge(source, sources, now, starved)

    def _watch_link(self, sources: list[Source], now: float) -> None:
        self._load, step = sum(source.meter.rate for source in sources), now - self._ticked_at
        if step > limits.PATIENCE:  # nothing was owed meanwhile
            self._heard_at, step = now, 0.0
        if self._load >= _SENDING:
            self._capacity = max(self._load, self._capacity * 0.5 ** (step / _HALF_LIFE))
            senders = sum(s.meter.rate >= _SENDING and s.meter.partial > _BEGUN for s in sources)
            self._most_senders = max(self._most_senders, senders)
        if self._stats.bytes_received > self._received:
            # After a silence, TCP may wait as long again before it sends a packet a second time.
            if (silence := now - self._heard_at) > _PAUSE:
                self._recovered_at = max(
                    self._recovered_at, now + min(silence, _LONGEST_BACKOFF) + limits.PATIENCE
                )
            self._received, self._heard_at, self._has_probed = self._stats.bytes_received, now, False
        self._ticked_at = now

    def hang_up_if_overtaken(self, source: Source) -> None:
        """Call when it is sending. A caller is spared, as are a few small blocks."""
        wasted = max(len(source.owed) * source.block_size, source.meter.partial)
        if (
            source.overtaken
            and not source.finishing
            and not source.peer.inbound
            and wasted > limits.WASTE_BYTES
        ):
            source.peer.drop(Disconnect("its blocks have been asked of others"))

    def _judge(self, source: Source, sources: list[Source], now: float, starved: bool) -> None:
        is_cut_off = self._is_cut_off(source, sources, now)
        quiet = source.quiet_for(now)
        if quiet > limits.BLOCK_SILENCE_TIMEOUT and not (source.peer.inbound or is_cut_off):
            source.peer.drop(Stall(f"no block for {quiet:.0f} s"))
        elif source.overtaken and not source.finishing:
            if source.meter.rate >= _SENDING:
                self.hang_up_if_overtaken(source)
        elif starved and now - source.busy_since >= limits.PATIENCE:
            if is_cut_off and (self._has_probed or self._load >= _SENDING or now < self._recovered_at):
                return  # asking again would waste what has come
            first = next(iter(source.owed))
            if others := [
                other for other in sources if other is not source and self._can_supply(other, first)
            ]:
                self._compare(source, others, now)

    def _is_cut_off(self, source: Source, sources: list[Source], now: float) -> bool:
        """Our link has failed within its block, now or lately. Connections outlast an outage."""
        meter = source.meter
        if meter.partial <= _BEGUN:
            return False
        if now - self._heard_at > _PAUSE and sum(other.meter.partial > _BEGUN for other in sources) > 1:
            return True
        unsteady = now - meter.heard_at > _PAUSE or now - meter.resumed_at <= limits.PATIENCE
        return now < self._recovered_at and unsteady

    def _compare(self, source: Source, others: list[Source], now: float) -> None:
        """Overtake it if the others, who have its blocks too, would do much better."""
        rate, arrived, request = source.meter.rate, source.meter.partial, next(iter(source.owed.values()))
        size = max(source.block_size, min(1.5 * arrived, limits.MAX_PAYLOAD))  # it may be the first full one
        count = 1 if source.overtaken else len(source.owed)
        total = size + (count - 1) * source.block_size
        # What others could bring in its place: its own part of the link, and its share of what lies unused.
        unused = max(_FULL * self._capacity - self._load, 0.0)
        spare = rate + unused / (1 + sum(other.meter.rate >= _SENDING for other in others))

        too_slow = False
        if idle := [other for other in others if not other.owed]:
            relief = min(spare, len(idle) * max(other.meter.best_rate for other in others) or math.inf)
            if count > 2 * limits.MIN_DEPTH and len(idle) > 2 * self._most_senders:
                relief = max(relief, 3 * rate)  # the link may have more in it than we have ever seen
            too_slow = _seconds(total - arrived, rate) > limits.PATIENCE + 1.5 * _seconds(total, relief)
            too_slow |= rate < _SENDING
        is_much_slower = rate * _MUCH_SLOWER < max(other.meter.rate for other in others)
        if source.peer.type in AUTOMATIC and now - request.asked_at > 2 * limits.TARGET_LATENCY:
            too_slow |= is_much_slower  # its place is better given to a new peer
        # Blocks that wait too long for their parent's go to disk, and are then parsed twice.
        too_slow |= (
            self._stats.block_bytes - request.fetched > 2 * limits.WINDOW_BYTES and not source.overtaken
        )
        if too_slow:
            elsewhere = _seconds(size, min(spare, max(other.meter.best_rate for other in others)) or math.inf)
            # On a slow link, what has come of its block would take a while to fetch again.
            is_worth_keeping = not is_much_slower or arrived > self._capacity * _PAUSE
            self._overtake(source, size, is_worth_keeping and _seconds(size - arrived, rate) < 1 + elsewhere)
            if self._load < _SENDING and arrived > _BEGUN:
                self._has_probed = True  # whether its blocks now come will show if our link is up

    def _overtake(self, source: Source, size: float, finishes: bool) -> None:
        if not source.overtaken:
            self._stats.count_stall()
        entries = list(source.owed)
        source.overtaken, source.depth, source.block_size = True, limits.MIN_DEPTH, size
        source.finishing = entries.pop(0) if finishes else None
        self._flights.release(source, entries)
        if source.meter.rate >= _SENDING:
            self.hang_up_if_overtaken(source)


class Stalling:
    """Core's rules, which hold for every peer and follow the mock time."""

    def __init__(self, chain: ChainView, flights: Flights, now: Now) -> None:
        self._chain = chain
        self._flights = flights
        self._now = now
        self._timeout = limits.STALL_TIMEOUT

    def note_idle(self, source: Source, first_missing: Entry) -> None:
        """This peer has nothing to do until that block comes."""
        goal = source.route.goal
        if goal and goal.height - first_missing.height >= limits.STALL_DISTANCE:
            for peer in self._flights.holders(first_missing)[:1]:
                staller = self._flights.sources[peer]
                if staller.stalling_since is None:
                    staller.stalling_since = self._now()

    def note_block(self) -> None:
        self._timeout = max(limits.STALL_TIMEOUT, self._timeout * 0.85)

    def tick(self) -> None:
        now, busy = self._now(), [source for source in self._flights.sources.values() if source.owed]
        allowed = self._chain.spacing * (1 + (len(busy) - 1) / 2)
        for source in busy:
            if source.stalling_since is not None:
                if source.meter.partial > _BEGUN:  # the slow line may be ours, which `Pacer` can tell
                    source.stalling_since = now
                elif now - source.stalling_since > self._timeout and not source.peer.ended:
                    source.peer.drop(Stall("it holds up the download"))
                    self._timeout = min(2 * self._timeout, limits.MAX_STALL_TIMEOUT)
            if now - source.waiting_since > allowed:
                source.peer.drop(Stall(f"no block for {now - source.waiting_since:.0f} s"))


def _seconds(size: float, rate: float) -> float:
    return size / rate if rate else math.inf
