"""Scripts run out of order, but each one runs, and the block's first failure is the one reported."""

import gc
import random

import pytest

from script.block import Block, Header, serialize_block
from script.coin import Coin
from script.curve import Verifier
from script.transaction import NULL_OUTPOINT, TxIn, TxOut, outpoint, serialize
from validator.consensus.blocks import Position
from validator.consensus.networks import REGTEST
from validator.consensus.rejection import Rejection
from validator.consensus.spending import check_spending
from validator.consensus.waiting import INPUTS_AT_ONCE

# Programs of a future version, so that the witness may have any size. One that is zero cannot be spent.
GOOD, BAD = (Coin(1, False, 0, b"\x60\x02" + program).serialize() for program in (b"\x01\x01", bytes(2)))
EACH = 5  # inputs of a transaction
COUNT = (INPUTS_AT_ONCE // EACH + 4) * EACH


def transaction(first, chance):
    places = range(first, first + EACH)
    inputs = [TxIn(outpoint(bytes(32), n), witness=[b""] * chance.randrange(5)) for n in places]
    return serialize(inputs, [TxOut(0, b"")])


@pytest.fixture(scope="module")
def block():
    chance, coinbase = random.Random(1), serialize([TxIn(NULL_OUTPOINT)], [TxOut(0, b"")])
    others = [transaction(first, chance) for first in range(0, COUNT, EACH)]
    return Block.parse(serialize_block(Header.parse(bytes(80)), [coinbase, *others]))


def failure(block, faults, share=(0, 1)):
    """The place of the input that is blamed. `faults` has the coins that are not good, by place."""
    coins, costs = [faults.get(place, GOOD) for place in range(COUNT)], [0] * len(block.transactions)
    try:
        check_spending(block, costs, coins, {}, Position(200, 0), REGTEST, Verifier(), share)
    except Rejection as rejection:
        coin = coins[(rejection.tx_index - 1) * EACH + rejection.input_index]
        assert rejection.spent_script == (coin and Coin.parse(coin).script_pubkey)
        assert rejection.txid == block.transactions[rejection.tx_index].txid
        return (rejection.tx_index - 1) * EACH + rejection.input_index
    return None


def test_every_input_runs(block):
    assert failure(block, {}) is None
    for place in (*range(12), *range(INPUTS_AT_ONCE - 2, COUNT)):
        assert failure(block, {place: BAD}) == place


def test_the_first_failure_is_reported(block):
    chance = random.Random(2)
    for start in (0, INPUTS_AT_ONCE - 8) * 20:
        places = chance.sample(range(start, start + 20), 4)
        assert failure(block, dict.fromkeys(places, BAD)) == min(places)


def test_a_missing_coin_comes_after_earlier_transactions_scripts_and_before_its_own(block):
    assert failure(block, {4: BAD, 7: None}) == 4
    assert failure(block, {5: BAD, 7: None}) == 7
    assert failure(block, {7: None, 10: BAD}) == 7


def test_a_coin_that_is_refused_before_its_script_runs_is_named_too(block):
    assert failure(block, {7: Coin(199, True, 0, b"\x51").serialize()}) == 7


def test_each_input_is_in_one_share(block):
    for place in (*range(7), COUNT - 1):
        found = [failure(block, {place: BAD}, (k, 3)) for k in range(3)]
        assert found == [place if place % 3 == k else None for k in range(3)]


def test_each_share_reports_its_own_first_failure(block):
    chance = random.Random(3)
    for step in (2, 3, 7) * 5:
        places = chance.sample(range(30), 8)
        found = [failure(block, dict.fromkeys(places, BAD), (k, step)) for k in range(step)]
        assert found == [min((p for p in places if p % step == k), default=None) for k in range(step)]


def test_a_failure_leaves_no_cycle_to_hold_the_block(block):
    gc.collect(0)
    gc.disable()
    try:
        assert failure(block, {3: BAD, 4: BAD, 7: None}) == 3
        assert gc.collect(0) == 0
    finally:
        gc.enable()
