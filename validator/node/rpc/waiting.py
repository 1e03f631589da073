"""The calls that wait for the tip. Each also answers when the node stops."""

from collections.abc import Callable
from math import inf

import trio

from script.hashes import to_hex
from validator.chain.tree import Entry
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import integer, parse_hash

# ruff: noqa: ASYNC109  (`timeout` is Core's name for the parameter)

Tip = dict[str, object]


async def waitfornewblock(context: Context, timeout: int = 0, current_tip: str | None = None) -> Tip:
    """The tip, once it is no longer `current_tip` (by default, the tip of this moment), or after `timeout`
    milliseconds, if that is not 0."""
    old = context.view.tip.hash if current_tip is None else parse_hash(current_tip, "current_tip")
    return await _tip_once(context, lambda tip: tip.hash != old, timeout)


async def waitforblock(context: Context, blockhash: str, timeout: int = 0) -> Tip:
    """The tip, once it is this block, or after `timeout` milliseconds, if that is not 0."""
    wanted = parse_hash(blockhash, "blockhash")
    return await _tip_once(context, lambda tip: tip.hash == wanted, timeout)


async def waitforblockheight(context: Context, height: int, timeout: int = 0) -> Tip:
    """The tip, once it is at this height or above, or after `timeout` milliseconds, if that is not 0."""
    wanted = integer(height)
    return await _tip_once(context, lambda tip: tip.height >= wanted, timeout)


async def _tip_once(context: Context, is_awaited: Callable[[Entry], bool], milliseconds: int) -> Tip:
    node, view = context.node, context.view
    if integer(milliseconds) < 0:
        raise RpcError(ErrorCode.MISC, "Negative timeout")
    if not is_awaited(view.tip):
        with trio.move_on_after(milliseconds / 1000 or inf):
            await node.until(lambda: is_awaited(view.tip) or node.stop_requested)
    return {"hash": to_hex(view.tip.hash), "height": view.tip.height}


CALLS = [Call(each, lasting=True) for each in (waitfornewblock, waitforblock, waitforblockheight)]
