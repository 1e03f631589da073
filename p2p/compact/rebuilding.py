"""Putting a block together from a compact block, what we hold, and what the peer sends after."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from p2p.compact.encoding import MAX_INDEX, CompactBlock
from p2p.compact.short_ids import SHORT_ID_SIZE, matches
from p2p.errors import Misbehaviour
from script.block import header_of
from script.encoding import compact_size
from script.piece import Piece


class Rebuilt(NamedTuple):
    """A block with every place filled. Short ids can collide, so it may not be the one of its header."""

    header: bytes
    transactions: list[Piece]

    @property
    def wtxids(self) -> list[bytes]:
        return [tx.wtxid for tx in self.transactions]

    def transaction(self, index: int) -> bytes:
        return self.transactions[index].raw

    def serialize(self) -> bytes:
        count = compact_size(len(self.transactions))
        return b"".join([self.header, count, *(tx.raw for tx in self.transactions)])


def repeats_a_short_id(block: CompactBlock) -> bool:
    """It happens by chance, and such a block cannot be rebuilt."""
    ids = [block.short_ids[at : at + SHORT_ID_SIZE] for at in range(0, len(block.short_ids), SHORT_ID_SIZE)]
    return len(set(ids)) < len(ids)


class PartialBlock:
    """A block with the places filled that we can fill. Raises Misbehaviour if no block could be so sent."""

    def __init__(self, block: CompactBlock, stocks: Iterable[Mapping[bytes, Piece]]) -> None:
        """Each of the `stocks` holds transactions by wtxid."""
        self._header = header_of(block.salt)
        count = len(block.short_ids) // SHORT_ID_SIZE + len(block.prefilled)
        if not count:
            raise Misbehaviour("its compact block has no transactions")
        self._places: list[Piece | None] = [None] * count
        for index, piece in block.prefilled:
            if piece is None or index > min(count - 1, MAX_INDEX):
                raise Misbehaviour("its compact block has a transaction that is empty or out of place")
            self._places[index] = piece

        places, contested = self.missing, set()
        for stock in stocks:
            for number, wtxid in matches(block.salt, block.short_ids, list(stock)):
                if (rival := self._places[places[number]]) and rival.wtxid != wtxid:
                    contested.add(places[number])
                self._places[places[number]] = stock[wtxid]
            if all(self._places):
                break
        for place in contested:  # two of ours have this short id, so the peer must say which it is
            self._places[place] = None

    @property
    def missing(self) -> list[int]:
        return [index for index, tx in enumerate(self._places) if tx is None]

    def filled_with(self, rest: Sequence[Piece]) -> Rebuilt:
        if len(rest) != len(self.missing):
            raise Misbehaviour("its blocktxn message has another number of transactions than we asked for")
        sent = iter(rest)
        return Rebuilt(self._header, [tx or next(sent) for tx in self._places])
