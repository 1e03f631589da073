"""The rules that a transaction must meet on its own."""

from typing import Final

from script.transaction import LOCKTIME_THRESHOLD, NULL_OUTPOINT, SEQUENCE_FINAL, Transaction
from validator.consensus.networks import COIN
from validator.consensus.rejection import Rejection

MAX_MONEY: Final = 21_000_000 * COIN
MAX_BLOCK_WEIGHT: Final = 4_000_000
WITNESS_SCALE: Final = 4


def has_inputs_and_outputs(tx: Transaction) -> None:
    """There is at least one input and one output."""
    if not tx.outpoints:
        raise Rejection("bad-txns-vin-empty")
    if not tx.amounts:
        raise Rejection("bad-txns-vout-empty")


def fits_a_block(tx: Transaction) -> None:
    """Without its witnesses, the transaction is no heavier than a block may be."""
    if tx.base_size * WITNESS_SCALE > MAX_BLOCK_WEIGHT:
        raise Rejection("bad-txns-oversize", f"{tx.base_size} bytes")


def has_amounts_in_range(tx: Transaction) -> None:
    """Each output, and each running total of them, lies between zero and 21 million coins."""
    total = 0
    for amount in tx.amounts:
        if amount < 0:
            raise Rejection("bad-txns-vout-negative", f"an output of {amount} sat")
        if amount > MAX_MONEY:
            raise Rejection("bad-txns-vout-toolarge", f"an output of {amount} sat")
        total += amount
        if total > MAX_MONEY:
            raise Rejection("bad-txns-txouttotal-toolarge", f"outputs of {total} sat")


def has_distinct_inputs(tx: Transaction) -> None:
    """No output is spent twice."""
    if len(set(tx.outpoints)) < len(tx.outpoints):
        raise Rejection("bad-txns-inputs-duplicate")


def has_null_input_only_as_coinbase(tx: Transaction) -> None:
    """Only a coinbase has the null outpoint, and its script has 2 to 100 bytes."""
    if NULL_OUTPOINT in tx.outpoints:
        if not tx.is_coinbase:
            raise Rejection("bad-txns-prevout-null", input_index=tx.outpoints.index(NULL_OUTPOINT))
        if not 2 <= len(tx.script_sigs[0]) <= 100:
            raise Rejection("bad-cb-length", f"{len(tx.script_sigs[0])} bytes")


def is_final(tx: Transaction, height: int, time: int) -> bool:
    """Core's IsFinalTx: in a block of this height and time, the lock time has passed or is switched off."""
    if not tx.locktime or tx.locktime < (height if tx.locktime < LOCKTIME_THRESHOLD else time):
        return True
    return all(sequence == SEQUENCE_FINAL for sequence in tx.sequences)


TRANSACTION_RULES: Final = (
    has_inputs_and_outputs,
    fits_a_block,
    has_amounts_in_range,
    has_distinct_inputs,
    has_null_input_only_as_coinbase,
)


def check_transaction(tx: Transaction) -> None:
    """Core's CheckTransaction."""
    for rule in TRANSACTION_RULES:
        rule(tx)
