"""Core's CheckTransaction. The rules page lists, for each rule, the test that is named after it."""

import pytest

from script.transaction import NULL_OUTPOINT, Transaction, TxIn, TxOut, outpoint
from tests.support.forge import ANYONE, BASE, MATURE, coinbase, mine, seal, spend
from validator.consensus.rejection import Rejection
from validator.consensus.transactions import check_transaction

ALL_MONEY = 2_100_000_000_000_000
COIN = TxIn(outpoint(MATURE[0].txid, 0))
OTHER_COIN = TxIn(outpoint(MATURE[1].txid, 0))
NOTHING = TxOut(0, ANYONE)


def block_of(inputs, outputs):
    return mine(BASE, Transaction.build(inputs, outputs))


def paying(*amounts):
    return mine(BASE, spend(MATURE[0], *(TxOut(amount, ANYONE) for amount in amounts)))


def test_has_inputs_and_outputs(verdict):
    assert verdict(block_of([], [])) == "bad-txns-vin-empty"
    assert verdict(block_of([COIN], [])) == "bad-txns-vout-empty"
    assert verdict(block_of([COIN], [NOTHING])) is None


def test_fits_a_block():
    """Inside a block, the block's own limit always fails first."""

    def of_size(size):
        tx = Transaction.build([COIN._replace(witness=[b"free"])], [TxOut(0, bytes(size - 64))])
        assert tx.base_size == size
        return tx

    check_transaction(of_size(1_000_000))
    with pytest.raises(Rejection, match="bad-txns-oversize"):
        check_transaction(of_size(1_000_001))


def test_has_amounts_in_range(verdict):
    assert verdict(paying(0)) is None
    assert verdict(paying(-1)) == "bad-txns-vout-negative"
    assert verdict(paying(5, -1)) == "bad-txns-vout-negative"
    assert verdict(paying(-(2**63))) == "bad-txns-vout-negative"
    assert verdict(paying(ALL_MONEY + 1)) == "bad-txns-vout-toolarge"
    assert verdict(paying(2**63 - 1, 2**63 - 1, 2)) == "bad-txns-vout-toolarge"  # wraps to zero in 64 bits
    assert verdict(paying(ALL_MONEY, 1)) == "bad-txns-txouttotal-toolarge"
    assert verdict(paying(ALL_MONEY, 1, -1)) == "bad-txns-txouttotal-toolarge"  # the running total counts
    # In range, so these get as far as the coins.
    assert verdict(paying(ALL_MONEY)) == "bad-txns-in-belowout"
    assert verdict(paying(ALL_MONEY - 1, 1)) == "bad-txns-in-belowout"


def test_has_distinct_inputs(verdict):
    assert verdict(block_of([COIN, OTHER_COIN, COIN], [NOTHING])) == "bad-txns-inputs-duplicate"
    assert verdict(block_of([COIN, OTHER_COIN], [NOTHING])) is None


def test_has_null_input_only_as_coinbase(verdict):
    null = TxIn(NULL_OUTPOINT, b"\x51\x51")
    assert verdict(block_of([COIN, null], [NOTHING])) == "bad-txns-prevout-null"
    assert verdict(block_of([null, COIN], [NOTHING])) == "bad-txns-prevout-null"
    for half_null in (outpoint(bytes(32), 0), outpoint(MATURE[0].txid, 0xFFFFFFFF)):
        assert verdict(block_of([TxIn(half_null)], [NOTHING])) == "bad-txns-inputs-missingorspent"

    def with_script(size):
        return seal(BASE, [coinbase(110, script_sig=(b"\x01\x6e" + bytes(size))[:size])])

    assert [verdict(with_script(size)) for size in (0, 1, 101)] == ["bad-cb-length"] * 3
    assert [verdict(with_script(size)) for size in (2, 100)] == [None] * 2


def test_the_first_broken_rule_is_named(verdict):
    assert verdict(block_of([COIN, COIN], [])) == "bad-txns-vout-empty"
    assert verdict(block_of([COIN, COIN], [TxOut(-1, b"")])) == "bad-txns-vout-negative"
    assert verdict(block_of([TxIn(NULL_OUTPOINT)] * 2, [NOTHING])) == "bad-txns-inputs-duplicate"
