"""A run's measurements: time by stage, the course of the sync, its slowest blocks, and memory."""

import heapq
import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from p2p.stats import Stats
from validator.chain.chain import Chain
from validator.chain.events import Connected
from validator.chain.workers import ProcessWorker
from validator.evidence.documents import Document
from validator.evidence.machine import memory_bytes

SLOW_BLOCKS = 10
COURSE_POINTS = 50


def milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 1)


class LaneMeter:
    """Its clock stands still while the UTXO set is hashed, which is no part of a sync."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._pids = [os.getpid(), *(w.process.pid for w in chain.workers if isinstance(w, ProcessWorker))]
        self._started = monotonic()
        self._first_height = chain.tip.height
        self._course = array("d")  # for each block: height, seconds, inputs so far
        self._slowest: list[tuple[float, int, int, int]] = []
        self._peak_private = 0
        self.census_seconds = self.last_block_seconds = 0.0
        self.blocks = self.transactions = self.inputs = self.block_bytes = 0
        self.connections: list[Stats] = []  # one for each leg of the run

    @property
    def seconds(self) -> float:
        return monotonic() - self._started - self.census_seconds

    def count(self, block: Connected) -> None:
        self.blocks += 1
        self.transactions += block.tx_count
        self.inputs += block.input_count
        self.block_bytes += block.size
        self.last_block_seconds = block.seconds
        self._course.extend((block.entry.height, self.seconds, self.inputs))
        keep = heapq.heappush if len(self._slowest) < SLOW_BLOCKS else heapq.heappushpop
        keep(self._slowest, (block.seconds, block.entry.height, block.tx_count, block.input_count))

    @contextmanager
    def stopped(self) -> Iterator[None]:
        started = monotonic()
        try:
            yield
        finally:
            self.census_seconds += monotonic() - started

    def over_p2p(self, counter: str) -> int:
        return sum(getattr(stats, counter) for stats in self.connections)

    def buckets(self) -> dict[str, float]:
        stages = {"p2p_fetch": self.over_p2p("fetch_seconds")} | self._chain.seconds_by_stage()
        return {name: milliseconds(seconds) for name, seconds in stages.items()}

    def sample_memory(self) -> None:
        self._peak_private = max(self._peak_private, memory_bytes(self._pids, "RssAnon") or 0)

    def memory(self) -> Document:
        self.sample_memory()
        return {
            "processes": len(self._pids),
            "peak_private_bytes": self._peak_private or None,
            "peak_resident_bytes": memory_bytes(self._pids, "VmHWM"),
        }

    def timing(self) -> Document:
        return {
            "total_ms": milliseconds(self.seconds),
            "utxo_hashing_ms": milliseconds(self.census_seconds),
            "longest_commit_pause_ms": milliseconds(self._chain.longest_commit_pause),
            "stage_totals_ms": self.buckets(),
            "slow_blocks": [
                {"height": height, "ms": milliseconds(seconds), "tx_count": txs, "input_count": inputs}
                for seconds, height, txs, inputs in sorted(self._slowest, reverse=True)
            ],
            "course": self._thinned_course(),
        }

    def _thinned_course(self) -> list[Document]:
        rows = [{"height": self._first_height, "ms": 0.0, "inputs": 0}]
        for blocks in sorted(
            {self.blocks * step // COURSE_POINTS for step in range(COURSE_POINTS + 1)} - {0}
        ):
            height, seconds, inputs = self._course[3 * blocks - 3 : 3 * blocks]
            rows.append({"height": int(height), "ms": milliseconds(seconds), "inputs": int(inputs)})
        return rows
