"""A transaction as far as it takes to pass it on or to put a block together: its bytes and its two hashes."""

from typing import NamedTuple, Protocol


class Piece(Protocol):
    """Whatever holds these three, as an entry of the pool does."""

    @property
    def raw(self) -> bytes: ...
    @property
    def txid(self) -> bytes: ...
    @property
    def wtxid(self) -> bytes: ...


class BarePiece(NamedTuple):
    """A `Piece` and nothing more."""

    raw: bytes
    txid: bytes
    wtxid: bytes
