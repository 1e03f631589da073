"""Scripts that passed for the pool are not run again, and nothing that the pool does can change a verdict."""

import pytest

from script import flags
from script.coin import Coin
from script.errors import ScriptErrorCode
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.forge import ANYONE, BASE, MATURE, assert_at, extend, feed, mine, spend
from validator.chain import scripts
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.chain.trial import try_block
from validator.consensus import inputs
from validator.consensus.networks import REGTEST
from validator.consensus.rejection import Rejection
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock
from validator.synthetic.payments import OwnCoin, sign

SIGNER = Signer("receipts")
LOCKS = [new_lock(SIGNER, script_type) for script_type in ScriptType]
FUNDING = spend(MATURE[0], *(TxOut(1000, lock.script_pubkey) for lock in LOCKS))
COINS = [OwnCoin(outpoint(FUNDING.txid, n), 1000, lock) for n, lock in enumerate(LOCKS)]
FUNDED = mine(BASE, FUNDING)
FAILED = "block-script-verify-flag-failed"


def signed(coins, forge=None):
    return Transaction.parse(sign(SIGNER, coins, [(0, ANYONE)], forge=forge).raw)


def coins_of(chain, tx):
    return [chain.coin(point) for point in tx.outpoints]


@pytest.fixture
def chain(tmp_path):
    with Chain(tmp_path, REGTEST.with_activations(["cltv@112"])) as chain:
        feed(chain, FUNDED.line())
        yield chain


def test_only_unknown_transactions_have_their_scripts_run(chain, monkeypatch):
    known, unknown, run, verify = signed(COINS[1:]), signed(COINS[:1]), [], inputs.verify_input
    assert chain.scripts.check(known, coins_of(chain, known), flags.CONSENSUS) is None
    monkeypatch.setattr(inputs, "verify_input", lambda *given: run.append(verify(*given)))
    feed(chain, [block := mine(FUNDED, unknown, known)])
    assert_at(chain, block)
    assert len(run) == 1 and not chain.scripts


def test_a_worker_reports_the_failing_input_and_its_receipts_count(tmp_path):
    good, bad = signed(COINS), signed(COINS, forge=2)
    with Chain(tmp_path, REGTEST, workers=1) as chain:
        feed(chain, FUNDED.line())
        given = [(tx.serialize(), coins_of(chain, tx)) for tx in (good, bad)]
        passed, failure = chain.wait_for(chain.scripts.check_in_worker(given, flags.CONSENSUS))
        assert (passed, failure.input_index) == (None, 2)
        assert list(chain.scripts.receipts([bad.wtxid, good.wtxid])) == [1]
        assert submit_block(chain, mine(FUNDED, bad).raw).startswith(FAILED)
        assert submit_block(chain, mine(FUNDED, good).raw) is None


@pytest.mark.parametrize("place", range(len(COINS)))
def test_a_forgery_gains_nothing_from_its_honest_twin_or_from_lax_flags(chain, place):
    good, forged = signed([COINS[place]]), signed([COINS[place]], forge=0)
    assert chain.scripts.check(good, coins_of(chain, good), flags.CONSENSUS) is None
    assert chain.scripts.check(forged, coins_of(chain, forged), 0).input_index == 0
    assert submit_block(chain, mine(FUNDED, forged).raw).startswith(FAILED)


def test_a_pass_against_other_coins_counts_for_nothing(chain):
    theft = spend(FUNDING)
    assert chain.scripts.check(theft, [Coin(1, False, 1000, ANYONE).serialize()], flags.CONSENSUS) is None
    assert submit_block(chain, mine(FUNDED, theft).raw).startswith(FAILED)

    lock = new_lock(SIGNER, ScriptType.P2WPKH)
    funding = spend(MATURE[1], TxOut(1000, lock.script_pubkey))
    inflated = signed([OwnCoin(outpoint(funding.txid, 0), 2000, lock)])
    assert chain.scripts.check(inflated, [Coin(1, False, 2000, lock.script_pubkey).serialize()], 0) is None
    assert submit_block(chain, mine(FUNDED, funding, inflated).raw).startswith(FAILED)


def test_a_pass_before_a_soft_fork_counts_for_nothing_after_it(chain):
    funding = spend(MATURE[1], b"\x02\xff\x7f\xb1")  # locked until height 32,767
    early = spend(funding)
    assert (
        chain.scripts.check(early, [Coin(1, False, early.amounts[0], b"\x02\xff\x7f\xb1").serialize()], 0)
        is None
    )
    feed(chain, [parent := mine(FUNDED, funding)])
    assert submit_block(chain, mine(parent, early).raw).startswith(FAILED)
    assert chain.scripts.check(early, coins_of(chain, early), 0) == (0, ScriptErrorCode.UNSATISFIED_LOCKTIME)


def test_a_receipt_spares_no_other_rule(chain):
    greedy = Transaction.build([TxIn(outpoint(MATURE[1].txid, 0))], [TxOut(10**10, ANYONE)])
    twice = signed(COINS[:1])
    for tx in (greedy, twice):
        assert chain.scripts.check(tx, coins_of(chain, tx), flags.CONSENSUS) is None
    assert submit_block(chain, mine(FUNDED, greedy).raw) == "bad-txns-in-belowout"
    assert submit_block(chain, mine(FUNDED, twice, twice).raw) == "bad-txns-inputs-missingorspent"


def test_receipts_are_bounded(chain, monkeypatch):
    monkeypatch.setattr(scripts, "GENERATION", 2)
    txs = [spend(coinbase) for coinbase in MATURE[1:8]]
    for tx in txs:
        chain.scripts.check(tx, coins_of(chain, tx), flags.CONSENSUS)
    assert list(chain.scripts.receipts([tx.wtxid for tx in txs])) == [4, 5, 6]


TRIALS = {
    None: mine(FUNDED, signed(COINS), solved=False),
    "inconclusive-not-best-prevblk": extend(BASE, 1),
    "bad-txnmrklroot": mine(FUNDED, time=1).with_body(FUNDING),
    "time-too-old": mine(FUNDED, spend(MATURE[1], locktime=999, sequence=0), time=1),
    "bad-txns-nonfinal": mine(FUNDED, spend(MATURE[1], sequence=1 << 22 | 999)),
    "bad-txns-BIP30": mine(FUNDED, FUNDING),
    "bad-txns-inputs-missingorspent": mine(FUNDED, spend(MATURE[1]), spend(MATURE[1], version=1)),
    FAILED: mine(FUNDED, signed(COINS, forge=3)),
}


@pytest.mark.parametrize("reason", TRIALS)
def test_a_trial_gives_the_first_reason_and_leaves_no_trace(chain, reason):
    try:
        found = chain.wait_for(try_block(chain, TRIALS[reason].raw))
    except Rejection as rejection:
        found = rejection.reason.split()[0]
    assert found == reason and chain.tree.get(TRIALS[reason].hash) is None
    assert_at(chain, FUNDED)
