"""Finding transactions, and what they spend, in a stored chain."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Protocol

from script.block import Block
from script.coin import Coin
from script.hashes import to_hex
from script.transaction import Transaction, TxOut
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.spending import script_flags_for
from validator.spends.answers import Outlook
from validator.spends.spend import Spend

if TYPE_CHECKING:
    from validator.mempool.admission import Admission


class Located(NamedTuple):
    raw: bytes
    block: bytes | None  # its hash; None in the pool


class NotStored(Exception):
    """The chain has no such block or transaction."""


class SpendSource(Protocol):
    """All that the commands on spends ask of a chain."""

    def outlook(self, tx: Transaction, ancestors: Sequence[Transaction]) -> Outlook:
        """See `outlook.outlook`."""

    def locate(self, txid: bytes) -> Located | None:
        """From the pool, or from the txid index if there is one."""

    def height_of(self, block_hash: bytes) -> int | None:
        """None unless the block is in the validated chain."""

    def block_spends(self, height: int) -> list[Spend]:
        """The transactions after the coinbase of a validated block, under its flags. Raises NotStored."""

    def block_hash(self, height: int) -> bytes:
        """Of a block whose spends were found."""

    def coinbase(self, height: int) -> Transaction:
        """Of a block whose spends were found."""


class StoredSpends:
    """A SpendSource over a chain that is open in this process. Its pool is empty, with Core's defaults."""

    def __init__(self, chain: Chain, locate: Callable[[bytes], Located | None] = lambda _: None) -> None:
        self._chain, self._locate = chain, locate

    @cached_property
    def _admission(self) -> "Admission":
        from validator.mempool.admission import Admission
        from validator.mempool.pool import Mempool
        from validator.policy.options import PoolOptions

        return Admission(Mempool(self._chain.view, time.time, PoolOptions()), self._chain.scripts)

    def outlook(self, tx: Transaction, ancestors: Sequence[Transaction]) -> Outlook:
        from validator.spends.outlook import outlook

        return outlook(self._admission, tx, ancestors)

    def locate(self, txid: bytes) -> Located | None:
        return self._locate(txid)

    def height_of(self, block_hash: bytes) -> int | None:
        entry = self._chain.view.lookup(block_hash)
        return entry.height if entry and self._chain.view.is_active(entry) else None

    def block_spends(self, height: int) -> list[Spend]:
        chain = self._chain
        check_validated(height, chain.tip.height)
        entry = chain.active[height]
        flags = script_flags_for(entry.hash, height, chain.network)
        return [Spend(tx, list(map(_output, coins)), flags) for tx, coins in spent_coins(chain, entry)]

    def block_hash(self, height: int) -> bytes:
        return self._chain.active[height].hash

    def coinbase(self, height: int) -> Transaction:
        return Block.parse(self._chain.read_block(self._chain.active[height])).transactions[0]


def check_validated(height: int, tip_height: int) -> None:
    if not 0 <= height <= tip_height:
        raise NotStored(f"height {height} is not in the validated chain, which ends at {tip_height}")


def spent_coins(chain: Chain, entry: Entry) -> Iterator[tuple[Transaction, list[Coin]]]:
    """Each transaction after the coinbase of a block that has been connected, with the coins it spent."""
    block = Block.parse(chain.read_block(entry))
    return zip(block.transactions[1:], coins_by_transaction(chain, entry, block), strict=True)


def coins_by_transaction(chain: Chain, entry: Entry, block: Block) -> Iterator[list[Coin]]:
    """Safe to call from any thread."""
    effects, own_coins = block_effects(block, entry.height)
    undo = chain.store.read_undo(entry)
    if len(undo) != len(effects.spends):
        raise Damaged(f"the undo data of {entry} is not that block's")
    coins = map(Coin.parse, coins_of_inputs(own_coins, undo))
    for tx in block.transactions[1:]:
        yield list(islice(coins, len(tx.outpoints)))


def stored_spend(source: SpendSource, txid: bytes, height: int) -> Spend:
    for spend in source.block_spends(height):
        if spend.tx.txid == txid:
            return spend
    raise NotStored(f"no transaction after the coinbase of block {height} has txid {to_hex(txid)}")


def _output(coin: Coin) -> TxOut:
    return TxOut(coin.amount, coin.script_pubkey)
