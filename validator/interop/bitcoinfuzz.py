"""Entry points in the shape of bitcoinfuzz's targets, each named after its target.

There "0" rejects an input, and an exception abstains. So only a verdict is caught here: a bug of ours must
not pass for a rejection.
"""

from collections.abc import Iterator

from script.block import Block
from script.encoding import DecodeError, read_compact_size
from script.errors import ScriptError
from script.hashes import to_hex
from script.interpreter import run_script
from script.machine import LEGACY, SEGWIT_V0, Machine
from script.numbers import TRUE
from script.opcodes import OP_CHECKMULTISIGVERIFY, OP_CHECKSIG, OP_CHECKSIGVERIFY, OP_RETURN
from script.program import MAX_SCRIPT_SIZE, count_sigops, is_push_only, is_witness_program
from script.sighash import SignatureHasher
from script.transaction import Transaction, TxIn, TxOut, read_transaction
from script.verify import verify_input
from validator.consensus.blocks import Position, check_block, commits_to_its_witnesses
from validator.consensus.networks import REGTEST
from validator.consensus.rejection import Rejection
from validator.consensus.transactions import check_transaction
from validator.interop import kernel

REJECTED = "0"


def script(data: bytes) -> str:
    """For a script behind its length: its sigop count, then 0 or 1 for witness program and for push-only."""
    try:
        size, start = read_compact_size(data, 0)
    except DecodeError:
        return REJECTED
    code = data[start : start + size]
    if len(code) < size or size > MAX_SCRIPT_SIZE or code[:1] == bytes([OP_RETURN]):
        return REJECTED
    return f"{count_sigops(code)}{is_witness_program(code):d}{is_push_only(code):d}"


def script_eval(code: bytes, flags: int = 0, version: int = 0) -> bool | None:
    """Whether the script runs without error. Core's module ignores `flags`, so this does too."""
    if not code:
        return None
    machine = Machine(0, tracer=_pass_every_signature)
    machine.hasher, machine.index = _spend(b"", b""), 0
    try:
        run_script(machine, code, [], SEGWIT_V0 if version else LEGACY, "script")
    except ScriptError:
        return False
    return True


def verify_script(script_sig: bytes, script_pubkey: bytes) -> bool | None:
    """Whether the one script satisfies the other, under no flags."""
    if not script_sig or not script_pubkey:
        return None
    try:
        verify_input(Machine(0, tracer=_pass_every_signature), _spend(script_sig, script_pubkey), 0)
    except ScriptError:
        return False
    return True


def transaction_eval(data: bytes) -> str:
    """The wtxid and the size of a transaction that passes CheckTransaction."""
    try:
        tx = read_transaction(data, 0)
        check_transaction(tx)
    except (DecodeError, Rejection):
        return REJECTED
    return f"{to_hex(tx.wtxid)}{tx.size}"


def deserialize_block(data: bytes) -> str | None:
    """The hash of a block that passes CheckBlock, proof of work aside, and is not mutated."""
    try:
        block = Block.parse(data)
    except DecodeError:
        return None  # as Core's module does
    try:
        check_block(block, REGTEST, proof_of_work=False)
        commits_to_its_witnesses(block, Position(REGTEST.segwit, 0))
    except Rejection:
        return REJECTED
    return to_hex(block.hash)


def kernel_transaction(data: bytes) -> str:
    try:
        tx = kernel.Transaction(data)
    except RuntimeError:
        return REJECTED
    inputs = [f"index={txin.out_point.index}txid={txin.out_point.txid};" for txin in tx.inputs]
    outputs = [f"amount={output.amount}script_pubkey={output.script_pubkey};" for output in tx.outputs]
    return "".join([f"txid={tx.txid};", *inputs, *outputs])


def kernel_block(data: bytes) -> str:
    try:
        block = kernel.Block(data)
    except RuntimeError:
        return REJECTED
    return "".join([str(block.block_hash), *(f"txid={tx.txid};" for tx in block.transactions)])


def _pass_every_signature(m: Machine, role: str) -> Iterator[bytes]:
    """Core's module has a checker that says yes even to an empty signature, so each result is overruled."""
    for instruction in m.instructions:
        opcode = instruction[0]
        if m.skipped_ifs or not OP_CHECKSIG <= opcode <= OP_CHECKMULTISIGVERIFY:
            yield instruction
            continue
        verifies = opcode in (OP_CHECKSIGVERIFY, OP_CHECKMULTISIGVERIFY)  # each follows its plain opcode
        yield bytes([opcode - verifies])
        m.stack[-1:] = [] if verifies else [TRUE]


def _spend(script_sig: bytes, script_pubkey: bytes) -> SignatureHasher:
    tx = Transaction.build([TxIn(bytes(36), script_sig)], [TxOut(0, b"")])
    return SignatureHasher(tx, [0], [script_pubkey])
