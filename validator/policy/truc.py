"""BIP431: a version 3 transaction keeps to a small cluster of two, so that it can always be replaced."""

from collections.abc import Collection, Sequence
from typing import Protocol, Self, TypeVar

from script.hashes import to_hex
from script.transaction import Transaction
from validator.policy.packages import Package, parent_txids
from validator.policy.refusal import Category, Refusal

TRUC_VERSION = 3
MAX_TRUC_VSIZE = 10_000
MAX_TRUC_CHILD_VSIZE = 1_000


class Named(Protocol):
    @property
    def txid(self) -> bytes: ...
    @property
    def wtxid(self) -> bytes: ...
    @property
    def version(self) -> int: ...


class Relative(Named, Protocol):
    """A transaction of the pool. Neither list holds the transaction itself."""

    def ancestors(self) -> Sequence[Self]: ...
    def descendants(self) -> Sequence[Self]: ...


P = TypeVar("P", bound=Relative)


def name_of(tx: Named) -> str:
    return f"tx {to_hex(tx.txid)} (wtxid={to_hex(tx.wtxid)})"


def is_truc_only_with_truc_parents(tx: Named, parents: Sequence[Named]) -> None:
    """BIP431: a transaction and an unconfirmed parent are both of version 3, or neither is."""
    for parent in parents:
        if (tx.version == TRUC_VERSION) != (parent.version == TRUC_VERSION):
            ours, theirs = ("", "non-") if tx.version == TRUC_VERSION else ("non-", "")
            detail = f"{ours}version=3 {name_of(tx)} cannot spend from {theirs}version=3 {name_of(parent)}"
            raise Refusal(Category.MEMPOOL_POLICY, "TRUC-violation", detail)


def is_a_small_truc(tx: Named, vsize: int) -> None:
    """BIP431: a version 3 transaction has at most 10,000 virtual bytes."""
    if vsize > MAX_TRUC_VSIZE:
        detail = f"version=3 {name_of(tx)} is too big: {vsize} > {MAX_TRUC_VSIZE} virtual bytes"
        raise Refusal(Category.MEMPOOL_POLICY, "TRUC-violation", detail)


def has_one_ancestor_at_most(tx: Named, ancestors: int) -> None:
    """BIP431: a version 3 transaction has at most one unconfirmed ancestor."""
    if ancestors > 1:
        raise Refusal(
            Category.MEMPOOL_POLICY, "TRUC-violation", f"{name_of(tx)} would have too many ancestors"
        )


def is_a_small_truc_child(tx: Named, vsize: int) -> None:
    """BIP431: with an unconfirmed parent, it has at most 1,000 virtual bytes."""
    if vsize > MAX_TRUC_CHILD_VSIZE:
        detail = f"version=3 child {name_of(tx)} is too big: {vsize} > {MAX_TRUC_CHILD_VSIZE} virtual bytes"
        raise Refusal(Category.MEMPOOL_POLICY, "TRUC-violation", detail)


def is_an_only_child(parent: Named, has_other_child: bool) -> None:
    """BIP431: a version 3 transaction has one unconfirmed child. A second must replace the first."""
    if has_other_child:
        detail = f"{name_of(parent)} would exceed descendant count limit"
        raise Refusal(Category.MEMPOOL_POLICY, "TRUC-violation", detail)


def check_truc(
    tx: Transaction, vsize: int, parents: Sequence[P], conflicts: Collection[P], may_evict_sibling: bool
) -> P | None:
    """Core's SingleTRUCChecks. Returns the sibling, if any, that the transaction must replace."""
    is_truc_only_with_truc_parents(tx, parents)
    if tx.version != TRUC_VERSION:
        return None
    is_a_small_truc(tx, vsize)
    if not parents:
        return None
    parent = parents[0]
    has_one_ancestor_at_most(tx, len(parents) + len(parent.ancestors()))
    is_a_small_truc_child(tx, vsize)
    others = parent.descendants()
    if any(other in conflicts for other in others):
        return None
    # Only a reorganisation leaves a larger family, and then no one sibling is the obvious one to evict.
    if may_evict_sibling and len(others) == 1 and len(others[0].ancestors()) == 1:
        return others[0]
    is_an_only_child(parent, bool(others))
    return None


def check_truc_in_package(
    tx: Transaction, vsize: int, pool_parents: Sequence[Relative], package: Package
) -> None:
    """What Core's PackageTRUCChecks adds for a member that has passed `check_truc`."""
    spent_from = parent_txids(tx)
    parents: list[Named] = [*pool_parents, *(other for other in package if other.txid in spent_from)]
    is_truc_child = tx.version == TRUC_VERSION and bool(parents)
    if is_truc_child:
        has_one_ancestor_at_most(tx, len(parents))
        is_a_small_truc_child(tx, vsize)
    is_truc_only_with_truc_parents(tx, parents)
    if not is_truc_child:
        return
    parent = parents[0]
    for other in package:
        for point in other.outpoints if other is not tx else ():
            is_an_only_child(parent, point.startswith(parent.txid))
            if point.startswith(tx.txid):
                has_one_ancestor_at_most(other, len([parent, tx]))
    is_an_only_child(parent, any(pooled.descendants() for pooled in pool_parents))
