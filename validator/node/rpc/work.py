"""Keeping the loop free: work that may be long goes to a thread, and small work is spared the trip."""

from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

import trio

from validator.node.rpc.context import Context

Result = TypeVar("Result")

SMALL = 5000  # bytes of transactions; describing this much holds the loop for a few milliseconds at most
_MODEST = 200_000  # up to this, work never waits behind a whole block's


async def work_on(context: Context, size: int, work: Callable[[], Result], on_block: bool = False) -> Result:
    """`size` is in bytes of transactions, or as many as would take about as long to describe.

    Work `on_block` has a queue of its own, so that an indexer never waits for another caller's large input.
    """
    if size <= SMALL:
        return work()
    queue = context.describing if on_block else context.computing
    return await trio.to_thread.run_sync(work, limiter=queue if size > _MODEST else None)


class _Descriptors:
    loaded = False


async def load_descriptors(context: Context) -> None:
    """The library that reads keys and miniscript takes a while to import."""
    state = context.state(_Descriptors)
    if not state.loaded:
        await trio.to_thread.run_sync(import_module, "validator.descriptors.keyed")
        state.loaded = True
