"""Long work on the pool runs on the event loop, in turns with everything else."""

from time import perf_counter

import trio

TURN_SECONDS = 0.01
_ROUNDS_FOR_OTHERS = 8  # a request or a message takes several rounds of the loop from arrival to answer


class Turns:
    def __init__(self) -> None:
        self._ends = perf_counter() + TURN_SECONDS

    async def share(self) -> None:
        """Let the other tasks run, if this one has had its turn."""
        if perf_counter() > self._ends:
            for _ in range(_ROUNDS_FOR_OTHERS):
                await trio.lowlevel.checkpoint()
            self._ends = perf_counter() + TURN_SECONDS
