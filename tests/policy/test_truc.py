from tests.support.policy import tx_of, verdict
from validator.policy.truc import check_truc, check_truc_in_package, name_of


class Pooled:
    def __init__(self, number, version=3, parents=()):
        self.txid = self.wtxid = bytes([number]) * 32
        self.version, self._ancestors, self._descendants = version, list(parents), []
        for parent in parents:
            parent._descendants.append(self)

    def ancestors(self):
        return self._ancestors

    def descendants(self):
        return self._descendants


TRUC, PLAIN = tx_of(1, version=3), tx_of(1)


def alone(tx, vsize, *parents, conflicts=(), may_evict=True):
    return verdict(check_truc, tx, vsize, parents, conflicts, may_evict)


def in_package(tx, package, vsize=100, parents=()):
    return verdict(check_truc_in_package, tx, vsize, parents, package)


def violation(tx, what, before=""):
    return f"TRUC-violation, {before}{name_of(tx)} {what}"


def test_is_truc_only_with_truc_parents():
    old, new = Pooled(1, 2), Pooled(1)
    assert alone(PLAIN, 50_000, old, old) is alone(TRUC, 100, new) is None
    assert alone(TRUC, 100, old) == violation(
        TRUC, f"cannot spend from non-version=3 {name_of(old)}", "version=3 "
    )
    assert alone(PLAIN, 100, new) == violation(
        PLAIN, f"cannot spend from version=3 {name_of(new)}", "non-version=3 "
    )
    for parent, child in (TRUC, tx_of(TRUC)), (PLAIN, tx_of(PLAIN, version=3)):
        assert "cannot spend from" in in_package(child, [parent, child])


def test_is_a_small_truc():
    assert alone(TRUC, 10_000) is in_package(TRUC, [TRUC, tx_of(2)], 10_000) is None
    assert alone(TRUC, 10_001) == violation(TRUC, "is too big: 10001 > 10000 virtual bytes", "version=3 ")


def test_has_one_ancestor_at_most():
    too_many = "would have too many ancestors"
    assert alone(TRUC, 100, Pooled(1), Pooled(2)) == violation(TRUC, too_many)
    assert alone(TRUC, 100, Pooled(1, parents=[Pooled(2)])) == violation(TRUC, too_many)
    child = tx_of(TRUC, 2, version=3)
    assert in_package(child, [TRUC, child], parents=[Pooled(2)]) == violation(child, too_many)
    assert in_package(TRUC, [TRUC, child], parents=[Pooled(1)]) == violation(child, too_many)
    plain_child = tx_of(PLAIN, 2)
    assert in_package(plain_child, [PLAIN, plain_child], 5000, [Pooled(2, 2)]) is None


def test_is_a_small_truc_child():
    child = tx_of(TRUC, version=3)
    too_big = violation(child, "is too big: 1001 > 1000 virtual bytes", "version=3 child ")
    assert alone(child, 1000, Pooled(1)) is in_package(child, [TRUC, child], 1000) is None
    assert alone(child, 1001, Pooled(1)) == in_package(child, [TRUC, child], 1001) == too_big


def test_is_an_only_child():
    parent = Pooled(1)
    crowded = violation(parent, "would exceed descendant count limit")
    assert in_package(TRUC, [TRUC, tx_of(5)], parents=[parent]) is None
    assert in_package(TRUC, [TRUC, tx_of(5, 1, version=3)], parents=[parent]) == crowded
    sibling = Pooled(2, parents=[parent])
    assert alone(TRUC, 100, parent, may_evict=False) == in_package(TRUC, [TRUC], parents=[parent]) == crowded
    assert check_truc(TRUC, 100, [parent], [], True) is sibling
    assert check_truc(TRUC, 100, [parent], [sibling], True) is None


def test_a_family_that_a_reorganisation_left_has_no_sibling_to_evict():
    with_two, with_a_shared_child = Pooled(1), Pooled(1)
    Pooled(2, parents=[with_two]), Pooled(3, parents=[with_two])
    Pooled(4, parents=[with_a_shared_child, Pooled(5)])
    for parent in with_two, with_a_shared_child:
        assert alone(TRUC, 100, parent) == violation(parent, "would exceed descendant count limit")
