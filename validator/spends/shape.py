"""What is wrong with an input that fails before any signature is checked, where Core's error hides it."""

from script.errors import ScriptErrorCode
from script.hashes import sha256
from script.trace import Trace
from validator.spends.spend import Spend

_FOR_WANT_OF_ITEMS = (
    ScriptErrorCode.INVALID_STACK_OPERATION,
    ScriptErrorCode.WITNESS_PROGRAM_MISMATCH,
    ScriptErrorCode.WITNESS_PROGRAM_WITNESS_EMPTY,
)


def shape_fault(spend: Spend, index: int, trace: Trace) -> str:
    """Empty if there is nothing to add to the error."""
    error = trace.error
    script_sig, witness, spent = spend.tx.script_sigs[index], spend.tx.witnesses[index], spend.prevouts[index]
    if error in _FOR_WANT_OF_ITEMS and not script_sig and not witness:
        return "The input is not signed: it has neither a scriptSig nor a witness."
    if error is ScriptErrorCode.INVALID_STACK_OPERATION and "CHECKMULTISIG" in trace.steps[-1].name:
        return "CHECKMULTISIG lacks an item. It takes one more, an empty one, before the first signature."
    if error is ScriptErrorCode.WITNESS_MALLEATED:
        return "The output is native segwit, so the scriptSig must be empty. Its items belong in the witness."
    if error is ScriptErrorCode.WITNESS_UNEXPECTED:
        return "The output is not segwit, so the witness must be empty. Its items belong in the scriptSig."
    if error is not ScriptErrorCode.WITNESS_PROGRAM_MISMATCH or not spent:
        return ""
    # Under P2SH, the scriptSig is one push of the program, or the error would be another.
    program = script_sig[1:] or spent.script_pubkey
    if program[0]:  # taproot
        return ""
    if len(wanted := program[2:]) == 20:
        return f"A P2WPKH witness has two items, the signature and then the key. This one has {len(witness)}."
    if any(sha256(item) == wanted for item in witness):
        return "The witness holds the right script, but it must be the last item."
    return (
        f"The last item of the witness must be the script whose SHA-256 is {wanted.hex()}. "
        f"This one's is {sha256(witness[-1]).hex()}."
    )
