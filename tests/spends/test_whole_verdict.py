"""Transactions that look right input by input, and that no block could hold."""

import json

import pytest

from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.scripts import BARE, KEYS, P2WSH, Draft, Program, asm


def judged(run, *lines, status):
    result = run("verify-tx", "-", "--json", lines=lines, status=status)
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(("count", "error"), [(1000, None), (1001, "bad-blk-sigops")])
def test_more_signature_operations_than_a_block_may_have(run, count, error):
    draft = Draft()
    draft.tx = Transaction.build([TxIn(draft.tx.outpoints[0])], [TxOut(0, asm("CHECKMULTISIG") * count)])
    assert judged(run, draft.line(), status=int(bool(error)))[0]["error"] == error


@pytest.mark.parametrize(("weight", "error"), [(3_999_240, None), (3_999_241, "bad-blk-weight")])
def test_a_block_needs_room_for_its_header_and_coinbase(run, weight, error):
    def padded(size):
        txin = TxIn(outpoint(b"\x01" * 32, 0), witness=[bytes(size)])
        return Transaction.build([txin], [TxOut(0, b"")])

    tx = padded(weight - padded(100_000).weight + 100_000)
    line = {"tx": tx.serialize().hex(), "prevouts": [{"amount": 0, "script_pubkey": "60020101"}]}
    assert judged(run, line, status=int(bool(error)))[0]["error"] == error


@pytest.mark.parametrize("amounts", [[2**63 - 1] * 2, [-(2**63)] * 2, [0, 0]])
def test_a_diagnosis_survives_any_amounts(run, amounts):
    program = Program(P2WSH, asm(KEYS[0].public, "CHECKSIG"), [KEYS[0].ecdsa(bytes(32))])
    draft = Draft().spend(program)
    txin = TxIn(draft.tx.outpoints[0], witness=draft.tx.witnesses[0])
    draft.tx, draft.amounts = Transaction.build([txin], [TxOut(n, b"") for n in amounts]), [0]
    assert judged(run, draft.line(), status=1)[0]["inputs"][0]["diagnosis"]["causes"] == []


@pytest.mark.parametrize("dummy", [[], [b"\x01"]])
@pytest.mark.parametrize("keys", [(0, 1, 2), (1, 0, 1), (0, 0, 1)])
def test_right_signatures_are_not_blamed_for_the_dummy(run, dummy, keys):
    script = asm(3, *[KEYS[n].public for n in keys], "3 CHECKMULTISIG")
    draft = Draft().spend(Program(P2WSH, script))
    digest = draft.hasher().segwit(0, script, 1)
    draft.spend(Program(P2WSH, script, [*dummy, *[KEYS[n].ecdsa(digest) for n in keys]]))
    diagnosis = judged(run, draft.line(), status=1)[0]["inputs"][0].get("diagnosis")
    if dummy:
        assert diagnosis is None
    else:
        assert not diagnosis["causes"] and not diagnosis["message"] and "an empty one" in diagnosis["hint"]


def test_a_parent_in_the_input_outweighs_a_claimed_prevout(run):
    parent = Draft(outputs=2).spend(Program(BARE, asm(1)))
    txid = Transaction.parse(parent.tx.serialize()).txid
    for index, error in ((1, "bad-txns-in-belowout"), (2, "bad-txns-inputs-missingorspent")):
        child = Draft()
        child.tx = Transaction.build([TxIn(outpoint(txid, index))], [TxOut(900, b"")])
        assert judged(run, parent.line(), child.line(), status=1)[1]["error"] == error


def test_a_decoded_psbt_is_read_as_the_psbt_itself(run):
    def described(point, coins):
        vin = {"txid": point, "vout": 0, "scriptSig": {"hex": ""}, "sequence": 0}
        vout = {"value": coins, "n": 0, "scriptPubKey": {"hex": "51"}}
        return {"version": 2, "locktime": 0, "vin": [vin], "vout": [vout]}

    txid = Transaction.build([TxIn(outpoint(b"\x11" * 32, 0), sequence=0)], [TxOut(10**8, b"\x51")], 2).txid
    facts = {"final_scriptSig": {"hex": "51"}, "non_witness_utxo": described("11" * 32, 1)}
    psbt = {"tx": described(txid[::-1].hex(), 2), "inputs": [facts]}
    facts["witness_utxo"] = {"amount": 3, "scriptPubKey": {"hex": "51"}}
    assert judged(run, psbt, status=1)[0]["error"] == "bad-txns-in-belowout"
    facts["non_witness_utxo"] = described("11" * 32, 3)
    assert "not the one it spends" in judged(run, psbt, status=2)[0]["error"]


def test_trace_does_not_end_well_when_a_lookup_fails(run):
    parent = Transaction.parse(Draft(outputs=2).tx.serialize())
    points = [outpoint(parent.txid, 1), outpoint(b"\x07" * 32, 0)]
    child = Transaction.build(list(map(TxIn, points)), [TxOut(0, b"")])
    lines = [child.serialize().hex(), parent.serialize().hex()]
    assert "undecided" in run("trace", "-", lines=lines, status=2).stdout


def test_a_psbt_with_more_maps_than_any_transaction_needs(run):
    head = "70736274ff" + "01020402000000" + "010405fe00000002" + "01050100" + "00"
    assert "more than a block" in judged(run, head + "00" * 100, status=2)[0]["error"]


def test_an_array_of_too_many_items(run):
    assert "more than 1,000,000 items" in judged(run, [0] * 1_000_001, status=2)[0]["error"]
