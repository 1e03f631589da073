"""Whether an input may spend its output: Core's VerifyScript, which decides what scripts run and how."""

from collections.abc import Sequence

from script import flags, taproot
from script.encoding import with_length
from script.errors import ScriptError, ScriptErrorCode
from script.hashes import hash160, sha256
from script.interpreter import run_instructions, run_script
from script.machine import LEGACY, MAX_ITEM_SIZE, MAX_STACK_SIZE, SEGWIT_V0, TAPSCRIPT, Machine, Stack
from script.numbers import TRUE, is_true
from script.opcodes import OP_0, OP_1, OP_PUSHDATA1
from script.program import is_p2sh, is_push_only, is_witness_program, push
from script.sighash import SignatureHasher
from script.signatures import SIGNATURE_COST, require_schnorr, signs_key_hash_script
from script.templates import PAY_TO_ANCHOR, is_p2pkh, pay_to_pubkey_hash
from script.transaction import witness_size


def verify_input(m: Machine, hasher: SignatureHasher, index: int) -> None:
    """Raise ScriptError unless this input of the hasher's transaction is valid under the machine's flags."""
    m.hasher, m.index = hasher, index
    tx = hasher.tx
    script_sig, script_pubkey, witness = tx.script_sigs[index], hasher.scripts[index], tx.witnesses[index]
    native_segwit = m.flags & flags.WITNESS != 0 and is_witness_program(script_pubkey)

    if native_segwit and not script_sig:
        # Running the two scripts would only push the version and the program, then test the program.
        program = script_pubkey[2:]
        if program[0] == 0 and not is_true(program):  # a program has two bytes or more
            raise ScriptError(ScriptErrorCode.EVAL_FALSE)
        _verify_witness(m, script_pubkey[0], program, witness, False)
        return

    if m.tracer is None and not witness and is_p2pkh(script_pubkey) and _is_signature_and_key(script_sig):
        end = 1 + script_sig[0]
        _verify_key_hash(m, script_sig[1:end], script_sig[end + 1 :], script_pubkey, LEGACY)
        return

    if m.flags & flags.SIGPUSHONLY and not is_push_only(script_sig):
        raise ScriptError(ScriptErrorCode.SIG_PUSHONLY)
    arguments: Stack = []
    run_script(m, script_sig, arguments, LEGACY, "script_sig")
    stack = arguments.copy()
    run_script(m, script_pubkey, stack, LEGACY, "script_pubkey")
    _require_true_on_top(stack)
    if native_segwit:
        raise ScriptError(ScriptErrorCode.WITNESS_MALLEATED)

    if m.flags & flags.P2SH and is_p2sh(script_pubkey):
        if not is_push_only(script_sig):
            raise ScriptError(ScriptErrorCode.SIG_PUSHONLY)
        stack = arguments
        redeem_script = stack.pop()
        run_script(m, redeem_script, stack, LEGACY, "redeem_script")
        _require_true_on_top(stack)
        if m.flags & flags.WITNESS and is_witness_program(redeem_script):
            if script_sig != push(redeem_script):
                raise ScriptError(ScriptErrorCode.WITNESS_MALLEATED_P2SH)
            _verify_witness(m, redeem_script[0], redeem_script[2:], witness, True)
            return

    if m.flags & flags.CLEANSTACK and len(stack) != 1:
        raise ScriptError(ScriptErrorCode.CLEANSTACK)
    if m.flags & flags.WITNESS and witness:
        raise ScriptError(ScriptErrorCode.WITNESS_UNEXPECTED)


def _verify_witness(m: Machine, version: int, program: bytes, witness: Sequence[bytes], nested: bool) -> None:
    if version == OP_0:
        if len(program) == 20:
            _verify_p2wpkh(m, program, witness)
        elif len(program) == 32:
            _verify_p2wsh(m, program, list(witness))
        else:
            raise ScriptError(ScriptErrorCode.WITNESS_PROGRAM_WRONG_LENGTH)
    elif version == OP_1 and len(program) == 32 and not nested:
        if m.flags & flags.TAPROOT:
            _verify_taproot(m, program, witness)
    elif m.flags & flags.DISCOURAGE_UPGRADABLE_WITNESS_PROGRAM:
        is_anchor = not nested and bytes([version]) + push(program) == PAY_TO_ANCHOR
        if not is_anchor:
            raise ScriptError(ScriptErrorCode.DISCOURAGE_UPGRADABLE_WITNESS_PROGRAM)


def _verify_p2wpkh(m: Machine, key_hash: bytes, witness: Sequence[bytes]) -> None:
    """The implied script is that of P2PKH, and only a tracer needs it run."""
    if len(witness) != 2:
        raise ScriptError(ScriptErrorCode.WITNESS_PROGRAM_MISMATCH)
    _require_small_items(witness)
    script = pay_to_pubkey_hash(key_hash)
    if m.tracer is None:
        _verify_key_hash(m, witness[0], witness[1], script, SEGWIT_V0)
    else:
        stack = list(witness)
        run_script(m, script, stack, SEGWIT_V0, "witness_script")
        _require_only_true(stack)


def _is_signature_and_key(script_sig: bytes) -> bool:
    """Two direct pushes: the first longer than a key hash, and the second longer than a byte.

    They are minimal and within every limit, and FindAndDelete cannot find the first in a P2PKH script.
    """
    size = len(script_sig)
    if not size or not 20 < script_sig[0] < OP_PUSHDATA1:
        return False
    key_size = size - script_sig[0] - 2
    return 1 < key_size < OP_PUSHDATA1 and script_sig[script_sig[0] + 1] == key_size


def _verify_key_hash(m: Machine, sig: bytes, key: bytes, script: bytes, dialect: str) -> None:
    """The outcome of DUP HASH160 <key hash> EQUALVERIFY CHECKSIG on these two items, without running it.

    It can reach no limit, its push is minimal, it has no branch, and it leaves one item. So all that is left
    is to compare the hash and then to check the signature.
    """
    if hash160(key) != script[3:23]:
        raise ScriptError(ScriptErrorCode.EQUALVERIFY)
    if not signs_key_hash_script(m, sig, key, script, dialect):
        raise ScriptError(ScriptErrorCode.EVAL_FALSE)


def _verify_p2wsh(m: Machine, script_hash: bytes, stack: Stack) -> None:
    if not stack:
        raise ScriptError(ScriptErrorCode.WITNESS_PROGRAM_WITNESS_EMPTY)
    script = stack.pop()
    if sha256(script) != script_hash:
        raise ScriptError(ScriptErrorCode.WITNESS_PROGRAM_MISMATCH)
    _require_small_items(stack)
    run_script(m, script, stack, SEGWIT_V0, "witness_script")
    _require_only_true(stack)


def _verify_taproot(m: Machine, output_key: bytes, witness: Sequence[bytes]) -> None:
    if not witness:
        raise ScriptError(ScriptErrorCode.WITNESS_PROGRAM_WITNESS_EMPTY)
    count, m.annex_hash = len(witness), b""
    if count > 1 and witness[-1][:1] == taproot.ANNEX_TAG:
        count, m.annex_hash = count - 1, sha256(with_length(witness[-1]))
    if count == 1:
        require_schnorr(m, witness[0], output_key)
        return

    stack, script, control = list(witness[: count - 2]), witness[count - 2], witness[count - 1]
    if not taproot.is_control_size(len(control)):
        raise ScriptError(ScriptErrorCode.TAPROOT_WRONG_CONTROL_SIZE)
    leaf = taproot.read_leaf(script, control)
    if not taproot.commits_to(m.verifier, output_key, leaf):
        raise ScriptError(ScriptErrorCode.WITNESS_PROGRAM_MISMATCH)
    if leaf.version == taproot.TAPSCRIPT_LEAF:
        m.leaf_hash = leaf.hash
        m.signature_budget = SIGNATURE_COST + witness_size(witness)
        _verify_tapscript(m, leaf, stack)
    elif m.flags & flags.DISCOURAGE_UPGRADABLE_TAPROOT_VERSION:
        raise ScriptError(ScriptErrorCode.DISCOURAGE_UPGRADABLE_TAPROOT_VERSION)


def _verify_tapscript(m: Machine, leaf: taproot.Leaf, stack: Stack) -> None:
    if leaf.has_op_success:  # beats every limit, and whatever follows it
        if m.flags & flags.DISCOURAGE_OP_SUCCESS:
            raise ScriptError(ScriptErrorCode.DISCOURAGE_OP_SUCCESS)
        return
    if leaf.truncated:
        raise ScriptError(ScriptErrorCode.BAD_OPCODE)
    if len(stack) > MAX_STACK_SIZE:
        raise ScriptError(ScriptErrorCode.STACK_SIZE)
    _require_small_items(stack)
    run_instructions(m, leaf.instructions, b"", stack, TAPSCRIPT, "tapscript")
    _require_only_true(stack)


def _require_small_items(stack: Sequence[bytes]) -> None:
    for item in stack:
        if len(item) > MAX_ITEM_SIZE:
            raise ScriptError(ScriptErrorCode.PUSH_SIZE)


def _require_true_on_top(stack: Stack) -> None:
    if not stack or not is_true(stack[-1]):
        raise ScriptError(ScriptErrorCode.EVAL_FALSE)


def _require_only_true(stack: Stack) -> None:
    if len(stack) != 1:
        raise ScriptError(ScriptErrorCode.CLEANSTACK)
    if stack[0] != TRUE and not is_true(stack[0]):
        raise ScriptError(ScriptErrorCode.EVAL_FALSE)
