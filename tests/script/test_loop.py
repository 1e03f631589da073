"""What the interpreter's loop leaves out for speed changes no outcome."""

import pytest

from script import flags, numbers
from script import opcodes as op
from script.curve import Verifier
from script.errors import ScriptError
from script.interpreter import run_script
from script.machine import LEGACY, TAPSCRIPT, Machine
from script.program import is_push_only, push, split
from tests.support.scripts import KEYS, P2WSH, Draft, Program, asm, der, outcome

# From Core's EvalScript, which counts the items before it looks at any
NEEDS = {
    1: "IF NOTIF VERIFY TOALTSTACK IFDUP DROP DUP SIZE 1ADD 1SUB NEGATE ABS NOT 0NOTEQUAL RIPEMD160 SHA1 "
    "SHA256 HASH160 HASH256 CHECKLOCKTIMEVERIFY CHECKSEQUENCEVERIFY",
    2: "2DROP 2DUP NIP OVER PICK ROLL SWAP TUCK EQUAL EQUALVERIFY ADD SUB BOOLAND BOOLOR NUMEQUAL MIN MAX "
    "NUMEQUALVERIFY NUMNOTEQUAL LESSTHAN GREATERTHAN LESSTHANOREQUAL GREATERTHANOREQUAL "
    "CHECKSIG CHECKSIGVERIFY",
    3: "3DUP ROT WITHIN",
    4: "2OVER 2SWAP",
    6: "2ROT",
}


def run(script, stack, dialect=TAPSCRIPT):
    m = Machine(flags.CONSENSUS | flags.MINIMALDATA)
    run_script(m, script, stack, dialect, "script")
    return m


@pytest.mark.parametrize("dialect", [LEGACY, TAPSCRIPT])
@pytest.mark.parametrize("item", [b"", b"\x01", b"\x00", b"no number"])
def test_too_few_items_is_the_first_error_and_leaves_the_stack_alone(dialect, item):
    for needed, names in NEEDS.items():
        for name in names.split():
            for depth in range(needed):
                stack = [item] * depth
                with pytest.raises(ScriptError) as caught:
                    run(asm(name), stack, dialect)
                assert (caught.value.code.name, stack) == ("INVALID_STACK_OPERATION", [item] * depth), name


def test_an_index_error_of_our_own_is_no_verdict():
    class Broken(Verifier):
        def ecdsa(self, sig, key, digest):
            raise IndexError

    hasher = Draft().spend(Program(P2WSH, asm("CHECKSIG"), [der(1, 1), KEYS[0].public])).hasher()
    with pytest.raises(IndexError):
        outcome(hasher, machine=Machine(flags.CONSENSUS, Broken()))


@pytest.mark.parametrize("moves", ["TOALTSTACK " * 3, "TOALTSTACK " * 3 + "FROMALTSTACK " * 2])
def test_the_two_stacks_share_one_limit(moves):
    run(asm(moves, "1"), [b""] * 999)
    with pytest.raises(ScriptError) as caught:
        run(asm(moves, "1 1"), [b""] * 999)
    assert caught.value.code.name == "STACK_SIZE"


@pytest.mark.parametrize(
    ("script", "position"),
    [
        (asm("CODESEPARATOR"), 0),
        (asm("CODESEPARATOR CODESEPARATOR"), 1),
        (asm(b"\xab", "CODESEPARATOR"), 1),
        (asm("0 IF CODESEPARATOR CODESEPARATOR ENDIF CODESEPARATOR 0 IF CODESEPARATOR ENDIF"), 5),
    ],
)
def test_a_separator_finds_its_position(script, position):
    assert run(script, []).codeseparator == position


def test_listed_numbers_are_what_strict_decoding_gives():
    assert all(numbers.decode_number(item, minimal=1) == n for item, n in numbers.NUMBER_OF.items())


@pytest.mark.parametrize("middle", [push(b"\x01"), push(bytes(75)), push(b"\x61" * 76), b"\x4e" + bytes(4)])
def test_runs_of_any_length_are_split_alike(middle):
    alone = [bytes([opcode]) for opcode in (0, op.OP_1NEGATE, op.OP_NOP, 0xFF)] * 15
    for length in range(len(alone)):
        instructions = [*alone[:length], middle, *alone[length:]]
        for truncated in (b"", middle[:-1]):
            assert split(b"".join(instructions) + truncated) == (instructions, truncated)


def test_only_opcodes_decide_whether_a_script_only_pushes():
    assert is_push_only(b"") and is_push_only(asm(b"\xff" * 96, 16))
    assert not is_push_only(asm(b"\xff" * 96, "NOP", 16))
