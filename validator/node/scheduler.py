"""Jobs that a node repeats every so often."""

from collections.abc import Callable
from dataclasses import dataclass

import trio

Interval = float | Callable[[], float]  # seconds, or a function that draws them afresh each time


@dataclass
class _Job:
    run: Callable[[], object]
    interval: Interval
    due: float = 0.0

    def plan(self) -> None:
        self.due = trio.current_time() + (self.interval() if callable(self.interval) else self.interval)


class Scheduler:
    """As in Core, `setmocktime` does not move these jobs; `mockscheduler` does, through `advance`."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._pause = trio.CancelScope()

    def every(self, interval: Interval, run: Callable[[], object]) -> None:
        self._jobs.append(_Job(run, interval))
        self._jobs[-1].plan()
        self._pause.cancel()

    def advance(self, seconds: float) -> None:
        """Bring every job nearer by this much, and run those that are then due."""
        for job in self._jobs:
            job.due -= seconds
        self._run_due()
        self._pause.cancel()

    async def keep_running(self) -> None:
        while True:
            with trio.CancelScope() as self._pause:
                await trio.sleep_until(min((job.due for job in self._jobs), default=float("inf")))
            self._run_due()

    def _run_due(self) -> None:
        for job in self._jobs:
            if job.due <= trio.current_time():
                job.run()
                job.plan()
