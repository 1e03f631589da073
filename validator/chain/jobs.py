"""The messages between the main process and a worker.

A *job* is one large block or a group of small ones. Its messages pass in the order that they stand here.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from validator.chain.contents import Outline
from validator.consensus.blocks import Position
from validator.consensus.effects import Effects
from validator.consensus.rejection import Rejection

_Error = TypeVar("_Error", bound=Exception)

JOB_BYTES = 128 << 10  # small blocks travel in groups of this size
BLOCK_OVERHEAD = 1024  # a block counts for this many bytes more than it has
SMALL_BYTES = 8 << 10  # to parse this much takes about as long as the way to a worker and back


class Parse(NamedTuple):
    """To a worker: parse these blocks, run the rules that need no coins, and keep the result."""

    job: int
    blocks: list[tuple[bytes, Position]]
    needs: int


class Summary(NamedTuple):
    effects: Effects
    size: int
    tx_count: int
    input_count: int
    outline: Outline | None


class Parsed(NamedTuple):
    job: int
    results: list[Summary | Rejection]
    seconds: float


class SomeCoins(NamedTuple):
    """To a worker: the next of a ticket's coins. They come in pieces if a message of all would be huge."""

    ticket: int
    coins: list[bytes | None]


class Spending(NamedTuple):
    """What one block spends, and which of its scripts to run."""

    ticket: int
    block: int | tuple[bytes, Position]  # its place in the job, or all of it for a worker that is helping out
    coins: list[bytes | None]  # one for each of the effects' spends; empty if they came in pieces
    times_before: dict[int, int]
    receipts: dict[int, bytes]  # by place in the block, for transactions whose scripts have passed before
    share: tuple[int, int]


class Verify(NamedTuple):
    """To a worker: run the remaining rules on these blocks, and forget the job's others."""

    job: int
    spendings: list[Spending]


class Hurry(NamedTuple):
    """To a worker: no more coins will come until you have given the findings that you owe."""


class Finding(NamedTuple):
    """One worker's result for its share of a block. The block's verdict is made of all its findings."""

    ticket: int
    rejection: Rejection | None
    seconds: float


class Verified(NamedTuple):
    """A finding waits for its deferred checks, so it may come with a later job, or with none."""

    job: int | None
    findings: list[Finding]


class Run(NamedTuple):
    """To a worker, apart from any job: call this function. A worker answers these in order."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def outcome(self) -> "Returned":
        try:
            return Returned(self.function(*self.arguments), None)
        except Exception as error:
            return Returned(None, without_frames(error))


class Returned(NamedTuple):
    value: Any
    error: Exception | None


Order = Parse | SomeCoins | Verify | Hurry | Run
JobReply = Parsed | Verified


def is_small(size: int) -> bool:
    """The main process may as well parse this many bytes itself."""
    return size <= SMALL_BYTES


def without_frames(error: _Error) -> _Error:
    """An error that outlives its handler would keep every frame that it passed through, and their blocks."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


def encode(message: object) -> bytes:
    """Messages hold no cycles, so pickle need not remember each of their many small items."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True
    pickler.dump(message)
    return file.getvalue()
