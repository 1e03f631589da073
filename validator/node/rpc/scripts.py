"""Scripts as Core presents them: ScriptToAsmStr and ScriptToUniv. No rule depends on this."""

from script import opcodes as op
from script.der import is_strict_der
from script.machine import MAX_ITEM_SIZE
from script.numbers import decode_number
from script.program import DATA_OFFSET, pushed_data, split
from script.templates import is_unspendable, solve
from validator.consensus.networks import Network
from validator.descriptors.addresses import address_of_solution
from validator.descriptors.inference import infer

_WORDS = [op.NAMES.get(opcode, "OP_UNKNOWN") for opcode in range(255)] + ["OP_INVALIDOPCODE"]
_WORDS[op.OP_1NEGATE] = "-1"
_WORDS[op.OP_1 : op.OP_16 + 1] = map(str, range(1, 17))
_HASH_TYPES = {
    number | flag: f"[{name}{suffix}]"
    for number, name in enumerate(("ALL", "NONE", "SINGLE"), 1)
    for flag, suffix in ((0, ""), (0x80, "|ANYONECANPAY"))
}


def assembly(script: bytes, with_hash_types: bool = False) -> str:
    if with_hash_types and is_unspendable(script):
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


def describe_output_script(script: bytes, network: Network) -> dict[str, str]:
    solution = solve(script)
    address = address_of_solution(solution, network)
    facts = {"asm": assembly(script), "desc": infer(script, solution, address), "hex": script.hex()}
    if address:
        facts["address"] = address
    facts["type"] = solution.type.value
    return facts


def has_valid_opcodes(script: bytes) -> bool:
    """Core's HasValidOps: it parses, with no oversize push and no opcode that came with tapscript or
    later."""
    instructions, truncated = split(script)
    return not truncated and all(
        each[0] <= op.OP_NOP10 and len(pushed_data(each)) <= MAX_ITEM_SIZE for each in set(instructions)
    )
