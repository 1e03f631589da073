"""Transactions that are not in the pool, kept because a miner may have taken them all the same."""

from script.piece import BarePiece, Piece

COUNT, LARGEST = 100, 100_000


class Spares:
    """The latest that the pool refused or replaced."""

    def __init__(self) -> None:
        self.by_wtxid: dict[bytes, Piece] = {}

    def add(self, txid: bytes, wtxid: bytes, raw: bytes) -> None:
        if len(raw) < LARGEST:
            self.by_wtxid[wtxid] = BarePiece(raw, txid, wtxid)
            if len(self.by_wtxid) > COUNT:
                del self.by_wtxid[next(iter(self.by_wtxid))]
