"""Where calls look for a transaction or for every coin."""

from contextlib import suppress
from typing import NamedTuple

from storage.coins import CoinSnapshot
from storage.errors import StorageError
from validator.chain.tree import Entry
from validator.node.rpc.context import Context

_NO_INDEX = (
    "No such mempool transaction. "
    "Use -txindex or provide a block hash to enable blockchain transaction queries"
)
_INDEXING = "No such mempool transaction. Blockchain transactions are still in the process of being indexed"


class Found(NamedTuple):
    raw: bytes
    block: Entry | None  # None in the mempool


async def find_transaction(context: Context, txid: bytes) -> Found | str:
    """From the mempool or the index. If it is in neither, the answer is Core's account of where it looked."""
    if waiting := context.node.pool.by_txid.get(txid):
        return Found(waiting.raw, None)
    if (index := context.node.indexes.txids) is None:
        return _NO_INDEX
    is_ready = await context.node.caught_up(index)
    if confirmed := index.find(txid):
        return Found(confirmed.raw, confirmed.block)
    return "No such mempool or blockchain transaction" if is_ready else _INDEXING


def indexed_in(context: Context, entry: Entry, txid: bytes) -> Found | None:
    """The transaction, if the index has it in this block, which then need not be searched."""
    index = context.node.indexes.txids
    with suppress(StorageError):  # the search says what is wrong with the block, and needs no index
        if index is not None and (confirmed := index.find(txid)) and confirmed.block is entry:
            return Found(confirmed.raw, entry)
    return None


async def snapshot_of_tip(context: Context) -> CoinSnapshot:
    """The UTXO set at the present tip or a later one, for a thread to read while the chain goes on."""
    chain = context.chain
    if not chain.is_committed:
        await context.node.until(chain.request_commit())
    return chain.store.coins.snapshot()
