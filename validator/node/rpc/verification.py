"""The calls that judge stored blocks again."""

import logging
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

import trio

from storage.errors import Damaged
from validator.chain.rechecking import Rechecked, describe_failure, recheck
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.consensus.rejection import Rejection
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import integer

MOST_SPENDS_KEPT = 1_000_000  # past this many, `verifychain` stops comparing outputs with the UTXO set

log = logging.getLogger(__name__)


class _Rechecks:
    """Gives the blocks' results in order, and keeps one block ahead for each worker."""

    def __init__(self, context: Context, entries: Iterable[Entry], with_spending: bool) -> None:
        self._context = context
        self._waiting = (recheck(context.chain, entry, with_spending) for entry in entries)
        self._begun: deque[Task[Rechecked]] = deque()

    async def next(self) -> Rechecked:
        with suppress(StopIteration):
            while len(self._begun) < len(self._context.chain.workers):
                self._begun.append(next(self._waiting))
        task = self._begun.popleft()
        await trio.lowlevel.checkpoint()
        await self._context.node.until(lambda: task.done)
        return task.result()


async def verifychain(context: Context, checklevel: int = 3, nblocks: int = 6) -> bool:
    """Whether the last `nblocks` blocks (0 for all) are sound; the log names one that is not. Every level
    reads them and their undo data and applies the block rules, 3 also looks for their outputs in the UTXO
    set, and 4 also runs their scripts."""
    view, level, depth = context.view, integer(checklevel), integer(nblocks)
    tip, entries = view.tip, view.active[:0:-1] if depth <= 0 else view.active[: -depth - 1 : -1]
    entries = [entry for entry in entries if entry.parent]
    rechecks, spent_later = _Rechecks(context, entries, with_spending=level >= 4), set[bytes]()
    for entry in entries:
        try:
            effects = (await rechecks.next()).effects
            if level >= 3 and view.tip is tip and len(spent_later) < MOST_SPENDS_KEPT:
                for point, coin in effects.created.items():
                    if point not in spent_later and view.coin(point) != coin:
                        raise Damaged("an output that it made and no block spent is not in the UTXO set")
                spent_later.update(effects.spends, effects.created)
        except (Damaged, Rejection) as failure:
            log.warning("verifychain failed at %s: %s", entry, failure)
            return False
    return True


async def replayblocks(context: Context, first: int, last: int) -> Facts:
    """Applies every rule again to the blocks from height `first` to `last`. This is ours, and serves
    `t4node replay`."""
    if not 0 <= first <= last <= context.view.tip.height:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Block height out of range")
    entries = context.view.active[max(first, 1) : last + 1]
    rechecks = _Rechecks(context, entries, with_spending=True)
    facts: Facts = {"blocks": 0, "transactions": 0, "inputs": 0}
    for entry in entries:
        try:
            _, transactions, inputs = await rechecks.next()
        except (Damaged, Rejection) as failure:
            return facts | describe_failure(entry, failure)
        facts["blocks"] += 1
        facts["transactions"] += transactions
        facts["inputs"] += inputs
    return facts


CALLS = [Call(verifychain, lasting=True), Call(replayblocks, hidden=True, lasting=True)]
