"""Scripts as Core presents them: ScriptToAsmStr, Solver and InferDescriptor. No rule depends on this."""

from typing import NamedTuple

from coincurve import PublicKeyXOnly

from script import opcodes as op
from script.der import is_strict_der
from script.numbers import decode_number
from script.program import (
    DATA_OFFSET,
    MAX_MULTISIG_KEYS,
    MAX_SCRIPT_SIZE,
    is_p2sh,
    is_push_only,
    is_witness_program,
    push_number,
    pushed_data,
    split,
)
from script.verify import PAY_TO_ANCHOR
from validator.node.rpc.addresses import (
    PUBKEY_HASH_PREFIX,
    SCRIPT_HASH_PREFIX,
    base58_address,
    with_checksum,
    witness_address,
)

_WORDS = [op.NAMES.get(opcode, "OP_UNKNOWN") for opcode in range(255)] + ["OP_INVALIDOPCODE"]
_WORDS[op.OP_1NEGATE] = "-1"
_WORDS[op.OP_1 : op.OP_16 + 1] = map(str, range(1, 17))
_HASH_TYPES = {
    number | flag: f"[{name}{suffix}]"
    for number, name in enumerate(("ALL", "NONE", "SINGLE"), 1)
    for flag, suffix in ((0, ""), (0x80, "|ANYONECANPAY"))
}
_WITNESS_TYPES = {
    (0, 20): "witness_v0_keyhash",
    (0, 32): "witness_v0_scripthash",
    (1, 32): "witness_v1_taproot",
}
_KEY_SIZES = {2: 33, 3: 33, 4: 65, 6: 65, 7: 65}  # by first byte
_HYBRID = (6, 7)
_KEY_COUNTS = {push_number(n): n for n in range(1, MAX_MULTISIG_KEYS + 1)}


class _Solved(NamedTuple):
    type: str
    address: str | None = None
    descriptor: str | None = None  # where there is a better one than addr() or raw()


def assembly(script: bytes, with_hash_types: bool = False) -> str:
    if with_hash_types and (script[:1] == b"\x6a" or len(script) > MAX_SCRIPT_SIZE):
        with_hash_types = False
    instructions, truncated = split(script)
    words = []
    for instruction in instructions:
        opcode = instruction[0]
        if opcode > op.OP_PUSHDATA4:
            words.append(_WORDS[opcode])
        elif len(data := instruction[DATA_OFFSET[opcode] :]) <= 4:
            words.append(str(decode_number(data)))
        elif with_hash_types and data[-1] in _HASH_TYPES and is_strict_der(data):
            words.append(data[:-1].hex() + _HASH_TYPES[data[-1]])
        else:
            words.append(data.hex())
    return " ".join([*words, "[error]"] if truncated else words)


def describe_output_script(script: bytes, prefix: str) -> dict[str, str]:
    kind, address, descriptor = _solve(script, prefix)
    text = script.hex()
    descriptor = with_checksum(descriptor or (f"addr({address})" if address else f"raw({text})"))
    if address:
        return {"asm": assembly(script), "desc": descriptor, "hex": text, "address": address, "type": kind}
    return {"asm": assembly(script), "desc": descriptor, "hex": text, "type": kind}


def _solve(script: bytes, prefix: str) -> _Solved:
    if is_witness_program(script):
        return _solve_witness_program(script, prefix)
    if is_p2sh(script):
        return _Solved("scripthash", base58_address(SCRIPT_HASH_PREFIX, script[2:22]))
    if script[:1] == b"\x6a" and is_push_only(script[1:]):
        return _Solved("nulldata")
    if len(script) == 25 and script[:3] == b"\x76\xa9\x14" and script[23:] == b"\x88\xac":
        return _Solved("pubkeyhash", base58_address(PUBKEY_HASH_PREFIX, script[3:23]))
    if _looks_like_key(key := script[1:-1]) and script[0] == len(key) and script[-1] == op.OP_CHECKSIG:
        return _Solved("pubkey", descriptor=None if key[0] in _HYBRID else f"pk({key.hex()})")
    return _solve_multisig(script) or _Solved("nonstandard")


def _solve_witness_program(script: bytes, prefix: str) -> _Solved:
    version, program = script[0] and script[0] - op.OP_1 + 1, script[2:]
    kind = "anchor" if script == PAY_TO_ANCHOR else _WITNESS_TYPES.get((version, len(program)))
    if not kind and not version:
        return _Solved("nonstandard")
    is_key = kind == "witness_v1_taproot" and _is_on_curve(program)
    descriptor = f"rawtr({program.hex()})" if is_key else None
    return _Solved(kind or "witness_unknown", witness_address(prefix, version, program), descriptor)


def _solve_multisig(script: bytes) -> _Solved | None:
    if script[-1:] != bytes([op.OP_CHECKMULTISIG]):
        return None
    instructions, truncated = split(script)
    if truncated or len(instructions) < 4:
        return None
    required, keys = _KEY_COUNTS.get(instructions[0]), [pushed_data(push) for push in instructions[1:-2]]
    if not required or required > len(keys) or _KEY_COUNTS.get(instructions[-2]) != len(keys):
        return None
    if len(instructions[-1]) > 1 or not all(map(_looks_like_key, keys)):
        return None
    if any(key[0] in _HYBRID for key in keys):
        return _Solved("multisig")
    return _Solved("multisig", descriptor=f"multi({required},{','.join(key.hex() for key in keys)})")


def _looks_like_key(data: bytes) -> bool:
    return bool(data) and _KEY_SIZES.get(data[0]) == len(data)


def _is_on_curve(x: bytes) -> bool:
    try:
        PublicKeyXOnly(x)
    except ValueError:
        return False
    return True
