"""What is asked of both sides. `kernel` is either py-bitcoinkernel or our mirror of its interface.

A case's `answers` are a dict from question to answer, and each pair of answers is one comparison.
"""

from functools import cache
from typing import NamedTuple

import pbk
import pbk.script

from script.transaction import TxOut

UNREADABLE = {"parses": False}


class TransactionBytes(NamedTuple):
    data: bytes

    def answers(self, kernel):
        try:
            tx = kernel.Transaction(self.data)
        except RuntimeError:
            return UNREADABLE
        inputs = [(bytes(txin.out_point.txid), txin.out_point.index, txin.sequence) for txin in tx.inputs]
        outputs = [(output.amount, bytes(output.script_pubkey)) for output in tx.outputs]
        return {"parses": (bytes(tx), bytes(tx.txid), tx.locktime, inputs, outputs)}


class BlockBytes(NamedTuple):
    data: bytes

    def answers(self, kernel):
        try:
            block = kernel.Block(self.data)
        except RuntimeError:
            return UNREADABLE
        header = block.block_header
        fields = (bytes(header.prev_hash), header.version, header.timestamp, header.bits, header.nonce)
        txids = [bytes(tx.txid) for tx in block.transactions]
        answers = {"parses": (bytes(block), bytes(block.block_hash), fields, txids)}
        for flags in range(4):  # with and without proof of work and the merkle root
            state = block.check(_regtest(kernel).consensus_params, kernel.BlockCheckFlags(flags))
            answers["check", flags] = verdict_of(state)
        return answers


class Spending(NamedTuple):
    data: bytes
    prevouts: list[TxOut]
    flag_sets: list[int]

    def answers(self, kernel):
        """One transaction object and its precomputed data serve every call, whatever came of the last."""
        tx = kernel.Transaction(self.data)
        scripts = [kernel.ScriptPubkey(script) for _, script in self.prevouts]
        amounts = [amount for amount, _ in self.prevouts]
        precompute = (pbk.script if kernel is pbk else kernel).PrecomputedTransactionData
        shared = precompute(tx, list(map(kernel.TransactionOutput, scripts, amounts)))
        answers = {}
        for flags in self.flag_sets:
            for index, script in enumerate(scripts):
                try:
                    answers[index, flags] = bool(script.verify(amounts[index], tx, shared, index, flags))
                except kernel.ScriptVerifyException as error:
                    answers[index, flags] = error.status.name
        return answers


def verdict_of(state):
    """VALID, or the kind of failure, such as MUTATED."""
    return state.block_validation_result.name if state.validation_mode else "VALID"


@cache
def _regtest(kernel):
    return kernel.ChainParameters(kernel.ChainType.REGTEST)


def to_json(case):
    """A spending is also a line for `verify-tx` and `trace`."""
    if not isinstance(case, Spending):
        return {"block" if isinstance(case, BlockBytes) else "tx": case.data.hex()}
    prevouts = [{"amount": amount, "script_pubkey": script.hex()} for amount, script in case.prevouts]
    return {"tx": case.data.hex(), "prevouts": prevouts, "flag_sets": case.flag_sets}


def from_json(fields):
    if "block" in fields:
        return BlockBytes(bytes.fromhex(fields["block"]))
    if "prevouts" not in fields:
        return TransactionBytes(bytes.fromhex(fields["tx"]))
    prevouts = [TxOut(out["amount"], bytes.fromhex(out["script_pubkey"])) for out in fields["prevouts"]]
    return Spending(bytes.fromhex(fields["tx"]), prevouts, fields["flag_sets"])
