"""Python's cycle collector, tuned for a command and put back afterwards."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

SYNCING = (100_000, 50, 100)  # the chain keeps millions of objects, and frees few cycles
AT_THE_TIP = (10_000, 10, 10)  # the other thresholds would let months of small garbage pile up


@contextmanager
def tuned_collector(thresholds: tuple[int, int, int] = SYNCING) -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(*thresholds)
    try:
        yield
    finally:
        gc.set_threshold(*before)
