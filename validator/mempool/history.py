"""How long transactions at each fee rate have had to wait, with older blocks counting for less."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple


def _bounds() -> Iterator[float]:
    bound = 100.0
    while bound <= 1e7:
        yield bound
        bound *= 1.05
    yield 1e99


BUCKETS = list(_bounds())  # the highest fee rate of each


def bucket_of(rate: int) -> int:
    return bisect_left(BUCKETS, rate)


@dataclass(slots=True)
class Tally:
    """One bucket. A period is `Horizon.scale` blocks."""

    mined: float
    rate_sum: float
    mined_within: list[float]  # by period
    left_after: list[float]  # dropped from the pool, having waited through this period


@dataclass(slots=True)
class Band:
    """Neighbouring buckets that are judged together, and what became of their transactions."""

    lowest: int
    highest: int
    within_target: float = 0.0
    mined: float = 0.0
    waiting: int = 0
    left: float = 0.0


class Estimate(NamedTuple):
    """`passed` is the cheapest band that met the target often enough, and `failed` the next one down."""

    rate: float | None
    passed: Band | None
    failed: Band | None


class Horizon:
    """The record at one time scale. `enough` is how many transactions a block a band needs to be judged."""

    def __init__(self, name: str, periods: int, scale: int, decay: float, enough: float) -> None:
        self.name, self.periods, self.scale, self.decay = name, periods, scale, decay
        self.max_target = periods * scale
        self._enough = enough / (1 - decay)
        self._tallies: dict[int, Tally] = {}  # only of buckets that have been used
        # A bucket's decay waits until it is used, so that a block costs only as much as it holds.
        self._blocks = self._all_decayed_at = 0
        self._decayed_at: dict[int, int] = {}  # by bucket, as `_blocks` counts

    def note_block(self) -> None:
        self._blocks += 1

    @property
    def tallies(self) -> dict[int, Tally]:
        if self._all_decayed_at != self._blocks:
            self._all_decayed_at = self._blocks
            for bucket in self._tallies:
                self._tally(bucket)
        return self._tallies

    def note_mined(self, bucket: int, blocks: int, rates: list[int]) -> None:
        tally = self._tally(bucket)
        tally.mined += (count := len(rates))
        tally.rate_sum += sum(rates)
        for period in range((blocks - 1) // self.scale, self.periods):
            tally.mined_within[period] += count

    def note_left(self, bucket: int, blocks: int) -> None:
        for period in range(min(blocks // self.scale, self.periods)):
            self._tally(bucket).left_after[period] += 1

    def _tally(self, bucket: int) -> Tally:
        if (tally := self._tallies.get(bucket)) is None:
            tally = self._tallies[bucket] = Tally(0.0, 0.0, [0.0] * self.periods, [0.0] * self.periods)
        elif owed := self._blocks - self._decayed_at.get(bucket, 0):  # one that was loaded is as of the start
            factor = self.decay**owed
            tally.mined *= factor
            tally.rate_sum *= factor
            tally.mined_within = [count * factor for count in tally.mined_within]
            tally.left_after = [count * factor for count in tally.left_after]
        self._decayed_at[bucket] = self._blocks
        return tally

    def estimate(self, target: int, threshold: float, waiting: Mapping[int, int]) -> Estimate:
        """Going down from the highest rate, as long as `threshold` of transactions were mined in time.

        `waiting` counts, by bucket, those in the pool that have missed the target already.
        """
        tallies, period = self.tallies, (target - 1) // self.scale
        passed = failed = band = None
        unjudged = 0.0
        for bucket in reversed(range(len(BUCKETS))):
            band = band or Band(bucket, bucket)
            band.lowest = bucket
            band.waiting += waiting.get(bucket, 0)
            if (tally := tallies.get(bucket)) is None:
                continue
            band.within_target += tally.mined_within[period]
            band.mined += tally.mined
            band.left += tally.left_after[period]
            unjudged += tally.mined
            if unjudged < self._enough:
                continue
            unjudged = 0.0
            if band.within_target / (band.mined + band.left + band.waiting) >= threshold:
                passed, failed, band = band, None, None
            else:
                failed = failed or replace(band)  # the band itself goes on, and may pass once it is wider
        return Estimate(self._median(passed) if passed else None, passed, failed or band)

    def _median(self, band: Band) -> float:
        """The average rate in the bucket of the band's middle transaction."""
        tallies = [self._tallies[b] for b in range(band.lowest, band.highest + 1) if b in self._tallies]
        to_go = sum(tally.mined for tally in tallies) / 2
        for tally in tallies:
            if tally.mined >= to_go:
                break
            to_go -= tally.mined
        return tally.rate_sum / tally.mined
