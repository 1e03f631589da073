"""Finding what transactions spend in a stored chain."""

from collections.abc import Iterator
from itertools import islice
from typing import Protocol

from script.block import Block
from script.coin import Coin
from script.hashes import to_hex
from script.transaction import Transaction, TxOut
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.spending import script_flags_for
from validator.spends.spend import Spend


class NotStored(Exception):
    """The chain has no such block or transaction."""


class SpendSource(Protocol):
    """All that the commands on spends ask of a chain."""

    def unspent(self, outpoint: bytes) -> TxOut | None:
        """The output, if it is unspent at the tip."""

    def block_spends(self, height: int) -> list[Spend]:
        """The transactions after the coinbase of a validated block, under its flags. Raises NotStored."""

    def block_hash(self, height: int) -> bytes:
        """Of a block whose spends were found."""


class StoredSpends:
    """A SpendSource over a chain that is open in this process."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def unspent(self, outpoint: bytes) -> TxOut | None:
        coin = self._chain.coin(outpoint)
        return _output(Coin.parse(coin)) if coin else None

    def block_spends(self, height: int) -> list[Spend]:
        chain = self._chain
        check_validated(height, chain.tip.height)
        entry = chain.active[height]
        flags = script_flags_for(entry.hash, height, chain.network)
        return [Spend(tx, list(map(_output, coins)), flags) for tx, coins in spent_coins(chain, entry)]

    def block_hash(self, height: int) -> bytes:
        return self._chain.active[height].hash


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


class PrevoutFinder:
    """Looks among the unspent outputs and, given a height, among those that the block there spent."""

    def __init__(self, source: SpendSource, height: int | None = None) -> None:
        self._source = source
        spends = [] if height is None else source.block_spends(height)
        self._spent = {
            point: prevout
            for spend in spends
            for point, prevout in zip(spend.tx.outpoints, spend.prevouts, strict=True)
        }

    def prevouts(self, tx: Transaction) -> list[TxOut | None]:
        return [self._spent.get(point) or self._source.unspent(point) for point in tx.outpoints]


def _output(coin: Coin) -> TxOut:
    return TxOut(coin.amount, coin.script_pubkey)
