"""The calls that read the header tree and the coins."""

import trio

from script.coin import Coin
from script.hashes import to_hex
from script.transaction import outpoint
from validator.chain.stats import utxo_stats
from validator.chain.tree import Entry
from validator.mempool.entry import POOL_HEIGHT
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import (
    Describer,
    Facts,
    amount,
    describe_header,
)
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.lookup import snapshot_of_tip
from validator.node.rpc.progress import folder_size
from validator.node.rpc.values import UINT32, integer, parse_hash

# The hashes that each hash_type gives. "both" is ours: two calls might see different tips.
HASH_TYPES = {
    "hash_serialized_3": ["hash_serialized_3"],
    "muhash": ["muhash"],
    "both": ["hash_serialized_3", "muhash"],
    "none": [],
}


def getblockcount(context: Context) -> int:
    """The height of the validated tip."""
    return context.chain.tip.height


def getbestblockhash(context: Context) -> str:
    """The hash of the validated tip."""
    return to_hex(context.chain.tip.hash)


def getblockhash(context: Context, height: int) -> str:
    """The hash of the validated block at this height."""
    if not 0 <= integer(height) <= context.chain.tip.height:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Block height out of range")
    return to_hex(context.chain.active[height].hash)


def getblockheader(context: Context, blockhash: str, verbose: bool = True) -> Facts | str:
    """Any known header: as an object, or in hex if `verbose` is false."""
    entry = context.entry(blockhash, "hash")
    return describe_header(context.chain, entry) if verbose else entry.header.hex()


def getchaintips(context: Context) -> list[Facts]:
    """The validated tip, and the end of every other known branch."""
    chain, tip = context.chain, context.chain.tip
    ends = {entry for entry in chain.tree.entries.values() if not entry.child} | {tip}
    return [
        {
            "height": entry.height,
            "hash": to_hex(entry.hash),
            "branchlen": entry.height - chain.tree.fork(tip, entry).height,
            "status": "active" if entry is tip else _branch_status(entry),
        }
        for entry in sorted(ends, key=lambda entry: (-entry.height, entry.seen))
    ]


def _branch_status(entry: Entry) -> str:
    if entry.failed:
        return "invalid"
    if not entry.linked:
        return "headers-only"
    return "valid-headers" if entry.undo is None else "valid-fork"


def gettxout(context: Context, txid: str, n: int, include_mempool: bool = True) -> Facts | None:
    """An output that is unspent at the tip, or null. The pool counts too, unless it is left out."""
    chain, pool = context.chain, context.node.pool
    point = outpoint(parse_hash(txid, "txid"), integer(n, UINT32))
    found = pool.coin(point) if include_mempool else context.view.coin(point)
    if found is None or (include_mempool and point in pool.spenders):
        return None
    coin = Coin.parse(found)
    return {
        "bestblock": to_hex(chain.tip.hash),
        "confirmations": 0 if coin.height == POOL_HEIGHT else chain.tip.height - coin.height + 1,
        "value": amount(coin.amount),
        "scriptPubKey": Describer(chain.network).script(coin.script_pubkey),
        "coinbase": coin.is_coinbase,
    }


async def gettxoutsetinfo(
    context: Context,
    hash_type: str = "hash_serialized_3",
    hash_or_height: object = None,
    use_index: bool = True,
) -> Facts:
    """Figures of the UTXO set at the tip, and its hash: hash_serialized_3 (the default), muhash, both or
    none. It reads every coin, while the node goes on."""
    if hash_type not in HASH_TYPES:
        raise RpcError(ErrorCode.INVALID_PARAMETER, f"'{hash_type}' is not a valid hash_type")
    if hash_or_height is not None:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Querying specific block heights requires coinstatsindex")
    store, hashes = context.chain.store, HASH_TYPES[hash_type]
    async with context.hashing:
        snapshot = await snapshot_of_tip(context)
        stats = await trio.to_thread.run_sync(
            lambda: utxo_stats(snapshot, "muhash" in hashes, lambda _: trio.from_thread.check_cancelled())
        )
    return {
        "height": stats.height,
        "bestblock": stats.bestblock,
        "txouts": stats.txouts,
        "bogosize": stats.bogosize,
        **{name: getattr(stats, name) for name in hashes},
        "total_amount": amount(stats.total_sats),
        "transactions": stats.transactions,
        "disk_size": folder_size(store.datadir.path / "coins"),
    }


CALLS = [
    Call(getblockcount),
    Call(getbestblockhash),
    Call(getblockhash),
    Call(getblockheader),
    Call(getchaintips),
    Call(gettxout, reads_pool=True),
    Call(gettxoutsetinfo, lasting=True),
]
