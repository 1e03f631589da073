"""For each script limit, a program that exceeds it by `over`, and so is valid while that is 0 or less.

The numbers are spelled out, so that a change to the interpreter's own constants shows.
"""

from script.transaction import serialize_witness
from tests.support.scripts import BARE, NESTED_P2WSH, P2SH, P2WSH, TAPSCRIPT, WRAPPERS, Program, asm

_BEFORE_TAPROOT = (BARE, P2SH, P2WSH, NESTED_P2WSH)
_ROOMY = (BARE, P2WSH, NESTED_P2WSH, TAPSCRIPT)  # a redeem script is itself a push of 520 bytes at most
_WITNESS_V0 = (P2WSH, NESTED_P2WSH)

LIMITS = []  # (function, wrapper, the error past the limit)


def limit(error, wrappers):
    def register(function):
        LIMITS.extend((function, wrapper, error) for wrapper in wrappers)
        return function

    return register


@limit("SCRIPT_SIZE", (BARE, *_WITNESS_V0))
def script_size(wrapper, over):
    return Program(wrapper, asm(bytes(496), "DROP") * 19 + asm(bytes(495 + over), "DROP 1"))


@limit("PUSH_SIZE", (P2SH,))
def redeem_script_size(wrapper, over):
    return Program(wrapper, asm(bytes(515 + over), "DROP 1"))


@limit("PUSH_SIZE", _ROOMY)
def push_size(wrapper, over):
    return Program(wrapper, asm(bytes(520 + over), "DROP 1"))


@limit("PUSH_SIZE", _ROOMY)
def skipped_push_size(wrapper, over):
    return Program(wrapper, asm("0 IF", bytes(520 + over), "ENDIF 1"))


@limit("PUSH_SIZE", WRAPPERS)
def argument_size(wrapper, over):
    return Program(wrapper, asm("DROP 1"), [bytes(520 + over)])


@limit("OP_COUNT", _BEFORE_TAPROOT)
def operations(wrapper, over):
    return Program(wrapper, asm("NOP") * (201 + over) + asm(16))


@limit("OP_COUNT", _BEFORE_TAPROOT)
def skipped_operations(wrapper, over):
    return Program(wrapper, asm("0 IF RESERVED") + asm("NOP") * (199 + over) + asm("ENDIF 1"))


@limit("OP_COUNT", _BEFORE_TAPROOT)
def operations_with_multisig_keys(wrapper, over):
    return Program(wrapper, asm("NOP") * (180 + over) + asm(0) * 22 + asm("20 CHECKMULTISIG"))


@limit("PUBKEY_COUNT", _BEFORE_TAPROOT)
def multisig_keys(wrapper, over):
    return Program(wrapper, asm(0) * (22 + over) + asm(20 + over, "CHECKMULTISIG"))


@limit("SIG_COUNT", _BEFORE_TAPROOT)
def multisig_signatures(wrapper, over):
    return Program(wrapper, asm(0) * (4 + over) + asm(3 + over, "0 0 0 3 CHECKMULTISIG NOT"))


@limit("STACK_SIZE", (BARE, P2SH))
def stack_items(wrapper, over):
    return Program(wrapper, asm(1) * (300 + over), [b""] * 700)


@limit("STACK_SIZE", (BARE, P2SH))
def stack_and_altstack_items(wrapper, over):
    return Program(wrapper, asm("TOALTSTACK") * 9 + asm(1) * (10 + over), [b""] * 990)


@limit("STACK_SIZE", (TAPSCRIPT,))
def tapscript_stack_items(wrapper, over):
    return Program(wrapper, asm("1 TOALTSTACK 1") + asm("DUP") * (998 + over) + asm("DROP") * (998 + over))


@limit("STACK_SIZE", (TAPSCRIPT,))
def tapscript_arguments(wrapper, over):
    return Program(wrapper, asm("DROP") * (999 + over), [b"\x01"] * (1000 + over))


@limit("SCRIPTNUM", WRAPPERS)
def operand_size(wrapper, over):
    return Program(wrapper, asm(b"\x01" * (4 + over), "1ADD"))


@limit("SCRIPTNUM", WRAPPERS)
def locktime_operand_size(wrapper, over):
    return Program(wrapper, asm(bytes(5 + over), "CHECKLOCKTIMEVERIFY DROP 1"))


@limit("SCRIPTNUM", WRAPPERS)
def sequence_operand_size(wrapper, over):
    return Program(wrapper, asm(bytes(5 + over), "CHECKSEQUENCEVERIFY DROP 1"))


@limit("TAPROOT_WRONG_CONTROL_SIZE", (TAPSCRIPT,))
def tree_depth(wrapper, over):
    return Program(wrapper, asm(1), path=bytes(32) * (128 + over))


@limit("TAPSCRIPT_VALIDATION_WEIGHT", (TAPSCRIPT,))
def signature_budget(wrapper, over):
    """Five signatures cost 250, and 50 are free, so the annex pads the witness to 200 bytes."""
    program = Program(wrapper, asm("1", "2DUP CHECKSIGVERIFY " * 4, "CHECKSIG"), [b"x"], annex=b"\x50")
    missing = 200 - over - len(serialize_witness(program.wrapped()[2]))
    return program._replace(annex=b"\x50" + bytes(missing))
