"""All the work on a block that needs no shared state. Each worker has one examiner."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from script.batch import BatchVerifier
from script.curve import Verifier
from validator.chain.contents import outline
from validator.chain.examined import examine
from validator.chain.jobs import (
    Finding,
    Hurry,
    JobReply,
    Parse,
    Parsed,
    SomeCoins,
    Spending,
    Summary,
    Verified,
    Verify,
    without_frames,
)
from validator.chain.scripts import honoured
from validator.consensus.blocks import Position
from validator.consensus.examination import ExaminedBlock
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection

# Deferred checks are settled on reaching any of these.
MAX_DEFERRED_CHECKS = 36_000  # more would be a little cheaper, at about 1.5 kB each
MAX_UNSETTLED_BYTES = 16 << 20  # of blocks; the pipeline bounds their coins
MAX_UNSETTLED_BLOCKS = 2000


class _Kept(NamedTuple):
    raw: bytes
    examined: ExaminedBlock


class Examiner:
    """Parses a job's blocks, keeps them until their coins come, and then runs the remaining rules."""

    def __init__(self, network: Network, reply: Callable[[JobReply], None]) -> None:
        self._network, self._reply = network, reply
        self._kept: dict[int, dict[int, _Kept]] = {}  # by job, then by place in it
        self._coins: dict[int, list[bytes | None]] = {}  # by ticket, those that came in pieces
        self._batch = BatchVerifier()
        # Findings that rest on the batch, each with what it takes to reach it again
        self._unsettled: list[tuple[Finding, Spending]] = []
        self._unsettled_bytes = 0

    def obey(self, order: Parse | SomeCoins | Verify | Hurry) -> None:
        if isinstance(order, Parse):
            self._parse(order)
        elif isinstance(order, SomeCoins):
            self._coins.setdefault(order.ticket, []).extend(order.coins)
        elif isinstance(order, Verify):
            self._verify(order)
        elif self._unsettled:
            self._reply(Verified(None, self._settle()))

    def rest(self) -> None:
        """Nothing is waiting. Unless coins are on their way, input has run dry, so give what is owed."""
        if not self._kept:
            self.obey(Hurry())

    def _parse(self, order: Parse) -> None:
        started = perf_counter()
        kept = self._kept[order.job] = {}
        results: list[Summary | Rejection] = []
        for place, (raw, position) in enumerate(order.blocks):
            try:
                kept[place] = self._examine(raw, position)
                results.append(_summary(kept[place].examined, order.needs))
            except Rejection as rejection:
                results.append(without_frames(rejection))
        self._reply(Parsed(order.job, results, perf_counter() - started))

    def _examine(self, raw: bytes, position: Position) -> _Kept:
        return _Kept(raw, examine(raw, position, self._network))

    def _verify(self, order: Verify) -> None:
        job = self._kept.pop(order.job, {})
        findings = []
        for spending in order.spendings:
            block = spending.block
            kept = job[block] if isinstance(block, int) else self._examine(*block)
            if spending.ticket in self._coins:
                spending = spending._replace(coins=self._coins.pop(spending.ticket))
            finding = self._judge(kept, spending, self._batch)
            if not self._batch.pending:  # it rests on nothing, and no earlier finding is waiting
                findings.append(finding)
                continue
            self._unsettled.append((finding, spending._replace(block=(kept.raw, kept.examined.position))))
            self._unsettled_bytes += len(kept.raw)
            if (
                finding.rejection
                or self._batch.pending >= MAX_DEFERRED_CHECKS
                or self._unsettled_bytes >= MAX_UNSETTLED_BYTES
                or len(self._unsettled) >= MAX_UNSETTLED_BLOCKS
            ):
                findings += self._settle()
        self._reply(Verified(order.job, findings))

    def _judge(self, kept: _Kept, spending: Spending, verifier: Verifier) -> Finding:
        started, failure = perf_counter(), None
        verified = honoured(spending.receipts, kept.examined, spending.coins)
        try:
            kept.examined.check_spending(
                spending.coins, spending.times_before, verifier, spending.share, verified
            )
        except Rejection as rejection:
            failure = without_frames(rejection)
        return Finding(spending.ticket, failure, perf_counter() - started)

    def _settle(self) -> list[Finding]:
        unsettled, self._unsettled, self._unsettled_bytes = self._unsettled, [], 0
        started = perf_counter()
        if self._batch.settle():
            each = (perf_counter() - started) / len(unsettled)
            return [
                Finding(ticket, rejection, seconds + each) for (ticket, rejection, seconds), _ in unsettled
            ]
        # The scripts ran on a false assumption, so none of their findings stands.
        findings = []
        for _, spending in unsettled:
            assert not isinstance(spending.block, int)
            findings.append(self._judge(self._examine(*spending.block), spending, Verifier()))
        return findings


def _summary(examined: ExaminedBlock, needs: int) -> Summary:
    block, own_coins = examined.block, examined.own_coins
    parts = outline(block, own_coins, needs) if needs else None
    return Summary(examined.effects, block.size, len(block.transactions), len(own_coins), parts)
