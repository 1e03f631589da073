"""Each script error, with the nearest case that passes. The kernel checks those under consensus flags."""

import pytest

from script import flags
from script.program import is_minimal_push, is_push_only, is_witness_program, push
from tests.support.scripts import BARE, KEYS, NATIVE, NESTED, P2SH, P2WSH, TAPSCRIPT, Draft, Program, asm, der

KEY, WRONG = KEYS[0], der(1, 1)
MULTISIG = asm(1, KEY.public, "1 CHECKMULTISIG NOT")


def bare(*parts, arguments=()):
    return Program(BARE, asm(*parts), arguments)


def false_check(sig, key=KEY.public, wrapper=BARE):
    return Program(wrapper, asm(key, "CHECKSIG NOT"), [sig])


def edited(program, script_sig=None, witness=None):
    draft = Draft().spend(program)
    if script_sig is not None:
        draft.tx.script_sigs[0] = script_sig
    if witness is not None:
        draft.tx.witnesses[0] = witness
    return draft


# error: (the flag that brings it, spends that meet it, spends that pass even so)
POLICY = {
    "MINIMALDATA": (
        flags.MINIMALDATA,
        [bare(f"0x01{n:02x}") for n in (1, 16, 0x81)] + [bare("0x4c0111"), bare("0x4d4c00" + "01" * 76)],
        [bare("0x0111"), bare("0x0100 DROP 1"), bare("0 IF 0x0101 ENDIF 1"), bare(b"\x01" * 76)],
    ),
    "SCRIPTNUM": (
        flags.MINIMALDATA,
        [bare(item, "NOT DROP 1") for item in (b"\x00", b"\x80", b"\x01\x00", b"\x01\x80")],
        [bare(item, "NOT DROP 1") for item in (b"", b"\x80\x00", b"\xff\x80")],
    ),
    "DISCOURAGE_UPGRADABLE_NOPS": (flags.DISCOURAGE_UPGRADABLE_NOPS, [bare("1 NOP1")], [bare("1 NOP")]),
    "MINIMALIF": (
        flags.MINIMALIF,
        [Program(P2WSH, asm("2 IF 1 ENDIF"))],
        [bare("2 IF 1 ENDIF"), Program(P2WSH, asm("1 IF 1 ENDIF"))],
    ),
    "OP_CODESEPARATOR": (
        flags.CONST_SCRIPTCODE,
        [bare("0 IF CODESEPARATOR ENDIF 1")],
        [Program(P2WSH, asm("CODESEPARATOR 1"))],
    ),
    "SIG_FINDANDDELETE": (
        flags.CONST_SCRIPTCODE,
        [bare(WRONG, KEY.public, "CHECKSIG NOT")],
        [false_check(WRONG), Program(P2WSH, asm(WRONG, KEY.public, "CHECKSIG NOT"))],
    ),
    "NULLFAIL": (
        flags.NULLFAIL,
        [false_check(WRONG), Program(BARE, MULTISIG, [b"", WRONG])],
        [false_check(b""), Program(BARE, MULTISIG, [b"", b""])],
    ),
    "SIG_HASHTYPE": (
        flags.STRICTENC,
        [false_check(der(1, 1, hash_type)) for hash_type in (0, 4, 0x41, 0x80, 0x84)],
        [false_check(der(1, 1, hash_type)) for hash_type in (1, 2, 3, 0x81, 0x83)],
    ),
    "PUBKEYTYPE": (
        flags.STRICTENC,
        [false_check(b"", key) for key in (KEY.hybrid, KEY.xonly, b"")],
        [false_check(b"", key) for key in (KEY.public, KEY.uncompressed)],
    ),
    "WITNESS_PUBKEYTYPE": (
        flags.WITNESS_PUBKEYTYPE,
        [false_check(b"", KEY.uncompressed, P2WSH)],
        [false_check(b"", KEY.public, P2WSH), false_check(b"", KEY.uncompressed)],
    ),
    "SIG_PUSHONLY": (flags.SIGPUSHONLY, [edited(bare(1), asm("NOP"))], [edited(bare(1), asm(16))]),
    "CLEANSTACK": (
        flags.CLEANSTACK,
        [bare(1, 1), Program(P2SH, asm(1, 1))],
        [bare(1), Program(P2SH, asm(1))],
    ),
    "DISCOURAGE_UPGRADABLE_WITNESS_PROGRAM": (
        flags.DISCOURAGE_UPGRADABLE_WITNESS_PROGRAM,
        [
            Program(NATIVE, asm(2, b"\x4e\x73")),
            Program(NATIVE, asm(1, b"ab")),
            Program(NESTED, asm(1, b"\x4e\x73")),
        ],
        [Program(NATIVE, asm(1, b"\x4e\x73"))],
    ),
}


@pytest.mark.parametrize("error", POLICY)
def test_a_policy_flag_refuses_just_this(verdict, error):
    flag, refused, passed = POLICY[error]
    assert {verdict(spend) for spend in (*refused, *passed)} == {"OK"}
    assert [verdict(spend, chosen=flags.CONSENSUS | flag) for spend in refused] == [error] * len(refused)
    assert [verdict(spend, chosen=flags.CONSENSUS | flag) for spend in passed] == ["OK"] * len(passed)


CONSENSUS = {
    "OK": [
        *(
            bare(text)
            for text in ("0 0 1 WITHIN", "1 1 2 WITHIN", "2 1 2 WITHIN NOT", "1 0 PICK", "1 0 1 ROLL")
        ),
        *(bare(text) for text in ("0 IF 0 ELSE 1 ENDIF", "0x04ffffff7f 1ADD", "0 CHECKLOCKTIMEVERIFY 1")),
        *(bare(text) for text in ("0 0 0 CHECKMULTISIG", "0x4e0100000007 7 EQUAL", "0x4e00000000 NOT")),
        bare("0 0", "1 " * 20, "20 CHECKMULTISIG"),
        bare("NOP " * 180, "0 0", "1 " * 20, "20 CHECKMULTISIG"),
        bare("16 DROP", "NOP " * 200, "1"),
    ],
    "EVAL_FALSE": [bare(0), bare(), Program(P2SH, asm(0)), Program(P2WSH, asm(0))],
    "VERIFY": [bare("0 VERIFY 1")],
    "EQUALVERIFY": [bare("1 2 EQUALVERIFY 1")],
    "OP_RETURN": [bare("1 RETURN")],
    "SCRIPTNUM": [bare("0x050000000001 1ADD")],
    "BAD_OPCODE": [bare("1 0x02ff"), bare("0 0 1 CHECKSIGADD 1"), Program(TAPSCRIPT, asm("0 VERIFY 0x02ff"))],
    "UNBALANCED_CONDITIONAL": [bare("1 1 IF"), bare("1 ELSE"), bare("1 ENDIF 1 IF")],
    "INVALID_STACK_OPERATION": [
        *(bare(text) for text in ("IF ENDIF 1", "DROP 1", "1 1 PICK", "1 -1 ROLL", "CHECKLOCKTIMEVERIFY")),
        bare("0 0 CHECKMULTISIG"),
    ],
    "INVALID_ALTSTACK_OPERATION": [bare("1 FROMALTSTACK")],
    "NEGATIVE_LOCKTIME": [bare("-1 CHECKLOCKTIMEVERIFY"), bare("-1 CHECKSEQUENCEVERIFY")],
    "PUBKEY_COUNT": [bare("0 0", "1 " * 21, "21 CHECKMULTISIG"), bare("0 0 0 -1 CHECKMULTISIG")],
    "SIG_COUNT": [bare("0 0 1 0 CHECKMULTISIG"), bare("0 0 -1 0 CHECKMULTISIG")],
    "OP_COUNT": [bare("NOP " * 181, "0 0", "1 " * 20, "20 CHECKMULTISIG")],
    "SIG_NULLDUMMY": [bare("1 0 0 CHECKMULTISIG")],
    "SIG_PUSHONLY": [edited(Program(P2SH, asm(1)), asm("NOP", asm(1)))],
    "CLEANSTACK": [Program(P2WSH, asm(1, 1)), Program(P2WSH, b"")],
    "WITNESS_UNEXPECTED": [edited(bare(1), witness=[b""]), edited(Program(P2SH, asm(1)), witness=[b""])],
    "WITNESS_MALLEATED": [edited(Program(P2WSH, asm(1)), asm(0))],
    "WITNESS_MALLEATED_P2SH": [edited(Program(NESTED, asm(2, b"ab")), asm(0, asm(2, b"ab")))],
    "WITNESS_PROGRAM_MISMATCH": [Program(NATIVE, asm(0, b"\x01" * 20), [b""] * count) for count in (1, 3)],
    "WITNESS_PROGRAM_WITNESS_EMPTY": [Program(NATIVE, asm(version, b"\x01" * 32)) for version in (0, 1)],
}


@pytest.mark.parametrize("error", CONSENSUS)
def test_consensus_refuses_just_this(verdict, error):
    assert [verdict(spend) for spend in CONSENSUS[error]] == [error] * len(CONSENSUS[error])


def test_without_their_flags_p2sh_and_witness_programs_are_plain_scripts(verdict):
    assert verdict(Program(P2SH, asm(0)), chosen=0) == "OK"
    for wrapper in (NATIVE, NESTED):
        assert verdict(Program(wrapper, asm(0, b"\x01" * 32), [b"junk"]), chosen=flags.P2SH) == "OK"


def test_what_can_be_read_off_a_script():
    assert is_push_only(asm(16)) and not is_push_only(asm("NOP")) and not is_push_only(b"\x01")
    assert [is_witness_program(asm(n, b"ab")) for n in (-1, 0, 1, 16)] == [False, True, True, True]
    assert all(is_minimal_push(push(bytes(size))) for size in (0, 75, 76, 255, 256))
