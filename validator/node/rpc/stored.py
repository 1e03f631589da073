"""A stored block, taken apart only as far as calls need."""

from itertools import accumulate, pairwise

from script.block import Block
from script.coin import Coin
from storage.errors import Damaged
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError

_NOT_DOWNLOADED = "Block not available (not fully downloaded)"


class StoredBlock:
    """Reading it belongs to the chain's thread; the rest may run in any."""

    def __init__(self, view: TipView, entry: Entry) -> None:
        self._view, self.entry = view, entry
        self.raw = view.read_block(entry)
        # Not cached_property: on Python 3.11 its one lock would make a small block wait for a large one.
        self._block: Block | None = None
        self._offsets: list[int] = []
        self._places: dict[bytes, int] = {}
        self._undo: list[bytes] = []
        self._spent: list[list[bytes]] = []

    @property
    def block(self) -> Block:
        self._block = self._block or Block.parse(self.raw)
        return self._block

    @property
    def undo(self) -> list[bytes]:
        """The coins that it took from earlier blocks. The block must have been connected at some time."""
        self._undo = self._undo or (self._view.read_undo(self.entry) if self.entry.height else [])
        return self._undo

    @property
    def spent_coins(self) -> list[list[bytes]]:
        """For each transaction, the coins that it spends."""
        if not self._spent:
            counts, coins = [len(tx.outpoints) for tx in self.block.transactions[1:]], self.undo
            if len(coins) != sum(counts):  # the rest were made by the block itself
                effects, own_coins = block_effects(self.block, self.entry.height)
                if len(coins) != len(effects.spends):
                    raise Damaged(f"the undo data of {self.entry} is not that block's")
                coins = coins_of_inputs(own_coins, coins)
            self._spent = [[], *(coins[start:end] for start, end in pairwise(accumulate(counts, initial=0)))]
        return self._spent

    def spent_by(self, index: int) -> list[Coin]:
        """None are known for a block that has never been connected."""
        return list(map(Coin.parse, self.spent_coins[index])) if index and self.entry.undo is not None else []

    def cost(self, with_coins: bool) -> int:
        """The work that `find` has still to do, as `work_on` counts it."""
        return 0 if self._places and (self._spent or not with_coins) else len(self.raw) // 4

    def find(self, txid: bytes, with_coins: bool) -> int | None:
        """A transaction's place. After this its bytes, and if asked its coins, are quick to get."""
        self._places = self._places or {tx.txid: index for index, tx in enumerate(self.block.transactions)}
        index = self._places.get(txid)
        if index and with_coins:
            self.spent_by(index)
        return index

    def bytes_of(self, index: int) -> bytes:
        if not self._offsets:
            sizes = [tx.size for tx in self.block.transactions]
            self._offsets = list(accumulate(sizes, initial=self.block.size - sum(sizes)))
        return self.raw[self._offsets[index] : self._offsets[index + 1]]


class _LastBlock:
    block: StoredBlock | None = None


def read_block(context: Context, entry: Entry, if_absent: str = _NOT_DOWNLOADED) -> StoredBlock:
    """For a call that goes through a block once."""
    if not entry.stored:
        raise RpcError(ErrorCode.MISC, if_absent)
    try:
        return StoredBlock(context.view, entry)
    except Damaged as error:
        raise RpcError(ErrorCode.MISC, f"Block not found on disk: {error}") from None


def open_block(context: Context, entry: Entry, if_absent: str = _NOT_DOWNLOADED) -> StoredBlock:
    """The last block is kept, since clients tend to ask for one transaction of it after another."""
    last = context.state(_LastBlock)
    if last.block is None or last.block.entry is not entry:
        last.block = read_block(context, entry, if_absent)
    return last.block
