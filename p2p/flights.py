"""Which blocks have been asked of which peers, and have not come yet."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from p2p import limits, messages
from p2p.clock import Now
from p2p.meter import Meter
from p2p.peer import Peer
from p2p.route import Route
from p2p.stats import Stats
from p2p.view import Entry

_NETWORK, _WITNESS = int(messages.Service.NETWORK), int(messages.Service.WITNESS)


class Flight(NamedTuple):
    number: int  # rises with each
    asked_at: float
    fetched: int  # the bytes of blocks that all peers had sent by then


@dataclass(eq=False)
class Source:
    """A peer as a supplier of blocks. Times are on `Engine.listened`, unless they say otherwise."""

    peer: Peer
    route: Route
    meter: Meter
    block_size: float  # what we expect of its next blocks
    owed: dict[Entry, Flight] = field(default_factory=dict)  # in the order in which it will send them
    depth: int = limits.FIRST_DEPTH  # how many blocks it may owe
    busy_since: float = 0.0
    waiting_since: float = 0.0  # on `Engine.now`: for its next block
    stalling_since: float | None = None  # on `Engine.now`: it holds up a long download
    overtaken: bool = False  # what it owes may be asked of others
    finishing: Entry | None = None  # the block that is left to it all the same
    was_tested: bool = False  # a large block of its own has been checked
    begged: set[Entry] = field(default_factory=set)  # blocks that it was asked for and does not owe
    resting: bool = False  # it sent a bad copy, and is asked for nothing until it announces a block

    @property
    def has_witnesses(self) -> bool:
        return bool(self.peer.services & _WITNESS)

    def keeps(self, entry: Entry) -> bool:
        """A pruned peer hangs up when asked for an old block."""
        peer = self.peer
        if peer.services & _NETWORK:
            return True
        claimed = max(peer.best.height if peer.best else 0, peer.version.height if peer.version else 0)
        return peer.serves_blocks and claimed - entry.height < limits.PRUNED_PEER_DEPTH

    def quiet_for(self, now: float) -> float:
        """Seconds for which it has owed a block and sent nothing."""
        return now - self.meter.heard_at if self.owed else 0.0


class Flights:
    """Several peers may owe one block, but it is *claimed* by at most one: that which we count on."""

    def __init__(self, stats: Stats, now: Now, listened: Now) -> None:
        self.sources: dict[Peer, Source] = {}
        self.claimed: dict[Entry, Source] = {}
        # Blocks up to this height were left over by some peer, and are taken to be like its last ones.
        # Other peers have moved on, and what they fetch there says nothing of these.
        self.left_over_up_to, self.left_over_size = 0, 0.0
        self._stats = stats
        self._now, self._listened = now, listened
        self._numbers = itertools.count()
        self._counted_until = 0.0

    def __len__(self) -> int:
        return len({entry for source in self.sources.values() for entry in source.owed})

    def of(self, peer: Peer) -> list[Entry]:
        return list(self.sources[peer].owed) if peer in self.sources else []

    def holders(self, entry: Entry) -> list[Peer]:
        """The peers that owe this block, in the order in which they were asked."""
        owing = [source for source in self.sources.values() if entry in source.owed]
        return [source.peer for source in sorted(owing, key=lambda source: source.owed[entry])]

    def ask(self, source: Source, entries: list[Entry], item_type: int = messages.INV_WITNESS_BLOCK) -> None:
        if entries := [entry for entry in entries if entry not in source.owed]:
            self.add(source, entries)
            source.peer.send(messages.inventory("getdata", item_type, [entry.hash for entry in entries]))

    def add(self, source: Source, entries: list[Entry]) -> None:
        now = self._count_time()
        if not source.owed:
            source.busy_since = source.meter.heard_at = now
            source.waiting_since = self._now()
        request = Flight(next(self._numbers), now, self._stats.block_bytes)
        for entry in entries:
            source.owed[entry] = request
            self.claimed.setdefault(entry, source)
        source.peer.blocks_in_flight = len(source.owed)

    def remove(self, source: Source, entry: Entry) -> tuple[float, Flight]:
        """The block has come, or is no longer expected of this peer. Returns the time, and its request."""
        now, request = self._count_time(), source.owed.pop(entry)
        if self.claimed.get(entry) is source:
            del self.claimed[entry]
        source.peer.blocks_in_flight = len(source.owed)
        source.waiting_since, source.stalling_since = self._now(), None
        if not source.owed:
            source.overtaken = False
        if entry is source.finishing:
            source.finishing = None
        return now, request

    def release(self, source: Source, entries: Collection[Entry]) -> None:
        """Stop counting on this peer for these blocks, so that others may be asked."""
        self._count_time()
        heirs = [other for other in self.sources.values() if other.owed and not other.overtaken]
        for entry in entries:
            if self.claimed.get(entry) is source:
                del self.claimed[entry]
            if heir := next((other for other in heirs if other is not source and entry in other.owed), None):
                self.claimed.setdefault(entry, heir)
        if entries:
            left_before = self.left_over_size if self.left_over_up_to >= min(e.height for e in entries) else 0
            self.left_over_up_to = max(self.left_over_up_to, *(entry.height for entry in entries))
            self.left_over_size = max(left_before, source.block_size, source.meter.partial)
            for other in self.sources.values():
                other.route.rescan()

    def _count_time(self) -> float:
        """Call before `claimed` changes. Returns the time."""
        now = self._listened()
        if self.claimed:
            self._stats.fetch_seconds += now - self._counted_until
        self._counted_until = now
        return now
