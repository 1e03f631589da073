"""Telling peers the fee rate below which we would refuse a transaction (BIP133)."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, repeat, takewhile
from operator import mul
from random import Random

from p2p import messages
from p2p.clock import Now
from p2p.part import Part
from p2p.peer import ConnectionType, Peer
from p2p.permissions import Permission
from p2p.relay.pool import Pool

MEAN_INTERVAL = 600.0
LONGEST_LAG = 300.0  # behind a large change

# The exact floor would tell our pool from all others, so only these rates are sent. They are Core's.
_STEPS = [0.0, *takewhile(lambda rate: rate <= 1e7, accumulate(repeat(1.1), mul, initial=50.0))]
_HIGHEST = int(_STEPS[-1])


@dataclass
class _Told:
    rate: int = 0
    next_at: float = 0.0


class FeeFilters(Part):
    """During the first sync the filter is as high as it goes, since we could judge no transaction."""

    def __init__(self, pool: Pool, now: Now, random: Random) -> None:
        self._pool, self._now, self._random = pool, now, random
        self._told: dict[Peer, _Told] = {}
        self._syncing = True

    def on_ready(self, peer: Peer) -> None:
        exempt = peer.type is ConnectionType.BLOCK_RELAY or Permission.FORCERELAY in peer.permissions
        if peer.protocol >= messages.FEEFILTER_VERSION and not exempt:
            self._told[peer] = _Told()

    def on_gone(self, peer: Peer) -> None:
        self._told.pop(peer, None)

    def advance(self) -> None:
        """A peer never announces what our filter once kept back, so it is lowered without delay."""
        if self._syncing and not self._pool.in_initial_download:
            self._syncing = False
            for peer in self._told:
                self.on_turn(peer)

    def on_turn(self, peer: Peer) -> None:
        if (told := self._told.get(peer)) is None:
            return
        now, (least, rate) = self._now(), self._pool.fee_floors()
        if self._pool.in_initial_download:
            rate = _HIGHEST + 1
        elif told.rate == _HIGHEST:
            told.next_at = 0.0
        if now > told.next_at:
            told.next_at = now + self._random.expovariate(1 / MEAN_INTERVAL)
            if (blurred := max(self._blur(rate), least)) != told.rate:
                told.rate = blurred
                peer.send(messages.Message("feefilter", blurred.to_bytes(8, "little")))
        elif now + LONGEST_LAG < told.next_at and not 3 * told.rate // 4 <= rate <= 4 * told.rate // 3:
            told.next_at = now + self._random.uniform(0, LONGEST_LAG)

    def _blur(self, rate: int) -> int:
        """The step below the rate two times in three, and otherwise the one above."""
        above = bisect_left(_STEPS, rate)
        down = above == len(_STEPS) or (above > 0 and self._random.randrange(3) > 0)
        return int(_STEPS[above - down])
