import json
from collections import Counter

import pbk
import pytest

from script import flags
from script import opcodes as op
from script.hashes import to_hex
from script.taproot import leaf_hash
from script.transaction import Transaction, TxOut
from tests.differential.targets import Spending
from tests.evidence.planted import faulty_verifier
from tests.evidence.shadow import run_shadow
from tests.support.cli import t4node, t4node_json
from tests.support.data import REAL_CHAINS, data_lines, data_path
from tests.support.scripts import BARE, KEYS, P2SH, P2WSH, TAPSCRIPT, Draft, Program, asm
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.consensus.networks import REGTEST
from validator.evidence import corpus
from validator.evidence.admission import claim_of
from validator.evidence.rejects import FAMILIES, reject_cases, run_rejects
from validator.spends.lookup import StoredSpends
from validator.spends.spend import Spend, judge
from validator.synthetic.mining import write_blocks

FILE = "corpus/rosetta-45.jsonl"
# RosettaBitcoin's own six cases, and the fault that lets each through
UPSTREAM = {
    "scripts.p2pkh_sighash_single_38010.signature": "accept_ecdsa",
    "scripts.bare_multisig_27840.signature": "accept_ecdsa",
    "scripts.p2sh_add_51340.redeem_script": None,
    "scripts.p2wsh_op1_only_31842.witness_script": None,
    "scripts.p2tr_scriptpath_44295.output_key_parity": "accept_taptweak",
    "scripts.p2tr_tapscript_numequal_32712.signature": "accept_schnorr",
}


@pytest.fixture(scope="module")
def found():
    return corpus.from_file(data_path(FILE))


def kernel_accepts(spend, index):
    prevouts = [prevout or TxOut(0, b"") for prevout in spend.prevouts]
    return Spending(spend.tx.serialize(), prevouts, [flags.CONSENSUS]).answers(pbk)[index, flags.CONSENSUS]


def counts(result):
    return [result[name] for name in ("result", "fixture_count", "passed", "failed", "missing")]


def run_on(lines, tmp_path, status):
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return t4node("corpus", tmp_path / "corpus.jsonl", "--json", status=status)


def test_the_public_file_gives_42_of_45_which_is_no_pass():
    result = t4node_json("corpus", data_path(FILE), status=1)
    assert counts(result) == ["incomplete", 45, 42, 0, 3]
    assert [row["height"] for row in result["results"] if row["result"] == "missing"] == [
        71267,
        121035,
        126975,
    ]
    assert claim_of(result).class_if_selected == "diagnostic_supplement"


def test_a_spoiled_fixture_fails_and_another_transaction_is_refused(tmp_path):
    lines = data_lines(FILE)
    lines[1]["prevouts"][0]["script_pubkey"] = "0020" + "11" * 32
    assert counts(json.loads(run_on(lines, tmp_path, 1).stdout)) == ["failed", 45, 41, 1, 3]
    lines[23] |= {"tx": lines[0]["tx"], "prevouts": lines[0]["prevouts"]}
    assert "line 24: this is transaction" in run_on(lines, tmp_path, 2).stderr


def test_bytes_come_from_the_stored_chain(standin, tmp_path, monkeypatch):
    where = ("--datadir", tmp_path / "real")
    t4node("import", data_path(REAL_CHAINS["testnet4"]["file"]), *where)
    assert counts(t4node_json("corpus", *where, status=1)) == ["incomplete", 45, 0, 0, 45]

    with Chain(tmp_path / "standin", REGTEST) as chain:
        import_blocks(chain, [write_blocks(tmp_path / "chain.blk", standin.blocks[:103])])
        source = StoredSpends(chain)
        named = [corpus.Fixture("x", 102, to_hex(spend.tx.txid), 0) for spend in source.block_spends(102)]
        monkeypatch.setattr(corpus, "fixtures", lambda: named)
        assert counts(corpus.run_corpus(corpus.from_chain(source))) == ["passed", 10, 10, 0, 0]


def test_the_kernel_accepts_each_fixture_and_rejects_each_case_made_from_it(found):
    assert all(kernel_accepts(spend, fixture.input_index) is True for fixture, spend in found.items())
    cases = list(reject_cases(found))
    assert {case.fixture for case in cases} == set(found)
    assert [c[:3] for c in cases if kernel_accepts(c.spend, c.fixture.input_index) is not False] == []


def test_every_spoiled_input_is_rejected():
    result = t4node_json("corpus", data_path(FILE), "--reject")
    assert (result["result"], result["accepted"], result["faults_enabled"]) == ("passed", 0, False)
    assert {row["family"] for row in result["results"]} >= FAMILIES
    assert Counter(row["case_id"] for row in result["results"]).keys() >= UPSTREAM.keys()


@pytest.mark.parametrize("mode", ["accept_ecdsa", "accept_schnorr", "accept_taptweak"])
def test_each_fault_turns_the_reject_check_red(found, mode):
    result = run_rejects(found, faulty_verifier(mode), mode)
    accepted = {row["case_id"] for row in result["results"] if row["accepted"]}
    assert result["result"] == "failed"
    assert accepted & UPSTREAM.keys() == {case for case, fault in UPSTREAM.items() if fault == mode}


def test_the_shadow_agrees_with_coincurve_and_notices_when_it_does_not(found, monkeypatch):
    vectors = data_path("vectors/bip340.csv")
    result = run_shadow(found, vectors)
    assert result["result"] == "passed" and all(row["comparisons"] >= 19 for row in result["results"])
    monkeypatch.setattr("script.curve.Verifier.schnorr", lambda *_: True)
    assert run_shadow({}, vectors)["results"][2]["result"] == "failed"


# Stand-ins for spends whose bytes we lack. They have the real ones' opcodes, and never count among the 45.

ITEMS = 600
HUGE = {
    # Each round rolls the bottom item to the top, so ITEMS rounds restore the order.
    "71267": (
        asm("DEPTH 1SUB ROLL DUP 0 GREATERTHANOREQUAL VERIFY DUP 17 LESSTHAN VERIFY"),
        36 * ITEMS,
        251_000,
    ),
    "121035": (asm("DEPTH 1SUB ROLL DUP 9 LESSTHAN OVER 17 LESSTHAN BOOLOR VERIFY"), 36 * ITEMS, 251_000),
    "126975": (
        asm("DEPTH 1SUB ROLL 2OVER OVER ADD ADD HASH160 DROP 300 PICK 17 LESSTHAN VERIFY"),
        80 * ITEMS,
        769_000,
    ),
}


def verdicts(draft):
    tx = Transaction.parse(draft.tx.serialize())
    spend = Spend(tx, list(map(TxOut, draft.amounts, draft.scripts)))
    return judge(spend).inputs[0].valid, kernel_accepts(spend, 0)


@pytest.mark.parametrize("height", HUGE)
@pytest.mark.parametrize("spoiled", [None, "item", "signature"])
def test_huge_tapscripts_get_the_kernels_verdict(height, spoiled):
    step, rounds, least_size = HUGE[height]
    numbers = [n % 16 + 1 for n in range(ITEMS)]
    in_order = b"".join(asm(n, "EQUALVERIFY") for n in reversed(numbers))
    script = step * rounds + asm("1 DROP") * 8000 + in_order + asm(KEYS[1].xonly, "CHECKSIG")
    script = asm("TOALTSTACK") + script[:-34] + asm("FROMALTSTACK") + script[-34:]
    assert len(script) >= least_size
    items = [bytes([n]) for n in numbers]
    if spoiled == "item":
        items[77] = b"\x11"
    draft = Draft().spend(Program(TAPSCRIPT, script))
    digest = draft.hasher().taproot(0, 0, leaf_hash=leaf_hash(script))
    draft.spend(
        Program(TAPSCRIPT, script, [*items, KEYS[2 if spoiled == "signature" else 1].schnorr(digest)])
    )
    assert verdicts(draft) == (not spoiled, not spoiled)


@pytest.mark.parametrize("wrapper", [BARE, P2SH, P2WSH])
@pytest.mark.parametrize("malformed", [b"\x02" + bytes(32), b"\x07" * 33, b"\x04" * 65, b"data"])
@pytest.mark.parametrize("signer", [0, 1])
def test_a_malformed_key_in_a_multisig_is_only_a_failed_match(wrapper, malformed, signer):
    """As in block 56,447. Keys are tried from the last, so the malformed ones are met first."""
    script = asm(1, KEYS[0].public, malformed, malformed, 3) + bytes([op.OP_CHECKMULTISIG])
    draft = Draft().spend(Program(wrapper, script))
    hasher = draft.hasher()
    digest = (hasher.segwit if wrapper == P2WSH else hasher.legacy)(0, script, 1)
    draft.spend(Program(wrapper, script, [b"", KEYS[signer].ecdsa(digest)]))
    assert verdicts(draft) == (signer == 0, signer == 0)
