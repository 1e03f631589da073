"""The fee rate that a pool asks after it has had to evict."""

from collections.abc import Callable

from validator.policy.options import PoolOptions

HALF_LIFE = 12 * 3600  # seconds
_LEAST_STEP = 10  # seconds


class RollingMinimum:
    """It rises above each evicted rate. From the next block on it decays, and faster in an emptier pool."""

    def __init__(self, clock: Callable[[], float], options: PoolOptions) -> None:
        self._clock, self._options = clock, options
        self.rate = 0.0
        self._is_decaying = False
        self._updated = int(clock())

    def raise_above(self, evicted_rate: int) -> None:
        if (rate := evicted_rate + self._options.incremental_relay_fee) > self.rate:
            self.rate, self._is_decaying = rate, False

    def note_block(self) -> None:
        self._updated, self._is_decaying = int(self._clock()), True

    def current(self, usage: int) -> int:
        if not self._is_decaying:
            return int(self.rate + 0.5)
        now, limit, increment = (
            int(self._clock()),
            self._options.max_bytes,
            self._options.incremental_relay_fee,
        )
        if now > self._updated + _LEAST_STEP:
            half_life = HALF_LIFE / (4 if usage < limit // 4 else 2 if usage < limit // 2 else 1)
            self.rate *= 0.5 ** ((now - self._updated) / half_life)
            self._updated = now
            if self.rate < increment / 2:
                self.rate = 0.0
                return 0
        return max(int(self.rate + 0.5), increment)
