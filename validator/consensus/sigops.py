"""What a transaction's signature operations cost against the block's limit."""

from collections.abc import Sequence

from script import flags as script_flags
from script.program import count_sigops, is_p2sh, is_witness_program
from script.templates import redeem_script_of
from script.transaction import Transaction
from validator.consensus.transactions import WITNESS_SCALE

MAX_BLOCK_SIGOPS_COST = 80_000


def legacy_cost(tx: Transaction) -> int:
    """The transaction's own scripts, whether or not they ever run."""
    count = sum(map(count_sigops, tx.script_pubkeys))
    if any(tx.script_sigs):
        count += sum(map(count_sigops, tx.script_sigs))
    return count * WITNESS_SCALE


def spending_cost(tx: Transaction, spent_scripts: list[bytes], flags: int) -> int:
    """BIP16 and BIP141: the redeem and witness scripts that its inputs reveal. Taproot costs nothing here."""
    cost = 0
    for index, script in enumerate(spent_scripts):
        if len(script) == 23 and flags & script_flags.P2SH and is_p2sh(script):
            script = redeem_script_of(tx.script_sigs[index])
            cost += count_sigops(script, accurate=True) * WITNESS_SCALE
        if script[:1] == b"\x00" and flags & script_flags.WITNESS and is_witness_program(script):
            cost += _witness_v0_cost(script, tx.witnesses[index])
    return cost


def transaction_cost(tx: Transaction, spent_scripts: list[bytes], flags: int) -> int:
    """Core's GetTransactionSigOpCost. A coinbase has no spent scripts."""
    return legacy_cost(tx) + spending_cost(tx, spent_scripts, flags)


def _witness_v0_cost(script: bytes, witness: Sequence[bytes]) -> int:
    if len(script) == 22:
        return 1
    return count_sigops(witness[-1], accurate=True) if len(script) == 34 and witness else 0
