"""A stored block, taken apart only as far as calls need."""

from collections.abc import Iterator
from itertools import count, pairwise

from script.coin import Coin, pack_origin
from script.transaction import Transaction, read_transaction
from storage.errors import Damaged
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.consensus.effects import coins_of_inputs
from validator.node.rpc.columns import Columns
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError

_NOT_DOWNLOADED = "Block not available (not fully downloaded)"


class StoredBlock:
    """Reading it belongs to the chain's thread; the rest may run in any."""

    def __init__(self, view: TipView, entry: Entry) -> None:
        self._view, self.entry = view, entry
        self.raw = view.read_block(entry)
        # Not cached_property: on Python 3.11 its one lock would make a small block wait for a large one.
        self._columns: Columns | None = None
        self._places: dict[bytes, int] = {}
        self._undo: list[bytes] = []
        self._coins: list[bytes] | None = None

    @property
    def columns(self) -> Columns:
        self._columns = self._columns or Columns(self.raw)
        return self._columns

    @property
    def places(self) -> dict[bytes, int]:
        """Each transaction's number by its txid, in the block's order."""
        self._places = self._places or dict(zip(self.columns.txids, count()))
        return self._places

    @property
    def undo(self) -> list[bytes]:
        """The coins that it took from earlier blocks. The block must have been connected at some time."""
        self._undo = self._undo or (self._view.read_undo(self.entry) if self.entry.height else [])
        return self._undo

    @property
    def coins(self) -> list[bytes]:
        """The coin of each input after the coinbase's."""
        if self._coins is None:
            has_own_coins = len(self.undo) != len(self.columns.outpoints) - 1
            self._coins = self._with_own_coins() if has_own_coins else self.undo
        return self._coins

    def _with_own_coins(self) -> list[bytes]:
        """The undo data leaves out the coins that the block both made and spent."""
        columns, places, origin = self.columns, self.places, pack_origin(self.entry.height, is_coinbase=False)
        own = [
            origin + columns.outputs[columns.first_outputs[place] + int.from_bytes(point[32:], "little")]
            if (place := places.get(point[:32]))
            else None
            for point in columns.outpoints[1:]
        ]
        if own.count(None) != len(self.undo):
            raise Damaged(f"the undo data of {self.entry} is not that block's")
        return coins_of_inputs(own, self.undo)

    def spans_of_coins(self) -> Iterator[tuple[int, int]]:
        """Where in `coins` each transaction after the coinbase starts and ends."""
        return pairwise([first - 1 for first in self.columns.first_inputs[1:]])

    def coins_of(self, index: int) -> list[bytes]:
        """None are known for a block that has never been connected."""
        if not index or self.entry.undo is None:
            return []
        start, end = self.columns.first_inputs[index : index + 2]
        return self.coins[start - 1 : end - 1]

    def spent_by(self, index: int) -> list[Coin]:
        return list(map(Coin.parse, self.coins_of(index)))

    def cost(self, with_coins: bool) -> int:
        """The work that `find` has still to do, as `work_on` counts it."""
        return 0 if self._places and (self._coins is not None or not with_coins) else len(self.raw) // 20

    def find(self, txid: bytes, with_coins: bool) -> int | None:
        """A transaction's place. After this its bytes, and if asked its coins, are quick to get."""
        index = self.places.get(txid)
        if index and with_coins:
            self.coins_of(index)
        return index

    @property
    def tx_count(self) -> int:
        return len(self.columns.sizes)

    def transaction(self, index: int) -> Transaction:
        return read_transaction(self.raw, self.columns.starts[index])

    def bytes_of(self, index: int) -> bytes:
        start, end = self.columns.starts[index : index + 2]
        return self.raw[start:end]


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
