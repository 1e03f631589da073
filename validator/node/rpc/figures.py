"""`getblockfigures`, a call of our own, through which `t4node figures` works beside a running node."""

import trio

from validator.chain.figures import Row, start_figures
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import expect

MAX_BLOCKS = 1000


async def getblockfigures(context: Context, blockhashes: list[str]) -> list[Row]:
    """The rows of `t4node figures` for up to 1,000 blocks that have been connected. Core has no such call."""
    if len(blockhashes) > MAX_BLOCKS:
        raise RpcError(ErrorCode.INVALID_PARAMETER, f"Ask for at most {MAX_BLOCKS} blocks at a time")
    entries = [context.entry(expect(text, str)) for text in blockhashes]
    if any(entry.undo is None for entry in entries):
        raise RpcError(ErrorCode.MISC, "Undo data not available")
    rest, rows = iter(entries), []
    while task := start_figures(context.chain, rest):  # one at a time, to leave workers for new blocks
        await context.node.until(lambda: task.done)
        rows += task.result()
        await trio.lowlevel.checkpoint()
    return rows


CALLS = [Call(getblockfigures, lasting=True)]
