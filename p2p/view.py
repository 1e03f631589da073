"""All that this package knows of the chain, and two walks through the header tree."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Sequence
from typing import Protocol


class Entry(Protocol):
    """A header in the tree. There is one object for each hash, so entries compare by identity."""

    @property
    def hash(self) -> bytes: ...
    @property
    def header(self) -> bytes: ...
    @property
    def height(self) -> int: ...
    @property
    def parent(self) -> Entry | None: ...
    @property
    def work(self) -> int:
        """Of the whole chain up to here."""

    @property
    def time(self) -> int: ...
    @property
    def stored(self) -> bool:
        """Its body is on disk."""

    @property
    def failed(self) -> bool:
        """This block or an ancestor is invalid."""


class HeaderRefusal(enum.Enum):
    INVALID = enum.auto()  # the peer follows a chain that breaks the rules
    KNOWN_INVALID = enum.auto()  # the header is that of a block which we found invalid earlier
    TOO_EARLY = enum.auto()  # may be fine later


class BodyRefusal(enum.Enum):
    INVALID = enum.auto()  # the block breaks the rules
    BAD_COPY = enum.auto()  # the block may be fine, and is wanted again
    UNDECODABLE = enum.auto()  # a bad copy that is no block at all


class HeaderRefused(Exception):
    def __init__(self, refusal: HeaderRefusal, reason: str) -> None:
        super().__init__(reason)
        self.refusal = refusal


class ServedChain(Protocol):
    """What it takes to answer peers."""

    @property
    def tip(self) -> Entry:
        """The end of the validated chain."""

    @property
    def best_header(self) -> Entry: ...
    @property
    def minimum_work(self) -> int:
        """A chain with less work is not the network's."""

    @property
    def initial_download(self) -> bool:
        """The tip has never yet been recent and had the minimum work. Core's IsInitialBlockDownload."""

    @property
    def spacing(self) -> int:
        """The seconds that the network aims for between blocks."""

    @property
    def idle(self) -> bool:
        """No block is being connected or disconnected."""

    def validated(self, entry: Entry) -> bool:
        """The block has passed every rule."""

    def lookup(self, block_hash: bytes) -> Entry | None: ...

    def ancestor(self, entry: Entry, height: int) -> Entry: ...

    def fork(self, a: Entry, b: Entry) -> Entry:
        """The last block that two chains share."""

    def path(self, start: Entry, end: Entry) -> Sequence[Entry]:
        """The blocks after `start`, up to its descendant `end`."""

    def read_block(self, entry: Entry, witness: bool) -> bytes | None:
        """The block's bytes, or None unless it has passed validation and can be read."""


class ChainView(ServedChain, Protocol):
    """What it takes to follow peers as well. No method blocks on validation."""

    @property
    def height_limit(self) -> int | None:
        """No block above this is wanted."""

    @property
    def queued_bytes(self) -> int:
        """Of bodies that wait only for their turn to be validated."""

    @property
    def damaged(self) -> Collection[Entry]:
        """Blocks whose stored copy is unreadable."""

    def work_required_of(self, named: bool) -> int:
        """The least work that a peer's chain must have. The network's own minimum spares named peers."""

    def header_work(self, header: bytes, header_hash: bytes) -> int:
        """The work that this header proves by itself, or 0 if its proof of work is bad."""

    def accept_header(self, header: bytes) -> Entry:
        """Add a header whose parent is known. Raises HeaderRefused."""

    def wants(self, entry: Entry) -> bool:
        """The body is neither stored nor queued."""

    def offer(self, entry: Entry, block: bytes, sender: int | None) -> None:
        """Queue a body, in any order. A bad one is reported to `Downloader.block_refused`."""

    def screen(self, block: bytes, done: Callable[[BodyRefusal | None, str], None]) -> None:
        """Find out if a block whose parent is known is a bad copy, and why. `done` may be called at once."""

    def stop_waiting(self) -> None:
        """Check and store the bodies that are waiting for a parent's."""

    def has_settled(self, entry: Entry) -> bool:
        """A body that was offered has had all the effect that it can have for now."""


def descends(chain: ServedChain, entry: Entry, ancestor: Entry) -> bool:
    """True also when they are the same."""
    return entry.height >= ancestor.height and chain.ancestor(entry, ancestor.height) is ancestor


def locator_entries(chain: ServedChain, entry: Entry) -> list[Entry]:
    """Blocks from `entry` back to genesis: ten in a row, then at doubling distances."""
    entries, step = [entry], 1
    while entry.height:
        entry = chain.ancestor(entry, max(entry.height - step, 0))
        entries.append(entry)
        if len(entries) > 10:
            step *= 2
    return entries
