"""What a chain tells its listeners. They are called inside `Chain.poll`, so they must be quick."""

from collections.abc import Callable
from typing import NamedTuple

from validator.chain.tree import Entry
from validator.consensus.rejection import Rejection


class Connected(NamedTuple):
    """The block has passed every rule, and is the tip."""

    entry: Entry
    tx_count: int
    input_count: int
    size: int
    seconds: float  # of the workers' time


class Disconnected(NamedTuple):
    entry: Entry


class Rejected(NamedTuple):
    """Unless the rejection's kind is INVALID, the block is wanted again."""

    entry: Entry
    rejection: Rejection
    sender: object  # None for a block that was read back from disk
    coins: list[bytes | None] | None = None  # what it spent from earlier blocks, if it got that far
    raw: bytes | None = None  # the block, if it was rejected before it could be stored


class FoundDamaged(NamedTuple):
    """The stored copy is unreadable, and the block is wanted again."""

    entry: Entry
    message: str


class Committed(NamedTuple):
    """The state up to this tip is on disk, and a snapshot of the coins would show it."""

    entry: Entry


Event = Connected | Disconnected | Rejected | FoundDamaged | Committed
Listener = Callable[[Event], None]
