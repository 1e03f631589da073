"""What a transaction's signature operations cost against the block's limit."""

from typing import Final

from script import flags as script_flags
from script.program import count_sigops, is_p2sh
from script.templates import redeem_script_of
from script.transaction import Transaction
from validator.consensus.transactions import WITNESS_SCALE

MAX_BLOCK_SIGOPS_COST: Final = 80_000


def legacy_cost(tx: Transaction) -> int:
    """The transaction's own scripts, whether or not they ever run."""
    count = 0
    for script in tx.script_pubkeys:
        count += count_sigops(script)
    for script in tx.script_sigs:
        if script:
            count += count_sigops(script)
    return count * WITNESS_SCALE


def spending_cost(tx: Transaction, spent_scripts: list[bytes], flags: int) -> int:
    """BIP16 and BIP141: the redeem and witness scripts that its inputs reveal. Taproot costs nothing here."""
    cost = 0
    for index, script in enumerate(spent_scripts):
        if len(script) == 23 and flags & script_flags.P2SH and is_p2sh(script):
            script = redeem_script_of(tx.script_sigs[index])
            cost += count_sigops(script, accurate=True) * WITNESS_SCALE
        size = len(script)
        if (
            (size == 22 or size == 34)
            and script[0] == 0
            and script[1] == size - 2
            and flags & script_flags.WITNESS
        ):
            witness = tx.witnesses[index]
            cost += 1 if size == 22 else count_sigops(witness[-1], accurate=True) if witness else 0
    return cost


def transaction_cost(tx: Transaction, spent_scripts: list[bytes], flags: int) -> int:
    """Core's GetTransactionSigOpCost. A coinbase has no spent scripts."""
    return legacy_cost(tx) + spending_cost(tx, spent_scripts, flags)
