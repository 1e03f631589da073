"""The table of opcodes and the loop that runs a script: Core's EvalScript."""

import operator
from typing import Final

from script import hashes, signatures
from script import opcodes as op
from script import operations as do
from script.errors import ScriptError, ScriptErrorCode
from script.flags import MINIMALDATA
from script.machine import MAX_ITEM_SIZE, MAX_OPS, MAX_STACK_SIZE, TAPSCRIPT, Handler, Machine, Stack
from script.numbers import FALSE, TRUE, encode_number
from script.opcodes import OP_16, OP_PUSHDATA1, OP_PUSHDATA4, OP_RESERVED
from script.program import DATA_OFFSET, MAX_SCRIPT_SIZE, is_minimal_push, split
from script.sighash import NO_CODESEPARATOR

_DISABLED: Final = [
    *(op.OP_CAT, op.OP_SUBSTR, op.OP_LEFT, op.OP_RIGHT, op.OP_INVERT, op.OP_AND, op.OP_OR, op.OP_XOR),
    *(op.OP_2MUL, op.OP_2DIV, op.OP_MUL, op.OP_DIV, op.OP_MOD, op.OP_LSHIFT, op.OP_RSHIFT),
]
# These act inside a skipped branch too. The range takes in VERIF and VERNOTIF, which therefore always fail.
_NEVER_SKIPPED: Final = frozenset([*range(op.OP_IF, op.OP_ENDIF + 1), op.OP_CODESEPARATOR, *_DISABLED])

# What OP_1NEGATE and OP_1 to OP_16 push
_CONSTANTS: Final = {OP_RESERVED + n: encode_number(n) for n in (-1, *range(1, 17))}

# opcode: (stack items needed, what it does). An opcode that must test something else first counts for itself.
_OPERATIONS: Final[dict[int, tuple[int, Handler]]] = {
    **dict.fromkeys(_DISABLED, (0, do.fail(ScriptErrorCode.DISABLED_OPCODE))),
    **dict.fromkeys([op.OP_NOP1, *range(op.OP_NOP4, op.OP_NOP10 + 1)], (0, do.upgradable_nop)),
    op.OP_NOP: (0, do.nop),
    op.OP_IF: (1, do.branch(taken_when=TRUE)),
    op.OP_NOTIF: (1, do.branch(taken_when=FALSE)),
    op.OP_ELSE: (0, do.else_),
    op.OP_ENDIF: (0, do.endif),
    op.OP_VERIFY: (1, do.verify),
    op.OP_RETURN: (0, do.fail(ScriptErrorCode.OP_RETURN)),
    op.OP_TOALTSTACK: (1, do.to_altstack),
    op.OP_FROMALTSTACK: (0, do.from_altstack),
    op.OP_2DROP: (2, do.drop_two),
    op.OP_2DUP: (2, do.copy_two_to_top(depth=2)),
    op.OP_3DUP: (3, do.dup_three),
    op.OP_2OVER: (4, do.copy_two_to_top(depth=4)),
    op.OP_2ROT: (6, do.move_two_to_top(depth=6)),
    op.OP_2SWAP: (4, do.move_two_to_top(depth=4)),
    op.OP_IFDUP: (1, do.ifdup),
    op.OP_DEPTH: (0, do.depth),
    op.OP_DROP: (1, do.drop),
    op.OP_DUP: (1, do.copy_to_top(depth=1)),
    op.OP_NIP: (2, do.nip),
    op.OP_OVER: (2, do.copy_to_top(depth=2)),
    op.OP_PICK: (2, do.pick),
    op.OP_ROLL: (2, do.roll),
    op.OP_ROT: (3, do.move_to_top(depth=3)),
    op.OP_SWAP: (2, do.move_to_top(depth=2)),
    op.OP_TUCK: (2, do.tuck),
    op.OP_SIZE: (1, do.size),
    op.OP_EQUAL: (2, do.equal),
    op.OP_EQUALVERIFY: (2, do.then_verify(do.equal, ScriptErrorCode.EQUALVERIFY)),
    op.OP_1ADD: (1, do.unary(lambda a: a + 1)),
    op.OP_1SUB: (1, do.unary(lambda a: a - 1)),
    op.OP_NEGATE: (1, do.unary(operator.neg)),
    op.OP_ABS: (1, do.unary(abs)),
    op.OP_NOT: (1, do.unary(lambda a: a == 0)),
    op.OP_0NOTEQUAL: (1, do.unary(lambda a: a != 0)),
    op.OP_ADD: (2, do.binary(operator.add)),
    op.OP_SUB: (2, do.binary(operator.sub)),
    op.OP_BOOLAND: (2, do.binary(lambda a, b: a != 0 and b != 0)),
    op.OP_BOOLOR: (2, do.binary(lambda a, b: a != 0 or b != 0)),
    op.OP_NUMEQUAL: (2, do.binary(operator.eq)),
    op.OP_NUMEQUALVERIFY: (2, do.then_verify(do.binary(operator.eq), ScriptErrorCode.NUMEQUALVERIFY)),
    op.OP_NUMNOTEQUAL: (2, do.binary(operator.ne)),
    op.OP_LESSTHAN: (2, do.binary(operator.lt)),
    op.OP_GREATERTHAN: (2, do.binary(operator.gt)),
    op.OP_LESSTHANOREQUAL: (2, do.binary(operator.le)),
    op.OP_GREATERTHANOREQUAL: (2, do.binary(operator.ge)),
    op.OP_MIN: (2, do.binary(min)),
    op.OP_MAX: (2, do.binary(max)),
    op.OP_WITHIN: (3, do.within),
    op.OP_RIPEMD160: (1, do.digest(hashes.ripemd160)),
    op.OP_SHA1: (1, do.digest(hashes.sha1)),
    op.OP_SHA256: (1, do.digest(hashes.sha256)),
    op.OP_HASH160: (1, do.digest(hashes.hash160)),
    op.OP_HASH256: (1, do.digest(hashes.hash256)),
    op.OP_CODESEPARATOR: (0, do.codeseparator),
    op.OP_CHECKSIG: (2, signatures.checksig),
    op.OP_CHECKSIGVERIFY: (2, do.then_verify(signatures.checksig, ScriptErrorCode.CHECKSIGVERIFY)),
    op.OP_CHECKMULTISIG: (0, signatures.checkmultisig),
    op.OP_CHECKMULTISIGVERIFY: (
        0,
        do.then_verify(signatures.checkmultisig, ScriptErrorCode.CHECKMULTISIGVERIFY),
    ),
    op.OP_CHECKLOCKTIMEVERIFY: (0, do.checklocktimeverify),
    op.OP_CHECKSEQUENCEVERIFY: (0, do.checksequenceverify),
    op.OP_CHECKSIGADD: (0, signatures.checksigadd),
}
_UNKNOWN: Final = (0, do.fail(ScriptErrorCode.BAD_OPCODE))
_ITEMS_NEEDED: Final = [_OPERATIONS.get(opcode, _UNKNOWN)[0] for opcode in range(256)]
_HANDLERS: Final = [_OPERATIONS.get(opcode, _UNKNOWN)[1] for opcode in range(256)]


def run_script(m: Machine, script: bytes, stack: Stack, dialect: str, role: str) -> None:
    """Run a legacy or segwit v0 script on `stack`, in place. `role` names it in a trace."""
    if len(script) > MAX_SCRIPT_SIZE:
        raise ScriptError(ScriptErrorCode.SCRIPT_SIZE)
    instructions, truncated = split(script)
    run_instructions(m, instructions, truncated, stack, dialect, role)


def run_instructions(
    m: Machine, instructions: list[bytes], truncated: bytes, stack: Stack, dialect: str, role: str
) -> None:
    m.instructions = instructions
    m.truncated = truncated
    m.dialect = dialect
    m.stack = stack
    m.altstack = []
    m.stack_room = MAX_STACK_SIZE
    m.ops_left = MAX_OPS
    m.open_ifs = m.skipped_ifs = m.past_separators = 0
    m.codeseparator = NO_CODESEPARATOR
    m.script_code = None
    counts_ops, minimal = dialect != TAPSCRIPT, m.flags & MINIMALDATA != 0

    for instruction in instructions if m.tracer is None else m.tracer(m, role):
        opcode = instruction[0]
        if opcode > OP_16:
            if counts_ops:
                m.ops_left -= 1
                if m.ops_left < 0:
                    raise ScriptError(ScriptErrorCode.OP_COUNT)
            if m.skipped_ifs and opcode not in _NEVER_SKIPPED:
                continue
            try:
                _HANDLERS[opcode](m, stack)
            except IndexError:
                if len(stack) >= _ITEMS_NEEDED[opcode]:
                    raise  # a fault of ours must never become a verdict
                raise ScriptError(ScriptErrorCode.INVALID_STACK_OPERATION) from None
        elif opcode <= OP_PUSHDATA4:
            if opcode > OP_PUSHDATA1 and len(instruction) - DATA_OFFSET[opcode] > MAX_ITEM_SIZE:
                raise ScriptError(ScriptErrorCode.PUSH_SIZE)
            if m.skipped_ifs:
                continue
            if minimal and not is_minimal_push(instruction):
                raise ScriptError(ScriptErrorCode.MINIMALDATA)
            stack.append(instruction[DATA_OFFSET[opcode] :])
        elif not m.skipped_ifs:
            if opcode == OP_RESERVED:
                raise ScriptError(ScriptErrorCode.BAD_OPCODE)
            stack.append(_CONSTANTS[opcode])
        if len(stack) > m.stack_room:
            raise ScriptError(ScriptErrorCode.STACK_SIZE)

    if truncated:
        raise ScriptError(ScriptErrorCode.BAD_OPCODE)
    if m.open_ifs:
        raise ScriptError(ScriptErrorCode.UNBALANCED_CONDITIONAL)
