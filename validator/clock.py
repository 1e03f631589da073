"""The one clock of a node. Every part that asks the time is given it, so `setmocktime` moves them all."""

import time
from collections.abc import Callable


class Clock:
    """Calling it gives Unix time, or `mock_time` while that is set.

    `source` gives the real Unix time and `steady_source` a reading that never goes back. A simulation passes
    its own for both.
    """

    def __init__(
        self, source: Callable[[], float] = time.time, steady_source: Callable[[], float] = time.monotonic
    ) -> None:
        self._source = source
        self._steady_source = steady_source
        self.mock_time: int | None = None

    def __call__(self) -> float:
        return self._source() if self.mock_time is None else self.mock_time

    def steady(self) -> float:
        """Seconds since an arbitrary moment, for durations that we measure. It ignores `mock_time`."""
        return self._steady_source()
