"""A submitted block is parsed once, a small one needs no worker, and neither changes a verdict."""

import pickle

import pytest

from script import flags
from script.block import Block
from script.transaction import TxOut
from tests.chain.test_receipts import COINS, FAILED, FUNDED, coins_of, signed
from tests.support.forge import ANYONE, BASE, MATURE, assert_at, feed, mine, spend
from validator.chain.chain import Chain
from validator.chain.examined import examine, examine_ahead
from validator.chain.jobs import SMALL_BYTES, Run, Verify
from validator.chain.rechecking import recheck
from validator.chain.submit import submit_block
from validator.chain.trial import try_block
from validator.consensus.blocks import Position
from validator.consensus.networks import REGTEST
from validator.consensus.rejection import Rejection

BLOCK = mine(FUNDED, signed(COINS))
PLACE = Position(BLOCK.height, FUNDED.median_time())


def test_only_scripts_that_have_not_passed_take_a_small_block_to_a_worker(tmp_path, monkeypatch):
    with Chain(tmp_path, REGTEST, workers=1) as chain:
        feed(chain, FUNDED.line())
        known, unknown = signed(COINS[1:]), signed(COINS[:1])
        assert chain.scripts.check(known, coins_of(chain, known), flags.CONSENSUS) is None
        orders, send = [], chain.workers[0].send
        monkeypatch.setattr(chain.workers[0], "send", lambda order: (orders.append(type(order)), send(order)))

        empty = mine(FUNDED)
        pooled = mine(empty, known)
        last = mine(pooled, unknown)
        assert [submit_block(chain, block.raw) for block in (empty, pooled)] == [None, None]
        assert submit_block(chain, mine(pooled, known, known).raw) == "bad-txns-BIP30"
        assert not orders

        assert submit_block(chain, mine(pooled, signed(COINS[:1], forge=0)).raw).startswith(FAILED)
        assert submit_block(chain, last.raw) is None
        assert orders == [Verify, Verify]
        assert_at(chain, last)


def test_a_small_trial_recheck_or_reorganisation_needs_a_worker_only_for_scripts(tmp_path, monkeypatch):
    with Chain(tmp_path, REGTEST, workers=1) as chain:
        empty = mine(FUNDED)
        feed(chain, empty.line())
        orders, send, tip = [], chain.workers[0].send, chain.tip
        monkeypatch.setattr(chain.workers[0], "send", lambda order: (orders.append(type(order)), send(order)))
        chain.wait_for(try_block(chain, mine(empty).raw))
        chain.wait_for(recheck(chain, tip, with_spending=True))
        for change, reached in ((chain.invalidate, FUNDED), (chain.reconsider, empty)):
            change(tip)
            chain.settle()
            assert chain.tip.hash == reached.hash
        assert not orders

        chain.wait_for(recheck(chain, tip.parent, with_spending=True))
        with pytest.raises(Rejection, match=FAILED):
            chain.wait_for(try_block(chain, mine(empty, signed(COINS, forge=1)).raw))
        assert orders == [Run, Run]


def test_a_block_is_parsed_once_for_a_trial_and_once_for_its_submission(tmp_path, monkeypatch):
    block = mine(BASE, spend(MATURE[0], *[TxOut(1, ANYONE)] * (SMALL_BYTES // 9)))
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line())
        parses, parse = [], Block.parse
        monkeypatch.setattr(Block, "parse", lambda raw: parses.append(raw) or parse(raw))
        chain.wait_for(try_block(chain, block.raw))
        assert submit_block(chain, block.raw) is None
        assert len(parses) == 2


def test_a_block_that_fails_its_screening_leaves_no_header(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, FUNDED.line())
        assert submit_block(chain, BLOCK.raw[:-1] + b"\x01") == "bad-txnmrklroot"
        assert chain.tree.get(BLOCK.hash) is None


def test_what_was_examined_ahead_serves_once():
    ahead = examine_ahead(BLOCK.raw, PLACE, REGTEST)
    assert examine(*pickle.loads(pickle.dumps((BLOCK.raw, PLACE, REGTEST)))) is ahead
    assert examine(BLOCK.raw, PLACE, REGTEST) is not ahead


@pytest.mark.parametrize(
    ("raw", "position", "network", "reason"),
    [
        (BLOCK.raw[:-1] + b"\x01", PLACE, REGTEST, "bad-txnmrklroot"),
        (BLOCK.raw, PLACE._replace(height=500), REGTEST, "bad-cb-height"),
        (BLOCK.raw, PLACE, REGTEST.with_activations(["segwit@500"]), "unexpected-witness"),
    ],
    ids=["bytes", "position", "network"],
)
def test_it_serves_no_other_question(raw, position, network, reason):
    examine_ahead(BLOCK.raw, PLACE, REGTEST)
    with pytest.raises(Rejection, match=reason):
        examine(raw, position, network)


def test_a_trial_does_not_excuse_the_proof_of_work():
    raw = BLOCK.raw[:72] + (0x1D00FFFF).to_bytes(4, "little") + BLOCK.raw[76:]
    examine_ahead(raw, PLACE, REGTEST, proof_of_work=False)
    with pytest.raises(Rejection, match="high-hash"):
        examine(raw, PLACE, REGTEST)
