"""The opcodes for flow control, the stack, arithmetic, hashing and time locks.

The interpreter's table says how many items each needs, and checks that before calling it.
"""

from collections.abc import Callable

from script import flags
from script.errors import ScriptError, ScriptErrorCode
from script.flags import MINIMALDATA
from script.machine import LEGACY, SEGWIT_V0, TAPSCRIPT, Handler, Machine, Stack
from script.numbers import FALSE, TRUE, decode_number, encode_number, is_true
from script.transaction import (
    LOCKTIME_THRESHOLD,
    SEQUENCE_DISABLE,
    SEQUENCE_FINAL,
    SEQUENCE_IS_TIME,
    SEQUENCE_VALUE,
)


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


def branch(taken_when: bool) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        if m.skipped_ifs or _pop_condition(m, stack) != taken_when:
            m.skipped_ifs += 1
        m.open_ifs += 1

    return run


def _pop_condition(m: Machine, stack: Stack) -> bool:
    if not stack:
        raise ScriptError(ScriptErrorCode.INVALID_STACK_OPERATION)
    if not stack[-1] or stack[-1] == TRUE:
        return stack.pop() == TRUE
    if m.dialect == TAPSCRIPT:
        raise ScriptError(ScriptErrorCode.TAPSCRIPT_MINIMALIF)
    if m.dialect == SEGWIT_V0 and m.flags & flags.MINIMALIF:
        raise ScriptError(ScriptErrorCode.MINIMALIF)
    return is_true(stack.pop())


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
    if not m.skipped_ifs:
        m.codeseparator = m.position


# The stack. Depths count from the top, which is 1.


def constant(n: int) -> Handler:
    item = encode_number(n)
    return lambda m, stack: stack.append(item)


def copy_to_top(depth: int, count: int) -> Handler:
    items = slice(-depth, count - depth or None)
    return lambda m, stack: stack.extend(stack[items])


def move_to_top(depth: int, count: int) -> Handler:
    items = slice(-depth, count - depth)

    def run(m: Machine, stack: Stack) -> None:
        moved = stack[items]
        del stack[items]
        stack += moved

    return run


def remove(depth: int, count: int) -> Handler:
    items = slice(-depth, count - depth or None)

    def run(m: Machine, stack: Stack) -> None:
        del stack[items]

    return run


def drop(m: Machine, stack: Stack) -> None:
    stack.pop()


def dup(m: Machine, stack: Stack) -> None:
    stack.append(stack[-1])


def to_altstack(m: Machine, stack: Stack) -> None:
    m.altstack.append(stack.pop())


def from_altstack(m: Machine, stack: Stack) -> None:
    if not m.altstack:
        raise ScriptError(ScriptErrorCode.INVALID_ALTSTACK_OPERATION)
    stack.append(m.altstack.pop())


def ifdup(m: Machine, stack: Stack) -> None:
    if is_true(stack[-1]):
        stack.append(stack[-1])


def depth(m: Machine, stack: Stack) -> None:
    stack.append(encode_number(len(stack)))


def _pop_index(m: Machine, stack: Stack) -> int:
    n = decode_number(stack.pop(), m.flags & MINIMALDATA)
    if not 0 <= n < len(stack):
        raise ScriptError(ScriptErrorCode.INVALID_STACK_OPERATION)
    return -1 - n


def pick(m: Machine, stack: Stack) -> None:
    stack.append(stack[_pop_index(m, stack)])


def roll(m: Machine, stack: Stack) -> None:
    stack.append(stack.pop(_pop_index(m, stack)))


def tuck(m: Machine, stack: Stack) -> None:
    stack.insert(-2, stack[-1])


def size(m: Machine, stack: Stack) -> None:
    stack.append(encode_number(len(stack[-1])))


def equal(m: Machine, stack: Stack) -> None:
    stack.append(TRUE if stack.pop() == stack.pop() else FALSE)


# Arithmetic and hashing. Operands have at most four bytes; results may have five.


def unary(function: Callable[[int], int]) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        stack[-1] = encode_number(function(decode_number(stack[-1], m.flags & MINIMALDATA)))

    return run


def binary(function: Callable[[int, int], int]) -> Handler:
    def run(m: Machine, stack: Stack) -> None:
        minimal = m.flags & MINIMALDATA
        result = function(decode_number(stack[-2], minimal), decode_number(stack[-1], minimal))
        stack.pop()
        stack[-1] = encode_number(result)

    return run


def within(m: Machine, stack: Stack) -> None:
    x, low, high = (decode_number(item, m.flags & MINIMALDATA) for item in stack[-3:])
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
