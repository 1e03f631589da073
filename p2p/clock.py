"""The time, as the protocol sees it."""

from collections.abc import Callable
from typing import Protocol

Now = Callable[[], float]

_LONGEST_STEP = 1.0


class WallClock(Protocol):
    """The node's clock. Calling it gives Unix time, or `mock_time` while that is set."""

    @property
    def mock_time(self) -> int | None: ...
    def __call__(self) -> float: ...


class ProtocolClock:
    """Leaves out our own pauses, so that no peer is blamed for a long flush or a suspended process."""

    def __init__(self, wall: WallClock, steady: Now) -> None:
        self._wall = wall
        self._steady = steady
        self._ticked_at, self._elapsed = steady(), 0.0
        self._epoch: float | None = None  # not known while the time is mocked from the start

    def listened(self) -> float:
        """Real seconds for which we were listening. They stand still once a tick is overdue."""
        return self._elapsed + min(self._steady() - self._ticked_at, _LONGEST_STEP)

    def now(self) -> float:
        """The time for timeouts and delays: the mock time if it is set, or else Unix time less our pauses."""
        if (mock_time := self._wall.mock_time) is not None:
            return mock_time
        if self._epoch is None:
            self._epoch = self._wall() - self.listened()
        return self._epoch + self.listened()

    def tick(self) -> None:
        self._elapsed = self.listened()
        self._ticked_at = self._steady()
