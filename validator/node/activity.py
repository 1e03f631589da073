"""What a running node has done lately, for the status page, the metrics and RPC."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

import trio

from validator.chain.chain import Chain
from validator.chain.events import Connected, Disconnected, Event, Rejected, Settled
from validator.chain.tree import Entry
from validator.clock import Clock
from validator.consensus.rejection import Rejection

SAMPLE_SECONDS = 1.0
RECENT_SAMPLES = 30
HISTORY_SAMPLES = 240
EVENTS_KEPT = 10  # of rejections, and of reorganisations


class Sample(NamedTuple):
    seconds: float  # since the start
    blocks: int
    inputs: int


@dataclass
class Reorganisation:
    """One time that the tip left its branch. It has no `new_tip` while it is under way."""

    time: float
    old_tip: Entry
    fork_height: int
    new_tip: Entry | None = None
    rejection: Rejection | None = None  # of a block on the branch that was tried
    has_failed: bool = False  # the old tip is on the chain again

    @property
    def depth(self) -> int:
        return self.old_tip.height - self.fork_height


@dataclass(eq=False)
class RefusedBlock:
    """A block or header, with the reason that it was first given."""

    time: float
    rejection: Rejection
    offers: int = 1


class Activity:
    """Counts from the moment that it is made."""

    def __init__(self, chain: Chain, clock: Clock) -> None:
        self._chain, self._clock = chain, clock
        self._started = self._clock.steady()
        self._under_way: Reorganisation | None = None
        self.blocks = self.transactions = self.inputs = self.block_bytes = 0
        self.reorganisation_count = self.failed_reorganisation_count = 0
        self.page_views = 0
        self.rejections = Counter[str]()  # by kind
        self.rpc_calls = Counter[str]()
        self.reorganisations = deque[Reorganisation](maxlen=EVENTS_KEPT)
        self.refused: list[RefusedBlock] = []  # oldest first
        self.history = [Sample(0.0, 0, 0)]  # the whole run, ever more thinly
        self._recent = deque(self.history, maxlen=RECENT_SAMPLES)
        chain.view.subscribe(self._hear)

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
        for earlier in self.refused:
            is_repeat = rejection.reason in (earlier.rejection.reason, "duplicate-invalid")
            if is_repeat and earlier.rejection.block_hash == rejection.block_hash:
                earlier.offers += 1
                return
        if len(self.refused) == EVENTS_KEPT:
            # Headers without proof of work cost nothing to make, so they must not push out a real block.
            self.refused.remove(min(self.refused, key=self._is_in_tree))
        # A traceback would keep the whole block in memory.
        self.refused.append(RefusedBlock(self._clock(), rejection.with_traceback(None)))

    def _is_in_tree(self, refused: RefusedBlock) -> bool:
        return self._chain.view.lookup(refused.rejection.block_hash or b"") is not None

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
            self.blocks += 1
            self.transactions += event.tx_count
            self.inputs += event.input_count
            self.block_bytes += event.size
        elif isinstance(event, Disconnected):
            if self._under_way is None:
                self._under_way = Reorganisation(self._clock(), event.entry, event.entry.height)
                self.reorganisations.append(self._under_way)
            self._under_way.fork_height = min(self._under_way.fork_height, event.entry.height - 1)
        elif isinstance(event, Rejected):
            self.note_rejection(event.rejection)
            if self._under_way and event.entry.failed:
                self._under_way.rejection = self._under_way.rejection or event.rejection
        elif isinstance(event, Settled) and (ended := self._under_way):
            ended.new_tip, ended.has_failed = event.entry, self._chain.view.is_active(ended.old_tip)
            self.failed_reorganisation_count += ended.has_failed
            self.reorganisation_count += not ended.has_failed
            self._under_way = None
