"""The call that reads a stored block."""

import orjson

from script.block import read_transactions
from script.hashes import to_hex
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Describer, Facts, describe_body, describe_header
from validator.node.rpc.stored import open_block
from validator.node.rpc.values import parse_hash, verbosity_level
from validator.node.rpc.work import work_on


async def getblock(context: Context, blockhash: str, verbosity: object = 1) -> object:
    """A stored block. Verbosity 0 gives hex, 1 (the default) an object with txids, 2 the transactions in full
    with their fees, and 3 also the outputs that they spend."""
    parse_hash(blockhash, "blockhash")  # Core's order of complaints
    level = verbosity_level(verbosity)
    stored = open_block(context, context.entry(blockhash))
    if level <= 0:
        return stored.raw.hex()
    header = describe_header(context.chain, stored.entry)

    def describe() -> Facts:
        facts, describer = (
            header | describe_body(stored.columns, stored.transaction(0)),
            Describer(context.network),
        )
        if level == 1:
            return facts | {"tx": list(map(to_hex, stored.columns.txids))}
        # One by one, since the objects of a whole block take many times the memory of their text
        encoded = b",".join(
            orjson.dumps(describer.transaction(tx, stored.bytes_of(index), stored.spent_by(index), level > 2))
            for index, tx in enumerate(read_transactions(stored.raw))
        )
        return facts | {"tx": orjson.Fragment(b"[%b]" % encoded)}

    return await work_on(context, len(stored.raw) // (20 if level == 1 else 1), describe, on_block=True)


CALLS = [Call(getblock, aliases={"verbosity": "verbose"})]
