"""Runs the scripts of transactions that ask to enter the pool, in a worker where that spares the loop."""

from collections import OrderedDict
from collections.abc import Sequence

import trio

from script.transaction import Transaction
from validator.chain.scripts import ScriptChecker, ScriptFailure
from validator.mempool.pool import Mempool
from validator.mempool.screening import Candidate, Screening
from validator.policy.standard import STANDARD_FLAGS

# Up to this many bytes, the scripts of a call or of a peer's batch run at once. They take a few milliseconds
# at worst, and mostly less than the way to a worker and back.
QUICK_BYTES = 1_000
MAX_VERDICTS = 4096


class Scripts:
    """A wtxid fixes a transaction's bytes and the outputs that it spends, so its verdict holds for good.

    These verdicts serve the pool alone. What a block may skip is `ScriptChecker`'s business.
    """

    def __init__(self, checker: ScriptChecker, screening: Screening, pool: Mempool) -> None:
        self._checker, self._screening, self._pooled = checker, screening, pool.by_wtxid
        pool.on_removed.append(lambda entries, _: self._release([entry.wtxid for entry in entries]))
        self._verdicts: OrderedDict[bytes, ScriptFailure | None] = OrderedDict()
        # Batches go in order of asking, so each peer gets its turn. A second keeps the workers busy while the
        # loop screens the next, and a block that needs them waits for those two at most.
        self._batches = trio.Semaphore(2)

    def check(self, candidate: Candidate) -> ScriptFailure | None:
        wtxid = candidate.tx.wtxid
        if wtxid not in self._verdicts:
            self._remember(wtxid, self._checker.check(candidate.tx, candidate.coins, STANDARD_FLAGS))
        return self._verdicts[wtxid]

    async def prepare(self, transactions: Sequence[Transaction], raws: Sequence[bytes] = ()) -> None:
        """Get the verdicts that judging these, in this order, will ask for. It changes no outcome.

        `raws` are their bytes, if those are at hand.
        """
        if sum([tx.size for tx in transactions]) <= QUICK_BYTES:
            return
        async with self._batches:
            candidates = self._screening.look_ahead(transactions, raws)
            new = [c for c in candidates if c.tx.wtxid not in self._verdicts]
            if not new:
                return
            task = self._checker.check_in_worker([(c.entry.raw, c.coins) for c in new], STANDARD_FLAGS)
            done = trio.Event()
            task.when_done(lambda _: done.set())
            await done.wait()
            for candidate, failure in zip(new, task.result(), strict=True):
                self._remember(candidate.tx.wtxid, failure)

    def _remember(self, wtxid: bytes, failure: ScriptFailure | None) -> None:
        self._verdicts[wtxid] = failure
        if len(self._verdicts) > MAX_VERDICTS:
            self._release([self._verdicts.popitem(last=False)[0]])

    def _release(self, wtxids: list[bytes]) -> None:
        """The chain's receipts would outgrow a small pool, so they go with the entry and the verdict."""
        pooled, verdicts = self._pooled, self._verdicts
        self._checker.forget([wtxid for wtxid in wtxids if wtxid not in pooled and wtxid not in verdicts])
