"""Keeping a chain's indexes: each new block as it is connected, and older ones through the workers."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.contents import Contents, Need
from validator.chain.events import Committed, Connected, Event
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.indexes.filters import FilterIndex
from validator.indexes.index import Index
from validator.indexes.options import IndexOptions
from validator.indexes.rows import Rows
from validator.indexes.transactions import SpenderIndex, TxidIndex

log = logging.getLogger(__name__)

JOB_BYTES = 256 << 10  # new blocks wait behind a job, so it is short
_BLOCK_OVERHEAD = 1024

AnyIndex = TypeVar("AnyIndex", bound=Index)


class _Stored(NamedTuple):
    """A block as a worker gets it."""

    height: int
    hash: bytes
    raw: bytes
    undo: list[bytes]
    kinds: list[type[Index]]  # of the indexes that lack it


class _Job(NamedTuple):
    entries: list[Entry]
    task: Task[list[dict[str, Rows]]]


class Indexes:
    """The indexes that the options ask for; the others are None. It belongs to the chain's thread.

    An index that has reached the tip takes each block from its `Connected` event, with no second parse. One
    that is behind needs a driver: call `advance` whenever `can_advance`, or block in `catch_up`.
    """

    def __init__(self, chain: Chain, options: IndexOptions) -> None:
        self._chain, self._view = chain, chain.view
        self.all: list[Index] = []
        self._jobs: deque[_Job] = deque()
        self._obstacle: Entry | None = None  # a damaged block, until it has been fetched again
        with ExitStack() as stack:

            def opened(kind: type[AnyIndex]) -> AnyIndex:
                self.all.append(index := kind(chain))
                stack.callback(index.close)
                return index

            self.txids = opened(TxidIndex) if options.txindex else None
            self.spenders = opened(SpenderIndex) if options.txospenderindex else None
            self.filters = opened(FilterIndex) if options.blockfilterindex else None
            needs = Need.NOTHING
            for index in self.all:
                needs |= index.needs
                if index.cursor is None:
                    genesis = self._view.active[0]
                    index.append(genesis, index.rows_of(0, genesis.hash, self._view.contents(genesis)))
                if not index.synced:
                    log.info("the %s is catching up from height %d", index.name, index.reach)
            if self.all:
                stack.enter_context(chain.subscribe(self._hear, needs))
            self.close = stack.pop_all().close

    @property
    def synced(self) -> bool:
        return all(index.synced for index in self.all)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Connected):
            entry = event.entry
            for index in self.all:
                if entry.parent and index.covers(entry.parent):
                    index.append(entry, index.rows_of(entry.height, entry.hash, event.contents))
        elif isinstance(event, Committed):
            for index in self.all:
                if not index.rows.is_writing:
                    index.flush()

    # Catching up

    def can_advance(self) -> bool:
        if self._jobs:
            return self._jobs[0].task.done
        return not self.synced and not self._is_barred()

    def advance(self) -> None:
        """Take in one job, and start others. It waits only if the disk is slower than the workers."""
        if self._jobs and self._jobs[0].task.done:
            self._take_in(self._jobs.popleft())
        while len(self._jobs) <= len(self._chain.filenos()) and self._start_job():
            pass

    def catch_up(self, keep_going: Callable[[], bool] = lambda: True) -> None:
        """Block until every index has reached the tip. Raises `Damaged` if a block bars the way."""
        while not self.synced and keep_going():
            self.advance()
            if self._jobs:
                self._chain.wait_for(self._jobs[0].task)
            elif self._obstacle and self._is_barred():
                self._view.read_block(self._obstacle)

    def _is_barred(self) -> bool:
        obstacle = self._obstacle
        return obstacle is not None and obstacle in self._view.damaged and self._view.is_active(obstacle)

    def _start_job(self) -> bool:
        reaches = {type(index): index.reach for index in self.all}
        height = self._jobs[-1].entries[-1].height if self._jobs else min(reaches.values())
        entries, blocks, load = [], [], 0
        while load < JOB_BYTES and not self._is_barred() and (entry := self._view.at(height := height + 1)):
            try:
                raw = self._view.read_block(entry)
            except Damaged:
                self._obstacle = entry
                break
            kinds = [kind for kind, reach in reaches.items() if reach < height]
            needs_undo = any(kind.needs & Need.SPENT_COINS for kind in kinds)
            undo = self._view.read_undo(entry) if needs_undo else []
            entries.append(entry)
            blocks.append(_Stored(height, entry.hash, raw, undo, kinds))
            load += len(raw) + _BLOCK_OVERHEAD
        if entries:
            self._jobs.append(_Job(entries, self._chain.delegate(_make_rows, blocks)))
        return bool(entries)

    def _take_in(self, job: _Job) -> None:
        """A reorganisation may have overtaken the job. What no longer fits is dropped and asked for again."""
        for entry, made in zip(job.entries, job.task.result(), strict=True):
            for index in self.all:
                if index.name in made and index.reach == entry.height - 1 and self._view.is_active(entry):
                    index.append(entry, made[index.name])
                    if index.synced:
                        index.flush()
                        log.info("the %s has reached the tip, at height %d", index.name, entry.height)
            if any(index.reach < entry.height for index in self.all):
                self._jobs.clear()
                return


def _make_rows(blocks: list[_Stored]) -> list[dict[str, Rows]]:
    """In a worker: the rows of each block, by the name of their index."""
    return [_rows_of(block) for block in blocks]


def _rows_of(block: _Stored) -> dict[str, Rows]:
    contents = Contents(block.height, lambda: block.raw, lambda: block.undo)
    return {kind.name: kind.rows_of(block.height, block.hash, contents) for kind in block.kinds}
