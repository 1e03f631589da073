"""A stored block, taken apart only as far as calls need."""

from itertools import accumulate

from script.block import Block
from script.coin import Coin
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.spends.lookup import coins_by_transaction


class StoredBlock:
    """Reading it belongs to the chain's thread; the rest may run in any."""

    def __init__(self, chain: Chain, entry: Entry) -> None:
        self._chain, self.entry = chain, entry
        self.raw = chain.read_block(entry)
        # Not cached_property: on Python 3.11 its one lock would make a small block wait for a large one.
        self._block: Block | None = None
        self._offsets: list[int] = []
        self._places: dict[bytes, int] = {}
        self._spent: list[list[Coin]] = []

    @property
    def block(self) -> Block:
        self._block = self._block or Block.parse(self.raw)
        return self._block

    def find(self, txid: bytes) -> int | None:
        self._places = self._places or {tx.txid: index for index, tx in enumerate(self.block.transactions)}
        return self._places.get(txid)

    def bytes_of(self, index: int) -> bytes:
        if not self._offsets:
            sizes = [tx.size for tx in self.block.transactions]
            self._offsets = list(accumulate(sizes, initial=self.block.size - sum(sizes)))
        return self.raw[self._offsets[index] : self._offsets[index + 1]]

    def spent_by(self, index: int) -> list[Coin]:
        """None are known for a block that has never been connected."""
        if not index or self.entry.undo is None:
            return []
        if not self._spent:
            self._spent = list(coins_by_transaction(self._chain, self.entry, self.block))
        return self._spent[index - 1]
