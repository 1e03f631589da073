from script.transaction import Transaction
from tests.support.policy import tx_of, verdict, weighing
from validator.policy import packages
from validator.policy.packages import check_package

A, B = tx_of(1), tx_of(2)
CHILD = tx_of(A, B)


def test_is_a_small_package():
    many = [tx_of(n) for n in range(26)]
    assert verdict(check_package, many[:25]) is None
    assert verdict(check_package, many) == "package-too-many-transactions"
    assert verdict(check_package, [weighing(404_001)]) is None
    assert verdict(check_package, [weighing(404_000 - B.weight), B]) is None
    assert verdict(check_package, [weighing(404_001 - B.weight), B]) == "package-too-large"


def test_has_distinct_members():
    assert verdict(check_package, [A, tx_of(1, witness=[b"other"])]) == "package-contains-duplicates"


def test_has_parents_first():
    assert verdict(check_package, [B, A, CHILD]) is None
    assert verdict(check_package, [A, CHILD, B]) == "package-not-sorted"


def test_has_no_inner_conflict():
    assert verdict(check_package, [A, tx_of(3, 1)]) == "conflict-in-package"
    assert verdict(check_package, [A, Transaction.build([], [])]) == "conflict-in-package"
    assert verdict(check_package, [A, tx_of(3, 3)]) is None  # that is the transaction's own fault


def test_is_a_child_with_parents():
    rule = packages.is_a_child_with_parents
    assert verdict(rule, [A, CHILD]) is verdict(rule, [A, B, CHILD]) is verdict(rule, [A]) is None
    assert verdict(rule, [A, B]) == "package-not-child-with-parents"


def test_a_tree_has_independent_parents():
    middle = tx_of(A)
    assert packages.is_a_tree([A, B, CHILD])
    assert not packages.is_a_tree([A, middle, tx_of(A, middle)])
    assert not packages.is_a_tree([A, B])
