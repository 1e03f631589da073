"""What the reader finds in its input."""

from typing import Any, NamedTuple

from script.transaction import Transaction, TxOut


class Hints(NamedTuple):
    """What a signer knew of a taproot output, and a key path spend does not show."""

    internal_keys: tuple[bytes, ...] = ()
    merkle_roots: tuple[bytes, ...] = ()

    def joined(self, other: "Hints") -> "Hints":
        return Hints(self.internal_keys + other.internal_keys, self.merkle_roots + other.merkle_roots)


class Line(NamedTuple):
    """A transaction, with whatever its form says of the outputs that it spends."""

    number: int  # of the line on which its record starts
    tx: Transaction
    raw: bytes
    prevouts: list[TxOut | None] | None  # None: the form has none, so they must be looked up
    fields: dict[str, Any]  # the whole JSON object, if it was one
    item: int | None = None  # its place in an array or a block, from 0
    block: bytes | None = None  # the hash of the block that is said to hold it
    hints: Hints = Hints()
    warning: str = ""


class BadLine(NamedTuple):
    """Something that is not a transaction. A chain may still supply the one that `txid` names."""

    number: int
    problem: str
    fields: dict[str, Any]  # the JSON object, if it was one
    item: int | None = None
    block: bytes | None = None
    txid: bytes | None = None


Record = Line | BadLine


class Malformed(Exception):
    """The text says what the input is, and what is wrong with it."""


def place_of(record: Record) -> str:
    return f"line {record.number}" + ("" if record.item is None else f", item {record.item}")
