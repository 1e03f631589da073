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


@contextmanager
def whole_process() -> Iterator[None]:
    """For a `main`, after which the process ends.

    Python would then walk and free every module and header, which can take as long as loading them did.
    Nothing of ours waits for that: each file, database and worker is closed by whoever opened it.
    """
    with tuned_collector():
        try:
            yield
        finally:
            gc.freeze()
