"""Neither the number of workers nor batching changes which block fails first, or why."""

import pytest

from script import batch
from script.errors import ScriptErrorCode
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.forge import ANYONE, BASE, MATURE, assert_at, feed, mine, spend
from validator.chain import examiner, pipeline
from validator.chain.chain import Chain
from validator.chain.events import Connected, Rejected
from validator.consensus.networks import REGTEST
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock
from validator.synthetic.payments import OwnCoin, sign

SIGNER = Signer("parallel")
# So many that each of three workers has a whole batch from its share of one block
WIDE = 3 * batch.MIN_BATCH


def fund(source, script_type, count):
    locks = [new_lock(SIGNER, script_type) for _ in range(count)]
    tx = spend(source, *(TxOut(1, lock.script_pubkey) for lock in locks))
    return tx, [OwnCoin(outpoint(tx.txid, n), 1, lock) for n, lock in enumerate(locks)]


def signed(coins, forge=None):
    return Transaction.parse(sign(SIGNER, coins, [(0, ANYONE)], forge=forge).raw)


def with_wrong_parity(tx):
    *stack, control = tx.witnesses[0]
    txin = TxIn(tx.outpoints[0], witness=[*stack, bytes([control[0] ^ 1]) + control[1:]])
    return Transaction.build([txin], [TxOut(0, ANYONE)])


@pytest.fixture(scope="module")
def story():
    """The valid tip, and rivals for the next block, each with the rejection that it must get."""
    key_funding, keys = fund(MATURE[0], ScriptType.KEY_PATH, WIDE + 4)
    leaf_funding, leaves = fund(MATURE[1], ScriptType.TAPSCRIPT, 2)
    ecdsa_funding, ecdsa = fund(MATURE[2], ScriptType.P2WPKH, 4)
    tip = mine(BASE, key_funding, leaf_funding, ecdsa_funding)
    bulk, spare = signed(keys[:WIDE]), keys[WIDE:]
    missing = spend(BASE.line()[0].coinbase)
    rivals = {
        "schnorr": ([bulk, signed(spare, forge=2)], (2, 2, ScriptErrorCode.SCHNORR_SIG)),
        "tweak": (
            [bulk, with_wrong_parity(signed(leaves[:1]))],
            (2, 0, ScriptErrorCode.WITNESS_PROGRAM_MISMATCH),
        ),
        # The deferred failure comes first, though the others are seen before it.
        "several": (
            [bulk, signed(spare, forge=3), signed(ecdsa, forge=0), signed(leaves, forge=1), missing],
            (2, 3, ScriptErrorCode.SCHNORR_SIG),
        ),
        "missing": ([signed(keys[:300]), missing, signed(spare, forge=0)], (2, 0, None)),
    }
    valid = mine(tip, bulk, signed(leaves), signed(ecdsa))
    return valid, {name: (mine(tip, *txs), expected) for name, (txs, expected) in rivals.items()}


def run(chain, blocks):
    events = []
    chain.listeners.append(events.append)
    feed(chain, blocks)
    rejections = [event.rejection for event in events if isinstance(event, Rejected)]
    return rejections, {event.entry.hash for event in events if isinstance(event, Connected)}


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_the_first_failure_is_the_same_for_any_number_of_workers(tmp_path, story, workers):
    valid, rivals = story
    assert WIDE >= pipeline.SPLIT_INPUTS
    with Chain(tmp_path, REGTEST, workers) as chain:
        feed(chain, valid.parent.line())
        for name, (block, expected) in rivals.items():
            child = mine(block)
            rejections, connected = run(chain, [block, child, mine(child, outputs=[TxOut(10**10, ANYONE)])])
            found = [(r.block_hash, r.tx_index, r.input_index, r.script_error) for r in rejections]
            assert found == [(block.hash, *expected)], name
            assert not connected
            assert_at(chain, valid.parent)
        feed(chain, [valid])
        assert_at(chain, valid)


def test_a_batch_that_spans_blocks_condemns_only_the_block_with_the_forgery(tmp_path, monkeypatch):
    """Also shows that batching is on by default: the sum is computed, and it is what finds the forgery."""
    sums, real = [], batch.BatchVerifier._sum_is_zero
    monkeypatch.setattr(batch.BatchVerifier, "_sum_is_zero", lambda self: sums.append(real(self)) or sums[-1])
    size = batch.MIN_BATCH // 8
    funding, coins = fund(MATURE[0], ScriptType.KEY_PATH, 10 * size)
    parent = good = bad = mine(BASE, funding)
    for number in range(10):
        share = coins[number * size :][:size]
        bad = mine(bad, signed(share, forge=7 if number == 6 else None))
        good = mine(good, signed(share))
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, parent.line())
        rejections, connected = run(chain, bad.line()[-10:])
        assert sums == [False]
        assert [(r.height, r.input_index) for r in rejections] == [(parent.height + 7, 7)]
        assert connected == {block.hash for block in bad.line()[-10:-4]}
        assert_at(chain, bad.line()[-5])
        feed(chain, good.line()[-10:])
        assert_at(chain, good)
        assert True in sums


@pytest.mark.parametrize("script_type", [ScriptType.P2WPKH, ScriptType.P2PKH])
def test_a_deferred_ecdsa_forgery_gets_the_rejection_of_a_single_check(tmp_path, monkeypatch, script_type):
    sums, real = [], batch.BatchVerifier._sum_is_zero
    monkeypatch.setattr(batch.BatchVerifier, "_sum_is_zero", lambda self: sums.append(real(self)) or sums[-1])
    monkeypatch.setattr(examiner, "BatchVerifier", lambda: batch.BatchVerifier(min_batch=1))
    lock = new_lock(SIGNER, script_type)
    funding = spend(MATURE[0], *[TxOut(1, lock.script_pubkey)] * 12)
    coins = [OwnCoin(outpoint(funding.txid, n), 1, lock) for n in range(12)]
    parent = mine(BASE, funding)
    bad, good = mine(parent, signed(coins, forge=9)), mine(parent, signed(coins))
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, parent.line())
        rejections, _ = run(chain, [bad])
        assert [(r.input_index, r.script_error) for r in rejections] == [(9, ScriptErrorCode.EVAL_FALSE)]
        feed(chain, [good])
        assert_at(chain, good)
    assert sums == [False, True]
