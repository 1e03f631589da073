"""All that relay knows of the pool."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from script.piece import Piece
from script.transaction import Transaction


class Answer(enum.Enum):
    """What the pool said of a transaction, as far as it decides what relay remembers."""

    ACCEPTED = enum.auto()
    MISSING_INPUTS = enum.auto()
    FEE_TOO_LOW = enum.auto()  # a child may yet pay for it
    WITNESS_STRIPPED = enum.auto()  # says nothing of the real transaction, whose txid is this one's wtxid
    REFUSED = enum.auto()  # with this witness
    REFUSED_WITH_ANY_WITNESS = enum.auto()


class Pooled(Piece, Protocol):
    @property
    def sequence(self) -> int:
        """The pool's `sequence` when it came in."""


class Pool(Protocol):
    """What relay may read of the pool, and how it offers transactions to it."""

    @property
    def by_txid(self) -> Mapping[bytes, Pooled]: ...
    @property
    def by_wtxid(self) -> Mapping[bytes, Pooled]: ...
    @property
    def sequence(self) -> int:
        """Grows with each change."""

    @property
    def in_initial_download(self) -> bool: ...

    @property
    def most_bytes(self) -> int:
        """A longer transaction would be refused whatever it holds."""

    def fee_floors(self) -> tuple[int, int]:
        """In sat/kvB: the least that we ever relay, and the least that a full pool asks for now."""

    def pays(self, entry: Any, rate: int) -> bool:
        """Its own fee comes to at least this many sat/kvB."""

    def mining_key(self, entry: Any) -> Any:
        """Sorts entries as they would be mined, and so parents before their children."""

    def prepare(
        self, transactions: Sequence[Transaction], done: Callable[[], None], raws: Sequence[bytes]
    ) -> None:
        """These are about to be offered. Their slow checks may run elsewhere first. Then call `done`.

        `raws` has the bytes of each, or else is empty.
        """

    def accept(self, tx: Transaction, raw: bytes) -> Answer: ...

    def accept_pair(self, parent: Transaction, child: Transaction) -> tuple[bool, Mapping[bytes, Answer]]:
        """Whether they passed as a package, and by wtxid the answer for each that was judged."""

    def note_fetched(self, txid: bytes) -> None:
        """A peer has taken this transaction, so it need not be announced again."""

    def from_last_block(self, tx_hash: bytes) -> bytes | None:
        """A transaction that has just left the pool for the latest block, by its txid or wtxid."""
