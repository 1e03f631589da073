"""Every known header, and fork choice among them."""

import heapq
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from script.block import Header, block_hash, header_of, parent_hash_of
from script.hashes import to_hex
from storage.errors import StateDamaged
from storage.index import NOWHERE, Record
from validator.consensus.blocks import Position
from validator.consensus.headers import Link, check_header_in_context, check_proof_of_work
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.work import work_from_bits

_read_time_and_bits = struct.Struct("<68xII").unpack_from


class Entry(Link):
    """A header in the tree, and what we have of its block."""

    __slots__ = (
        "_median_time",
        "body",
        "child",
        "failed",
        "has_oversize_output",
        "hash",
        "header",
        "jump",
        "linked",
        "seen",
        "sibling",
        "tx_count",
        "undo",
        "work",
    )

    def __init__(self, parent: "Entry | None", header: bytes, header_hash: bytes, network: Network) -> None:
        time, bits = _read_time_and_bits(header)
        Link.__init__(self, parent, parent.height + 1 if parent else 0, time, bits, network)
        self._median_time = 0
        self.header = header
        self.hash = header_hash
        self.work: int = (parent.work if parent else 0) + work_from_bits(bits)  # of the chain up to here
        self.failed = False  # it or an ancestor is invalid
        self.body: bytes | None = None  # the block's location on disk
        self.undo: bytes | None = None  # its undo data's, once it has passed every rule
        self.tx_count = 0
        self.has_oversize_output = False
        self.seen = 0  # the order in which headers arrived
        self.linked = 0  # the order in which whole chains of bodies did, from 1; 0 while any is missing
        # Children form a linked list, which is far lighter than a list for each entry.
        self.child: Entry | None = None
        self.sibling: Entry | None = None
        # An earlier block, at distances that make any ancestor reachable in logarithmically many steps
        self.jump: Entry = self
        if parent:
            self.sibling, parent.child = parent.child, self
            far = parent.jump
            self.jump = far.jump if parent.height + far.jump.height == 2 * far.height else parent

    def __repr__(self) -> str:
        return f"block {to_hex(self.hash)} at height {self.height}"

    @property
    def stored(self) -> bool:
        return self.body is not None

    def median_time(self) -> int:
        """A child's header needs it, and then its body."""
        self._median_time = self._median_time or Link.median_time(self)
        return self._median_time

    @property
    def position(self) -> Position:
        return Position(self.height, self.parent.median_time() if self.parent else 0)

    def children(self) -> Iterator["Entry"]:
        child = self.child
        while child:
            yield child
            child = child.sibling

    def with_descendants(self) -> Iterator["Entry"]:
        pending = [self]
        while pending:
            entry = pending.pop()
            yield entry
            pending.extend(entry.children())

    def record(self) -> Record:
        facts = (self.failed, self.stored, self.has_oversize_output, self.tx_count)
        return Record(self.height, self.hash, self.header, *facts, self.body or NOWHERE, self.undo or NOWHERE)


class _Contest:
    """Finds the entry with most work that has not failed; the earliest wins a tie.

    It needs only the ends of branches, since a failed entry's place goes to its parent. Children leave before
    their parent and no entry stands twice, so condemning any number of blocks takes one step for each.
    """

    def __init__(self, arrival: Callable[[Entry], int]) -> None:
        self._arrival = arrival
        self._heap: list[tuple[int, int, int, Entry]] = []
        self._standing: dict[Entry, int] = {}  # the arrival with which each is in the heap; others are stale

    def enter(self, entry: Entry) -> None:
        arrival, heap = self._arrival(entry), self._heap
        if self._standing.get(entry) != arrival:
            self._standing[entry] = arrival
            rank = -entry.work, arrival, id(entry), entry
            if heap and heap[0][-1] is entry.parent:
                self._standing.pop(heapq.heapreplace(heap, rank)[-1], None)
            else:
                heapq.heappush(heap, rank)

    def winner(self) -> Entry:
        while True:
            _, arrival, _, entry = self._heap[0]
            if not entry.failed and self._standing.get(entry) == arrival:
                return entry
            heapq.heappop(self._heap)
            if self._standing.get(entry) == arrival:
                del self._standing[entry]
            if entry.failed:
                assert entry.parent  # genesis never fails
                self.enter(entry.parent)


class HeaderTree:
    """Every header that has passed its rules. Two contests run over it: among headers, and among chains
    whose bodies are all stored. The first says what to download, and the second where the tip belongs.
    """

    def __init__(self, network: Network, records: Iterable[Record] = (), tip_hash: bytes = b"") -> None:
        self.network = network
        self.genesis = Entry(None, header_of(network.genesis), network.genesis_hash, network)
        self.genesis.linked = 1
        self.entries = {self.genesis.hash: self.genesis}
        self.dirty: set[Entry] = set()  # changed since the index was last written
        self.best_chain = [self.genesis]  # by height, up to the best header
        self._clock = count(3)
        self._precious = (0, 0)  # the tip's work at the last call of `prefer`, and the order that it gave
        self._headers = _Contest(lambda entry: entry.seen)
        self._bodies = _Contest(lambda entry: entry.linked)
        self._load(records, tip_hash)

    def _load(self, records: Iterable[Record], tip_hash: bytes) -> None:
        entries, network = self.entries, self.network
        for height, entry_hash, header, failed, stored, oversize, tx_count, body, undo in records:
            if height:
                parent = entries.get(parent_hash_of(header))
                if parent is None:
                    raise StateDamaged(f"the block index has lost the parent of {to_hex(entry_hash)}")
                entry = entries[entry_hash] = Entry(parent, header, entry_hash, network)
                entry.failed, entry.seen = failed, 1
                if stored and parent.linked:
                    entry.linked = 2
            else:
                entry = self.genesis
            if stored:
                entry.body, entry.tx_count, entry.has_oversize_output = body, tx_count, oversize
                entry.undo = None if undo == NOWHERE else undo

        # Arrival order is not stored. Among branches, the order of the bodies on disk stands in for it, and
        # as in Core, each block of the active chain wins any tie.
        ends = [e for e in entries.values() if not e.child or e.child.sibling or e.linked != e.child.linked]
        active = entries.get(tip_hash)  # it need not be an end: an invalid block may follow it
        while active:
            active.seen, active.linked = 0, 1
            active = active.parent
        for entry in sorted(ends, key=lambda entry: entry.body or b""):
            if entry.linked > 1:
                entry.linked = next(self._clock)
            self._enter(entry)
        self._follow_best_header()

    def _enter(self, entry: Entry) -> None:
        self._headers.enter(entry)
        if entry.linked:
            self._bodies.enter(entry)

    def get(self, entry_hash: bytes) -> Entry | None:
        return self.entries.get(entry_hash)

    @property
    def best_header(self) -> Entry:
        return self.best_chain[-1]

    @property
    def best_stored(self) -> Entry:
        """The end of the best chain whose blocks we all hold."""
        return self._bodies.winner()

    def accept(self, data: bytes, now: float) -> Entry:
        """The parent is known, and neither it nor this block has been found invalid.

        Core's AcceptBlockHeader, for the header at the start of `data`.
        """
        header, header_hash = Header.parse(data), block_hash(data)
        known, parent = self.entries.get(header_hash), self.entries.get(header.parent_hash)
        try:
            if known:
                if known.failed:
                    raise Rejection("duplicate-invalid", "this block is already known to be invalid")
                return known
            check_proof_of_work(header_hash, header.bits, self.network)
            if parent is None:
                raise Rejection(
                    "prev-blk-not-found", f"needs {to_hex(header.parent_hash)}", RejectionKind.TOO_EARLY
                )
            if parent.failed:
                raise Rejection("bad-prevblk", "it builds on an invalid block")
            check_header_in_context(header, parent, self.network, now)
        except Rejection as rejection:
            rejection.block_hash, rejection.height = header_hash, parent.height + 1 if parent else None
            raise
        entry = self.entries[header_hash] = Entry(parent, header_of(data), header_hash, self.network)
        entry.seen = next(self._clock)
        self.dirty.add(entry)
        self._headers.enter(entry)
        self._follow_best_header()
        return entry

    def note_body(self, entry: Entry, location: bytes) -> None:
        """Record where a block is stored. Chains that it completes join the contest."""
        entry.body = location
        self.dirty.add(entry)
        if entry.linked or not (entry.parent and entry.parent.linked):
            return
        ready = deque([entry])
        while ready:
            entry = ready.popleft()
            entry.linked = next(self._clock)
            self._bodies.enter(entry)
            ready += sorted((child for child in entry.children() if child.body), key=lambda c: c.body or b"")

    def mark_invalid(self, entry: Entry) -> None:
        for tainted in () if entry.failed else entry.with_descendants():
            tainted.failed = True
            self.dirty.add(tainted)
        self._follow_best_header()

    def reconsider(self, entry: Entry) -> None:
        """Forget that this block, its ancestors and its descendants were found invalid."""
        relatives = list(entry.with_descendants())
        while entry.parent and entry.parent.failed:
            entry = entry.parent
            relatives.append(entry)
        for relative in relatives:
            relative.failed = False
            self.dirty.add(relative)
            self._enter(relative)
        self._follow_best_header()

    def prefer(self, entry: Entry, tip: Entry) -> None:
        """Core's PreciousBlock: until a restart, the block counts as having come before all others."""
        if entry.work >= tip.work:
            work, order = self._precious
            order = -1 if tip.work > work else order - 1
            self._precious = tip.work, order
            if entry.linked:  # a block that is completed later gets its order then
                entry.linked = order
                self._bodies.enter(entry)

    def _follow_best_header(self) -> None:
        entry, branch = self._headers.winner(), []
        while not self.on_best_chain(entry):
            branch.append(entry)
            assert entry.parent
            entry = entry.parent
        self.best_chain[entry.height + 1 :] = reversed(branch)

    def on_best_chain(self, entry: Entry) -> bool:
        return entry.height < len(self.best_chain) and self.best_chain[entry.height] is entry

    def ancestor(self, entry: Entry, height: int) -> Entry:
        """The block at `height`, which is at most the entry's own, on the way to `entry`."""
        while entry.height > height and entry.parent:
            if self.on_best_chain(entry):
                return self.best_chain[height]
            entry = entry.jump if entry.jump.height >= height else entry.parent
        return entry

    def fork(self, a: Entry, b: Entry) -> Entry:
        """The last block that two chains share."""
        height = min(a.height, b.height)
        a, b = self.ancestor(a, height), self.ancestor(b, height)
        while a is not b and a.parent and b.parent:
            a, b = (a.parent, b.parent) if a.jump is b.jump else (a.jump, b.jump)
        return a

    def path(self, start: Entry, end: Entry) -> list[Entry]:
        """The blocks after `start`, up to its descendant `end`."""
        entries = []
        while end is not start and end.parent:
            entries.append(end)
            end = end.parent
        return entries[::-1]
