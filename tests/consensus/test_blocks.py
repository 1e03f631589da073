"""Core's CheckBlock and ContextualCheckBlock."""

import tracemalloc

import pytest

from script.program import push
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.forge import (
    ANYONE,
    BASE,
    COMMITMENT,
    GENESIS,
    LATE_FORKS,
    MATURE,
    coinbase,
    commitment,
    mine,
    parent_for,
    seal,
    spend,
)
from tests.support.work import need_source
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.consensus.blocks import check_block, is_mutated, parse_block
from validator.consensus.networks import REGTEST
from validator.consensus.rejection import Rejection, RejectionKind

HEIGHT = BASE.height + 1
NONCE = bytes(range(32))
CHECKSIG, CHECKSIGVERIFY, CHECKMULTISIG, CHECKMULTISIGVERIFY = b"\xac", b"\xad", b"\xae", b"\xaf"
# A witness version that no soft fork has given a meaning, so any witness spends it
FUNDING = spend(MATURE[0], b"\x60\x02\x01\x01")


def witnessed(*witness):
    return spend(FUNDING, witness=witness)


def committing(outputs, *transactions, witness=(NONCE,), parent=BASE):
    return seal(parent, [coinbase(parent.height + 1, outputs, witness=witness), *transactions])


def test_parse_block():
    raw = mine(BASE, FUNDING, witnessed(b"item")).raw
    assert parse_block(raw + b"trailing").size == len(raw)
    for size in range(len(raw)):
        with pytest.raises(Rejection, match="block-decode-failed") as caught:
            parse_block(raw[:size])
        assert caught.value.kind is RejectionKind.BAD_COPY


def test_a_body_of_too_many_transactions_gets_its_reason_without_being_held(monkeypatch):
    """With a hundredth of the real limit."""
    need_source()
    monkeypatch.setattr("validator.consensus.blocks._MOST_TRANSACTIONS", 1000)
    crowd = [Transaction.build([], [], locktime=number) for number in range(4000)]
    block = seal(GENESIS, crowd)
    bodies = {
        "block-decode-failed": block.raw[:-1],
        "bad-txnmrklroot": block.with_body(*crowd[1:]).raw,
        "bad-txns-duplicate": block.with_body(*crowd, *crowd[-32:]).raw,
        "bad-blk-length": block.raw,
    }
    for reason, raw in bodies.items():
        tracemalloc.start()
        try:
            with pytest.raises(Rejection) as caught:
                parse_block(raw)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert (caught.value.reason, caught.value.kind) == (reason, RejectionKind.BAD_COPY)
        assert peak < 20 * len(raw)


def test_a_block_template_may_be_checked_without_its_proof_of_work():
    assert check_block(parse_block(mine(BASE, solved=False).raw), REGTEST, proof_of_work=False) == [0]


def test_matches_merkle_root(verdict):
    block = mine(BASE, spend(MATURE[0]), spend(MATURE[1]))
    first, second, third = block.transactions
    assert verdict(block.with_body(first, third, second)) == "bad-txnmrklroot"
    assert verdict(block.with_body(first, second, third, third)) == "bad-txns-duplicate"
    assert verdict(block) is None  # neither copy was held against the hash


def test_equal_siblings_are_found_at_any_level(verdict):
    block = mine(BASE, *map(spend, MATURE[:5]))
    assert verdict(block.with_body(*block.transactions, *block.transactions[4:])) == "bad-txns-duplicate"
    assert verdict(block) is None


def test_equal_transactions_that_are_no_siblings_are_a_double_spend(verdict):
    assert verdict(mine(BASE, spend(MATURE[0]), spend(MATURE[0]))) == "bad-txns-inputs-missingorspent"


def test_has_legal_size(verdict):
    def of_size(size):
        spare = size - len(mine(BASE, outputs=[TxOut(0, bytes(70_000))]).raw)
        return mine(BASE, outputs=[TxOut(0, bytes(70_000 + spare))])

    assert verdict(seal(BASE, [])) == "bad-blk-length"
    assert verdict(of_size(1_000_001)) == "bad-blk-length"
    assert verdict(of_size(1_000_000)) is None


def test_has_one_coinbase(verdict):
    assert verdict(seal(BASE, [spend(MATURE[0])])) == "bad-cb-missing"
    assert verdict(seal(BASE, [spend(MATURE[0]), coinbase(HEIGHT)])) == "bad-cb-missing"
    assert verdict(mine(BASE, coinbase(HEIGHT))) == "bad-cb-multiple"
    assert verdict(mine(BASE, spend(MATURE[0]), coinbase(HEIGHT))) == "bad-cb-multiple"


def test_has_few_legacy_sigops(verdict):
    def holding(script):
        return mine(BASE, outputs=[TxOut(0, script)])

    for opcode, count in ((CHECKSIG, 20_000), (CHECKSIGVERIFY, 20_000), (CHECKMULTISIGVERIFY, 1000)):
        assert verdict(holding(opcode * count)) is None
        assert verdict(holding(opcode * count + CHECKSIG)) == "bad-blk-sigops"
    # Here a multisig counts twenty whatever its key count.
    assert verdict(holding((b"\x51" + CHECKMULTISIG) * 1001)) == "bad-blk-sigops"
    # Counting skips pushed data, and keeps its total at a truncated push.
    assert verdict(holding(CHECKSIG * 20_000 + push(CHECKSIG) + b"\x05" + CHECKSIG)) is None
    assert verdict(holding(CHECKSIG * 20_001 + b"\x05")) == "bad-blk-sigops"
    # Input scripts count too, and before any coin is looked up.
    unfunded = Transaction.build([TxIn(bytes(36), CHECKSIG)], [TxOut(0, b"")])
    assert verdict(mine(BASE, unfunded, outputs=[TxOut(0, CHECKSIG * 20_000)])) == "bad-blk-sigops"


def locked(locktime, parent=BASE, sequence=0xFFFFFFFE, **header):
    return mine(parent, spend(MATURE[0], locktime=locktime, sequence=sequence), **header)


def test_has_final_transactions(verdict):
    median = BASE.median_time()
    for final, early in ((HEIGHT - 1, HEIGHT), (median - 1, median), (500_000_000, 499_999_999)):
        assert verdict(locked(final)) is None
        assert verdict(locked(early)) == "bad-txns-nonfinal"
        assert verdict(locked(early, sequence=0xFFFFFFFF)) is None
    assert verdict(locked(0xFFFFFFFF)) == "bad-txns-nonfinal"
    assert verdict(seal(BASE, [coinbase(HEIGHT, sequence=0, locktime=HEIGHT)])) == "bad-txns-nonfinal"

    inputs = [TxIn(outpoint(MATURE[0].txid, 0)), TxIn(outpoint(MATURE[1].txid, 0), sequence=0xFFFFFFFE)]
    one_final_input = Transaction.build(inputs, [TxOut(0, ANYONE)], locktime=HEIGHT)
    assert verdict(mine(BASE, one_final_input)) == "bad-txns-nonfinal"


def test_has_final_transactions_by_its_own_time(late_verdict):
    parent = parent_for(LATE_FORKS["csv"] - 1)
    time = parent.header.time + 600
    assert late_verdict(locked(time, parent)) == "bad-txns-nonfinal"
    assert late_verdict(locked(time - 1, parent)) is None
    assert late_verdict(locked(time - 1, mine(parent))) == "bad-txns-nonfinal"


def test_states_its_height(verdict):
    def stating(parent, script):
        return seal(parent, [coinbase(parent.height + 1, script_sig=bytes.fromhex(script))])

    for wrong in ("016d", "016f", "026e00", "4c016e", "00016e"):
        assert verdict(stating(BASE, wrong)) == "bad-cb-height"
    assert verdict(stating(BASE, "016effff")) is None
    parent = parent_for(128)
    assert verdict(stating(parent, "0180")) == "bad-cb-height"  # that is negative zero
    assert verdict(stating(parent, "028000")) is None


def test_heights_to_sixteen_are_stated_by_opcode(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        assert (
            submit_block(chain, seal(GENESIS, [coinbase(1, script_sig=b"\x01\x01")]).raw) == "bad-cb-height"
        )
        assert submit_block(chain, seal(GENESIS, [coinbase(1, script_sig=b"\x51\x00")]).raw) is None


def test_heights_are_stated_from_bip34(late_verdict):
    before = seal(parent_for(LATE_FORKS["bip34"] - 1), [coinbase(0)])
    assert late_verdict(before) is None
    assert late_verdict(seal(before, [coinbase(0)])) == "bad-cb-height"


def test_commits_to_its_witnesses(verdict):
    transactions = FUNDING, witnessed(b"item")
    right, wrong = commitment(transactions, NONCE), commitment(transactions, bytes(32))
    assert verdict(committing([wrong], *transactions)) == "bad-witness-merkle-match"
    for witness in ([NONCE[:31]], [NONCE + b"\x00"], [NONCE, b""]):
        assert verdict(committing([right], *transactions, witness=witness)) == "bad-witness-nonce-size"
    assert verdict(committing(None, *transactions, witness=())) == "unexpected-witness"
    assert verdict(committing(None)) == "unexpected-witness"

    block = committing([right], *transactions)
    assert verdict(block.with_body(block.coinbase, FUNDING, witnessed(b"else"))) == "bad-witness-merkle-match"
    assert verdict(block.with_body(block.coinbase, FUNDING, witnessed())) == "bad-witness-merkle-match"
    assert verdict(block) is None  # neither copy was held against the hash


def test_the_last_whole_commitment_counts(verdict):
    right, wrong = commitment([], NONCE), TxOut(0, COMMITMENT + bytes(32))
    assert verdict(committing([wrong, right])) is None
    assert verdict(committing([right, wrong])) == "bad-witness-merkle-match"
    assert verdict(committing([TxOut(0, right.script_pubkey + b"more")])) is None
    assert verdict(committing([right, TxOut(0, wrong.script_pubkey[:37])])) is None
    assert verdict(committing([right, TxOut(0, COMMITMENT[:5] + bytes(33))])) is None


def test_a_miner_may_leave_out_a_zero_nonce(verdict):
    assert verdict(committing([commitment([])], witness=())) is None
    assert verdict(committing([commitment([], NONCE)], witness=())) == "bad-witness-merkle-match"


def test_has_no_witnesses(late_verdict):
    parent, wrong = parent_for(LATE_FORKS["segwit"] - 1), TxOut(0, COMMITMENT + bytes(32))
    assert late_verdict(committing([commitment([], NONCE)], parent=parent)) == "unexpected-witness"
    assert late_verdict(parent := committing([wrong], witness=(), parent=parent)) is None
    assert late_verdict(committing([wrong], parent=parent)) == "bad-witness-merkle-match"
    assert late_verdict(committing([commitment([], NONCE)], parent=parent)) is None


def test_a_mutated_body_is_known_from_its_hashes():
    def mutated(block, network=REGTEST):
        parsed = parse_block(block.raw)
        txids, wtxids = zip(*[(tx.txid, tx.wtxid) for tx in parsed.transactions], strict=True)
        return is_mutated(parsed.header, parsed.transactions[0], list(txids), list(wtxids), HEIGHT, network)

    transactions = FUNDING, witnessed(b"item")
    block, late = mine(BASE, *transactions), REGTEST.with_activations([f"segwit@{HEIGHT + 1}"])
    assert not mutated(block) and not mutated(mine(BASE, FUNDING), late)
    assert mutated(block, late)
    assert mutated(block.with_body(block.coinbase, FUNDING))
    assert mutated(block.with_body(block.coinbase, *transactions, transactions[1]))
    assert mutated(block.with_body(block.coinbase, FUNDING, witnessed(b"else")))
    assert mutated(committing(None, *transactions, witness=()))
    assert mutated(seal(BASE, [FUNDING]))


def test_has_legal_weight(verdict):
    spare = 4_000_000 - parse_block(mine(BASE, FUNDING, witnessed(bytes(70_000))).raw).weight
    fitting, heavy = witnessed(bytes(70_000 + spare)), witnessed(bytes(70_001 + spare))
    assert verdict(mine(BASE, FUNDING, heavy)) == "bad-blk-weight"
    # Padding by the sender is found first, and does not condemn the block.
    block = mine(BASE, FUNDING, fitting)
    assert verdict(block.with_body(block.coinbase, FUNDING, heavy)) == "bad-witness-merkle-match"
    assert verdict(block) is None


def test_only_failures_in_context_are_remembered(verdict):
    for block, first, again in (
        (seal(BASE, [spend(MATURE[0])]), "bad-cb-missing", "bad-cb-missing"),
        (committing(None), "unexpected-witness", "unexpected-witness"),
        (locked(HEIGHT), "bad-txns-nonfinal", "duplicate-invalid"),
        (seal(BASE, [coinbase(1)]), "bad-cb-height", "duplicate-invalid"),
        (mine(BASE, outputs=[TxOut(10**10, ANYONE)]), "bad-cb-amount", "duplicate-invalid"),
    ):
        assert (verdict(block), verdict(block)) == (first, again)


def test_the_first_broken_rule_is_named(verdict):
    empty_outputs = coinbase(HEIGHT, [])
    assert verdict(seal(BASE, [spend(MATURE[0])], merkle_root=bytes(32), solved=False)) == "high-hash"
    assert verdict(seal(BASE, [], merkle_root=NONCE)) == "bad-txnmrklroot"
    assert verdict(seal(BASE, [empty_outputs, coinbase(HEIGHT)])) == "bad-cb-multiple"
    assert verdict(seal(BASE, [empty_outputs], time=0)) == "bad-txns-vout-empty"
    assert verdict(seal(BASE, [coinbase(1, sequence=0, locktime=HEIGHT)])) == "bad-txns-nonfinal"
    assert verdict(seal(BASE, [coinbase(1, witness=[NONCE])])) == "bad-cb-height"
