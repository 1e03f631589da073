"""What a running node has done lately, for the status page, the metrics and RPC."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

import trio

from validator.chain.chain import Chain
from validator.chain.events import Connected, Disconnected, Event, Rejected
from validator.chain.tree import Entry
from validator.clock import Clock
from validator.consensus.rejection import Rejection

SAMPLE_SECONDS = 1.0
RECENT_SAMPLES = 30
HISTORY_SAMPLES = 240
REORGANISATIONS_KEPT = 5


class Sample(NamedTuple):
    seconds: float  # since the start
    blocks: int
    inputs: int


@dataclass
class Reorganisation:
    time: float
    old_tip: Entry
    fork_height: int

    @property
    def depth(self) -> int:
        return self.old_tip.height - self.fork_height


class Activity:
    """Counts from the moment that it is made."""

    def __init__(self, chain: Chain, clock: Clock) -> None:
        self._chain, self._clock = chain, clock
        self._started = self._clock.steady()
        self._unwinding = False
        self.blocks = self.transactions = self.inputs = self.block_bytes = self.reorganisation_count = 0
        self.page_views = 0
        self.rejections = Counter[str]()  # by kind
        self.rpc_calls = Counter[str]()
        self.reorganisations = deque[Reorganisation](maxlen=REORGANISATIONS_KEPT)
        self.last_rejection: tuple[float, Rejection] | None = None
        self.history = [Sample(0.0, 0, 0)]  # the whole run, ever more thinly
        self._recent = deque(self.history, maxlen=RECENT_SAMPLES)
        chain.listeners.append(self._hear)

    @property
    def uptime(self) -> float:
        return self._clock.steady() - self._started

    @property
    def blocks_per_second(self) -> float:
        """Of late: blocks differ a thousandfold in size."""
        earlier = self._recent[0]
        return (self.blocks - earlier.blocks) / (self.uptime - earlier.seconds)

    def note_rejection(self, rejection: Rejection) -> None:
        self.rejections[rejection.kind.value] += 1
        # A traceback would keep the whole block in memory.
        self.last_rejection = self._clock(), rejection.with_traceback(None)

    async def keep_samples(self) -> None:
        spacing = SAMPLE_SECONDS
        while True:
            await trio.sleep(SAMPLE_SECONDS)
            sample = Sample(self.uptime, self.blocks, self.inputs)
            self._recent.append(sample)
            if sample.seconds - self.history[-1].seconds >= spacing:
                self.history.append(sample)
            if len(self.history) > HISTORY_SAMPLES:
                self.history, spacing = self.history[::2], 2 * spacing

    def _hear(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._unwinding = False
            self.blocks += 1
            self.transactions += event.tx_count
            self.inputs += event.input_count
            self.block_bytes += event.size
        elif isinstance(event, Disconnected):
            if not self._unwinding:
                self._unwinding = True
                self.reorganisation_count += 1
                self.reorganisations.append(Reorganisation(self._clock(), event.entry, event.entry.height))
            self.reorganisations[-1].fork_height -= 1
        elif isinstance(event, Rejected):
            self.note_rejection(event.rejection)
