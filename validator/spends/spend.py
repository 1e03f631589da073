"""A transaction with the outputs that it spends, and the verdict on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from script import flags as script_flags
from script.curve import Verifier
from script.errors import PrevoutsMissing, ScriptError
from script.hashes import to_hex
from script.machine import Machine
from script.sighash import SignatureHasher
from script.transaction import Transaction, TxOut
from script.verify import verify_input
from validator.consensus import sigops
from validator.consensus.inputs import pays_a_fee
from validator.consensus.rejection import Rejection
from validator.consensus.spending import has_few_sigops
from validator.consensus.transactions import MAX_BLOCK_WEIGHT, MAX_MONEY, check_transaction

_PLACEHOLDER = TxOut(0, b"")
# The least weight of a block's header, count and coinbase, and what a witness commitment adds to it
_BLOCK_OVERHEAD, _COMMITMENT_WEIGHT = 572, 188
_MOST_SIGOPS_A_BYTE = 80  # of a bare OP_CHECKMULTISIG

# `verify_input`, or something that ends as it does
Verify = Callable[[Machine, SignatureHasher, int], None]


@dataclass(frozen=True)
class Spend:
    tx: Transaction
    prevouts: Sequence[TxOut | None]  # one for each input; None where it is not known
    flags: int = script_flags.CONSENSUS

    def hasher(self) -> SignatureHasher:
        outputs = [prevout or _PLACEHOLDER for prevout in self.prevouts]
        amounts, scripts = [out.amount for out in outputs], [out.script_pubkey for out in outputs]
        return SignatureHasher(self.tx, amounts, scripts, complete=all(self.prevouts))


class InputVerdict(NamedTuple):
    valid: bool | None  # None: no verdict
    error: str | None = None  # Core's name for a script error, or one of those below
    detail: str | None = None


VALID = InputVerdict(True)
NO_PREVOUT = InputVerdict(None, "PREVOUT_MISSING", "The output that it spends is not known")
NO_OTHER_PREVOUT = InputVerdict(
    None, "PREVOUT_MISSING", "Its taproot signature covers another input's prevout, which is not known"
)
NOT_RUN = InputVerdict(None, "NOT_RUN", "No block could hold the transaction, so its scripts were not run")


class Verdict(NamedTuple):
    txid: bytes
    inputs: list[InputVerdict]
    rejection: Rejection | None  # by a rule other than the scripts

    @property
    def valid(self) -> bool | None:
        answers = {verdict.valid for verdict in self.inputs}
        return False if self.rejection or False in answers else None if None in answers else True

    def to_json(self) -> dict[str, Any]:
        return {
            "txid": to_hex(self.txid),
            "valid": self.valid,
            "error": self.rejection.reason if self.rejection else None,
            "inputs": [
                {"valid": valid, "error": error, "detail": text} for valid, error, text in self.inputs
            ],
        }


def judge(spend: Spend, verifier: Verifier | None = None, verify: Verify = verify_input) -> Verdict:
    """Every rule that needs no chain: CheckTransaction, the amounts, a block's limits, and the scripts.

    Whether the prevouts exist, are unspent and are old enough, and whether lock times have passed, is not
    judged. A coinbase has no script to run. Many calls are faster with one `verifier`, which remembers
    parsed keys.
    """
    tx = spend.tx
    rejection = _broken_rule(spend)
    if _is_too_heavy(tx):  # only this limit bounds the quadratic cost of legacy signatures
        rejection = rejection or Rejection("bad-blk-weight", f"weight {tx.weight}")
        return Verdict(tx.txid, [NOT_RUN] * len(tx.outpoints), rejection)
    machine, hasher = Machine(spend.flags, verifier), spend.hasher()
    inputs = [
        _judge_input(verify, machine, hasher, index) if prevout else VALID if tx.is_coinbase else NO_PREVOUT
        for index, prevout in enumerate(spend.prevouts)
    ]
    return Verdict(tx.txid, inputs, rejection)


def _is_too_heavy(tx: Transaction) -> bool:
    """Whether even a block that holds nothing else would be over the limit."""
    overhead = 0 if tx.is_coinbase else _BLOCK_OVERHEAD + _COMMITMENT_WEIGHT * (tx.size > tx.base_size)
    return overhead + tx.weight > MAX_BLOCK_WEIGHT


def _broken_rule(spend: Spend) -> Rejection | None:
    amounts = [prevout.amount for prevout in spend.prevouts if prevout]
    try:
        check_transaction(spend.tx)
        if sum(amounts) > MAX_MONEY or min(amounts, default=0) < 0:
            raise Rejection("bad-txns-inputvalues-outofrange")
        if all(spend.prevouts):
            pays_a_fee(spend.tx, amounts)
        if spend.tx.size * _MOST_SIGOPS_A_BYTE > sigops.MAX_BLOCK_SIGOPS_COST:
            scripts = [(prevout or _PLACEHOLDER).script_pubkey for prevout in spend.prevouts]
            has_few_sigops(sigops.transaction_cost(spend.tx, scripts, spend.flags))
    except Rejection as rejection:
        return rejection
    return None


def _judge_input(verify: Verify, machine: Machine, hasher: SignatureHasher, index: int) -> InputVerdict:
    try:
        verify(machine, hasher, index)
    except ScriptError as error:
        return InputVerdict(False, error.code.name, error.code.value)
    except PrevoutsMissing:
        return NO_OTHER_PREVOUT
    return VALID
