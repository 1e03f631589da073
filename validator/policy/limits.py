"""How large a cluster and the pool may grow."""

from validator.consensus.transactions import WITNESS_SCALE
from validator.policy.options import PoolOptions
from validator.policy.refusal import Category, Refusal


def makes_a_small_cluster(count: int, adjusted_weight: int, options: PoolOptions) -> None:
    """With all that spending connects it to, it makes at most 64 transactions and 101,000 virtual bytes."""
    if count > options.cluster_count or adjusted_weight > options.cluster_vsize * WITNESS_SCALE:
        raise Refusal(Category.MEMPOOL_POLICY, "too-large-cluster")


def survives_eviction(is_in_the_pool: bool, was_in_a_package: bool) -> None:
    """If it takes the pool over `-maxmempool`, it is not among the chunks with the lowest fee rate."""
    if not is_in_the_pool:
        raise Refusal(
            Category.MEMPOOL_POLICY if was_in_a_package else Category.RECONSIDERABLE, "mempool full"
        )
