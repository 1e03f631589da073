"""The rules for one transaction, called without a block or a chain."""

import pytest

from script import flags
from script.coin import Coin, amount_of, height_of, is_from_coinbase, output_of, script_of
from script.curve import Verifier
from script.errors import ScriptErrorCode
from script.machine import Machine
from script.transaction import Transaction, TxIn, TxOut, outpoint, serialize_output
from tests.support.forge import BASE, MATURE, mine, spend
from tests.support.scripts import asm
from validator.consensus.blocks import Position
from validator.consensus.examination import examine_block
from validator.consensus.inputs import check_inputs, check_scripts, relative_locks
from validator.consensus.networks import REGTEST, TESTNET3, TESTNET4
from validator.consensus.rejection import Rejection
from validator.consensus.sigops import transaction_cost
from validator.consensus.spending import subsidy
from validator.consensus.transactions import MAX_MONEY, is_final


def spending(*sequences, locktime=0, witness=()):
    inputs = [TxIn(outpoint(bytes(32), n), b"", sequence, witness) for n, sequence in enumerate(sequences)]
    return Transaction.build(inputs, [TxOut(700, asm("CHECKSIG"))], locktime=locktime)


def coins(*scripts):
    return [Coin(10 + n, False, 500, script).serialize() for n, script in enumerate(scripts)]


def test_a_coins_layout():
    coin = Coin(2**31 - 1, True, 21 * 10**14, bytes(253))
    packed = coin.serialize()
    assert (height_of(packed), is_from_coinbase(packed), amount_of(packed), script_of(packed)) == coin
    assert Coin.parse(packed) == coin and output_of(packed) == serialize_output(*coin[2:])


def test_check_inputs_then_scripts():
    tx = spending(0, 0)
    funding = check_inputs(tx, coins(asm(1), asm(1, 1)), 12)
    assert funding == (300, [500, 500], [asm(1), asm(1, 1)])
    check_scripts(tx, funding, Machine(flags.CONSENSUS))
    with pytest.raises(Rejection) as caught:
        check_scripts(tx, funding, Machine(flags.CONSENSUS | flags.CLEANSTACK))
    assert (caught.value.input_index, caught.value.script_error) == (1, ScriptErrorCode.CLEANSTACK)
    assert caught.value.__context__ is None  # which would keep the interpreter's frames


def test_a_blocks_fees_are_added_up_and_bounded():
    """No valid chain holds such coins, so they are given."""
    block = mine(BASE, spend(MATURE[0], TxOut(0, b"")), spend(MATURE[1], TxOut(0, b"")))
    examined = examine_block(block.raw, Position(block.height, BASE.median_time()), REGTEST)

    def check(*amounts):
        examined.check_spending([Coin(1, False, n, asm(1)).serialize() for n in amounts], {}, Verifier())

    check(MAX_MONEY - 1, 1)
    with pytest.raises(Rejection, match="bad-txns-accumulated-fee-outofrange"):
        check(MAX_MONEY - 1, 2)


def test_relative_locks_say_when_they_open():
    tx, times = spending(5, 1 << 31 | 5, 1 << 22 | 2), {12: 1000}
    locks = relative_locks(tx, coins(b"", b"", b""), times.__getitem__)
    assert locks == [(0, False, 10, 15), (2, True, 1000, 2024)]


def test_a_lock_time_of_zero_is_always_final():
    assert is_final(spending(0), 0, 0) and not is_final(spending(0, locktime=1), 1, 2)


def test_only_two_shapes_of_witness_program_have_a_sigop_cost():
    tx = spending(0, witness=[asm("3 CHECKMULTISIG")])
    costs = {asm(0, bytes(20)): 1, asm(0, bytes(32)): 3, asm(0, bytes(21)): 0, asm(1, bytes(32)): 0}
    costs |= {asm(0, bytes(19), 1): 0, asm(0, bytes(31), 1): 0}
    assert {script: transaction_cost(tx, [script], flags.CONSENSUS) - 4 for script in costs} == costs
    assert transaction_cost(tx, [asm(0, bytes(20))], flags.P2SH) == 4
    assert transaction_cost(spending(0), [asm(0, bytes(32))], flags.CONSENSUS) == 4


def test_soft_forks_bind_from_their_heights():
    assert TESTNET4.forks_at(0) == {"bip94"} and len(TESTNET4.forks_at(1)) == 6
    assert (TESTNET3.forks_at(21_110), TESTNET3.forks_at(21_111)) == (set(), {"bip34"})
    assert REGTEST.with_activations(["csv@9"]).forks_at(8) == {"bip34", "dersig", "cltv", "segwit"}


def test_each_networks_schedule():
    assert [(each.period, each.threshold) for each in REGTEST.deployments] == [(144, 108)]
    for network, period, halving in (
        (TESTNET4, 2016, 210_000),
        (TESTNET3, 2016, 210_000),
        (REGTEST, 144, 150),
    ):
        assert (network.block_spacing, network.retarget_interval) == (600, period)
        assert subsidy(halving - 1, network) == 2 * subsidy(halving, network) == 50 * 10**8
