"""Transactions for testing one policy rule at a time."""

from script.transaction import Transaction, TxIn, TxOut, outpoint
from validator.policy.refusal import Refusal

P2WPKH = b"\x00\x14" + bytes(range(20))


def tx_of(*sources, outputs=(P2WPKH,), version=2, locktime=0, **txin):
    """It spends the first output of each source, which is a transaction or a number that stands for one."""
    txids = [bytes([source]) * 32 if isinstance(source, int) else source.txid for source in sources or [1]]
    paid = [TxOut(10_000, out) if isinstance(out, bytes) else out for out in outputs]
    return Transaction.build([TxIn(outpoint(txid, 0), **txin) for txid in txids], paid, version, locktime)


def weighing(weight, source=1):
    """A transaction of exactly this weight, which is at least 66,000."""
    padding = weight - tx_of(source, witness=[bytes(1 << 16)]).weight
    return tx_of(source, witness=[bytes((1 << 16) + padding)])


def refusal(rule, *arguments):
    try:
        rule(*arguments)
    except Refusal as refused:
        return refused
    return None


def verdict(rule, *arguments):
    """The refusal as text, or None."""
    refused = refusal(rule, *arguments)
    return refused and str(refused)
