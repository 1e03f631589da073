"""Where other interpreters have gone wrong, signatures aside."""

import hashlib

import pytest

from script import flags, hashes
from script.program import count_sigops
from tests.support.scripts import BARE, NESTED_P2WSH, P2SH, P2WSH, TAPSCRIPT, WRAPPERS, Draft, Program, asm

DISABLED = ["CAT", "SUBSTR", "LEFT", "RIGHT", "INVERT", "AND", "OR", "XOR"]
DISABLED += ["2MUL", "2DIV", "MUL", "DIV", "MOD", "LSHIFT", "RSHIFT"]
# What each does to the items it needs, with the top last
STACK_EFFECTS = {
    "2DROP": ("ab", ""),
    "2DUP": ("ab", "abab"),
    "3DUP": ("abc", "abcabc"),
    "2OVER": ("abcd", "abcdab"),
    "2ROT": ("abcdef", "cdefab"),
    "2SWAP": ("abcd", "cdab"),
    "IFDUP": ("a", "aa"),
    "DROP": ("a", ""),
    "DUP": ("a", "aa"),
    "NIP": ("ab", "b"),
    "OVER": ("ab", "aba"),
    "ROT": ("abc", "bca"),
    "SWAP": ("ab", "ba"),
    "TUCK": ("ab", "bab"),
    "TOALTSTACK": ("a", ""),
    "0 PICK": ("a", "aa"),
    "2 PICK": ("abc", "abca"),
    "0 ROLL": ("a", "a"),
    "2 ROLL": ("abc", "bca"),
}


@pytest.mark.parametrize("opcode", STACK_EFFECTS)
def test_stack_opcodes_at_every_depth(verdict, opcode):
    before, after = STACK_EFFECTS[opcode]
    for depth in range(len(before)):
        assert verdict(Program(BARE, asm(opcode, 1), [b"x"] * depth)) == "INVALID_STACK_OPERATION"
    for below in ("", "x", "xy"):
        tests = [asm(item.encode(), "EQUALVERIFY") for item in reversed(below + after)]
        script = asm(opcode) + b"".join(tests) + asm(1)
        assert verdict(Program(P2WSH, script, [item.encode() for item in below + before])) == "OK"


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_no_opcode_crashes_on_a_short_stack(verdict, wrapper):
    """An IndexError is no rejection: it would pass through `verdict`, which also asks the kernel."""
    outcomes = {
        verdict(Program(wrapper, bytes([opcode]), [b"\x01"] * depth))
        for opcode in range(256)
        for depth in range(4)
    }
    assert {"OK", "INVALID_STACK_OPERATION", "BAD_OPCODE"} <= outcomes


@pytest.mark.parametrize(
    "text", ["0 0 CHECKSIG", "0 0 1 0 1 CHECKMULTISIG", "5 0 1 WITHIN", "1 2 EQUAL", "1 NOT"]
)
def test_false_is_the_empty_item(verdict, text):
    assert verdict(Program(BARE, asm(text, "SIZE NOT"))) == "OK"


@pytest.mark.parametrize("zero", ["", "00", "80", "0080", "0000", "000000000080"])
def test_every_zero_is_false(verdict, zero):
    item = [bytes.fromhex(zero)]
    assert verdict(Program(BARE, b"", item)) == "EVAL_FALSE"
    assert verdict(Program(P2WSH, b"", item)) == "EVAL_FALSE"
    assert verdict(Program(BARE, asm("VERIFY 1"), item)) == "VERIFY"
    assert verdict(Program(BARE, asm("IFDUP DEPTH 1 EQUAL"), item)) == "OK"
    assert verdict(Program(BARE, asm("IF 0 ELSE 1 ENDIF"), item)) == "OK"


@pytest.mark.parametrize("item", ["8000", "8080", "0001", "008000"])
def test_a_sign_bit_elsewhere_is_true(verdict, item):
    assert verdict(Program(BARE, b"", [bytes.fromhex(item)])) == "OK"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 ELSE RETURN", "UNBALANCED_CONDITIONAL"),
        ("1 ENDIF 1 IF", "UNBALANCED_CONDITIONAL"),
        ("1 1 IF", "UNBALANCED_CONDITIONAL"),
        ("0 IF 1 IF ELSE RETURN ENDIF ELSE 1 ELSE RETURN ELSE ENDIF", "OK"),
        ("0 0 -1 CHECKMULTISIG", "PUBKEY_COUNT"),
        ("0 -1 0 CHECKMULTISIG", "SIG_COUNT"),
        ("0 0 CHECKMULTISIG NOT", "INVALID_STACK_OPERATION"),
        ("0 CHECKSIG NOT", "INVALID_STACK_OPERATION"),
        ("1 0 0 CHECKMULTISIG", "SIG_NULLDUMMY"),
        ("1 1 -1 PICK", "INVALID_STACK_OPERATION"),
        ("1 1 -1 ROLL", "INVALID_STACK_OPERATION"),
        ("0 IF VERIF ENDIF 1", "BAD_OPCODE"),
        ("0 IF VERNOTIF ENDIF 1", "BAD_OPCODE"),
        ("0 IF VER RESERVED RESERVED1 RETURN CHECKSIGADD 0xbb 0xff ENDIF 1", "OK"),
        ("1 0xbb", "BAD_OPCODE"),
        ("0 0 0 CHECKSIGADD", "BAD_OPCODE"),
        ("1 0 IF 0x4c", "BAD_OPCODE"),
        ("2147483647 DUP ADD 4294967294 EQUAL", "OK"),  # a result may have five bytes
        ("2147483647 DUP ADD 1SUB", "SCRIPTNUM"),  # but is then no operand
        ("-2147483647 1SUB 0x05 0x0000008080 EQUAL", "OK"),
        ("0x04 0x01000000 1 NUMEQUAL", "OK"),
        *[(f"0 IF {name} ENDIF 1", "DISABLED_OPCODE") for name in DISABLED],
    ],
)
def test_outcome(verdict, text, expected):
    assert verdict(Program(BARE, asm(text))) == expected


def test_scripts_share_the_stack_but_no_branch_or_altstack(verdict):
    draft = Draft().spend(Program(BARE, asm("FROMALTSTACK")))
    draft.tx.script_sigs[0] = asm("1 TOALTSTACK")
    assert verdict(draft) == "INVALID_ALTSTACK_OPERATION"
    draft.scripts[0], draft.tx.script_sigs[0] = asm("ENDIF 1"), asm("1 IF")
    assert verdict(draft) == "UNBALANCED_CONDITIONAL"


@pytest.mark.parametrize(
    ("wrapper", "edit", "expected"),
    [
        (NESTED_P2WSH, lambda script_sig: script_sig, "OK"),
        (NESTED_P2WSH, lambda script_sig: b"\x4c" + script_sig, "WITNESS_MALLEATED_P2SH"),
        (NESTED_P2WSH, lambda script_sig: b"\x00" + script_sig, "WITNESS_MALLEATED_P2SH"),
        (P2WSH, lambda script_sig: b"\x00", "WITNESS_MALLEATED"),
        (P2SH, lambda script_sig: asm("NOP") + script_sig, "SIG_PUSHONLY"),
        (P2SH, lambda script_sig: b"\x00\x4c" + script_sig, "OK"),
    ],
)
def test_what_an_input_script_may_hold(verdict, wrapper, edit, expected):
    draft = Draft().spend(Program(wrapper, asm(1)))
    draft.tx.script_sigs[0] = edit(draft.tx.script_sigs[0])
    assert verdict(draft) == expected


def test_a_witness_script_must_be_the_one_committed_to_and_leave_one_item(verdict):
    draft = Draft().spend(Program(P2WSH, asm(1)))
    draft.tx.witnesses[0] = [asm(2)]
    assert verdict(draft) == "WITNESS_PROGRAM_MISMATCH"
    assert verdict(Program(P2WSH, asm("1 1"))) == "CLEANSTACK"


@pytest.mark.parametrize(
    ("flag", "program"),
    [
        ("MINIMALDATA", Program(BARE, asm("0x4c01 0x07"))),
        ("MINIMALIF", Program(P2WSH, asm("2 IF 1 ENDIF"))),
        ("DISCOURAGE_UPGRADABLE_PUBKEYTYPE", Program(TAPSCRIPT, asm("1 1 CHECKSIG"))),
        ("CLEANSTACK", Program(BARE, asm("1 1"))),
        ("DISCOURAGE_UPGRADABLE_NOPS", Program(BARE, asm("1 NOP10"))),
        ("CONST_SCRIPTCODE", Program(BARE, asm("1 0 IF CODESEPARATOR ENDIF"))),
        ("STRICTENC", Program(BARE, asm("0 0 CHECKSIG NOT"))),
        ("NULLFAIL", Program(BARE, asm("0x09 0x300602010102010101 0 CHECKSIG NOT"))),
    ],
)
def test_policy_does_not_bind_blocks(verdict, flag, program):
    assert verdict(program) == "OK"
    assert verdict(program, chosen=flags.CONSENSUS | flags.BY_NAME[flag]) != "OK"


def test_sigop_counting_stops_at_a_truncated_push_and_keeps_its_total():
    script = asm("CHECKSIG 3 CHECKMULTISIG 0 CHECKMULTISIGVERIFY 0x01ac 0x05 CHECKSIG")
    assert (count_sigops(script), count_sigops(script, accurate=True)) == (41, 24)


def test_sigops_count_alike_with_and_without_a_push():
    for opcode in range(256):
        script = bytes([opcode, 0xAC, 0xAD, 0xAD, 0xAE, 0xAF, 0xAF, 0xAB, 0xB0])
        assert count_sigops(script) == count_sigops(b"\x01\xac" + script)
    assert count_sigops(script) == 63


def test_ripemd160_does_without_openssl(monkeypatch):
    def refuse(name):
        raise ValueError(f"unsupported hash type {name}")

    monkeypatch.setattr(hashlib, "new", refuse)
    assert hashes.find_ripemd160()(b"abc").hex() == "8eb208f7e05d987a9b044a8e98c6b087f15a0bfc"
