import random
from fractions import Fraction

from tests.support.policy import refusal, verdict
from validator.policy import replacement

TXID = bytes(32)
REJECTING = f"rejecting replacement {'0' * 64}"
WORSE = "insufficient feerate: does not improve feerate diagram"


def test_disturbs_few_clusters():
    assert verdict(replacement.disturbs_few_clusters, TXID, 100) is None
    assert verdict(replacement.disturbs_few_clusters, TXID, 101) == (
        f"too many potential replacements, {REJECTING}; too many conflicting clusters (101 > 100)"
    )


def test_pays_for_what_it_replaces():
    def paying(fee):
        return verdict(replacement.pays_for_what_it_replaces, TXID, fee, 101, 1000, 100)

    assert paying(1011) is None
    start = f"insufficient fee, {REJECTING}, "
    assert paying(1010) == start + "not enough additional fees to relay; 0.0000001 < 0.00000011"
    assert paying(1000) == start + "not enough additional fees to relay; 0.00 < 0.00000011"
    assert paying(999) == start + "less fees than conflicting txs; 0.00000999 < 0.00001"


def earnings(diagram, room):
    total = 0
    for fee, weight in diagram:
        total += Fraction(fee * min(room, weight), weight)
        room -= min(room, weight)
    return total


def test_improves_the_diagram():
    rng, seen = random.Random(2), set()
    for _ in range(400):
        old, new = (
            sorted(
                [(rng.randint(-1, 4), rng.randint(1, 3)) for _ in range(rng.randint(1, 3))],
                key=lambda c: -c[0] / c[1],
            )
            for _ in range(2)
        )
        gains = [earnings(new, room) - earnings(old, room) for room in range(10)]
        expected = None if min(gains) == 0 < max(gains) else f"replacement-failed, {WORSE}"
        assert verdict(replacement.improves_the_diagram, old, new) == expected
        seen.add(expected)
    assert len(seen) == 2
    assert verdict(replacement.improves_the_diagram, [(1, 1), (1, 1)], [(2, 2)])


def test_spends_nothing_that_it_replaces():
    rule, a, b = replacement.spends_nothing_that_it_replaces, b"\x01" * 32, b"\x02" * 32
    assert verdict(rule, TXID, [a], {b}) is None
    assert verdict(rule, TXID, [b, a], {a, b}) == (
        f"bad-txns-spends-conflicting-tx, {'0' * 64} spends conflicting transaction {a.hex()}"
    )


def test_is_a_lone_pair():
    assert verdict(replacement.is_a_lone_pair, 2, False) is None
    assert (
        verdict(replacement.is_a_lone_pair, 3, True) == "package RBF failed: package must be 1-parent-1-child"
    )
    assert verdict(replacement.is_a_lone_pair, 2, True).endswith(
        "new transaction cannot have mempool ancestors"
    )


def test_has_a_child_that_raises_the_rate():
    rule = replacement.has_a_child_that_raises_the_rate
    assert verdict(rule, 100, 100, 201, 200) is None
    assert verdict(rule, 100, 100, 200, 200) == (
        "package RBF failed: package feerate is less than or equal to parent feerate, "
        "package feerate 0.00001000 BTC/kvB <= parent feerate is 0.00001000 BTC/kvB"
    )


def test_packages_and_siblings_have_their_own_words():
    cheap = refusal(replacement.pays_for_what_it_replaces, TXID, 0, 1, 1, 1)
    worse = refusal(replacement.improves_the_diagram, [(1, 1)], [])
    assert str(replacement.for_a_package(worse)) == f"package RBF failed: {WORSE}"
    assert (
        str(replacement.for_a_package(cheap))
        == f"package RBF failed: insufficient anti-DoS fees, {cheap.detail}"
    )
    assert (
        str(replacement.for_a_sibling(cheap))
        == f"insufficient fee (including sibling eviction), {cheap.detail}"
    )
