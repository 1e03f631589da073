"""How many workers and how large a coin cache suit this machine, or the container that we run in."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOST_WORKERS = 16  # beyond this the serial step is the limit
# All in MiB
MOST_CACHE, LEAST_CACHE = 1024, 16
MAIN_PROCESS = 400  # without the coin cache: the header tree, queues and LevelDB's buffers
WORKER = 128
SHARE = 0.75  # of the memory that we may use; the rest is for the system, the mempool and large blocks


class Resources(NamedTuple):
    workers: int
    dbcache: int  # MiB


def default_resources(workers: int | None = None, system: Path = Path("/")) -> Resources:
    """The defaults. Given the `workers` that a user chose, the cache is what they leave room for."""
    budget = SHARE * _memory(system) / (1 << 20)
    if workers is None:
        workers = max(1, min(_cores(system), MOST_WORKERS, int(budget / 3 / WORKER)))
    cache = budget - MAIN_PROCESS - WORKER * workers
    return Resources(workers, int(min(max(cache, LEAST_CACHE), MOST_CACHE)))


def _cores(system: Path) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups(system, "cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def _memory(system: Path) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for group in _control_groups(system, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group, name)
    return min(limit for limit in limits if limit > 0)


def _control_groups(system: Path, controller: str) -> Iterator[Path]:
    """The folders of our group and of those above it, in versions 1 and 2. Each may set a limit.

    A container often sees its own group at the top, whatever its path; folders that are absent set none.
    """
    top = system / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                mount = top / controller if controllers else top
                yield from (mount / part for part in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Empty if a file is absent, or says "max"."""
    try:
        return [int(word) for name in names for word in (group / name).read_text().split()]
    except (OSError, ValueError):
        return []
