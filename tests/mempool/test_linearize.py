"""The order of a cluster, against a search of every closed set."""

import random
from fractions import Fraction

import pytest

from validator.mempool.linearize import Linearizer


def random_cluster(rng, count):
    spread, density = rng.choice([2, 4, 1000]), rng.choice([0.15, 0.3, 0.6])
    fees = [rng.randrange(-spread // 3, spread) for _ in range(count)]
    weights = [rng.randint(1, spread) for _ in range(count)]
    return fees, weights, [[p for p in range(child) if rng.random() < density] for child in range(count)]


def by_search(fees, weights, parents, txids):
    """Each time, the closed set with the best rate; of those the lightest, then the least greatest txid."""
    left, chunks = list(range(len(fees))), []
    while left:
        closed = [()]
        for i in left:
            closed += [(*s, i) for s in closed if all(p in s or p not in left for p in parents[i])]
        rated = [(sum(fees[i] for i in s), sum(weights[i] for i in s), set(s)) for s in closed[1:]]
        chunks.append(min(rated, key=lambda c: (-Fraction(c[0], c[1]), c[1], max(txids[i] for i in c[2]))))
        left = [i for i in left if i not in chunks[-1][2]]
    return chunks


def assert_parents_first(chunks, parents):
    order = [i for _, _, part in chunks for i in part]
    assert sorted(order) == list(range(len(parents)))
    assert all(order.index(p) < order.index(child) for child in order for p in parents[child])


def test_small_clusters_get_the_best_and_smallest_chunks():
    rng = random.Random(1)
    for _ in range(600):
        fees, weights, parents = random_cluster(rng, rng.randint(1, 10))
        txids = [rng.randbytes(4) for _ in fees]
        chunks = Linearizer(fees, weights, parents).order(txids)
        assert [(f, w, set(part)) for f, w, part in chunks] == by_search(fees, weights, parents, txids)
        assert_parents_first(chunks, parents)


@pytest.mark.parametrize("seed", range(20))
def test_full_clusters_have_falling_rates(seed):
    rng = random.Random(seed)
    fees, weights, parents = random_cluster(rng, 64)
    chunks = Linearizer(fees, weights, parents).order([rng.randbytes(4) for _ in fees])
    rates = [Fraction(fee, weight) for fee, weight, _ in chunks]
    assert rates == sorted(rates, reverse=True)
    assert_parents_first(chunks, parents)


def test_within_a_chunk_a_child_draws_its_parent_forward():
    # 2 pays for 0, so both go before 1, although 1 beats 0. 3 holds the chunk together.
    chunks = Linearizer([1, 2, 9, 100], [1] * 4, [[], [], [0], [1, 2]]).order([b"a", b"b", b"c", b"d"])
    assert chunks == [(112, 4, [0, 2, 1, 3])]
