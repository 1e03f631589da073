import pytest

from tests.support.policy import refusal, verdict
from validator.policy import fees, limits
from validator.policy.options import PoolOptions
from validator.policy.refusal import Category


def test_sizes_and_fees_round_up_and_rates_down():
    assert [fees.virtual_size(weight) for weight in (400, 401, 404)] == [100, 101, 101]
    assert [fees.fee_at(100, vsize) for vsize in (100, 101)] == [10, 11]
    assert [fees.rate_of(fee, 3) for fee in (1, -1)] == [333, -334]
    assert [fees.adjusted_weight(400, sigops, 20) for sigops in (20, 21)] == [400, 420]


def test_money_has_two_to_eight_decimals():
    amounts = [0, 1, 1200, 10**7, 10**10, -5 * 10**7]
    assert list(map(fees.format_money, amounts)) == [
        "0.00",
        "0.00000001",
        "0.000012",
        "0.10",
        "100.00",
        "-0.50",
    ]


def test_meets_the_pool_minimum():
    assert verdict(fees.meets_the_pool_minimum, 51, 101, 500) is None
    assert verdict(fees.meets_the_pool_minimum, 50, 101, 500) == "mempool min fee not met, 50 < 51"
    assert verdict(fees.meets_the_pool_minimum, -1, 101, 0) is None


def test_meets_the_relay_minimum():
    assert verdict(fees.meets_the_relay_minimum, 11, 101, 100) is None
    assert verdict(fees.meets_the_relay_minimum, 10, 101, 100) == "min relay fee not met, 10 < 11"
    assert refusal(fees.meets_the_relay_minimum, -1, 101, 0).category is Category.RECONSIDERABLE


def test_pays_no_more_than_its_sender_allows():
    rule = fees.pays_no_more_than_its_sender_allows
    assert verdict(rule, 10, 100, 100) is verdict(rule, 10**9, 100, None) is None
    assert verdict(rule, 11, 101, 100) == "max feerate exceeded"


def test_makes_a_small_cluster():
    rule, options = limits.makes_a_small_cluster, PoolOptions()
    assert verdict(rule, 64, 404_000, options) is None
    assert verdict(rule, 65, 1, options) == verdict(rule, 1, 404_001, options) == "too-large-cluster"


def test_survives_eviction():
    assert verdict(limits.survives_eviction, True, False) is None
    assert refusal(limits.survives_eviction, False, False).args[:2] == (
        Category.RECONSIDERABLE,
        "mempool full",
    )
    assert refusal(limits.survives_eviction, False, True).args[:2] == (
        Category.MEMPOOL_POLICY,
        "mempool full",
    )


def test_options_have_cores_limits():
    for fine in ({"max_bytes": 0}, {"max_bytes": 4_040_000}, {"cluster_count": 1}, {"cluster_count": 64}):
        PoolOptions(**fine)
    for size in (-1, 1, 4_039_999):
        with pytest.raises(ValueError, match="-maxmempool must be at least 5 MB"):
            PoolOptions(max_bytes=size)
    for count in (0, 65):
        with pytest.raises(ValueError, match="less than or equal to 64"):
            PoolOptions(cluster_count=count)
