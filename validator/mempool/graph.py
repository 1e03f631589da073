"""Which transactions form clusters, and the order in which the whole pool would be mined."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import heappop, heappush

from sortedcontainers import SortedList

from validator.mempool.entry import Chunk, Cluster, PoolEntry
from validator.mempool.linearize import Linearizer, exact_rate
from validator.policy.replacement import Diagram

# Putting a cluster in order waits until somebody asks, as it often changes again first. So that nobody waits
# long for an answer, each addition orders a cluster or two while more than this many are waiting.
MAX_WAITING_CLUSTERS = 32
_RATE_BYTES = 17  # a 64-bit fee, with 64 more bits after the point
_TOP_RATE = 1 << 8 * _RATE_BYTES - 1

_Fees = frozenset[tuple[bytes, int]]  # wtxids and modified fees, which settle a cluster's chunks


def _rank(fee: int, weight: int, weight_at_this_rate: int, greatest_txid: bytes) -> bytes:
    """Sorts as Core orders chunks: by rate, by the cluster's weight at that rate so far, then by txid."""
    rate = _TOP_RATE - exact_rate(fee, weight)
    return (rate << 32 | weight_at_this_rate).to_bytes(_RATE_BYTES + 4) + greatest_txid


def _linearizer(entries: Sequence[PoolEntry]) -> Linearizer:
    numbers = {entry: number for number, entry in enumerate(entries)}
    return Linearizer(
        [entry.modified_fee for entry in entries],
        [entry.adjusted_weight for entry in entries],
        [[numbers[parent] for parent in entry.parents if parent in numbers] for entry in entries],
    )


def components(entries: Sequence[PoolEntry]) -> list[list[PoolEntry]]:
    """The groups that spending connects among just these. Both they and each group have parents first."""
    group_of: dict[PoolEntry, list[PoolEntry]] = {}
    for entry in entries:
        group: list[PoolEntry] = []
        for parent in entry.parents:
            other = group_of.get(parent)
            if other is not None and other is not group:
                if len(other) > len(group):
                    group, other = other, group
                group += other
                for moved in other:
                    group_of[moved] = group
        group.append(entry)
        group_of[entry] = group
    return list({id(group): group for group in group_of.values()}.values())


def parents_first(entries: Iterable[PoolEntry]) -> list[PoolEntry]:
    """These, whose parents are all among them, in an order in which they could be mined."""
    done: dict[PoolEntry, None] = {}
    todo = list(entries)
    while todo:
        entry = todo[-1]
        if missing := [parent for parent in entry.parents if parent not in done and entry not in done]:
            todo += missing
        else:
            done[todo.pop()] = None
    return list(done)


def _fees_of(group: Sequence[PoolEntry]) -> _Fees:
    return frozenset([(entry.wtxid, entry.modified_fee) for entry in group])


def _best_first(chunks: list[tuple[int, int]]) -> Diagram:
    return sorted(chunks, key=lambda chunk: -exact_rate(*chunk))


class Graph:
    """Keeps `cluster` and `rank` right on every entry of `by_txid`."""

    def __init__(self, by_txid: dict[bytes, PoolEntry]) -> None:
        self._by_txid = by_txid
        self._ranks = SortedList()  # of every chunk, bar those of the waiting clusters
        self._waiting: dict[Cluster, None] = {}
        # The chunks that the last replacement would make. Fee bumps come in runs, and each starts from there.
        self._proposed: dict[_Fees, Diagram] = {}

    def add(self, entry: PoolEntry) -> None:
        """Its parents are here already, and it has no children."""
        merged: list[PoolEntry] = []
        for parent in {parent.cluster or parent: parent for parent in entry.parents}.values():
            merged += self._dissolve(parent)
        self._form([*merged, entry])
        self.catch_up(2)

    def remove(self, entries: Collection[PoolEntry]) -> None:
        gone = set(entries)
        for entry in {entry.cluster or entry: entry for entry in entries}.values():
            if gone.issuperset(group := self._dissolve(entry)):  # as most do that a block takes
                continue
            left = [other for other in group if other not in gone]
            for other in left:
                if not gone.isdisjoint(other.parents):
                    other.parents = tuple([parent for parent in other.parents if parent not in gone])
            for part in components(left):
                self._form(part)
        for entry in entries:  # so that each is freed at once, and keeps no other alive
            entry.cluster, entry.parents = None, ()

    def reprice(self, entry: PoolEntry, modified_fee: int) -> None:
        group = self._dissolve(entry)
        entry.modified_fee = modified_fee
        self._form(group)

    def adopt(
        self, new_parents: dict[PoolEntry, list[PoolEntry]], max_count: int, max_weight: int
    ) -> list[PoolEntry]:
        """Give children the parents that a reorganisation has brought back.

        Returns those for which the clusters have no room. Each is left alone, for the caller to remove.
        """
        self._proposed = {}
        touched = [entry for child, parents in new_parents.items() for entry in (child, *parents)]
        groups = list({entry.cluster or entry: entry for entry in touched}.values())
        lines = [[(e, chunk) for chunk in self.chunks_of(entry) for e in chunk.entries] for entry in groups]
        entries = [member for entry in groups for member in self._dissolve(entry)]
        for child, parents in new_parents.items():
            child.parents = tuple(sorted([*child.parents, *parents], key=lambda parent: parent.txid))
        kept = _fitting(lines, new_parents, max_count, max_weight)
        for group in components(parents_first(kept)):
            self._form(group)
        dropped = [entry for entry in entries if entry not in kept]
        for entry in dropped:
            self._form([entry])
        return dropped

    def catch_up(self, clusters: int) -> None:
        for _ in range(min(clusters, len(self._waiting) - MAX_WAITING_CLUSTERS)):
            self._order(next(iter(self._waiting)))

    def chunks_of(self, entry: PoolEntry) -> list[Chunk]:
        """The chunks of its cluster, in mining order."""
        if (cluster := entry.cluster) is None:
            return [Chunk(entry.modified_fee, entry.adjusted_weight, (entry,), entry)]
        return cluster.chunks or self._order(cluster)

    def chunk_of(self, entry: PoolEntry) -> Chunk:
        return next(chunk for chunk in self.chunks_of(entry) if entry in chunk.entries)

    def diagrams(
        self, before: list[list[PoolEntry]], after: list[list[PoolEntry]]
    ) -> tuple[Diagram, Diagram]:
        """Of some clusters, and of the groups that would take their place."""
        old: list[tuple[int, int]] = []
        for group in before:
            known = self._proposed.get(_fees_of(group)) if group[0].cluster in self._waiting else None
            old += known or [(chunk.fee, chunk.weight) for chunk in self.chunks_of(group[0])]
        self._proposed = {
            _fees_of(group): [(fee, weight) for fee, weight, _ in _linearizer(group).chunks()]
            for group in after
        }
        return _best_first(old), _best_first(
            [chunk for chunks in self._proposed.values() for chunk in chunks]
        )

    def mining_key(self, entry: PoolEntry) -> tuple[bytes, int]:
        place = self.chunk_of(entry).entries.index(entry) if entry.cluster else 0
        return entry.rank, place

    def chunks(self, worst_first: bool = False) -> Iterator[Chunk]:
        for cluster in list(self._waiting):
            self._order(cluster)
        by_txid = self._by_txid
        for rank in reversed(self._ranks) if worst_first else self._ranks:
            entry = by_txid[rank[-32:]]
            if entry.cluster is None:
                yield Chunk(entry.modified_fee, entry.adjusted_weight, (entry,), entry)
            else:
                yield self.chunk_of(entry)

    def _form(self, group: list[PoolEntry]) -> None:
        if len(group) == 1:
            entry, weight = group[0], group[0].adjusted_weight
            entry.cluster, entry.rank = None, _rank(entry.modified_fee, weight, weight, entry.txid)
            self._ranks.add(entry.rank)
            return
        cluster = Cluster(group)
        for entry in group:
            entry.cluster = cluster
        self._waiting[cluster] = None

    def _dissolve(self, entry: PoolEntry) -> list[PoolEntry]:
        """Take its cluster out of the order, and return the members. The caller forms them anew."""
        if (cluster := entry.cluster) is None:
            self._ranks.remove(entry.rank)
            return [entry]
        self._waiting.pop(cluster, None)
        for chunk in cluster.chunks:
            self._ranks.remove(chunk.entries[0].rank)
        cluster.chunks = []
        return cluster.members

    def _order(self, cluster: Cluster) -> list[Chunk]:
        del self._waiting[cluster]
        members = cluster.members
        last_fee = last_weight = weight_at_this_rate = 0
        for fee, weight, numbers in _linearizer(members).order([entry.txid for entry in members]):
            same_rate = fee * last_weight == last_fee * weight
            weight_at_this_rate = weight_at_this_rate + weight if same_rate else weight
            last_fee, last_weight = fee, weight
            entries = tuple([members[number] for number in numbers])
            if len(entries) == 1:  # the same numbers, in objects that exist already
                fee, weight = entries[0].modified_fee, entries[0].adjusted_weight
            rank = _rank(fee, weight, weight_at_this_rate, max([entry.txid for entry in entries]))
            for entry in entries:
                entry.rank = rank
            self._ranks.add(rank)
            cluster.chunks.append(Chunk(fee, weight, entries, cluster))
        return cluster.chunks


def _fitting(
    lines: list[list[tuple[PoolEntry, Chunk]]],
    new_parents: dict[PoolEntry, list[PoolEntry]],
    max_count: int,
    max_weight: int,
) -> dict[PoolEntry, None]:
    """As Core trims: merge the old clusters' orders by chunk rate, and stop each where it would not fit."""
    needs: dict[PoolEntry, list[PoolEntry]] = {}
    needed_by: dict[PoolEntry, list[PoolEntry]] = {}
    keys: dict[PoolEntry, tuple[int, int, bytes, PoolEntry]] = {}
    for line in lines:
        before: list[PoolEntry] = []
        for entry, chunk in line:
            keys[entry] = -exact_rate(chunk.fee, chunk.weight), chunk.weight, entry.txid, entry
            needs[entry] = before + new_parents.get(entry, [])
            for needed in needs[entry]:
                needed_by.setdefault(needed, []).append(entry)
            before = [entry]
    unmet = {entry: len(needed) for entry, needed in needs.items()}
    ready = sorted(keys[entry] for entry in needs if not needs[entry])
    group_of: dict[PoolEntry, list[PoolEntry]] = {}
    while ready:
        entry = heappop(ready)[3]
        joined = {id(group_of[needed]): group_of[needed] for needed in needs[entry]}
        group = [member for other in joined.values() for member in other] + [entry]
        if len(group) > max_count or sum([member.adjusted_weight for member in group]) > max_weight:
            continue
        group_of.update(dict.fromkeys(group, group))
        for follower in needed_by.get(entry, ()):
            unmet[follower] -= 1
            if not unmet[follower]:
                heappush(ready, keys[follower])
    return dict.fromkeys(group_of)
