"""Height, rate and time left: one line redrawn on a terminal, a plain line now and then anywhere else."""

import logging
import sys
import time
from collections import deque
from datetime import timedelta

from validator.cli.logs import CLEAR_LINE, draws_progress

REDRAW_SECONDS = 0.2
PLAIN_SECONDS = 2.0
PLAIN_SECONDS_LATER = 10.0  # after the first minute
RATE_SAMPLES = 50

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, height: int) -> None:
        self._on_terminal = draws_progress()
        self._started = time.monotonic()
        # Blocks differ a thousandfold in size, so the rate is a recent one.
        self._samples = deque([(self._started, height)], maxlen=RATE_SAMPLES if self._on_terminal else 6)

    def update(self, height: int, target: int) -> None:
        now = time.monotonic()
        plain = PLAIN_SECONDS if now - self._started < 60 else PLAIN_SECONDS_LATER
        if now - self._samples[-1][0] < (REDRAW_SECONDS if self._on_terminal else plain):
            return
        then, earlier = self._samples[0]
        self._samples.append((now, height))
        rate = max(height - earlier, 0) / (now - then)
        left = timedelta(seconds=round(max(target - height, 0) / rate)) if rate else "unknown time"
        line = f"height {height:,} of {target:,}, {rate:,.1f} blocks/s, {left} left"
        if self._on_terminal:
            print(CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
        else:
            log.info(line)

    def close(self) -> None:
        if self._on_terminal:
            print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
