"""The calls that read a stored block."""

from collections.abc import Callable

import orjson
import trio

from script.block import Header
from script.hashes import to_hex
from storage.errors import Damaged
from validator.chain.tree import Entry
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Describer, Facts, describe_body, describe_header
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.stored import StoredBlock
from validator.node.rpc.values import parse_hash, verbosity_level

SMALL_BLOCK = 5000  # bytes; describing a block up to this size holds the loop for a few milliseconds at most

_GENESIS_COINBASE = (
    "The genesis block coinbase is not considered an ordinary transaction and cannot be retrieved"
)
_NOT_IN_BLOCK = "No such transaction found in the provided block. Use gettransaction for wallet transactions."


async def getblock(context: Context, blockhash: str, verbosity: object = 1) -> object:
    """A stored block. Verbosity 0 gives hex, 1 (the default) an object with txids, 2 the transactions in full
    with their fees, and 3 also the outputs that they spend."""
    parse_hash(blockhash, "blockhash")  # Core's order of complaints
    level = verbosity_level(verbosity)
    stored = _open(context, context.entry(blockhash), "Block not available (not fully downloaded)")
    if level <= 0:
        return stored.raw.hex()
    header = describe_header(context.chain, stored.entry)

    def describe() -> Facts:
        block, describer = stored.block, Describer(context.chain.network)
        if level == 1:
            return header | describe_body(block) | {"tx": [to_hex(tx.txid) for tx in block.transactions]}
        # Encoded one by one, since the objects of a whole block take many times the memory of their text
        encoded = b",".join(
            orjson.dumps(describer.transaction(tx, stored.bytes_of(index), stored.spent_by(index), level > 2))
            for index, tx in enumerate(block.transactions)
        )
        return header | describe_body(block) | {"tx": orjson.Fragment(b"[%b]" % encoded)}

    return await _work_on(stored, describe, context)


async def getrawtransaction(
    context: Context, txid: str, verbosity: object = 0, blockhash: str | None = None
) -> object:
    """A transaction of the given block; there is no mempool or index to find one without it. Verbosity 0 (the
    default) gives hex, 1 an object, and 2 also its fee and the outputs that it spends."""
    wanted, chain = parse_hash(txid, "parameter 1"), context.chain
    if wanted == Header.parse(chain.network.genesis).merkle_root:
        raise RpcError(ErrorCode.NOT_FOUND, _GENESIS_COINBASE)
    level = verbosity_level(verbosity)
    if blockhash is None:
        raise RpcError(ErrorCode.NOT_FOUND, "No such mempool transaction. Provide a block hash to look in")
    entry = context.entry(blockhash, "parameter 3", "Block hash not found")
    stored, active = _open(context, entry, "Block not available"), chain.is_active(entry)
    place = {"blockhash": to_hex(entry.hash), "confirmations": 0}
    if active:
        depth = chain.tip.height - entry.height + 1
        place |= {"confirmations": depth, "time": entry.time, "blocktime": entry.time}

    def describe() -> Facts | str:
        index = stored.find(wanted)
        if index is None:
            raise RpcError(ErrorCode.NOT_FOUND, _NOT_IN_BLOCK)
        if level <= 0:
            return stored.bytes_of(index).hex()
        tx, spent = stored.block.transactions[index], stored.spent_by(index) if level > 1 else []
        facts = Describer(chain.network).transaction(tx, stored.bytes_of(index), spent, with_prevouts=True)
        return {"in_active_chain": active} | facts | place

    return await _work_on(stored, describe, context)


class _LastBlock:
    block: StoredBlock | None = None


def _open(context: Context, entry: Entry, if_absent: str) -> StoredBlock:
    """The last block is kept, since clients tend to ask for one transaction of it after another."""
    if not entry.stored:
        raise RpcError(ErrorCode.MISC, if_absent)
    last = context.state(_LastBlock)
    if last.block is None or last.block.entry is not entry:
        try:
            last.block = StoredBlock(context.chain, entry)
        except Damaged as error:
            raise RpcError(ErrorCode.MISC, f"Block not found on disk: {error}") from None
    return last.block


async def _work_on(stored: StoredBlock, describe: Callable[[], object], context: Context) -> object:
    if len(stored.raw) <= SMALL_BLOCK:
        return describe()
    return await trio.to_thread.run_sync(describe, limiter=context.describing)


CALLS = [
    Call(getblock, aliases={"verbosity": "verbose"}),
    Call(getrawtransaction, aliases={"verbosity": "verbose"}),
]
