"""The blocks that we lack of one peer's chain."""

from collections import deque
from collections.abc import Container, Iterator

from p2p import limits
from p2p.view import ChainView, Entry, descends


class Route:
    """A window on the way to a goal, which begins at the first block that is missing."""

    def __init__(self, chain: ChainView) -> None:
        self._chain = chain
        self._entries: deque[Entry] = deque()
        self._end: Entry | None = None
        self._scanned = 0  # the entries before this are not to be asked for
        self._last_valid: tuple[Entry, Entry] | None = None
        self.goal: Entry | None = None

    def reset(self) -> None:
        """Call when a block that the route has passed may be wanted again."""
        self.goal = self._end = self._last_valid = None

    def last_valid(self, end: Entry) -> Entry:
        """The last block that has not failed on the way to `end`. The walk may be long, so it is kept."""
        known = self._last_valid
        entry = known[1] if known and known[0] is end else end
        while entry.failed and entry.parent:
            entry = entry.parent
        self._last_valid = end, entry
        return entry

    def rescan(self) -> None:
        """Call when a block that was claimed no longer is."""
        self._scanned = 0

    def lead_to(self, goal: Entry) -> Entry | None:
        """Bring the window up to date. Returns the first missing block."""
        chain, entries = self._chain, self._entries
        if self._end is None or (goal is not self.goal and not descends(chain, goal, self._end)):
            entries.clear()
            self._end, self._scanned = chain.fork(chain.tip, goal), 0
        self.goal = goal
        while True:
            while entries and not chain.wants(entries[0]):
                entries.popleft()
                self._scanned = max(0, self._scanned - 1)
            if self._end is goal or len(entries) > limits.WINDOW_BLOCKS // 2:
                return entries[0] if entries else None
            start = self._end
            self._end = chain.ancestor(goal, min(goal.height, start.height + limits.WINDOW_BLOCKS // 2))
            entries.extend(chain.path(start, self._end))

    def unclaimed(self, claimed: Container[Entry]) -> Iterator[Entry]:
        """The missing blocks that nobody has been asked for. Only the last one taken comes again."""
        entries, wants = self._entries, self._chain.wants
        while self._scanned < len(entries):
            if (entry := entries[self._scanned]) not in claimed and wants(entry):
                yield entry
            self._scanned += 1
