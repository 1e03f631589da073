"""Naming the shape of an input, as a blocker record describes it."""

from script.opcodes import OP_CHECKMULTISIG
from script.program import is_witness_program, pushed_data, split
from script.taproot import ANNEX_TAG
from script.templates import OutputType, solve
from script.transaction import format_outpoint
from validator.evidence.documents import Document
from validator.spends.spend import Spend

INPUT_FIELDS = (
    *("prevout", "spent_script_pubkey", "script_class", "template", "witness_item_count"),
    *("taproot_spend_type", "tapscript_length", "control_block_length", "leaf_version"),
)
_CLASSES = {
    OutputType.PUBKEYHASH: "p2pkh",
    OutputType.SCRIPTHASH: "p2sh",
    OutputType.WITNESS_V0_KEYHASH: "p2wpkh",
    OutputType.WITNESS_V0_SCRIPTHASH: "p2wsh",
    OutputType.WITNESS_V1_TAPROOT: "p2tr",
}


def describe_input(spend: Spend, index: int) -> Document:
    """The input may be invalid in any way, and its prevout unknown."""
    tx, prevout, witness = spend.tx, spend.prevouts[index], list(spend.tx.witnesses[index])
    script_class = template = _script_class(prevout.script_pubkey) if prevout else None
    if script_class == "p2sh":
        pushes = split(tx.script_sigs[index])[0]
        if pushes and is_witness_program(redeem_script := pushed_data(pushes[-1])):
            template = f"p2sh-{_script_class(redeem_script)}"
    facts: Document = dict.fromkeys(INPUT_FIELDS) | {
        "prevout": format_outpoint(tx.outpoints[index]),
        "spent_script_pubkey": prevout.script_pubkey.hex() if prevout else None,
        "script_class": script_class,
        "template": template,
        "witness_item_count": len(witness),
    }
    if template == "p2tr" and witness:
        if len(witness) > 1 and witness[-1][:1] == ANNEX_TAG:
            witness.pop()
        facts["taproot_spend_type"] = "key_path" if len(witness) == 1 else "script_path"
        if len(witness) > 1:
            script, control = witness[-2:]
            facts["tapscript_length"], facts["control_block_length"] = len(script), len(control)
            facts["leaf_version"] = control[0] & 0xFE if control else None
    return facts


def _script_class(script: bytes) -> str:
    """The record's names are broader than Core's: a failing script need not be well formed."""
    if name := _CLASSES.get(solve(script).type):
        return name
    if is_witness_program(script):
        return "witness_unknown"
    return "bare_multisig" if split(script)[0][-1:] == [bytes([OP_CHECKMULTISIG])] else "bare"
