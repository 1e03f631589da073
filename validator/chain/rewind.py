"""Blocks that are to be disconnected, taken apart by the workers a little ahead of their turn."""

from collections import deque
from typing import NamedTuple

from script.block import Block
from storage.errors import Damaged
from validator.chain.contents import Outline, outline
from validator.chain.jobs import BLOCK_OVERHEAD, JOB_BYTES, is_small
from validator.chain.tasks import Task, Tasks
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.consensus.effects import Effects, block_effects

TASKS_AHEAD = 4


class TakenApart(NamedTuple):
    effects: Effects
    outline: Outline | None


class Rewind:
    """The active chain's blocks after `fork`, tip first. It ends early at one that is damaged."""

    def __init__(self, view: TipView, tasks: Tasks, fork: Entry, needs: int) -> None:
        self._view, self._tasks, self._needs = view, tasks, needs
        self.fork = fork
        self.obstacle: Entry | None = None
        self._height = view.tip.height  # of the next block to read
        self._ahead: deque[Task[list[TakenApart]]] = deque()
        self._ready: deque[TakenApart] = deque()

    @property
    def waiting(self) -> bool:
        """For a worker."""
        return not self._ready and bool(self._ahead) and not self._ahead[0].done

    def take(self) -> TakenApart | None:
        """The tip's parts, if they are there."""
        while len(self._ahead) < TASKS_AHEAD and (blocks := self._read_job()):
            load = sum([len(raw) + BLOCK_OVERHEAD for raw, _ in blocks])
            self._ahead.append(self._tasks.delegate(_take_apart, blocks, self._needs, unless=is_small(load)))
        if not self._ready and self._ahead and self._ahead[0].done:
            self._ready += self._ahead.popleft().result()
        return self._ready.popleft() if self._ready else None

    def _read_job(self) -> list[tuple[bytes, int]]:
        blocks, load = [], 0
        while load < JOB_BYTES and self._height > self.fork.height and not self.obstacle:
            entry = self._view.active[self._height]
            try:
                raw = self._view.read_block(entry)
            except Damaged:
                self.obstacle = entry
            else:
                blocks.append((raw, entry.height))
                load += len(raw) + BLOCK_OVERHEAD
                self._height -= 1
        return blocks


def _take_apart(blocks: list[tuple[bytes, int]], needs: int) -> list[TakenApart]:
    parts = []
    for raw, height in blocks:
        block = Block.parse(raw)
        effects, own_coins = block_effects(block, height)
        parts.append(TakenApart(effects, outline(block, own_coins, needs) if needs else None))
    return parts
