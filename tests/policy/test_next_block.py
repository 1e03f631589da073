from script.coin import Coin
from script.transaction import NULL_OUTPOINT, Transaction, TxIn, TxOut
from tests.support.policy import P2WPKH, refusal, tx_of, verdict
from validator.consensus.inputs import RelativeLock
from validator.policy import next_block
from validator.policy.next_block import LockPoints
from validator.policy.refusal import Category


def test_is_a_loose_transaction():
    rule = next_block.is_a_loose_transaction
    assert verdict(rule, tx_of()) is None
    assert verdict(rule, tx_of(outputs=[TxOut(-1, P2WPKH)])) == "bad-txns-vout-negative"
    assert verdict(rule, Transaction.build([TxIn(NULL_OUTPOINT, b"ab")], [TxOut(0, P2WPKH)])) == "coinbase"


def test_is_final_in_the_next_block():
    tx = tx_of(locktime=100, sequence=0)
    assert [verdict(next_block.is_final_in_the_next_block, tx, h, 0) for h in (100, 101)] == [
        "non-final",
        None,
    ]


def test_is_not_in_the_pool():
    assert verdict(next_block.is_not_in_the_pool, False, False) is None
    assert verdict(next_block.is_not_in_the_pool, True, True) == "txn-already-in-mempool"
    assert verdict(next_block.is_not_in_the_pool, False, True) == "txn-same-nonwitness-data-in-mempool"


def test_replaces_only_if_it_may():
    rule = next_block.replaces_only_if_it_may
    assert verdict(rule, True) is None
    assert verdict(rule, False) == "bip125-replacement-disallowed"


def test_has_its_coins():
    rule = next_block.has_its_coins
    assert verdict(rule, [b"coin"], lambda: True) is None
    assert verdict(rule, [b"coin", None], lambda: True) == "txn-already-known"
    assert refusal(rule, [None], lambda: False).args[:2] == (
        Category.MISSING_INPUTS,
        "bad-txns-inputs-missingorspent",
    )


def test_is_unlocked_in_the_next_block():
    rule = next_block.is_unlocked_in_the_next_block
    locks = [RelativeLock(0, False, 5, 7), RelativeLock(1, True, 0, 512), RelativeLock(2, False, 5, 6)]
    points = LockPoints.of(locks, 5, b"")
    assert verdict(rule, points, 7, 512) is verdict(rule, None, 0, 0) is None
    assert verdict(rule, points, 6, 512) == verdict(rule, points, 7, 511) == "non-BIP68-final"


def test_may_spend_its_coins():
    def spending(amount, is_coinbase=False):
        return verdict(
            next_block.may_spend_its_coins, tx_of(), [Coin(1, is_coinbase, amount, b"").serialize()], 100
        )

    assert spending(10_000) is None
    assert spending(9_999) == "bad-txns-in-belowout, value in (0.00009999) < value out (0.0001)"
    assert (
        spending(10_000, True) == "bad-txns-premature-spend-of-coinbase, tried to spend coinbase at depth 99"
    )
    assert spending(-1) == "bad-txns-inputvalues-outofrange"
