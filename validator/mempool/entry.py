"""A transaction as the pool holds it, and the clusters and chunks that such transactions form."""

from array import array
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from struct import Struct
from typing import NamedTuple, TypeVar, cast

from script.coin import pack_origin
from script.transaction import Transaction
from validator.mempool.usage import usage_of
from validator.policy.fees import virtual_size
from validator.policy.next_block import LockPoints

POOL_HEIGHT = 0x7FFF_FFFF  # the height of a coin that is not in a block yet
_POOL_ORIGIN = pack_origin(POOL_HEIGHT, False)
_MAX_SHARED_OUTPUTS = 16  # what is shared outlives its entry, even a refused one, so it must be small
_read_span = Struct("=II").unpack_from

Value = TypeVar("Value", bound=Hashable)


@lru_cache(maxsize=2048, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def shared(value: Value) -> Value:
    """An equal object, most likely one that other entries hold too. It saves a fifth of a small entry."""
    return cast("Value", _first_seen(value))


class Chunk(NamedTuple):
    """Transactions that are best mined together, parents first. Chunks of one cluster share `cluster`."""

    fee: int
    weight: int
    entries: Sequence["PoolEntry"]
    cluster: Hashable


class Cluster:
    """Two or more transactions that spending connects. A transaction on its own has no such object."""

    __slots__ = ("chunks", "members", "weight")

    def __init__(self, members: list["PoolEntry"]) -> None:
        self.members = members  # parents first
        self.weight = sum([entry.adjusted_weight for entry in members])
        self.chunks: list[Chunk] = []  # in mining order; empty from a change until somebody asks


class PoolEntry:
    """It keeps the transaction's bytes and a few facts, since the parsed form is several times as large.

    `fee` is what the transaction pays, and `modified_fee` adds the operator's prioritisation. `height` is
    the tip's when it came, and `sequence` the pool's.
    """

    __slots__ = (
        "_output_offsets",
        "adjusted_weight",
        "cluster",
        "dust",
        "fee",
        "height",
        "locks",
        "modified_fee",
        "outpoints",
        "parents",
        "rank",
        "raw",
        "sequence",
        "sigops",
        "spends_coinbase",
        "time",
        "txid",
        "usage",
        "version",
        "weight",
        "wtxid",
    )

    # Set as the transaction enters the pool
    time: int
    height: int
    sequence: int

    def __init__(
        self,
        tx: Transaction,
        raw: bytes,
        fee: int,
        modified_fee: int,
        sigops: int,
        adjusted_weight: int,
        parents: tuple["PoolEntry", ...],
        dust: tuple[bytes, ...],
        locks: LockPoints | None,
        spends_coinbase: bool,
    ) -> None:
        self.raw = raw
        self.txid = tx.txid
        self.wtxid = tx.wtxid
        self.version = tx.version
        self.outpoints = tuple(tx.outpoints)
        self.fee = fee
        self.modified_fee = modified_fee
        self.sigops = sigops
        self.adjusted_weight = shared(adjusted_weight)
        self.weight = shared(tx.weight)
        self.parents = parents  # those in the pool, by txid
        self.dust = dust
        self.locks = shared(locks)
        self.spends_coinbase = spends_coinbase
        self.usage = shared(usage_of(tx, bool(parents)))
        self.cluster: Cluster | None = None
        self.rank = b""  # its chunk's place in the mining order
        sizes = list(map(len, tx.outputs))
        end = tx.base_size - 4 + 2 * tx.has_witness  # the lock time follows, and BIP144's marker precedes
        offsets = array("I", accumulate(sizes, initial=end - sum(sizes))).tobytes()
        self._output_offsets = shared(offsets) if len(sizes) <= _MAX_SHARED_OUTPUTS else offsets

    @property
    def vsize(self) -> int:
        """With signature operations counted."""
        return virtual_size(self.adjusted_weight)

    @property
    def output_count(self) -> int:
        return len(self._output_offsets) // 4 - 1

    def parse(self) -> Transaction:
        return Transaction.parse(self.raw)

    def coin(self, outpoint: bytes) -> bytes | None:
        """One of its outputs, found without parsing, since a peer may ask for thousands."""
        index = int.from_bytes(outpoint[32:], "little")
        if index >= self.output_count:
            return None
        start, end = _read_span(self._output_offsets, 4 * index)
        return _POOL_ORIGIN + self.raw[start:end]

    def relatives(self) -> list["PoolEntry"]:
        """Its cluster, with itself, parents first."""
        return self.cluster.members if self.cluster else [self]

    def children(self) -> list["PoolEntry"]:
        return [other for other in self.relatives() if self in other.parents]

    def ancestors(self) -> list["PoolEntry"]:
        found = list(self.parents)
        seen = set(found)
        for entry in found:
            for parent in entry.parents:
                if parent not in seen:
                    seen.add(parent)
                    found.append(parent)
        return found

    def descendants(self) -> list["PoolEntry"]:
        return with_descendants([self])[1:]


def with_descendants(entries: Iterable[PoolEntry]) -> list[PoolEntry]:
    """These and all that spend from them, parents first."""
    roots = dict.fromkeys(entries)
    found = set(roots)
    ordered = []
    for group in dict.fromkeys([entry.cluster or entry for entry in roots]):
        for entry in group.members if isinstance(group, Cluster) else [group]:
            if entry in found or not found.isdisjoint(entry.parents):
                found.add(entry)
                ordered.append(entry)
    return ordered
