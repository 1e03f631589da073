"""No block or operator's command costs the chain memory or time out of proportion."""

import gc
import sys
import tracemalloc

import pytest

from tests.support import burdens
from tests.support.forge import BASE, GENESIS, MATURE, assert_at, feed, mine, spend
from validator.chain import chain as chain_module
from validator.chain import pipeline, service, tree
from validator.chain.chain import Chain
from validator.chain.events import Rejected
from validator.chain.jobs import SomeCoins, Verify
from validator.chain.submit import submit_block
from validator.chain.workers import InlineWorker
from validator.consensus.networks import REGTEST


def test_a_worker_holds_no_more_after_ten_thousand_rejected_blocks(tmp_path):
    funding = spend(MATURE[0], b"\x00")
    wanted, rejections = mine(BASE), []
    copies = [burdens.undecodable(wanted, 100), wanted.with_body(funding).raw]

    def reject(count):
        for _ in range(count // 50):
            feed(chain, [mine(BASE, funding, spend(funding))])
            for number in range(49):
                chain.offer(chain.accept_header(wanted.raw), copies[number % 2])
        chain.settle()
        return chain.wait_for(chain.delegate(sys.getallocatedblocks))

    with Chain(tmp_path, REGTEST, workers=1) as chain:
        feed(chain, BASE.line())
        chain.subscribe(
            lambda event: isinstance(event, Rejected) and rejections.append(event.rejection.reason)
        )
        before = reject(500)
        assert reject(10_000) - before < 500
        assert len(rejections) == 10_500 and len(set(rejections)) == 3


def test_a_rejection_keeps_nothing_of_its_block_even_with_no_collector(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        events, block = [], mine(GENESIS)
        chain.subscribe(lambda event: events.append(event.rejection))
        gc.disable()
        tracemalloc.start()
        try:
            chain.offer(chain.accept_header(block.raw), burdens.undecodable(block, 20_000))
            chain.settle()
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()
        chain.listeners.clear()
    assert [rejection.reason for rejection in events] == ["block-decode-failed"]
    assert held < peak / 20


def test_a_submitted_block_leaves_no_cycle_in_the_main_process(tmp_path):
    funding = spend(MATURE[0], b"\x00")
    blocks = [
        mine(BASE, funding, spend(funding)),
        mine(BASE, time=1),
        mine(BASE).with_body(funding),
        mine(BASE),
    ]
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line())
        gc.collect()
        gc.disable()
        try:
            assert [bool(submit_block(chain, block.raw)) for block in blocks] == [True, True, True, False]
            assert gc.collect() == 0
        finally:
            gc.enable()


def test_cycles_in_a_worker_are_collected(tmp_path):
    with Chain(tmp_path, REGTEST, workers=1) as chain:
        before = chain.wait_for(chain.delegate(burdens.resident_bytes))
        for _ in range(5 * service.COLLECT_AFTER_BYTES >> 22):
            chain.wait_for(chain.delegate(burdens.leave_a_cycle, bytes(4 << 20)))
        assert (
            chain.wait_for(chain.delegate(burdens.resident_bytes)) - before < 2 * service.COLLECT_AFTER_BYTES
        )


@pytest.fixture(scope="module")
def sweeps():
    """A block that spends 4 MB of coins, and then eight that spend 0.5 MB each."""
    tip, points = burdens.fat_coins(800)
    last = mine(tip, burdens.sweep(points[:400]))
    for start in range(400, 800, 50):
        last = mine(last, burdens.sweep(points[start : start + 50]))
    return tip, last


@pytest.mark.parametrize("workers", [2, 16])
def test_coins_in_flight_are_bounded_whatever_the_workers(tmp_path, monkeypatch, sweeps, workers):
    """With limits a sixty-fourth of the real ones, and each block a job of its own."""
    sent, in_flight, peaks = [], {}, []

    class Watched(InlineWorker):
        def send(self, order):
            for each in order.spendings if isinstance(order, Verify) else [order]:
                if isinstance(order, Verify | SomeCoins):
                    sent.append(size := sum(map(len, each.coins)))
                    height = chain.view.progress().head_height
                    in_flight[height] = in_flight.get(height, 0) + size
                    peaks.append(sum(size for at, size in in_flight.items() if at > chain.tip.height))
            super().send(order)

        def stream(self, orders):
            for order in orders:
                self.send(order)

    monkeypatch.setattr(chain_module, "ProcessWorker", Watched)
    for name, value in {
        "COIN_BYTES": 1 << 20,
        "PIECE_BYTES": 1 << 16,
        "PIECE_COINS": 6,
        "JOB_BYTES": 1,
    }.items():
        monkeypatch.setattr(pipeline, name, value)
    funded, last = sweeps
    with Chain(tmp_path, REGTEST, workers) as chain:
        feed(chain, funded.line())
        in_flight.clear()
        feed(chain, last.line()[-9:-8])
        assert 3.9e6 < sum(in_flight.values()) < 4.1e6  # one copy, though every other worker was free to help
        peaks.clear()
        feed(chain, last.line()[-8:])
        assert max(peaks) < 1.6e6 and max(sent) <= 1 << 16
        assert_at(chain, last)


def test_a_deep_invalidation_takes_a_step_for_each_block(tmp_path, monkeypatch):
    blocks, steps, enter = burdens.bushy(GENESIS, 150, siblings=10), [], tree._Contest.enter
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, blocks)
        monkeypatch.setattr(tree._Contest, "enter", lambda *given: steps.append(enter(*given)))
        chain.invalidate(chain.active[1])
        chain.settle()
        assert_at(chain, blocks[1])
    assert len(steps) <= 2 * len(blocks)  # one in each of the two contests
    steps.clear()
    with Chain(tmp_path, REGTEST) as chain:
        chain.settle()
        assert_at(chain, blocks[1])
    assert len(steps) <= 4 * len(blocks)


def test_undo_data_that_is_written_in_pieces_reads_back_whole(tmp_path):
    coins = [bytes(12) + b"\x02" + number.to_bytes(2) for number in range(4001)]
    with Chain(tmp_path, REGTEST) as chain:
        chain.store.write_undo(chain.tip, coins)
        assert chain.store.read_undo(chain.tip) == coins
