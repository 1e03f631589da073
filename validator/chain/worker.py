"""A worker: all the work on a block that needs no shared state."""

import gc
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection
from time import perf_counter
from typing import NamedTuple

from script.batch import BatchVerifier
from script.block import Block
from script.curve import Verifier
from validator.chain.contents import outline
from validator.chain.jobs import Parse, Parsed, Spending, Summary, Verdict, Verified, Verify, encode
from validator.consensus.blocks import Position, check_block, check_block_in_context, parse_block
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection
from validator.consensus.spending import check_spending

# Deferred checks are settled on reaching any of these.
MAX_DEFERRED_CHECKS = 24_000
MAX_UNSETTLED_BYTES = 16 << 20
MAX_UNSETTLED_BLOCKS = 2000


class _Kept(NamedTuple):
    raw: bytes
    position: Position
    block: Block
    legacy_costs: list[int]
    own_coins: list[bytes | None]


class Worker:
    def __init__(self, network: Network, reply: Callable[[Parsed | Verified], None]) -> None:
        self._network, self._reply = network, reply
        self._kept: dict[int, dict[int, _Kept]] = {}
        self._batch = BatchVerifier()
        # Verdicts that rest on the batch, each with what it takes to reach it again
        self._unsettled: list[tuple[Verdict, Spending]] = []
        self._unsettled_bytes = 0

    def parse(self, message: Parse) -> None:
        started = perf_counter()
        kept = self._kept[message.job] = {}
        results: list[Summary | Rejection] = []
        for place, (raw, position) in enumerate(message.blocks):
            try:
                kept[place], summary = self._examine(raw, position, message.needs)
                results.append(summary)
            except Rejection as rejection:
                results.append(rejection.with_traceback(None))
        self._reply(Parsed(message.job, results, perf_counter() - started))

    def _examine(self, raw: bytes, position: Position, needs: int = 0) -> tuple[_Kept, Summary]:
        block = parse_block(raw)
        legacy_costs = check_block(block, self._network)
        check_block_in_context(block, position, self._network)
        effects, own_coins = block_effects(block, position.height)
        summary = Summary(
            effects,
            block.size,
            len(block.transactions),
            len(own_coins),
            outline(block, own_coins, needs) if needs else None,
        )
        return _Kept(raw, position, block, legacy_costs, own_coins), summary

    def verify(self, message: Verify) -> None:
        job = self._kept.pop(message.job, {})
        verdicts = []
        for spending in message.spendings:
            kept = (
                job[spending.block] if isinstance(spending.block, int) else self._examine(*spending.block)[0]
            )
            verdict = self._judge(kept, spending, self._batch)
            self._unsettled.append((verdict, spending._replace(block=(kept.raw, kept.position))))
            self._unsettled_bytes += len(kept.raw)
            if (
                verdict.rejection
                or not 0 < self._batch.pending < MAX_DEFERRED_CHECKS
                or self._unsettled_bytes >= MAX_UNSETTLED_BYTES
                or len(self._unsettled) >= MAX_UNSETTLED_BLOCKS
            ):
                verdicts += self._settle()
        self._reply(Verified(message.job, verdicts))

    def rest(self) -> None:
        """Nothing is waiting. Unless coins are on their way, input has run dry, so give what is owed."""
        if self._unsettled and not self._kept:
            self._reply(Verified(None, self._settle()))

    def _judge(self, kept: _Kept, spending: Spending, verifier: Verifier) -> Verdict:
        started, failure = perf_counter(), None
        coins = coins_of_inputs(kept.own_coins, spending.coins)
        try:
            check_spending(
                kept.block,
                kept.legacy_costs,
                coins,
                spending.times_before,
                kept.position,
                self._network,
                verifier,
                spending.share,
            )
        except Rejection as rejection:
            failure = rejection.with_traceback(None)
        return Verdict(spending.ticket, failure, perf_counter() - started)

    def _settle(self) -> list[Verdict]:
        unsettled, self._unsettled, self._unsettled_bytes = self._unsettled, [], 0
        started = perf_counter()
        if self._batch.settle():
            each = (perf_counter() - started) / len(unsettled)
            return [
                Verdict(ticket, rejection, seconds + each) for (ticket, rejection, seconds), _ in unsettled
            ]
        # The scripts ran on a false assumption, so none of their verdicts stands.
        verdicts = []
        for _, spending in unsettled:
            assert not isinstance(spending.block, int)
            verdicts.append(self._judge(self._examine(*spending.block)[0], spending, Verifier()))
        return verdicts


def serve(descriptor: int) -> None:
    """The life of a worker process."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # blocks make millions of objects, and no cycles
    connection: Connection[Parsed | Verified, object] = Connection(descriptor)
    try:
        network = connection.recv()
        assert isinstance(network, Network)
        worker = Worker(network, lambda reply: connection.send_bytes(encode(reply)))
        to_verify: deque[Verify] = deque()
        while True:
            # Parsing goes first, because blocks in other workers wait for its effects.
            if not connection.poll():
                if to_verify:
                    worker.verify(to_verify.popleft())
                    continue
                worker.rest()
            message = connection.recv()
            if isinstance(message, Parse):
                worker.parse(message)
            else:
                assert isinstance(message, Verify)
                to_verify.append(message)
    except (EOFError, OSError):  # the connection is our only I/O
        os._exit(0)


def _exit_with_parent() -> None:
    """Only the parent holds the other end of standard input, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
