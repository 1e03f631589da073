"""The messages between the main process and a worker, in the order that they pass for a group of blocks."""

import io
import pickle
from typing import NamedTuple

from validator.chain.contents import Outline
from validator.consensus.blocks import Position
from validator.consensus.effects import Effects
from validator.consensus.rejection import Rejection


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


class Spending(NamedTuple):
    """What one block spends, and which of its scripts to run."""

    ticket: int
    block: int | tuple[bytes, Position]  # its place in the job, or all of it for a worker that is helping out
    coins: list[bytes | None]  # one for each of the effects' spends
    times_before: dict[int, int]
    share: tuple[int, int]


class Verify(NamedTuple):
    """To a worker: run the remaining rules on these blocks, and forget the job's others."""

    job: int
    spendings: list[Spending]


class Verdict(NamedTuple):
    ticket: int
    rejection: Rejection | None
    seconds: float


class Verified(NamedTuple):
    """A verdict waits for its deferred checks, so it may come with a later job, or with none."""

    job: int | None
    verdicts: list[Verdict]


def encode(message: object) -> bytes:
    """Messages hold no cycles, so pickle need not remember each of their many small items."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True
    pickler.dump(message)
    return file.getvalue()
