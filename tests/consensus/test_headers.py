"""Header rules. Honest history never breaks the difficulty rules, so those use a table with easy work."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from script.block import Header
from tests.support.forge import BASE, LATE_FORKS, easy_testnet, extend, genesis_of, mine, parent_for
from validator.chain.tree import HeaderTree
from validator.consensus.headers import Link, check_header_in_context, check_proof_of_work, required_bits
from validator.consensus.networks import TESTNET3, TESTNET4
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.work import bits_from_target, target_from_bits, work_from_bits

HARD, MINIMUM = 0x2000FFFF, 0x207FFFFF
EASY = easy_testnet(HARD)
NOW = 2**32


def answer(block, network=EASY):
    """What a new tree says of the last header, having accepted those before it."""
    tree = HeaderTree(network)
    for ancestor in block.parent.line():
        tree.accept(ancestor.raw, NOW)
    try:
        tree.accept(block.raw, NOW)
    except Rejection as rejection:
        return rejection.reason
    return None


def after(parent, seconds, bits):
    return mine(parent, time=parent.header.time + seconds, bits=bits)


def test_check_proof_of_work(verdict):
    assert verdict(mine(BASE, solved=False)) == "high-hash"
    for bits in (0, 0x2000_0000, 0x0100_3456, 0x20FF_FFFF, 0x2100_8000, 0x2301_0000, 0xFF12_3456):
        # zero, zero once shifted, negative, above the limit, and overflowing
        assert verdict(mine(BASE, bits=bits)) == "high-hash"


def test_a_hash_may_equal_its_target_and_a_target_its_limit():
    target = 0xFFFF << 208
    check_proof_of_work(target.to_bytes(32, "little"), 0x1D00FFFF, replace(TESTNET4, pow_limit=target))
    check_proof_of_work(bytes(32), 0x0101_0000, TESTNET4)
    for value, bits, limit in (
        (target + 1, 0x1D00FFFF, target),
        (0, 0x1D00FFFF, target - 1),
        (0, 0x1D010000, TESTNET4.pow_limit),
        (0, 0, target),
        (0, 0x1C80FFFF, target),
    ):
        with pytest.raises(Rejection, match="high-hash"):
            check_proof_of_work(value.to_bytes(32, "little"), bits, replace(TESTNET4, pow_limit=limit))


@pytest.mark.parametrize(
    ("bits", "target", "canonical"),
    [
        (0x00123456, 0, 0),
        (0x01123456, 0x12, 0x01120000),
        (0x02008000, 0x80, 0x02008000),
        (0x02123456, 0x1234, 0x02123400),
        (0x03123456, 0x123456, 0x03123456),
        (0x05009234, 0x92340000, 0x05009234),
        (0x1E0000FF, 0xFF << 216, 0x1D00FF00),
    ],
)
def test_compact_targets(bits, target, canonical):
    assert target_from_bits(bits) == target
    assert bits_from_target(target) == canonical


def test_work():
    assert (work_from_bits(MINIMUM), work_from_bits(0x1D00FFFF)) == (2, 0x1_0001_0001)
    assert work_from_bits(0x2040_0000) == 3  # one more hash value than the target's own size meets it


def test_has_required_bits(verdict):
    assert verdict(mine(BASE, bits=0x207FFFFE)) == "bad-diffbits"
    assert verdict(mine(BASE, bits=0x21007FFF)) == "bad-diffbits"
    assert verdict(parent_for(146)) is None  # regtest never retargets


def test_the_twenty_minute_rule_is_no_choice():
    parent = extend(genesis_of(EASY), 3)
    assert answer(after(parent, 1200, HARD)) is None
    assert answer(after(parent, 1200, MINIMUM)) == "bad-diffbits"
    assert answer(after(parent, 1201, MINIMUM)) is None
    assert answer(after(parent, 1201, HARD)) == "bad-diffbits"
    strict = replace(EASY, min_difficulty_blocks=False)
    assert answer(after(parent, 1201, MINIMUM), strict) == "bad-diffbits"


def test_difficulty_comes_back_after_a_run_of_minimum_blocks():
    parent = extend(genesis_of(EASY), 2)
    for _ in range(5):
        parent = after(parent, 1201, MINIMUM)
    assert answer(after(parent, 1, MINIMUM)) == "bad-diffbits"
    assert answer(after(parent, 1, HARD)) is None


def period_ending_in_a_minimum_block():
    """Heights 0 to 19, which take 12,001 seconds of a planned 12,000."""
    return after(extend(genesis_of(EASY), 18), 1201, MINIMUM)


def test_a_retarget_starts_from_the_periods_first_bits():
    parent = period_ending_in_a_minimum_block()
    retargeted = bits_from_target(target_from_bits(HARD) * 12_001 // 12_000)
    assert retargeted != HARD
    for seconds in (600, 1201):  # the twenty-minute rule does not reach a period's first block
        assert answer(after(parent, seconds, retargeted)) is None
        assert answer(after(parent, seconds, HARD)) == "bad-diffbits"
        assert answer(after(parent, seconds, MINIMUM)) == "bad-diffbits"
    assert answer(after(parent, 600, MINIMUM), replace(EASY, bip94=False)) is None

    # The walk back ends at the new period's start.
    parent = after(after(parent, 600, retargeted), 1201, MINIMUM)
    assert answer(after(parent, 600, retargeted)) is None
    assert answer(after(parent, 600, HARD)) == "bad-diffbits"


def period(bits, seconds, network=TESTNET4):
    """The last block of a period that took so long."""
    return Link(Link(None, 0, 0, bits, network), 2015, seconds, bits, network)


def test_a_retarget_moves_fourfold_at_most_and_never_past_the_limit():
    planned, bits = 1_209_600, 0x1B100000

    def retarget(seconds, bits=bits):
        return required_bits(period(bits, seconds), seconds + 1, TESTNET4)

    assert retarget(planned) == bits
    assert retarget(-5) == retarget(planned // 4 - 1) == retarget(planned // 4) == 0x1B040000
    assert retarget(planned // 4 + 2) == 0x1B040001
    assert retarget(planned * 4 - 1) == 0x1B3FFFFF
    assert retarget(planned * 4) == retarget(planned * 4 + 2) == retarget(2**32) == 0x1B400000
    assert retarget(planned * 2, 0x1D00FFFF) == 0x1D00FFFF
    assert retarget(1262152739 - 1261130161, 0x1D00FFFF) == 0x1D00D86A  # mainnet's first rise, at 32,256


def bits_by_walking(blocks, time, network):
    """GetNextWorkRequired as Core words it, over a list of (time, bits)."""
    interval, (last_time, last_bits) = network.retarget_interval, blocks[-1]
    if len(blocks) % interval:
        if time > last_time + 1200:
            return MINIMUM
        height = len(blocks) - 1
        while height % interval and blocks[height][1] == MINIMUM:
            height -= 1
        return blocks[height][1]
    first_time, first_bits = blocks[-interval]
    planned = interval * 600
    taken = sorted([planned // 4, last_time - first_time, planned * 4])[1]
    target = target_from_bits(first_bits if network.bip94 else last_bits) * taken // planned
    return bits_from_target(min(target, network.pow_limit))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([-7000, -600, 1, 600, 1200, 1201, 7000]), min_size=30), st.booleans())
def test_keeping_the_periods_bits_equals_walking_back(gaps, bip94):
    network = replace(EASY, retarget_interval=6, bip94=bip94)
    blocks, link = [(0, HARD)], Link(None, 0, 0, HARD, network)
    for gap in gaps:
        time = link.time + gap
        bits = bits_by_walking(blocks, time, network)
        assert required_bits(link, time, network) == bits
        blocks.append((time, bits))
        link = Link(link, link.height + 1, time, bits, network)


def test_is_after_median_time(verdict):
    parent = BASE
    for gap in (5000, -4000, 300, 7000, -6500, 20, 900, -100, 4000, -3000, 1000):  # times may go backwards
        parent = mine(parent, time=max(parent.header.time + gap, parent.median_time() + 1))
        assert verdict(mine(parent, time=parent.median_time())) == "time-too-old"
        assert verdict(mine(parent, time=parent.median_time() + 1)) is None


def test_the_median_is_of_exactly_eleven(verdict):
    """A far-off time lifts the median by one place for as long as it is among them."""
    parent = mine(BASE, time=BASE.header.time + 10**6)
    for count in range(1, 13):
        parent = mine(parent, time=BASE.header.time + count)
        assert verdict(mine(parent, time=parent.median_time())) == "time-too-old"
        assert verdict(mine(parent, time=parent.median_time() + 1)) is None


def test_the_median_of_an_even_number_is_the_later_one():
    parent = mine(genesis_of(EASY))
    assert answer(after(parent, 0, HARD)) == "time-too-old"
    assert answer(after(parent, 1, HARD)) is None


def test_has_no_timewarp():
    parent = extend(genesis_of(EASY), 19)
    bits = bits_from_target(target_from_bits(HARD) * 19 // 20)
    assert answer(after(parent, -600, bits)) is None
    assert answer(after(parent, -601, bits)) == "time-timewarp-attack"
    assert answer(after(parent, -601, bits), replace(EASY, bip94=False)) is None
    # Only a period's first block is held to it.
    assert answer(after(parent.parent, -601, HARD)) is None
    assert answer(after(after(parent, 600, bits), -601, bits)) is None


def test_only_testnet4_has_bip94():
    def check(network):
        parent = period(0x1D00FFFF, 1_209_600, network)
        parent.parent.parent = Link(None, 0, 0, 0, network)  # keeps the median early
        check_header_in_context(Header(4, b"", b"", parent.time - 601, 0x1D00FFFF, 0), parent, network, NOW)

    check(TESTNET3)
    with pytest.raises(Rejection, match="time-timewarp-attack"):
        check(TESTNET4)


def test_is_not_from_the_future(verdict):
    assert verdict(mine(BASE, time=verdict.now + 7201)) == "time-too-new"
    assert verdict(mine(BASE, time=0xFFFFFFFF)) == "time-too-new"
    assert verdict(mine(BASE, time=verdict.now + 7200)) is None


def test_a_header_that_was_too_early_is_fine_later():
    tree, block = HeaderTree(EASY), mine(genesis_of(EASY))
    with pytest.raises(Rejection, match="time-too-new") as caught:
        tree.accept(block.raw, block.header.time - 7201)
    assert caught.value.kind is RejectionKind.TOO_EARLY
    assert tree.accept(block.raw, block.header.time - 7200) is tree.best_header


def retires(late_verdict, retired, fork):
    last = mine(parent_for(LATE_FORKS[fork] - 1), version=retired)
    assert late_verdict(last) is None
    assert late_verdict(mine(last, version=retired)) == f"bad-version(0x0000000{retired})"
    assert late_verdict(mine(last, version=retired + 1)) is None


def test_has_version_2(late_verdict):
    retires(late_verdict, 1, "bip34")


def test_has_version_3(late_verdict):
    retires(late_verdict, 2, "dersig")


def test_has_version_4(late_verdict):
    retires(late_verdict, 3, "cltv")


def test_versions_are_signed(verdict):
    assert verdict(mine(BASE, version=3)) == "bad-version(0x00000003)"
    assert verdict(mine(BASE, version=-1)) == "bad-version(0xffffffff)"
    assert verdict(mine(BASE, version=2**31 - 1)) is None


def test_accept(verdict):
    assert verdict(mine(BASE, parent_hash=bytes(32))) == "prev-blk-not-found"
    invalid = mine(BASE, outputs=[(10**10, b"")])
    assert verdict(invalid) == "bad-cb-amount"
    assert verdict(invalid) == "duplicate-invalid"
    assert verdict(mine(BASE, parent_hash=invalid.hash)) == "bad-prevblk"


def test_a_header_alone_needs_proof_of_work():
    assert answer(mine(genesis_of(EASY), solved=False)) == "high-hash"


def test_the_first_broken_rule_is_named(verdict):
    assert verdict(mine(BASE, bits=HARD, time=0, version=1)) == "bad-diffbits"
    assert verdict(mine(BASE, time=0, version=1)) == "time-too-old"
    assert verdict(mine(BASE, time=0xFFFFFFFF, version=1)) == "time-too-new"
