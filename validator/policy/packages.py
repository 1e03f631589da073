"""The shapes that a package may have. A package is a list of transactions that are judged together."""

from collections.abc import Sequence

from script.transaction import Transaction
from validator.policy.refusal import Category, Refusal

MAX_PACKAGE_COUNT = 25
MAX_PACKAGE_WEIGHT = 404_000

Package = Sequence[Transaction]


def parent_txids(tx: Transaction) -> set[bytes]:
    return {point[:32] for point in tx.outpoints}


def is_a_small_package(package: Package) -> None:
    """There are at most 25 transactions, and two or more weigh at most 404,000 together."""
    if len(package) > MAX_PACKAGE_COUNT:
        raise Refusal(Category.PACKAGE_POLICY, "package-too-many-transactions")
    if len(package) > 1 and sum(tx.weight for tx in package) > MAX_PACKAGE_WEIGHT:
        raise Refusal(Category.PACKAGE_POLICY, "package-too-large")


def has_distinct_members(package: Package) -> None:
    """No txid comes twice."""
    if len({tx.txid for tx in package}) < len(package):
        raise Refusal(Category.PACKAGE_POLICY, "package-contains-duplicates")


def has_parents_first(package: Package) -> None:
    """No transaction spends from a later one."""
    spent_from: set[bytes] = set()
    for tx in package:
        if tx.txid in spent_from:
            raise Refusal(Category.PACKAGE_POLICY, "package-not-sorted")
        spent_from |= parent_txids(tx)


def has_no_inner_conflict(package: Package) -> None:
    """Each transaction has inputs, and no two spend the same output."""
    spent: set[bytes] = set()
    for tx in package:
        if not tx.outpoints or not spent.isdisjoint(tx.outpoints):
            raise Refusal(Category.PACKAGE_POLICY, "conflict-in-package")
        spent.update(tx.outpoints)


def check_package(package: Package) -> None:
    """Core's IsWellFormedPackage."""
    is_a_small_package(package)
    has_distinct_members(package)
    has_parents_first(package)
    has_no_inner_conflict(package)


def is_a_child_with_parents(package: Package) -> None:
    """In a package that is submitted, the last transaction spends from each of the others."""
    if not _last_spends_from_the_rest(package):
        raise Refusal(Category.PACKAGE_POLICY, "package-not-child-with-parents")


def is_a_tree(package: Package) -> bool:
    """Is it a child with parents of which none spends from another? `submitpackage` takes no other shape."""
    parents = {tx.txid for tx in package[:-1]}
    independent = all(parents.isdisjoint(parent_txids(tx)) for tx in package[:-1])
    return independent and _last_spends_from_the_rest(package)


def _last_spends_from_the_rest(package: Package) -> bool:
    return parent_txids(package[-1]) >= {tx.txid for tx in package[:-1]}
