"""Core's and the BIPs' published vectors."""

import csv

import pytest

from script import flags
from script.curve import Verifier
from script.hashes import from_hex, to_hex
from script.sighash import SignatureHasher
from script.taproot import Leaf, commits_to, leaf_hash, tweak_hash
from script.transaction import NULL_OUTPOINT, Transaction, TxIn, TxOut, outpoint
from tests.support.data import data_bytes, data_json
from tests.support.scripts import TAPSCRIPT, Program, asm, outcome
from validator.consensus.rejection import Rejection
from validator.consensus.transactions import check_transaction

ALL_FLAGS = sum(flags.BY_NAME.values())


def flags_of(names):
    return sum(flags.BY_NAME[name] for name in set(names.split(",")) - {"", "NONE"})


def trimmed(chosen):
    """Without the flags that Core allows only beside one that is missing."""
    if not chosen & flags.P2SH:
        chosen &= ~flags.WITNESS
    return chosen if chosen & flags.WITNESS else chosen & ~flags.CLEANSTACK


def filled(chosen):
    if chosen & flags.CLEANSTACK:
        chosen |= flags.WITNESS
    return chosen | flags.P2SH if chosen & flags.WITNESS else chosen


def script_test_spend(script_sig, script_pubkey, witness, amount):
    if "#CONTROLBLOCK#" in witness:
        *arguments, leaf, _ = witness
        program = Program(TAPSCRIPT, asm(leaf.removeprefix("#SCRIPT#")), list(map(bytes.fromhex, arguments)))
        script, _, witness = program.wrapped()
    else:
        script, witness = asm(script_pubkey), list(map(bytes.fromhex, witness))
    credit = Transaction.build([TxIn(NULL_OUTPOINT, asm("0 0"))], [TxOut(amount, script)], version=1)
    txin = TxIn(outpoint(credit.txid, 0), asm(script_sig), witness=witness)
    return SignatureHasher(Transaction.build([txin], [TxOut(amount, b"")], version=1), [amount], [script])


def test_script_tests_give_cores_error_names():
    rows = [row for row in data_json("vectors/script_tests.json") if len(row) > 1]
    for row in rows:
        *witness, coins = row[0] if isinstance(row[0], list) else [0]
        script_sig, script_pubkey, names, expected = row[isinstance(row[0], list) :][:4]
        hasher, chosen = (
            script_test_spend(script_sig, script_pubkey, witness, round(coins * 10**8)),
            flags_of(names),
        )
        assert outcome(hasher, 0, filled(chosen)) == expected, row
        # Flags only ever forbid.
        for bit in flags.BY_NAME.values():
            if expected == "OK" and chosen & bit:
                assert outcome(hasher, 0, trimmed(chosen & ~bit)) == "OK", (row, bit)
        if expected != "OK":
            assert outcome(hasher, 0, ALL_FLAGS) != "OK", row
    assert len(rows) > 1200


def transaction_rows(name):
    for row in data_json(f"vectors/{name}.json"):
        if isinstance(row[0], list):
            tx = Transaction.parse(bytes.fromhex(row[1]))
            assert tx.serialize().hex() == row[1].lower()
            given = {
                outpoint(from_hex(txid), index % 2**32): (sum(amount), asm(script))
                for txid, index, script, *amount in row[0]
            }
            spent = [given[point] for point in tx.outpoints]
            yield SignatureHasher(tx, [out[0] for out in spent], [out[1] for out in spent]), row[2]


def passes(hasher, chosen):
    return all(outcome(hasher, index, chosen) == "OK" for index in range(len(hasher.scripts)))


def test_valid_transactions_pass_under_all_flags_but_those_named():
    rows = list(transaction_rows("tx_valid"))
    for hasher, names in rows:
        check_transaction(hasher.tx)
        allowed = ALL_FLAGS & ~flags_of(names)
        assert passes(hasher, allowed), to_hex(hasher.tx.txid)
        for bit in flags.BY_NAME.values():
            assert passes(
                hasher, trimmed(allowed & ~bit) if allowed & bit else filled(allowed | bit)
            ) == bool(allowed & bit), (to_hex(hasher.tx.txid), bit)
    assert len(rows) > 100


def test_invalid_transactions_fail_for_just_the_flags_named():
    rows = list(transaction_rows("tx_invalid"))
    for hasher, names in rows:
        if names == "BADTX":
            with pytest.raises(Rejection):
                check_transaction(hasher.tx)
            continue
        check_transaction(hasher.tx)
        needed = flags_of(names)
        assert not passes(hasher, needed) and not passes(hasher, ALL_FLAGS), to_hex(hasher.tx.txid)
        for bit in flags.BY_NAME.values():
            assert not needed & bit or passes(hasher, trimmed(needed & ~bit)), (to_hex(hasher.tx.txid), bit)
    assert len(rows) > 80


def test_legacy_signature_hashes():
    rows = data_json("vectors/sighash.json")[1:]
    for raw, script, index, hash_type, expected in rows:
        hasher = SignatureHasher(Transaction.parse(bytes.fromhex(raw)), [], [])
        assert to_hex(hasher.legacy(index, bytes.fromhex(script), hash_type % 2**32)) == expected
    assert len(rows) == 500


def test_bip340():
    rows = list(csv.DictReader(data_bytes("vectors/bip340.csv").decode().splitlines()))
    for row in rows:
        check = [bytes.fromhex(row[column]) for column in ("signature", "public key", "message")]
        assert Verifier().schnorr(*check) == (row["verification result"] == "TRUE"), row["index"]
    assert len(rows) == 19


def leaves(tree):
    return (
        [leaf for branch in tree for leaf in leaves(branch)]
        if isinstance(tree, list)
        else [tree] * bool(tree)
    )


def test_bip341_commitments():
    checked = 0
    for case in data_json("vectors/bip341_wallet_vectors.json")["scriptPubKey"]:
        given, steps, expected = case["given"], case["intermediary"], case["expected"]
        internal_key, output_key = (
            bytes.fromhex(given["internalPubkey"]),
            bytes.fromhex(steps["tweakedPubkey"]),
        )
        assert tweak_hash(internal_key, bytes.fromhex(steps["merkleRoot"] or "")).hex() == steps["tweak"]
        for leaf in leaves(given["scriptTree"]):
            digest = leaf_hash(script := bytes.fromhex(leaf["script"]), leaf["leafVersion"])
            control = bytes.fromhex(expected["scriptPathControlBlocks"][leaf["id"]])
            assert digest.hex() == steps["leafHashes"][leaf["id"]]
            assert commits_to(Verifier(), output_key, Leaf(script, control))
            assert not commits_to(Verifier(), output_key, Leaf(script, bytes([control[0] ^ 1]) + control[1:]))
            checked += 1
    assert checked == 12


def test_bip341_key_path_spending():
    (case,) = data_json("vectors/bip341_wallet_vectors.json")["keyPathSpending"]
    spent = case["given"]["utxosSpent"]
    tx = Transaction.parse(bytes.fromhex(case["auxiliary"]["fullySignedTx"]))
    scripts = [bytes.fromhex(out["scriptPubKey"]) for out in spent]
    hasher = SignatureHasher(tx, [out["amountSats"] for out in spent], scripts)
    for txin in case["inputSpending"]:
        digest = hasher.taproot(txin["given"]["txinIndex"], txin["given"]["hashType"])
        assert digest.hex() == txin["intermediary"]["sigHash"]
    assert passes(hasher, flags.CONSENSUS)
