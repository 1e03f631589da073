"""All the work on a block that needs no shared state. Each worker has one examiner."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from script.batch import BatchVerifier
from script.block import Block
from script.curve import Verifier
from validator.chain.contents import outline
from validator.chain.jobs import (
    Finding,
    Hurry,
    Parse,
    Parsed,
    Reply,
    SomeCoins,
    Spending,
    Summary,
    Verified,
    Verify,
    without_frames,
)
from validator.chain.scripts import honoured
from validator.consensus.blocks import Position, check_block, check_block_in_context, parse_block
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection
from validator.consensus.spending import check_spending, script_flags_for

# Deferred checks are settled on reaching any of these.
MAX_DEFERRED_CHECKS = 24_000
MAX_UNSETTLED_BYTES = 16 << 20  # of blocks; the pipeline bounds their coins
MAX_UNSETTLED_BLOCKS = 2000


class _Kept(NamedTuple):
    raw: bytes
    position: Position
    block: Block
    legacy_costs: list[int]
    own_coins: list[bytes | None]


class Examiner:
    """Parses a job's blocks, keeps them until their coins come, and then runs the remaining rules."""

    def __init__(self, network: Network, reply: Callable[[Reply], None]) -> None:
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
                kept[place], summary = self._examine(raw, position, order.needs)
                results.append(summary)
            except Rejection as rejection:
                results.append(without_frames(rejection))
        self._reply(Parsed(order.job, results, perf_counter() - started))

    def _examine(self, raw: bytes, position: Position, needs: int = 0) -> tuple[_Kept, Summary]:
        block = parse_block(raw)
        legacy_costs = check_block(block, self._network)
        check_block_in_context(block, position, self._network)
        effects, own_coins = block_effects(block, position.height)
        parts = outline(block, own_coins, needs) if needs else None
        summary = Summary(effects, block.size, len(block.transactions), len(own_coins), parts)
        return _Kept(raw, position, block, legacy_costs, own_coins), summary

    def _verify(self, order: Verify) -> None:
        job = self._kept.pop(order.job, {})
        findings = []
        for spending in order.spendings:
            block = spending.block
            kept = job[block] if isinstance(block, int) else self._examine(*block)[0]
            coins = self._coins.pop(spending.ticket, spending.coins)
            spending = spending._replace(block=(kept.raw, kept.position), coins=coins)
            finding = self._judge(kept, spending, self._batch)
            self._unsettled.append((finding, spending))
            self._unsettled_bytes += len(kept.raw)
            if (
                finding.rejection
                or not 0 < self._batch.pending < MAX_DEFERRED_CHECKS
                or self._unsettled_bytes >= MAX_UNSETTLED_BYTES
                or len(self._unsettled) >= MAX_UNSETTLED_BLOCKS
            ):
                findings += self._settle()
        self._reply(Verified(order.job, findings))

    def _judge(self, kept: _Kept, spending: Spending, verifier: Verifier) -> Finding:
        started, failure = perf_counter(), None
        block, position, network = kept.block, kept.position, self._network
        coins = coins_of_inputs(kept.own_coins, spending.coins)
        flags = script_flags_for(block.hash, position.height, network)
        try:
            check_spending(
                block,
                kept.legacy_costs,
                coins,
                spending.times_before,
                position,
                network,
                verifier,
                spending.share,
                honoured(spending.receipts, block, coins, flags),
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
            findings.append(self._judge(self._examine(*spending.block)[0], spending, Verifier()))
        return findings
