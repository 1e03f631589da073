"""Which transactions, time, difficulty and version a new block gets."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from script.transaction import Transaction
from tests.support.forge import ANYONE, MATURE, easy_testnet, extend, feed, genesis_of, mine, spend
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.clock import Clock
from validator.consensus.networks import REGTEST, Deployment
from validator.mining.blocks import assemble, earliest_time, find_nonce
from validator.mining.options import MiningOptions
from validator.mining.selection import MAX_MISSES, select
from validator.mining.templates import Miner
from validator.mining.versionbits import Stage


class Pooled(NamedTuple):
    name: object
    weight: int = 400
    sigops: int = 0
    raw: bytes = bytes(4)

    def parse(self):
        return Transaction.parse(self.raw)


def chosen(*chunks, **options):
    """A chunk is its fee, its cluster and its transactions."""
    chunks = [(fee, sum(tx.weight for tx in txs), txs, cluster) for fee, cluster, *txs in chunks]
    return [tx.name for tx in select(chunks, MiningOptions(**options), 200, 10**9)]


def test_a_chunk_that_does_not_fit_takes_the_rest_of_its_cluster_with_it():
    chunks = (
        (900, "a", Pooled(1)),
        (800, "b", Pooled(2), Pooled(3)),
        (70, "b", Pooled(4)),
        (60, "c", Pooled(5)),
    )
    assert chosen(*chunks, max_weight=8000 + 1200) == [1, 5]
    assert chosen(*chunks, max_weight=8000 + 1201) == [1, 2, 3]
    assert chosen(*chunks, max_weight=0) == []


def test_sigops_fee_floor_and_finality():
    assert chosen((9, "a", Pooled(1, sigops=79_600)), (9, "b", Pooled(2, sigops=79_599))) == [2]
    assert chosen((100, "a", Pooled(1, 397)), (99, "b", Pooled(2, 397)), min_fee_rate=1000) == [1]
    locks = {n: spend(MATURE[0], locktime=n, sequence=0).serialize() for n in (199, 200, 10**9 - 1, 10**9)}
    assert chosen(*[(9, n, Pooled(n, raw=raw)) for n, raw in locks.items()]) == [199, 10**9 - 1]


@pytest.mark.parametrize(("room", "expected"), [(3999, []), (4000, ["small"])])
def test_the_search_ends_only_in_a_nearly_full_block(room, expected):
    large = [(99, n, Pooled(n, 5000)) for n in range(MAX_MISSES + 1)]
    assert chosen(*large, (9, "z", Pooled("small")), max_weight=8000 + room) == expected


def mine_next(chain, **options):
    miner = Miner(chain.view, tuple, MiningOptions(**options), chain.clock)
    header, coinbase, transactions = miner.draft(miner.template(), ANYONE)
    header = header._replace(nonce=find_nonce(header))
    assert submit_block(chain, assemble(header, coinbase, transactions)) is None
    return header


def test_the_twenty_minute_rule_and_bip94(tmp_path):
    network, clock = easy_testnet(), Clock()
    tip = extend(genesis_of(network), 16)
    clock.mock_time = tip.header.time + 1200
    with Chain(tmp_path, network, clock=clock) as chain:
        feed(chain, tip.line())
        assert mine_next(chain, version=7)[::4] == (0x2000_0000, 0x2000FFFF)  # -blockversion is for regtest
        clock.mock_time += 1201
        assert mine_next(chain).bits == 0x207FFFFF
        clock.mock_time += 7000
        last = mine_next(chain)
        clock.mock_time -= 7000
        assert earliest_time(chain.tip, network) == last.time - 600
        first = mine_next(chain)  # of a period, so its difficulty comes from the last period's first block
        assert first.time == last.time - 600 and 0x2000FFFF < first.bits < 0x2004_0000


@pytest.mark.parametrize(
    ("signals", "changes", "stages"),
    [
        (3, {}, "defined started locked_in active"),
        (2, {}, "defined started started started"),
        (2, {"timeout": 1}, "defined started failed failed"),
        (3, {"timeout": 1, "min_activation_height": 13}, "defined started locked_in locked_in"),
        (4, {"start_time": 2**31}, "defined defined defined defined"),
    ],
)
def test_version_bits(tmp_path, signals, changes, stages):
    network = replace(REGTEST, deployments=(Deployment("test", 5, period=4, threshold=3, **changes),))
    tip, found = genesis_of(network), []
    with Chain(tmp_path, network) as chain:
        miner = Miner(chain.view, tuple, MiningOptions(), chain.clock)
        for height in range(1, 16):
            found.append((miner.deployments[0].stage_after(chain.tip), miner.template().version))
            feed(chain, [tip := mine(tip, version=0x2000_0020 if height % 4 < signals else 0x4000_0020)])
    expected = [Stage(name) for name in stages.split() for _ in range(4)][1:]
    assert found == [(each, 0x2000_0000 | 32 * (each.value in ("started", "locked_in"))) for each in expected]
