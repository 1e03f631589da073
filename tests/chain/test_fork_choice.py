"""Most work wins, the first seen wins a tie, and the coins always follow the tip."""

import random

import pytest

from script.transaction import TxOut
from tests.support.forge import (
    ANYONE,
    BASE,
    MATURE,
    assert_at,
    churn,
    extend,
    falling_tip,
    feed,
    mine,
    spend,
)
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST

GREEDY = {"outputs": [TxOut(10**10, ANYONE)]}


@pytest.fixture
def chain(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line())
        yield chain


def test_the_first_whole_block_wins_a_tie(chain):
    first, second = mine(BASE), mine(BASE)
    chain.accept_header(second.raw)  # as in Core, the order of the headers does not count
    feed(chain, [first, second])
    assert_at(chain, first)
    feed(chain, [longer := mine(second)])
    assert_at(chain, longer)


def test_a_failed_reorganisation_returns_to_the_old_tip(chain):
    old, rival = churn(BASE, 3, width=4), churn(BASE, 3, width=4)
    feed(chain, old.line())
    feed(chain, extend(mine(rival, **GREEDY), 2).line())
    assert_at(chain, old)


def test_the_tip_keeps_a_tie_across_restarts(tmp_path):
    """Even where both branches go on with an invalid block."""
    rivals = [mine(BASE) for _ in range(6)]
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, [*BASE.line(), *rivals])
        for rival in rivals:
            feed(chain, [mine(rival, **GREEDY)])
    for _ in range(5):
        with Chain(tmp_path, REGTEST) as chain:
            chain.settle()
            assert_at(chain, rivals[0])


def test_one_real_block_outweighs_many_cheap_ones(tmp_path):
    network, cheap, real = falling_tip()
    with Chain(tmp_path, network) as chain:
        feed(chain, cheap.line())
        assert_at(chain, cheap)
        feed(chain, [real])
        assert_at(chain, real)  # the height has fallen


def test_a_coin_of_the_other_branch_cannot_be_spent(chain):
    funding = spend(MATURE[0])
    feed(chain, [old := mine(BASE, funding)])
    feed(chain, mine(mine(BASE), spend(funding)).line())
    assert_at(chain, old)


def test_a_relative_lock_counts_along_its_own_branch(chain):
    """The best headers lie elsewhere, and their dates would let the spend pass."""
    for block in extend(BASE, 30).line():
        chain.accept_header(block.raw)
    late = BASE
    for step in range(7):
        late = mine(late, time=BASE.header.time + 100_000 + step)
    parent = mine(late, funding := spend(MATURE[0]))
    feed(chain, mine(parent, spend(funding, sequence=1 << 22 | 1)).line())
    assert_at(chain, parent)


def test_invalidate_and_reconsider(chain):
    main, side = churn(BASE, 4, width=4), churn(BASE, 2, width=4)
    feed(chain, main.line() + side.line())
    chain.invalidate(chain.tree.get(main.line()[-3].hash))
    chain.settle()
    assert_at(chain, side)
    chain.reconsider(chain.tree.get(main.hash))
    chain.settle()
    assert_at(chain, main)


@pytest.mark.parametrize(("seed", "workers"), [(0, 0), (1, 0), (2, 0), (3, 2)])
def test_a_random_tree_in_a_random_order(tmp_path, seed, workers):
    """With invalid blocks, bad copies, a cache of a few coins, and a restart."""
    rng, valid, offers = random.Random(seed), [BASE], []
    for _ in range(120):
        parent = rng.choice(valid[-8:])
        if rng.random() < 0.15:
            invalid = rng.choice([mine(parent, **GREEDY), mine(parent, spend(BASE.line()[0].coinbase))])
            offers += extend(invalid, 3).line()[-4:]
        else:
            valid.append(block := churn(parent, 1, width=6))
            offers += [block.with_body(block.coinbase), block][rng.random() < 0.8 :]
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line())
        for block in offers:
            chain.accept_header(block.raw)
    offers.sort(key=lambda block: block.height + rng.gauss(0, 3))
    for part in (offers[:80], offers[80:]):
        with Chain(tmp_path, REGTEST, workers, dbcache=0.005) as chain:
            for block in part:
                chain.offer(chain.tree.get(block.hash), block.raw)
                for _ in range(rng.choice([0, 0, 1, 3])):
                    chain.poll()
            chain.stop_waiting()
            chain.settle()
            tip = next(block for block in valid if block.hash == chain.tip.hash)
            assert_at(chain, tip)
    assert tip.height == max(block.height for block in valid)
