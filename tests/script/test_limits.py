"""Each limit, on both sides."""

import pytest

from tests.support.limits import LIMITS
from tests.support.scripts import NATIVE, P2WSH, TAPSCRIPT, Draft, Program, asm


@pytest.mark.parametrize(("program", "wrapper", "error"), LIMITS)
def test_a_limit_may_be_reached_but_not_passed(verdict, program, wrapper, error):
    assert [verdict(program(wrapper, over)) for over in (-1, 0, 1)] == ["OK", "OK", error]


def test_a_tapscript_has_no_limit_on_size_or_operations(verdict):
    assert verdict(Program(TAPSCRIPT, asm("NOP") * 10_001 + asm(1))) == "OK"


def test_a_version_0_stack_is_measured_only_after_an_instruction(verdict):
    """So 1001 arguments get as far as the limit on operations, where a tapscript fails at once."""
    assert verdict(Program(P2WSH, asm("DROP") * 1000, [b"\x01"] * 1001)) == "OP_COUNT"
    assert verdict(Program(P2WSH, asm("DROP") * 1001, [b"\x01"] * 1002)) == "STACK_SIZE"


@pytest.mark.parametrize(("size", "is_program"), [(1, False), (2, True), (40, True), (41, False)])
@pytest.mark.parametrize("version", [1, 16])
def test_a_witness_program_has_2_to_40_bytes(verdict, version, size, is_program):
    spend = Program(NATIVE, asm(version, b"\x07" * size), [b""])
    assert verdict(spend) == ("OK" if is_program else "WITNESS_UNEXPECTED")


@pytest.mark.parametrize("size", [19, 21, 31, 33])
def test_a_version_0_program_has_20_or_32_bytes(verdict, size):
    assert verdict(Program(NATIVE, asm(0, b"\x07" * size), [b""])) == "WITNESS_PROGRAM_WRONG_LENGTH"


@pytest.mark.parametrize("size", [0, 1, 32, 34, 64, 66])
def test_a_control_block_has_33_bytes_and_whole_hashes(verdict, size):
    draft = Draft().spend(Program(TAPSCRIPT, asm(1)))
    draft.tx.witnesses[0][-1] = (draft.tx.witnesses[0][-1] + bytes(40))[:size]
    assert verdict(draft) == "TAPROOT_WRONG_CONTROL_SIZE"


@pytest.mark.parametrize(
    ("operand", "locktime", "sequence", "expected"),
    [
        (100, 100, 0, "OK"),
        (101, 100, 0, "UNSATISFIED_LOCKTIME"),
        (0, 499_999_999, 0, "OK"),
        (499_999_999, 500_000_000, 0, "UNSATISFIED_LOCKTIME"),
        (500_000_000, 500_000_000, 0, "OK"),
        (2**32 - 1, 2**32 - 1, 2**32 - 2, "OK"),
        (2**32, 2**32 - 1, 0, "UNSATISFIED_LOCKTIME"),
        (0, 0, 2**32 - 1, "UNSATISFIED_LOCKTIME"),
        (-1, 0, 0, "NEGATIVE_LOCKTIME"),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_checklocktimeverify_ignores_the_version(verdict, version, operand, locktime, sequence, expected):
    draft = Draft(version=version, locktime=locktime, sequence=sequence)
    assert verdict(draft.spend(Program(P2WSH, asm(operand, "CHECKLOCKTIMEVERIFY DROP 1")))) == expected


@pytest.mark.parametrize(
    ("operand", "version", "sequence", "expected"),
    [
        (9, 2, 9, "OK"),
        (10, 2, 9, "UNSATISFIED_LOCKTIME"),
        (9, 1, 9, "UNSATISFIED_LOCKTIME"),
        (1 << 31, 1, 9, "OK"),
        (9, 2**31, 9, "OK"),  # the version is unsigned
        (9, 2**32 - 1, 9, "OK"),
        (9, 2, 1 << 31 | 9, "UNSATISFIED_LOCKTIME"),
        (9, 2, 1 << 22 | 9, "UNSATISFIED_LOCKTIME"),
        (1 << 22, 2, 9, "UNSATISFIED_LOCKTIME"),
        (1 << 22 | 9, 2, 1 << 22 | 9, "OK"),
        (1 << 16 | 9, 2, 9, "OK"),
        (1 << 15, 2, 1 << 16 | 9, "UNSATISFIED_LOCKTIME"),
        (-1, 2, 9, "NEGATIVE_LOCKTIME"),
    ],
)
def test_checksequenceverify(verdict, operand, version, sequence, expected):
    draft = Draft(version=version, sequence=sequence)
    assert verdict(draft.spend(Program(P2WSH, asm(operand, "CHECKSEQUENCEVERIFY DROP 1")))) == expected
