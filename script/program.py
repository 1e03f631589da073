"""What can be read off a script without running it."""

import re
from struct import unpack_from
from typing import Final

from script import opcodes as op
from script.numbers import encode_number
from script.opcodes import OP_1, OP_16, OP_CHECKMULTISIGVERIFY, OP_CHECKSIG, OP_PUSHDATA1, OP_PUSHDATA4

MAX_SCRIPT_SIZE: Final = 10_000
MAX_MULTISIG_KEYS: Final = 20

# For each push opcode, where its data starts: after the opcode and the length bytes, if any.
DATA_OFFSET: Final = [1] * OP_PUSHDATA1 + [2, 3, 5]
_ALONE: Final = [bytes([opcode]) for opcode in range(256)]
_find_sigop: Final = re.compile(rb"[\xac-\xaf]").search
_find_data_push: Final = re.compile(rb"[\x01-\x4e]").search
_LONG_RUN: Final = 24  # after this many opcodes without data, a search for the next push pays
_WITNESS_VERSIONS: Final = bytes([op.OP_0, *range(OP_1, OP_16 + 1)])
_SIGOPS: Final = range(OP_CHECKSIG, OP_CHECKMULTISIGVERIFY + 1)


def split(script: bytes) -> tuple[list[bytes], bytes]:
    """The instructions, each exactly as written, and the truncated push that ends the script, if any."""
    instructions: list[bytes] = []
    pos, size, long_run_at = 0, len(script), _LONG_RUN
    while pos < size:
        opcode = script[pos]
        if opcode > OP_PUSHDATA4 or not opcode:
            if pos < long_run_at:
                instructions.append(_ALONE[opcode])
                pos += 1
                continue
            next_push = _find_data_push(script, pos)
            end = next_push.start() if next_push else size
            instructions += unpack_from(f"{end - pos}c", script, pos)
        else:
            if opcode < OP_PUSHDATA1:
                end = pos + 1 + opcode
            else:
                data = pos + DATA_OFFSET[opcode]
                end = data + int.from_bytes(script[pos + 1 : data], "little")
            if end > size:
                return instructions, script[pos:]
            instructions.append(script[pos:end])
        pos, long_run_at = end, end + _LONG_RUN
    return instructions, b""


def pushed_data(instruction: bytes) -> bytes:
    """The data that an instruction carries; empty for anything but a data push."""
    return instruction[DATA_OFFSET[instruction[0]] :] if instruction[0] <= OP_PUSHDATA4 else b""


def push(data: bytes) -> bytes:
    """The shortest data push. It never becomes OP_1 to OP_16, as with Core's `CScript() << data`."""
    size = len(data)
    if size < OP_PUSHDATA1:
        return _ALONE[size] + data
    opcode = OP_PUSHDATA1 if size <= 0xFF else op.OP_PUSHDATA2 if size <= 0xFFFF else OP_PUSHDATA4
    return bytes([opcode]) + size.to_bytes(DATA_OFFSET[opcode] - 1, "little") + data


def push_number(n: int) -> bytes:
    return bytes([OP_1 + n - 1]) if n == -1 or 1 <= n <= 16 else push(encode_number(n))


def is_minimal_push(instruction: bytes) -> bool:
    data = pushed_data(instruction)
    has_own_opcode = len(data) == 1 and (1 <= data[0] <= 16 or data[0] == 0x81)
    return not has_own_opcode and instruction == push(data)


def is_push_only(script: bytes) -> bool:
    """As in Core, OP_RESERVED counts as a push here."""
    instructions, truncated = split(script)
    return not truncated and (not instructions or max(instructions)[0] <= OP_16)


def is_p2sh(script: bytes) -> bool:
    return len(script) == 23 and script[:2] == b"\xa9\x14" and script[22] == op.OP_EQUAL


def is_witness_program(script: bytes) -> bool:
    """A version opcode, then one direct push of 2 to 40 bytes."""
    size = len(script)
    return size >= 4 and size <= 42 and script[1] + 2 == size and script[0] in _WITNESS_VERSIONS


def count_sigops(script: bytes, accurate: bool = False) -> int:
    """Signature operations up to any truncated push. Unless `accurate`, a multisig counts as its maximum."""
    if is_witness_program(script):  # most outputs, and nothing but pushes
        return 0
    if not _find_sigop(script):
        return 0
    if not accurate and not _find_data_push(script):  # every byte is an opcode, so they need no walk
        single, single_verify, multi, multi_verify = map(script.count, _SIGOPS)
        return single + single_verify + MAX_MULTISIG_KEYS * (multi + multi_verify)
    count, previous = 0, 0
    for instruction in split(script)[0]:
        opcode = instruction[0]
        if OP_CHECKSIG <= opcode <= OP_CHECKMULTISIGVERIFY:
            if opcode < op.OP_CHECKMULTISIG:
                count += 1
            else:
                count += previous - OP_1 + 1 if accurate and OP_1 <= previous <= OP_16 else MAX_MULTISIG_KEYS
        previous = opcode
    return count
