"""When new transactions may replace those of the pool that they conflict with.

A diagram is a list of chunks, each a fee and a weight, from the highest fee rate down. Drawn end to end, they
show the most that a miner can earn from each amount of block space.
"""

from collections.abc import Collection, Iterable, Sequence

from script.hashes import to_hex
from validator.consensus.networks import COIN
from validator.policy.fees import fee_at, format_money, rate_of
from validator.policy.refusal import Category, Refusal

MAX_CONFLICTING_CLUSTERS = 100

Diagram = Sequence[tuple[int, int]]

# What Core calls the same failures in a package
_IN_A_PACKAGE = {"insufficient fee": "insufficient anti-DoS fees"}


def disturbs_few_clusters(txid: bytes, clusters: int) -> None:
    """The transactions that it conflicts with lie in at most 100 clusters."""
    if clusters > MAX_CONFLICTING_CLUSTERS:
        detail = f"too many conflicting clusters ({clusters} > {MAX_CONFLICTING_CLUSTERS})"
        detail = f"rejecting replacement {to_hex(txid)}; {detail}"
        raise Refusal(Category.MEMPOOL_POLICY, "too many potential replacements", detail)


def pays_for_what_it_replaces(txid: bytes, fee: int, vsize: int, old_fees: int, increment: int) -> None:
    """BIP125: it pays the fees of all that it evicts, and `-incrementalrelayfee` on its own size besides."""
    extra, least = fee - old_fees, fee_at(increment, vsize)
    if extra >= least:
        return
    if extra < 0:
        lack = f"less fees than conflicting txs; {format_money(fee)} < {format_money(old_fees)}"
    else:
        lack = f"not enough additional fees to relay; {format_money(extra)} < {format_money(least)}"
    raise Refusal(
        Category.RECONSIDERABLE, "insufficient fee", f"rejecting replacement {to_hex(txid)}, {lack}"
    )


def improves_the_diagram(old: Diagram, new: Diagram) -> None:
    """A miner earns no less from any amount of block space, and more from some."""
    if _rises_above(old, new) or not _rises_above(new, old):
        detail = "insufficient feerate: does not improve feerate diagram"
        raise Refusal(Category.RECONSIDERABLE, "replacement-failed", detail)


def _rises_above(diagram: Diagram, other: Diagram) -> bool:
    """Does a corner of either show `diagram` above `other`? Between corners, both are straight."""
    return any(gap > 0 for gap in _gaps(diagram, other)) or any(gap < 0 for gap in _gaps(other, diagram))


def _gaps(diagram: Diagram, other: Diagram) -> Iterable[int]:
    """At each corner of `diagram`, a number with the sign of its height over `other`, which ends level."""
    fee = weight = 0  # of the corner, from the start of the chunk of `other` that lies under it
    rest = list(reversed(other))
    for chunk_fee, chunk_weight in diagram:
        fee, weight = fee + chunk_fee, weight + chunk_weight
        while rest and rest[-1][1] < weight:
            passed_fee, passed_weight = rest.pop()
            fee, weight = fee - passed_fee, weight - passed_weight
        yield fee * rest[-1][1] - rest[-1][0] * weight if rest else fee


def spends_nothing_that_it_replaces(
    txid: bytes, ancestors: Iterable[bytes], conflicts: Collection[bytes]
) -> None:
    """It conflicts with none of its own ancestors."""
    if both := [ancestor for ancestor in ancestors if ancestor in conflicts]:
        detail = f"{to_hex(txid)} spends conflicting transaction {to_hex(min(both))}"
        raise Refusal(Category.CONSENSUS, "bad-txns-spends-conflicting-tx", detail)


def is_a_lone_pair(count: int, has_pool_parents: bool) -> None:
    """A package that replaces is one parent and one child, and neither has a parent in the pool."""
    if count != 2:
        raise Refusal(Category.PACKAGE_POLICY, "package RBF failed: package must be 1-parent-1-child")
    if has_pool_parents:
        raise Refusal(
            Category.PACKAGE_POLICY, "package RBF failed: new transaction cannot have mempool ancestors"
        )


def has_a_child_that_raises_the_rate(parent_fee: int, parent_vsize: int, fee: int, vsize: int) -> None:
    """A package that replaces has a higher fee rate than its parent alone."""
    if fee * parent_vsize <= parent_fee * vsize:
        raise Refusal(
            Category.PACKAGE_POLICY,
            "package RBF failed: package feerate is less than or equal to parent feerate",
            f"package feerate {_rate(fee, vsize)} <= parent feerate is {_rate(parent_fee, parent_vsize)}",
        )


def _rate(fee: int, vsize: int) -> str:
    coins, rest = divmod(rate_of(fee, vsize), COIN)
    return f"{coins}.{rest:08} BTC/kvB"


def for_a_package(refusal: Refusal) -> Refusal:
    """Core's words for a replacement rule that a package broke."""
    if refusal.reason == "replacement-failed":
        return Refusal(Category.PACKAGE_POLICY, f"package RBF failed: {refusal.detail}")
    reason = _IN_A_PACKAGE.get(refusal.reason, refusal.reason)
    return Refusal(Category.PACKAGE_POLICY, f"package RBF failed: {reason}", refusal.detail)


def for_a_sibling(refusal: Refusal) -> Refusal:
    """Core's words for a rule on count or fees that was broken while evicting a sibling."""
    return Refusal(refusal.category, f"{refusal.reason} (including sibling eviction)", refusal.detail)
