"""Block headers, blocks and merkle roots."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add, eq
from typing import Final, NamedTuple

from script.encoding import DecodeError, compact_size, read_compact_size
from script.hashes import hash256
from script.transaction import Transaction, read_transaction

HEADER_SIZE: Final = 80
_HEADER: Final = struct.Struct("<i32s32sIII")


class Header(NamedTuple):
    """The 80 bytes that a block's hash covers."""

    version: int  # signed
    parent_hash: bytes
    merkle_root: bytes
    time: int
    bits: int
    nonce: int

    @staticmethod
    def parse(data: bytes) -> "Header":
        """The header at the start of `data`."""
        if len(data) < HEADER_SIZE:
            raise DecodeError("data ends early")
        return Header._make(_HEADER.unpack_from(data))

    def serialize(self) -> bytes:
        return _HEADER.pack(*self)


@dataclass(slots=True)
class Block:
    """A parsed block. Nothing about it has been checked."""

    header: Header
    hash: bytes
    transactions: list[Transaction]
    base_size: int  # without witnesses
    size: int

    @staticmethod
    def parse(data: bytes) -> "Block":
        """The block at the start of `data`. Like Core, this ignores whatever follows it."""
        header = Header.parse(data)
        base_size = size = read_compact_size(data, HEADER_SIZE)[1]
        transactions = []
        for tx in read_transactions(data):
            transactions.append(tx)
            size += tx.size
            base_size += tx.base_size
        return Block(header, block_hash(data), transactions, base_size, size)

    def serialize(self, with_witness: bool = True) -> bytes:
        return serialize_block(self.header, [tx.serialize(with_witness) for tx in self.transactions])

    @property
    def weight(self) -> int:
        return 3 * self.base_size + self.size


def read_transactions(data: bytes, with_ids: bool = True) -> Iterator[Transaction]:
    """Those of a serialised block, one at a time."""
    count, pos = read_compact_size(data, HEADER_SIZE)
    for _ in range(count):
        tx = read_transaction(data, pos, with_ids)
        pos += tx.size
        yield tx


def header_of(data: bytes) -> bytes:
    """The header that a serialised block starts with."""
    return data[:HEADER_SIZE]


def parent_hash_of(data: bytes) -> bytes:
    """The parent's hash in a serialised header or block."""
    return data[4:36]


def block_hash(data: bytes) -> bytes:
    """The hash of a serialised header or block."""
    return hash256(data[:HEADER_SIZE])


def serialize_block(header: Header, transactions: list[bytes]) -> bytes:
    return b"".join([header.serialize(), compact_size(len(transactions)), *transactions])


def merkle_root(leaves: list[bytes]) -> tuple[bytes, bool]:
    """The root, and whether two siblings were equal.

    An odd node is paired with itself, so a list with equal siblings may share its root with a shorter one
    (CVE-2012-2459).
    """
    level, mutated = leaves or [bytes(32)], False
    while len(level) > 1:
        left, right = level[::2], level[1::2]
        mutated = mutated or any(map(eq, left, right))
        if len(level) % 2:
            right.append(left[-1])
        level = list(map(hash256, map(add, left, right)))
    return level[0], mutated
