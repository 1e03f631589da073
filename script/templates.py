"""The shapes that output scripts take: Core's Solver, and the script of each shape.

The rules know only three of them: P2SH, witness programs and the anchor. The rest matter to relay policy, to
addresses and to people.
"""

from enum import Enum
from typing import Final, NamedTuple

from script import opcodes as op
from script.program import (
    MAX_MULTISIG_KEYS,
    MAX_SCRIPT_SIZE,
    is_p2sh,
    is_push_only,
    is_witness_program,
    push,
    push_number,
    pushed_data,
    split,
)

PAY_TO_ANCHOR: Final = b"\x51\x02\x4e\x73"


class OutputType(Enum):
    """Core's TxoutType. Each value is the name that its RPC gives."""

    NONSTANDARD = "nonstandard"
    PUBKEY = "pubkey"
    PUBKEYHASH = "pubkeyhash"
    SCRIPTHASH = "scripthash"
    MULTISIG = "multisig"
    NULL_DATA = "nulldata"
    ANCHOR = "anchor"
    WITNESS_V0_KEYHASH = "witness_v0_keyhash"
    WITNESS_V0_SCRIPTHASH = "witness_v0_scripthash"
    WITNESS_V1_TAPROOT = "witness_v1_taproot"
    WITNESS_UNKNOWN = "witness_unknown"


class Solution(NamedTuple):
    """An output script's type, and the parts that vary within that type."""

    type: OutputType
    payload: bytes = b""  # the key, the hash or the witness program
    version: int | None = None  # of a witness program
    required: int = 0  # signatures, of a multisig
    keys: tuple[bytes, ...] = ()  # of a multisig


_NONSTANDARD: Final = Solution(OutputType.NONSTANDARD)
_WITNESS_TYPES: Final = {
    (0, 20): OutputType.WITNESS_V0_KEYHASH,
    (0, 32): OutputType.WITNESS_V0_SCRIPTHASH,
    (1, 32): OutputType.WITNESS_V1_TAPROOT,
}
_KEY_SIZES: Final = {2: 33, 3: 33, 4: 65, 6: 65, 7: 65}  # by first byte
_KEY_COUNTS: Final = {push_number(n): n for n in range(1, MAX_MULTISIG_KEYS + 1)}


def solve(script: bytes) -> Solution:
    if is_witness_program(script):
        return _solve_witness_program(script)
    if is_p2sh(script):
        return Solution(OutputType.SCRIPTHASH, script[2:22])
    if script[:1] == b"\x6a" and is_push_only(script[1:]):
        return Solution(OutputType.NULL_DATA)
    if is_p2pkh(script):
        return Solution(OutputType.PUBKEYHASH, script[3:23])
    if has_key_size(key := script[1:-1]) and script == pay_to_pubkey(key):
        return Solution(OutputType.PUBKEY, key)
    return _solve_multisig(script)


def _solve_witness_program(script: bytes) -> Solution:
    version, program = script[0] and script[0] - op.OP_1 + 1, script[2:]
    if script == PAY_TO_ANCHOR:
        return Solution(OutputType.ANCHOR, program, version)
    if known := _WITNESS_TYPES.get((version, len(program))):
        return Solution(known, program, version)
    return Solution(OutputType.WITNESS_UNKNOWN, program, version) if version else _NONSTANDARD


def _solve_multisig(script: bytes) -> Solution:
    if not script.endswith(b"\xae"):
        return _NONSTANDARD
    instructions, truncated = split(script)
    if truncated or len(instructions) < 4 or instructions[-1] != b"\xae":
        return _NONSTANDARD
    required, keys = _KEY_COUNTS.get(instructions[0], 0), tuple(map(pushed_data, instructions[1:-2]))
    if 0 < required <= len(keys) == _KEY_COUNTS.get(instructions[-2]) and all(map(has_key_size, keys)):
        return Solution(OutputType.MULTISIG, required=required, keys=keys)
    return _NONSTANDARD


def is_p2pkh(script: bytes) -> bool:
    return len(script) == 25 and script == pay_to_pubkey_hash(script[3:23])


def has_key_size(key: bytes) -> bool:
    """Core's CPubKey::ValidSize: the first byte announces this length. The point may be off the curve."""
    return bool(key) and _KEY_SIZES.get(key[0]) == len(key)


def is_unspendable(script: bytes) -> bool:
    """No input could ever spend it, so it stays out of the UTXO set."""
    return script[:1] == b"\x6a" or len(script) > MAX_SCRIPT_SIZE


def redeem_script_of(script_sig: bytes) -> bytes:
    """The data of the last push, which P2SH runs. It is empty if the script does more than push."""
    return pushed_data(split(script_sig)[0][-1]) if script_sig and is_push_only(script_sig) else b""


def pay_to_pubkey(key: bytes) -> bytes:
    return push(key) + b"\xac"


def pay_to_pubkey_hash(key_hash: bytes) -> bytes:
    return b"\x76\xa9\x14" + key_hash + b"\x88\xac"


def pay_to_script_hash(script_hash: bytes) -> bytes:
    return b"\xa9\x14" + script_hash + b"\x87"


def pay_to_witness_program(version: int, program: bytes) -> bytes:
    return push_number(version) + push(program)


def pay_to_multisig(required: int, keys: list[bytes]) -> bytes:
    return b"".join([push_number(required), *map(push, keys), push_number(len(keys)), b"\xae"])
