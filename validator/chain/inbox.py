"""Bodies that have been offered and have not been parsed yet."""

from collections import Counter, deque

from validator.chain.pipeline import Body
from validator.chain.tree import Entry

MAX_EARLY_BYTES = 64 << 20


class Inbox:
    """Puts parents before their children, so that a block can be connected from its first parse."""

    def __init__(self) -> None:
        self._ready: deque[Body] = deque()
        self._early: dict[Entry, list[Body]] = {}  # by the parent that they wait for
        self._early_bytes = 0
        self._copies: Counter[Entry] = Counter()  # early, ready or being parsed
        self._under_way: set[Entry] = set()  # ready or being parsed
        self.ready_bytes = 0

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._copies

    def __bool__(self) -> bool:
        return bool(self._ready)

    def put(self, body: Body) -> None:
        self._copies[body.entry] += 1
        parent = body.entry.parent
        if parent is None or parent.stored or parent in self._under_way:
            self._admit([body])
            return
        self._early.setdefault(parent, []).append(body)
        self._early_bytes += body.load
        if self._early_bytes > MAX_EARLY_BYTES:
            self.stop_waiting()

    def stop_waiting(self) -> None:
        """Let early bodies through. They are stored, and read back if their parents ever come."""
        for parent in list(self._early):
            self._admit(self._waiting_for(parent))

    def _waiting_for(self, parent: Entry) -> list[Body]:
        bodies = self._early.pop(parent, [])
        self._early_bytes -= sum(body.load for body in bodies)
        return bodies

    def _admit(self, bodies: list[Body]) -> None:
        for body in bodies:  # grows as it goes
            self._ready.append(body)
            self._under_way.add(body.entry)
            self.ready_bytes += body.load
            if self._early:
                bodies += self._waiting_for(body.entry)

    def take(self) -> Body | None:
        if not self._ready:
            return None
        body = self._ready.popleft()
        self.ready_bytes -= body.load
        return body

    def finish(self, entry: Entry) -> None:
        """One copy of this block that was taken has been dealt with."""
        self._copies[entry] -= 1
        if not self._copies[entry]:
            del self._copies[entry]
            self._under_way.discard(entry)
