"""Transactions whose inputs are missing, kept in case their parents come.

An orphan cannot be told from junk, so the room is small. Each peer may use all of it while others do not, and
when it runs out, the peer that is furthest over its share loses its oldest. No peer can push out another's.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random

from script.transaction import Transaction, outpoint

MAX_WEIGHT = 400_000  # of one orphan; no heavier transaction is standard
WEIGHT_PER_PEER = 404_000  # room for the largest package
MAX_EFFORT = 3_000  # one for each announcement, and one more for every ten inputs of an orphan


@dataclass(slots=True, eq=False)
class Orphan:
    """Held as bytes: parsed, a witness of many empty items would take ten times its weight."""

    raw: bytes
    txid: bytes
    wtxid: bytes
    weight: int
    outpoints: list[bytes]
    announcers: set[int] = field(default_factory=set)

    @property
    def input_effort(self) -> int:
        return len(self.outpoints) // 10


@dataclass(slots=True)
class _Share:
    """What one peer has announced."""

    orphans: dict[Orphan, None] = field(default_factory=dict)  # oldest first
    to_retry: set[Orphan] = field(default_factory=set)
    weight: int = 0
    effort: int = 0


class Orphanage:
    """Orphans by wtxid, so that a copy with a bad witness cannot stand in for the good one."""

    def __init__(self, random: Random) -> None:
        self.orphans: dict[bytes, Orphan] = {}
        self._random = random
        self._shares: dict[int, _Share] = {}
        self._spenders: dict[bytes, set[Orphan]] = {}  # by outpoint
        self._weight = self._effort = 0

    def add(self, tx: Transaction, raw: bytes, peer: int) -> None:
        if tx.weight > MAX_WEIGHT:
            return
        orphan = self.orphans.get(tx.wtxid)
        if orphan is None:
            orphan = self.orphans[tx.wtxid] = Orphan(raw, tx.txid, tx.wtxid, tx.weight, tx.outpoints)
            self._weight += orphan.weight
            self._effort += orphan.input_effort
            for point in orphan.outpoints:
                self._spenders.setdefault(point, set()).add(orphan)
        self.add_announcer(orphan, peer)

    def add_announcer(self, orphan: Orphan, peer: int) -> None:
        if peer not in orphan.announcers:
            orphan.announcers.add(peer)
            share = self._shares.setdefault(peer, _Share())
            share.orphans[orphan] = None
            share.weight += orphan.weight
            share.effort += 1 + orphan.input_effort
            self._effort += 1
            self._trim()

    def remove(self, wtxid: bytes) -> None:
        if orphan := self.orphans.get(wtxid):
            self._withdraw_all([orphan])

    def remove_spenders(self, outpoints: Iterable[bytes]) -> None:
        """A block has spent these, so each orphan that spends one is confirmed or never will be."""
        if self.orphans:
            self._withdraw_all({orphan for point in outpoints for orphan in self._spenders.get(point, ())})

    def remove_peer(self, peer: int) -> None:
        if share := self._shares.get(peer):
            for orphan in list(share.orphans):
                self._withdraw(orphan, peer)
            self._trim()

    def children(self, txid: bytes, peer: int) -> list[Orphan]:
        """Those that this peer announced, newest first, since a later child may replace an earlier one."""
        share = self._shares.get(peer, _Share())
        found = [o for o in reversed(share.orphans) if any(point[:32] == txid for point in o.outpoints)]
        return sorted(found, key=lambda orphan: orphan not in share.to_retry)

    def parent_arrived(self, tx: Transaction) -> None:
        """Each child is to be tried again, in the time of one of its announcers."""
        for index in range(len(tx.outputs) if self.orphans else 0):
            for orphan in self._spenders.get(outpoint(tx.txid, index), ()):
                shares = [self._shares[peer] for peer in orphan.announcers]
                if not any(orphan in share.to_retry for share in shares):
                    self._random.choice(shares).to_retry.add(orphan)

    def has_work(self, peer: int) -> bool:
        return peer in self._shares and bool(self._shares[peer].to_retry)

    def peers_with_work(self) -> list[int]:
        return list(filter(self.has_work, self._shares))

    def take_to_retry(self, peer: int) -> Orphan:
        """The peer's oldest orphan whose parent has arrived. It stays here until it is removed."""
        share = self._shares[peer]
        orphan = next(filter(share.to_retry.__contains__, share.orphans))
        share.to_retry.remove(orphan)
        return orphan

    def _withdraw_all(self, orphans: Iterable[Orphan]) -> None:
        for orphan in orphans:
            for peer in list(orphan.announcers):
                self._withdraw(orphan, peer)
        self._trim()  # the room shrinks with the number of peers that use it

    def _withdraw(self, orphan: Orphan, peer: int) -> None:
        share = self._shares[peer]
        del share.orphans[orphan]
        share.to_retry.discard(orphan)
        share.weight -= orphan.weight
        share.effort -= 1 + orphan.input_effort
        if not share.orphans:
            del self._shares[peer]
        self._effort -= 1
        orphan.announcers.remove(peer)
        if not orphan.announcers:
            del self.orphans[orphan.wtxid]
            self._weight -= orphan.weight
            self._effort -= orphan.input_effort
            for point in set(orphan.outpoints):
                self._spenders[point].remove(orphan)
                if not self._spenders[point]:
                    del self._spenders[point]

    def _trim(self) -> None:
        effort_per_peer = MAX_EFFORT // max(len(self._shares), 1)

        def excess(peer: int) -> tuple[float, int]:
            share = self._shares[peer]
            return max(share.effort / effort_per_peer, share.weight / WEIGHT_PER_PEER), peer

        while self._effort > MAX_EFFORT or self._weight > WEIGHT_PER_PEER * len(self._shares):
            peer = max(self._shares, key=excess)
            share = self._shares[peer]
            idle = (orphan for orphan in share.orphans if orphan not in share.to_retry)
            self._withdraw(next(idle, next(iter(share.orphans))), peer)
