"""Fee estimates, by Core's method: watch how many blocks each transaction of the pool waits to be mined."""

import json
import logging
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import astuple
from itertools import pairwise
from pathlib import Path

from validator.mempool.entry import PoolEntry, shared
from validator.mempool.history import Estimate, Horizon, Tally, bucket_of
from validator.mempool.persistence import set_aside
from validator.mempool.pool import Mempool, Removal
from validator.policy.fees import rate_of

log = logging.getLogger(__name__)

FILE_NAME = "fee_estimates.dat"
SAVE_SECONDS = 3600
MAX_TARGET = 1008
_MAX_FILE_HOURS = 60
_MAX_TIP_AGE = 3 * 3600  # seconds; with an older tip we may be behind, and waits would be counted wrongly
_MAX_HISTORY_AGE = 6 * MAX_TARGET  # blocks
# The share of transactions that must have been mined within half the target, the target, and twice it
_HALF, _WHOLE, _DOUBLE = 0.6, 0.85, 0.95


class Estimator:
    """Give `watch` each transaction that only its own fee will get mined, and `note_block` each block."""

    def __init__(self, pool: Mempool, folder: Path, is_in_initial_download: Callable[[], bool]) -> None:
        self._pool, self._is_in_initial_download = pool, is_in_initial_download
        self._path = folder / FILE_NAME
        self._short = Horizon("short", periods=12, scale=1, decay=0.962, enough=0.5)
        self._medium = Horizon("medium", periods=24, scale=2, decay=0.9952, enough=0.1)
        self._long = Horizon("long", periods=42, scale=24, decay=0.99931, enough=0.1)
        self.horizons = (self._short, self._medium, self._long)
        self._watched: dict[bytes, tuple[int, int]] = {}  # by txid: the height of arrival, and the bucket
        self._waiting: Counter[tuple[int, int]] = Counter()  # how many have each such pair
        self._height = 0  # the greatest that we have seen
        self._first = 0  # of the first block in this run that held a watched transaction
        self._earlier = (0, 0)  # the first and last height of the record that was loaded
        pool.on_removed.append(self._note_removal)
        self._load()

    def watch(self, entry: PoolEntry) -> None:
        view = self._pool.view
        is_current = view.tip.time >= int(self._pool.clock()) - _MAX_TIP_AGE
        is_current = is_current and view.tip.height >= view.best_header.height - 1
        is_new = entry.height == self._height and entry.txid not in self._watched
        if is_new and is_current and not self._is_in_initial_download():
            bucket = bucket_of(rate_of(entry.fee, entry.vsize))
            place = self._watched[entry.txid] = shared((entry.height, bucket))
            self._waiting[place] += 1

    def note_block(self, height: int, entries: list[PoolEntry]) -> None:
        """`entries` are those of the pool that it holds.

        As in Core, a block at a height that we have seen is ignored, and what it holds seems to wait on.
        """
        if height <= self._height:
            return
        self._height = height
        rates: dict[tuple[int, int], list[int]] = {}
        left = []
        for entry in entries:
            if place := self._watched.pop(entry.txid, None):
                left.append(place)
                rate = rate_of(entry.fee, entry.vsize)
                rates.setdefault((entry.height, bucket_of(rate)), []).append(rate)
        for place, count in Counter(left).items():
            self._count_out(place, count)
        for horizon in self.horizons:
            horizon.note_block()
            for (came_at, bucket), some in rates.items():
                horizon.note_mined(bucket, height - came_at, some)
        if rates and not self._first:
            self._first = height
        # Only such leftovers get this old. Core keeps them until it stops.
        while self._watched and next(iter(self._watched.values()))[0] < height - _MAX_HISTORY_AGE:
            self._stop_watching(next(iter(self._watched)))

    def _note_removal(self, entries: Collection[PoolEntry], why: Removal) -> None:
        for entry in () if why is Removal.BLOCK else entries:
            if entry.txid in self._watched:
                self._give_up(entry.txid)

    def _give_up(self, txid: bytes) -> None:
        came_at, bucket = self._stop_watching(txid)
        for horizon in self.horizons:
            horizon.note_left(bucket, self._height - came_at)

    def _stop_watching(self, txid: bytes) -> tuple[int, int]:
        place = self._watched.pop(txid)
        self._count_out(place, 1)
        return place

    def _count_out(self, place: tuple[int, int], count: int) -> None:
        self._waiting[place] -= count
        if not self._waiting[place]:
            del self._waiting[place]

    def raw(self, horizon: Horizon, target: int, threshold: float) -> Estimate:
        waiting: Counter[int] = Counter()
        for (came_at, bucket), count in self._waiting.items():
            age = self._height - came_at
            # Core counts by unsigned 32-bit heights, so on a very short chain some count a second time.
            wrapped = (2**32 + age) % horizon.max_target
            waiting[bucket] += count * ((age >= target) + (wrapped >= max(target, self._height + 1)))
        return horizon.estimate(target, threshold, waiting)

    def smart(self, target: int, conservative: bool) -> tuple[int | None, int]:
        """A fee rate, if we know enough, and the target that it is for."""
        target = min(max(target, 2), MAX_TARGET, max(self._span(), self._earlier_span()) // 2)
        if target < 2:
            return None, target
        rates = [
            self._combined(target // 2, _HALF, or_sooner=True),
            self._combined(target, _WHOLE, or_sooner=True),
            self._combined(2 * target, _DOUBLE, or_sooner=not conservative),
        ]
        if conservative or not any(rates):  # ask the longer memories too
            for shorter, longer in pairwise(self.horizons):
                if 2 * target <= shorter.max_target:
                    rates.append(self.raw(longer, 2 * target, _DOUBLE).rate)
        return int(max(rate or 0 for rate in rates) + 0.5) or None, target

    def _combined(self, target: int, threshold: float, or_sooner: bool) -> float | None:
        """From the shortest horizon that reaches the target, or from a shorter one if that is cheaper."""
        rates = []
        for horizon in self.horizons if target <= MAX_TARGET else ():
            if target <= horizon.max_target:
                rates.append(self.raw(horizon, target, threshold).rate)
                break
            if or_sooner:
                rates.append(self.raw(horizon, horizon.max_target, threshold).rate)
        return min(filter(None, rates), default=None)

    def _span(self) -> int:
        return self._height - self._first if self._first else 0

    def _earlier_span(self) -> int:
        first, last = self._earlier
        return last - first if self._height - last <= _MAX_HISTORY_AGE else 0

    def save(self) -> None:
        heights = (self._first, self._height) if self._span() > self._earlier_span() // 2 else self._earlier
        tallies = [[(b, *astuple(tally)) for b, tally in sorted(h.tallies.items())] for h in self.horizons]
        record = {"version": 1, "height": self._height, "span": heights, "tallies": tallies}
        try:
            temporary = self._path.with_name(FILE_NAME + ".new")
            temporary.write_bytes(zlib.compress(json.dumps(record).encode(), 1))  # which adds a checksum
            temporary.replace(self._path)
        except OSError as error:
            log.warning("The fee estimates cannot be saved: %s", error)

    def save_at_exit(self) -> None:
        """What is still waiting counts as not mined, since we shall not see how long it takes."""
        for txid in list(self._watched):
            self._give_up(txid)
        self.save()

    def _load(self) -> None:
        path, accept_stale = self._path, self._pool.options.accept_stale_estimates
        try:
            if (time.time() - path.stat().st_mtime) // 3600 > _MAX_FILE_HOURS and not accept_stale:
                log.warning("%s is over %d hours old, so fee estimates start afresh.", path, _MAX_FILE_HOURS)
                return
            try:
                self._restore(path.read_bytes())
            except (zlib.error, ValueError) as error:
                set_aside(path, error)
        except FileNotFoundError:
            pass
        except OSError as error:
            log.warning("The fee estimates cannot be read: %s", error)

    def _restore(self, data: bytes) -> None:
        record = json.loads(zlib.decompress(data))
        if record["version"] != 1:
            raise ValueError(f"version {record['version']} is unknown")
        self._height, self._earlier = record["height"], tuple(record["span"])
        for horizon, rows in zip(self.horizons, record["tallies"], strict=True):
            horizon.tallies.update({bucket: Tally(*fields) for bucket, *fields in rows})
