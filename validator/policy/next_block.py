"""The pool holds only what the next block could. These are consensus rules, under the pool's reasons."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from script.coin import amount_of, height_of
from script.transaction import Transaction
from validator.consensus.inputs import Funding, RelativeLock, check_inputs
from validator.consensus.rejection import Rejection
from validator.consensus.transactions import check_transaction, is_final
from validator.policy.fees import format_money
from validator.policy.refusal import Category, Refusal


class LockPoints(NamedTuple):
    """The first height and median time at which all of a transaction's BIP68 locks are open.

    They hold for as long as the newest block that made one of the locked coins is in the chain.
    """

    height: int
    time: int
    newest_height: int
    newest_hash: bytes

    @staticmethod
    def of(locks: list[RelativeLock], newest_height: int, newest_hash: bytes) -> "LockPoints":
        height = max([lock.opens for lock in locks if not lock.is_time], default=0)
        time = max([lock.opens for lock in locks if lock.is_time], default=0)
        return LockPoints(height, time, newest_height, newest_hash)


def is_a_loose_transaction(tx: Transaction) -> None:
    """It passes CheckTransaction, whose reasons it shares, and is not a coinbase."""
    try:
        check_transaction(tx)
    except Rejection as rejection:
        raise Refusal(Category.CONSENSUS, rejection.reason) from None
    if tx.is_coinbase:
        raise Refusal(Category.CONSENSUS, "coinbase")


def is_final_in_the_next_block(tx: Transaction, height: int, median_time: int) -> None:
    """BIP113: its lock time has passed."""
    if not is_final(tx, height, median_time):
        raise Refusal(Category.PREMATURE_SPEND, "non-final")


def is_not_in_the_pool(has_wtxid: bool, has_txid: bool) -> None:
    """The pool holds no transaction with its txid."""
    if has_wtxid:
        raise Refusal(Category.CONFLICT, "txn-already-in-mempool")
    if has_txid:
        raise Refusal(Category.CONFLICT, "txn-same-nonwitness-data-in-mempool")


def replaces_only_if_it_may(may_replace: bool) -> None:
    """If it conflicts with the pool, it is not in a package that is only being tested."""
    if not may_replace:
        raise Refusal(Category.MEMPOOL_POLICY, "bip125-replacement-disallowed")


def has_its_coins(coins: Sequence[bytes | None], is_confirmed: Callable[[], bool]) -> None:
    """Each input spends an output of the chain, the pool or its package."""
    if None in coins:
        if is_confirmed():
            raise Refusal(Category.CONFLICT, "txn-already-known")
        raise Refusal(Category.MISSING_INPUTS, "bad-txns-inputs-missingorspent")


def is_unlocked_in_the_next_block(locks: LockPoints | None, height: int, median_time: int) -> None:
    """BIP68: its relative locks are open, if its unconfirmed parents are in that block too."""
    if locks and (locks.height > height or locks.time > median_time):
        raise Refusal(Category.PREMATURE_SPEND, "non-BIP68-final")


def may_spend_its_coins(tx: Transaction, coins: Sequence[bytes], height: int) -> Funding:
    """It passes CheckTxInputs: its coins are mature, and cover its outputs."""
    try:
        return check_inputs(tx, coins, height)
    except Rejection as rejection:
        reason, index = rejection.reason, rejection.input_index
    if index is None:
        spent, paid = format_money(sum(map(amount_of, coins))), format_money(sum(tx.amounts))
        raise Refusal(Category.CONSENSUS, "bad-txns-in-belowout", f"value in ({spent}) < value out ({paid})")
    if reason == "bad-txns-premature-spend-of-coinbase":
        detail = f"tried to spend coinbase at depth {height - height_of(coins[index])}"
        raise Refusal(Category.PREMATURE_SPEND, "bad-txns-premature-spend-of-coinbase", detail)
    raise Refusal(Category.CONSENSUS, "bad-txns-inputvalues-outofrange")
