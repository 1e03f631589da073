"""Which announced transaction to ask of which peer, and when.

A transaction is asked of one peer at a time, and never twice of the same one. When several could be asked,
the choice is random among the preferred ones, so that being first to announce wins an attacker little.
"""

import enum
import itertools
from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from random import Random

from sortedcontainers import SortedDict

PATIENCE = 60.0  # seconds before another peer is asked


class _Stage(enum.Enum):
    WAITING = enum.auto()  # for its delay to pass
    READY = enum.auto()
    ASKED = enum.auto()
    FAILED = enum.auto()  # kept while others remain, so that this peer gets no second chance


@dataclass(slots=True, eq=False)
class Offer:
    """One peer's announcement of one transaction."""

    peer: int
    hash: bytes
    is_wtxid: bool
    preferred: bool
    number: int  # in order of arrival
    stage: _Stage = _Stage.WAITING
    timer: tuple[float, int] | None = None


class Requests:
    """Every announcement that may yet lead to a request. Peers are known by their ids."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._numbers = itertools.count()
        self._by_hash: dict[bytes, dict[int, Offer]] = {}
        self._by_peer: dict[int, set[Offer]] = {}
        self._in_flight = Counter[int]()
        self._timers = SortedDict[tuple[float, int], Offer]()  # ends of delays and of patience
        self._changed: set[bytes] = set()  # it may be time to ask for these

    def __len__(self) -> int:
        """How many transactions are on offer."""
        return len(self._by_hash)

    def on_offer(self, hashes: set[bytes]) -> set[bytes]:
        return self._by_hash.keys() & hashes

    def offered_by(self, peer: int) -> int:
        return len(self._by_peer.get(peer, ()))

    def in_flight_from(self, peer: int) -> int:
        return self._in_flight[peer]

    def txids_asked_of(self, peer: int) -> list[bytes]:
        offers = self._by_peer.get(peer, ())
        return [offer.hash for offer in offers if offer.stage is _Stage.ASKED and not offer.is_wtxid]

    def sources(self, tx_hash: bytes) -> list[int]:
        """The peers that announced it and have not let us down."""
        offers = self._by_hash.get(tx_hash, {})
        return [peer for peer, offer in offers.items() if offer.stage is not _Stage.FAILED]

    def add(self, peer: int, tx_hash: bytes, is_wtxid: bool, preferred: bool, not_before: float) -> None:
        offers = self._by_hash.setdefault(tx_hash, {})
        if peer not in offers:
            offer = offers[peer] = Offer(peer, tx_hash, is_wtxid, preferred, next(self._numbers))
            self._by_peer.setdefault(peer, set()).add(offer)
            self._move(offer, _Stage.WAITING, until=not_before)

    def answered(self, peer: int, tx_hash: bytes) -> None:
        """The peer sent something by this name, or `notfound`. Unless it is forgotten, another is asked."""
        if offer := self._by_hash.get(tx_hash, {}).get(peer):
            self._fail(offer)

    def forget(self, tx_hash: bytes) -> None:
        """The transaction is needed no more."""
        if offers := self._by_hash.pop(tx_hash, None):
            self._changed.discard(tx_hash)
            for offer in offers.values():
                self._move(offer, _Stage.FAILED)
                self._by_peer[offer.peer].remove(offer)

    def remove_peer(self, peer: int) -> None:
        for offer in list(self._by_peer.get(peer, ())):
            self._fail(offer)
            self._by_hash.get(offer.hash, {}).pop(peer, None)
        self._by_peer.pop(peer, None)
        del self._in_flight[peer]

    def take_due(self, now: float) -> list[Offer]:
        """What to ask for now, in the order announced. Each counts as asked from here on."""
        while self._timers and (first := self._timers.peekitem(0))[0][0] <= now:
            offer = first[1]
            if offer.stage is _Stage.WAITING:
                self._move(offer, _Stage.READY)
                self._changed.add(offer.hash)
            else:
                self._fail(offer)
        chosen = sorted(filter(None, map(self._choose, self._changed)), key=attrgetter("number"))
        self._changed.clear()
        for offer in chosen:
            self._move(offer, _Stage.ASKED, until=now + PATIENCE)
        return chosen

    def _choose(self, tx_hash: bytes) -> Offer | None:
        offers = self._by_hash[tx_hash].values()
        ready = [offer for offer in offers if offer.stage is _Stage.READY]
        if not ready or any(offer.stage is _Stage.ASKED for offer in offers):
            return None
        return self._random.choice([offer for offer in ready if offer.preferred] or ready)

    def _fail(self, offer: Offer) -> None:
        self._move(offer, _Stage.FAILED)
        if self.sources(offer.hash):
            self._changed.add(offer.hash)
        else:
            self.forget(offer.hash)

    def _move(self, offer: Offer, stage: _Stage, until: float | None = None) -> None:
        self._in_flight[offer.peer] += (stage is _Stage.ASKED) - (offer.stage is _Stage.ASKED)
        if offer.timer:
            del self._timers[offer.timer]
        offer.stage, offer.timer = stage, None if until is None else (until, offer.number)
        if offer.timer:
            self._timers[offer.timer] = offer
