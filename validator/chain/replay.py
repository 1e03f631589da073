"""Validating stored blocks again, through the same pipeline, without changing anything.

What each input spent comes from undo data, so a replay cannot show that the coin existed, nor check BIP30.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from script.block import Header, header_of
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.jobs import Summary
from validator.chain.pipeline import Body, Pipeline, Ticket
from validator.chain.tree import Entry
from validator.chain.workers import wait_for_any
from validator.consensus.headers import check_header_in_context
from validator.consensus.rejection import Rejection


@dataclass
class ReplayResult:
    blocks: int = 0
    transactions: int = 0
    inputs: int = 0
    failed: Entry | None = None  # the first block that did not pass
    failure: Rejection | Damaged | None = None


class _Replay:
    def __init__(self, chain: Chain, entries: Sequence[Entry]) -> None:
        self._chain = chain
        self._entries = iter(entries)
        self.result = ReplayResult()

    def fail(self, entry: Entry, failure: Rejection | Damaged) -> None:
        """Stages run ahead of each other, so an earlier block may yet fail too."""
        if isinstance(failure, Rejection):
            failure.height, failure.block_hash = entry.height, entry.hash
        if self.result.failed is None or entry.height < self.result.failed.height:
            self.result.failed, self.result.failure = entry, failure

    def next_body(self) -> Body | None:
        entry = None if self.result.failed else next(self._entries, None)
        if entry is None:
            return None
        try:
            raw = self._chain.store.read_block(entry)
            if header_of(raw) != entry.header:
                raise Damaged(f"{entry} is damaged: another block is stored in its place")
            assert entry.parent
            check_header_in_context(Header.parse(raw), entry.parent, self._chain.network, self._chain.clock())
        except (Damaged, Rejection) as failure:
            self.fail(entry, failure)
            return None
        return Body(entry, raw)

    def admit(self, body: Body, result: Summary | Rejection) -> Ticket | None:
        try:
            if isinstance(result, Rejection):
                raise result
            coins: list[bytes | None] = [*self._chain.store.read_undo(body.entry)]
            if len(coins) != len(result.effects.spends):
                raise Damaged(f"the undo data of {body.entry} is not that block's")
        except (Damaged, Rejection) as failure:
            self.fail(body.entry, failure)
            return None
        return Ticket(body.entry, None, result, coins)


def replay(
    chain: Chain, first: int, last: int, passed: Callable[[Entry], bool] = lambda entry: True
) -> ReplayResult:
    """Check heights `first` to `last` of an idle chain. `passed` hears of each block, and may say to stop."""
    run = _Replay(chain, chain.active[max(first, 1) : last + 1])  # no rule applies to genesis
    pipeline, result = Pipeline(chain.tree, chain.workers), run.result
    stopped = False
    pipeline.fill(run.next_body)
    while not pipeline.empty:  # even when stopped, so that the workers are left with nothing owed
        wait_for_any(chain.workers, 1.0)
        pipeline.receive()
        for ticket in pipeline.verdicts():
            if rejection := ticket.rejection:
                run.fail(ticket.entry, rejection)
            elif result.failed is None or ticket.entry.height < result.failed.height:
                result.blocks += 1
                result.transactions += ticket.summary.tx_count
                result.inputs += ticket.summary.input_count
                stopped = not passed(ticket.entry) or stopped
        pipeline.issue(run.admit)
        if not stopped:
            pipeline.fill(run.next_body)
    return result
