"""The opcodes for flow control, the stack, arithmetic, hashing and time locks.

The interpreter's table says how many items each needs. Nothing counts them beforehand: each opcode reaches
for its deepest item before it can change the stack or fail in another way, and the interpreter turns the
IndexError into Core's error.
"""

from collections.abc import Callable
from typing import Final

from script import flags
from script.errors import ScriptError, ScriptErrorCode
from script.flags import MINIMALDATA
from script.machine import LEGACY, SEGWIT_V0, TAPSCRIPT, Handler, Machine, Stack
from script.numbers import FALSE, ITEM_OF, NUMBER_OF, TRUE, decode_number, encode_number, is_true
from script.opcodes import OP_CODESEPARATOR
from script.transaction import (
    LOCKTIME_THRESHOLD,
    SEQUENCE_DISABLE,
    SEQUENCE_FINAL,
    SEQUENCE_IS_TIME,
    SEQUENCE_VALUE,
)

_CODESEPARATOR: Final = bytes([OP_CODESEPARATOR])


def require_items(stack: Stack, count: int) -> None:
    if len(stack) < count:
        raise ScriptError(ScriptErrorCode.INVALID_STACK_OPERATION)


# Flow control


def fail(code: ScriptErrorCode) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        raise ScriptError(code)

    return run


def then_verify(first: Handler, code: ScriptErrorCode) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        first(m, stack)
        if stack[-1] != TRUE:
            raise ScriptError(code)
        stack.pop()

    return run


def nop(m: Machine, stack: Stack) -> None:
    pass


def upgradable_nop(m: Machine, stack: Stack) -> None:
    if m.flags & flags.DISCOURAGE_UPGRADABLE_NOPS:
        raise ScriptError(ScriptErrorCode.DISCOURAGE_UPGRADABLE_NOPS)


def branch(taken_when: bytes) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        if m.skipped_ifs:
            m.skipped_ifs += 1
        else:
            condition = stack[-1]
            if condition and condition != TRUE:
                condition = _loose_condition(m, condition)
            stack.pop()
            if condition != taken_when:
                m.skipped_ifs = 1
        m.open_ifs += 1

    return run


def _loose_condition(m: Machine, item: bytes) -> bytes:
    if m.dialect == TAPSCRIPT:
        raise ScriptError(ScriptErrorCode.TAPSCRIPT_MINIMALIF)
    if m.dialect == SEGWIT_V0 and m.flags & flags.MINIMALIF:
        raise ScriptError(ScriptErrorCode.MINIMALIF)
    return TRUE if is_true(item) else FALSE


def else_(m: Machine, stack: Stack) -> None:
    if not m.open_ifs:
        raise ScriptError(ScriptErrorCode.UNBALANCED_CONDITIONAL)
    if m.skipped_ifs <= 1:  # deeper inside a skipped branch, both halves are skipped
        m.skipped_ifs = 1 - m.skipped_ifs


def endif(m: Machine, stack: Stack) -> None:
    if not m.open_ifs:
        raise ScriptError(ScriptErrorCode.UNBALANCED_CONDITIONAL)
    m.open_ifs -= 1
    if m.skipped_ifs:
        m.skipped_ifs -= 1


def verify(m: Machine, stack: Stack) -> None:
    if not is_true(stack[-1]):
        raise ScriptError(ScriptErrorCode.VERIFY)
    stack.pop()


def codeseparator(m: Machine, stack: Stack) -> None:
    if m.dialect == LEGACY and m.flags & flags.CONST_SCRIPTCODE:
        raise ScriptError(ScriptErrorCode.OP_CODESEPARATOR)
    # No branch hides a separator from this function, so this one is the next. That spares the loop a count.
    position = m.instructions.index(_CODESEPARATOR, m.past_separators)
    m.past_separators = position + 1
    if not m.skipped_ifs:
        m.codeseparator = position


# The stack. Depths count from the top, which is 1.


def copy_to_top(depth: int) -> Handler:
    index = -depth
    return lambda m, stack: stack.append(stack[index])


def move_to_top(depth: int) -> Handler:
    index = -depth
    return lambda m, stack: stack.append(stack.pop(index))


def copy_two_to_top(depth: int) -> Handler:
    first, second = -depth, 1 - depth
    return lambda m, stack: stack.extend((stack[first], stack[second]))


def move_two_to_top(depth: int) -> Handler:
    first, second = -depth, 1 - depth
    return lambda m, stack: stack.extend((stack.pop(first), stack.pop(second)))


def dup_three(m: Machine, stack: Stack) -> None:
    stack.extend((stack[-3], stack[-2], stack[-1]))


def drop(m: Machine, stack: Stack) -> None:
    stack.pop()


def drop_two(m: Machine, stack: Stack) -> None:
    del stack[-2], stack[-1]


def nip(m: Machine, stack: Stack) -> None:
    del stack[-2]


def to_altstack(m: Machine, stack: Stack) -> None:
    m.altstack.append(stack.pop())
    m.stack_room -= 1


def from_altstack(m: Machine, stack: Stack) -> None:
    if not m.altstack:
        raise ScriptError(ScriptErrorCode.INVALID_ALTSTACK_OPERATION)
    stack.append(m.altstack.pop())
    m.stack_room += 1


def ifdup(m: Machine, stack: Stack) -> None:
    if is_true(stack[-1]):
        stack.append(stack[-1])


def depth(m: Machine, stack: Stack) -> None:
    stack.append(encode_number(len(stack)))


def _pop_index(m: Machine, stack: Stack) -> int:
    below = len(stack) - 1
    if below < 1:
        raise ScriptError(ScriptErrorCode.INVALID_STACK_OPERATION)
    item = stack.pop()
    n = NUMBER_OF.get(item) or decode_number(item, m.flags & MINIMALDATA)
    if not 0 <= n < below:
        raise ScriptError(ScriptErrorCode.INVALID_STACK_OPERATION)
    return -1 - n


def pick(m: Machine, stack: Stack) -> None:
    stack.append(stack[_pop_index(m, stack)])


def roll(m: Machine, stack: Stack) -> None:
    stack.append(stack.pop(_pop_index(m, stack)))


def tuck(m: Machine, stack: Stack) -> None:
    stack[-2:] = stack[-1], stack[-2], stack[-1]


def size(m: Machine, stack: Stack) -> None:
    stack.append(encode_number(len(stack[-1])))


def equal(m: Machine, stack: Stack) -> None:
    stack.append(TRUE if stack.pop(-2) == stack.pop() else FALSE)


# Arithmetic and hashing. Operands have at most four bytes; results may have five.


def unary(function: Callable[[int], int]) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        a = stack[-1]
        result = function(NUMBER_OF.get(a) or decode_number(a, m.flags & MINIMALDATA))
        stack[-1] = ITEM_OF.get(result) or encode_number(result)

    return run


def binary(function: Callable[[int, int], int]) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        a, b = stack[-2], stack[-1]
        result = function(
            NUMBER_OF.get(a) or decode_number(a, m.flags & MINIMALDATA),
            NUMBER_OF.get(b) or decode_number(b, m.flags & MINIMALDATA),
        )
        stack.pop()
        stack[-1] = ITEM_OF.get(result) or encode_number(result)

    return run


def within(m: Machine, stack: Stack) -> None:
    minimal = m.flags & MINIMALDATA
    x = decode_number(stack[-3], minimal)
    low, high = decode_number(stack[-2], minimal), decode_number(stack[-1], minimal)
    stack[-3:] = [TRUE if low <= x < high else FALSE]


def digest(function: Callable[[bytes], bytes]) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        stack[-1] = function(stack[-1])

    return run


# Time locks


def _lock_operand(m: Machine, stack: Stack) -> int:
    require_items(stack, 1)
    lock = decode_number(stack[-1], m.flags & MINIMALDATA, max_size=5)
    if lock < 0:
        raise ScriptError(ScriptErrorCode.NEGATIVE_LOCKTIME)
    return lock


def checklocktimeverify(m: Machine, stack: Stack) -> None:
    """BIP65: the transaction's lock time is in force, of the operand's kind, and no earlier."""
    if not m.flags & flags.CHECKLOCKTIMEVERIFY:
        return
    lock, tx = _lock_operand(m, stack), m.hasher.tx
    same_kind = (lock < LOCKTIME_THRESHOLD) == (tx.locktime < LOCKTIME_THRESHOLD)
    if not same_kind or lock > tx.locktime or tx.sequences[m.index] == SEQUENCE_FINAL:
        raise ScriptError(ScriptErrorCode.UNSATISFIED_LOCKTIME)


def checksequenceverify(m: Machine, stack: Stack) -> None:
    """BIP112: the input's relative lock is in force, of the operand's kind, and no shorter."""
    if not m.flags & flags.CHECKSEQUENCEVERIFY:
        return
    lock, tx = _lock_operand(m, stack), m.hasher.tx
    if lock & SEQUENCE_DISABLE:
        return
    sequence = tx.sequences[m.index]
    in_force = tx.version >= 2 and not sequence & SEQUENCE_DISABLE
    same_kind = lock & SEQUENCE_IS_TIME == sequence & SEQUENCE_IS_TIME
    if not in_force or not same_kind or lock & SEQUENCE_VALUE > sequence & SEQUENCE_VALUE:
        raise ScriptError(ScriptErrorCode.UNSATISFIED_LOCKTIME)
