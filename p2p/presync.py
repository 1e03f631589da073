"""Reading a stranger's chain to its end before any of it is stored.

Headers at the lowest difficulty cost next to nothing, so a chain is stored only once it has shown enough
work. Until then only its proof of work is checked, and each message leaves a *mark*: the hash of its last
header, which commits to all before it. Marks belong to no peer, so one can go on where another stopped.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass

from p2p import limits
from p2p.errors import Misbehaviour
from p2p.view import Entry
from script.block import HEADER_SIZE

_MARKS_OFFERED = 50  # with the 35 or so hashes of a stored chain, within the limit of a locator


@dataclass(eq=False, frozen=True, slots=True)
class Mark:
    previous: Mark | Entry  # the trail of marks begins at a stored header
    hash: bytes
    height: int
    work: int  # of the whole chain up to here
    count: int  # of the marks on the trail


class Trails:
    """The marks of all peers, and as many of their headers as fit, so that those are not fetched twice."""

    def __init__(self) -> None:
        self._marks: dict[bytes, Mark] = {}
        self._kept: dict[Mark, bytes] = {}
        self.height = 0  # of the highest mark

    def get(self, block_hash: bytes) -> Mark | None:
        return self._marks.get(block_hash)

    def best(self) -> list[Mark]:
        return heapq.nlargest(_MARKS_OFFERED, self._marks.values(), key=lambda mark: mark.work)

    def extend(self, previous: Mark | Entry, headers: list[bytes], last_hash: bytes, work: int) -> Mark:
        """The headers must follow `previous` and one another. `work` is that of the whole chain."""
        if known := self._marks.get(last_hash):
            return known
        count = previous.count + 1 if isinstance(previous, Mark) else 1
        if count >= limits.PRESYNC_BATCHES:
            raise Misbehaviour("endless headers with too little work")
        if len(self._marks) >= 2 * limits.PRESYNC_BATCHES:
            self.clear()  # a peer that is under way still holds its own trail
        mark = self._marks[last_hash] = Mark(previous, last_hash, previous.height + len(headers), work, count)
        self.height = max(self.height, mark.height)
        if len(self._kept) < limits.PRESYNC_KEPT_BATCHES:
            self._kept[mark] = b"".join(headers)
        return mark

    def redeem(self, end: Mark) -> tuple[Entry, list[bytes], set[bytes]]:
        """Give up a trail that has shown enough work.

        Returns the stored header at which it begins, the headers after it that were kept, and the marks of
        the rest, which must be fetched again.
        """
        trail: list[Mark] = []
        step: Mark | Entry = end
        while isinstance(step, Mark):
            trail.append(step)
            step = step.previous
        headers: list[bytes] = []
        while trail and (data := self._kept.get(trail[-1])):
            headers += [data[at : at + HEADER_SIZE] for at in range(0, len(data), HEADER_SIZE)]
            trail.pop()
        self.clear()
        return step, headers, {mark.hash for mark in trail}

    def clear(self) -> None:
        self._marks.clear()
        self._kept.clear()
        self.height = 0
