"""The calls that change the chain. Each answers once the tip has moved to where the change puts it."""

from binascii import unhexlify
from collections.abc import Callable

from script.block import Header
from script.encoding import DecodeError
from script.hashes import to_hex
from storage.errors import REBUILD_ADVICE
from validator.chain.chain import Chain
from validator.chain.submit import Submission
from validator.chain.tasks import Task, Value
from validator.chain.tree import Entry
from validator.consensus.rejection import Rejection
from validator.descriptors.text import read_hex
from validator.node.node import Node
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError


async def submitblock(context: Context, hexdata: str, dummy: str = "") -> str | None:
    """Validates a block. Null if it joined the best chain, "inconclusive" if it was stored on a side chain,
    and otherwise "duplicate" or the reason for its rejection."""
    try:
        raw = read_hex(hexdata) or b""
        async with context.changing:
            return (await submitted(context, Submission(context.chain, raw))).finish()
    except DecodeError:
        raise RpcError(ErrorCode.DESERIALIZATION, "Block decode failed") from None


async def submitted(context: Context, submission: Submission) -> Submission:
    """Wait until it has its answer. The caller holds `context.changing`."""
    try:
        entry = await result_of(submission.offered, context)
        if entry:
            await _effect_on(entry, context.node)
        elif submission.rejection:
            context.activity.note_rejection(submission.rejection)
    finally:
        submission.finish()
    return submission


async def result_of(task: Task[Value], context: Context) -> Value:
    if not task.done:
        await context.node.until(lambda: task.done)
    return task.result()


def submitheader(context: Context, hexdata: str) -> None:
    """Adds a header to the tree, or fails with the reason for its rejection."""
    try:
        header = Header.parse(unhexlify(hexdata))
    except ValueError:
        raise RpcError(ErrorCode.DESERIALIZATION, "Block header decode failed") from None
    if context.chain.tree.get(header.parent_hash) is None:
        raise RpcError(ErrorCode.VERIFY, f"Must submit previous header ({to_hex(header.parent_hash)}) first")
    try:
        context.chain.accept_header(header.serialize())
    except Rejection as rejection:
        context.activity.note_rejection(rejection)
        raise RpcError(ErrorCode.VERIFY, rejection.reason) from None


async def invalidateblock(context: Context, blockhash: str) -> None:
    """Treats a block and its descendants as invalid, until `reconsiderblock`."""
    await _change(context, context.chain.invalidate, context.entry(blockhash))


async def reconsiderblock(context: Context, blockhash: str) -> None:
    """Forgets that a block, its ancestors and its descendants were invalid, and judges them afresh."""
    await _change(context, context.chain.reconsider, context.entry(blockhash))


async def preciousblock(context: Context, blockhash: str) -> None:
    """Lets a block win against others with as much work, as if it had come first."""
    await _change(context, context.chain.prefer, context.entry(blockhash))


async def _change(context: Context, mark: Callable[[Entry], None], entry: Entry) -> None:
    async with context.changing:
        mark(entry)
        context.node.downloader.replan()
        await _effect_on(entry, context.node)
        if (obstacle := context.chain.obstacle) and not _is_in_place(entry, context.chain):
            cure = (
                "call reconsiderblock, so that a peer can supply a good copy, and then try again"
                if obstacle.failed
                else "the tip goes on once a peer has supplied a good copy"
            )
            raise RpcError(
                ErrorCode.DATABASE,
                f"The stored {obstacle} is damaged and bars the way; {cure}. "
                f"If no peer has one, {REBUILD_ADVICE}",
            )


async def _effect_on(entry: Entry, node: Node) -> None:
    """While peers feed the chain it may not be idle for hours, so then only this block is waited for."""
    chain, has_more = node.chain, node.downloader.has_more
    await node.until(lambda: chain.idle or (_is_in_place(entry, chain) and any(map(has_more, node.peers))))


def _is_in_place(entry: Entry, chain: Chain) -> bool:
    belongs_on_chain = chain.tree.ancestor(chain.tree.best_stored, entry.height) is entry
    return not chain.holds(entry) and chain.is_active(entry) == belongs_on_chain


CALLS = [
    Call(submitblock),
    Call(submitheader),
    Call(invalidateblock),
    Call(preciousblock),
    Call(reconsiderblock),
]
