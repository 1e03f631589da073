import json
from pathlib import Path

import pytest

from script.block import Block
from script.hashes import to_hex
from script.transaction import Transaction, TxIn, TxOut
from tests.support import burdens, forge
from tests.support.cli import ROOT, t4node, t4node_json
from tests.support.running import running, wait_until
from validator.consensus.networks import REGTEST
from validator.evidence.blockers import MAX_RECORDS
from validator.evidence.documents import BadDocument
from validator.evidence.ledger import fixture_paths, ledger_row
from validator.node.blockserver import serve_blocks
from validator.synthetic.chains import build_chain
from validator.synthetic.locks import ScriptType
from validator.synthetic.mining import mine, write_blocks
from validator.synthetic.payments import sign

FORGED = build_chain(103, bad_height=103, bad_type=ScriptType.TAPSCRIPT)
SPENDER = to_hex(Block.parse(FORGED.blocks[102]).transactions[1].txid)


@pytest.mark.parametrize("path", list(fixture_paths([ROOT / "fixtures"])), ids=lambda path: path.stem)
def test_each_fixture_is_cleared(path):
    row = ledger_row(path)
    assert row["status"] == "cleared", f"expected {row['expected']}, but found {row['verdict']}"


@pytest.fixture
def where(tmp_path):
    return "--network", "regtest", "--datadir", tmp_path / "state", "--workers", 0


def import_blocks(blocks, tmp_path, where):
    t4node("import", write_blocks(tmp_path / "chain.blk", blocks), *where, status=1)


def test_a_script_failure_becomes_a_record_a_fixture_and_a_ledger_row(tmp_path, where):
    assert "no blocker record" in t4node("blocker", "show", *where, status=2).stderr
    with serve_blocks(REGTEST, FORGED.blocks) as server:
        t4node("sync", "--connect", server.address, *where, status=1)
    record, status = t4node_json("blocker", "show", *where), t4node_json("status", *where)
    common = ("height", "block_hash", "txid", "input_index", "spent_script_pubkey", "failure", "missing_rule")
    assert [record[name] for name in common] == [status["current_blocker"][name] for name in common]
    assert {
        "block_hash": to_hex(FORGED.tip.hash),
        "script_error": "SCHNORR_SIG",
        "template": "p2tr",
        "taproot_spend_type": "script_path",
        "witness_item_count": 3,
        "tapscript_length": 34,
        "control_block_length": 65,
        "leaf_version": 0xC0,
    }.items() <= record.items()

    folder = tmp_path / "fixtures"
    t4node("blocker", "fixture", folder / "right.json", "--expect", "invalid", *where)
    t4node("blocker", "fixture", folder / "wrong.json", "--expect", "valid", "--height", 103, *where)
    t4node("blocker", "fixture", folder / "wrong.json", "--expect", "invalid", *where, status=2)  # exists
    (folder / "other.json").write_text("{}")
    rows = t4node_json("blocker", "ledger", folder, status=1)["rows"]
    assert [(Path(row["fixture"]).stem, row["status"]) for row in rows] == [
        ("right", "cleared"),
        ("wrong", "open"),
    ]


def test_a_running_node_writes_the_record_and_answers_for_stored_inputs(tmp_path, where):
    txid = "ab" * 32
    with (
        serve_blocks(REGTEST, FORGED.blocks) as server,
        running(tmp_path / "state", "--connect", server.address) as node,
    ):
        wait_until(lambda: node.status()["current_blocker"] and list(tmp_path.glob("*/*/blockers/*.json")))
        assert t4node_json("blocker", "show", *where)["height"] == 103
        assert (
            "has txid" in t4node("blocker", "show", "--height", 102, "--txid", txid, *where, status=2).stderr
        )
        lookup = ("blocker", "show", "--height", 102, "--txid", SPENDER.upper(), "--input", 1, *where)
        live = t4node_json(*lookup)
    stored = t4node_json(*lookup)
    assert live | {"first_seen_at": 0} == stored | {"first_seen_at": 0}
    assert (stored["block_hash"], stored["failure"]) == (to_hex(FORGED.mined[102].hash), None)
    row = t4node_json("blocker", "fixture", tmp_path / "f.json", "--expect", "valid", *lookup[2:])
    assert (row["status"], row["txid"], row["input_index"]) == ("cleared", SPENDER, 1)


def spending(chain, coin, **options):
    return [sign(chain.signer, [coin], [(1, b"\x51")], **options)]


BROKEN_RULES = {
    "bad-cb-amount": lambda chain: chain.add(extra_reward=1),
    "bad-cb-height": lambda c: c.add(
        edit_coinbase=lambda txin, outs: (txin._replace(script_sig=b"xx"), outs)
    ),
    "bad-txns-premature-spend-of-coinbase": lambda chain: chain.add(spending(chain, chain.reward(50))),
    "bad-txns-inputs-missingorspent": lambda chain: chain.add(spending(chain, chain.reward(1))),
    "bad-txns-nonfinal": lambda chain: chain.add(spending(chain, chain.reward(3), sequence=1 << 22 | 999)),
}


@pytest.mark.parametrize("reason", BROKEN_RULES)
def test_other_rules_replay_from_the_whole_block(tmp_path, where, reason):
    chain = FORGED.fork(102)
    BROKEN_RULES[reason](chain)
    import_blocks(chain.blocks, tmp_path, where)
    path = tmp_path / "f.json"
    row = t4node_json("blocker", "fixture", path, "--expect", "invalid", *where)
    assert (row["failure"], row["verdict"], row["status"]) == (reason, reason, "cleared")

    path.write_text(json.dumps(json.loads(path.read_text()) | {"failure": "another-reason"}))
    assert ledger_row(path)["status"] == "open"


@pytest.mark.parametrize("script_sig", [b"", b"\x6a"], ids=["greedy", "failed script"])
def test_a_record_leaves_out_coins_of_many_megabytes(tmp_path, where, script_sig):
    tip, points = burdens.fat_coins(450)
    tx = Transaction.build([TxIn(point, script_sig) for point in points], [TxOut(0, b"")])
    import_blocks(forge.raws(forge.mine(tip, tx, outputs=[TxOut(10**10, b"")])), tmp_path, where)
    (path,) = tmp_path.glob("state/regtest/blockers/*")
    record = json.loads(path.read_bytes())
    assert path.stat().st_size < 25_000 and record["reproducibility"] == "needs_the_chain"
    assert record["spent_script_pubkey"] == (burdens.FAT_SCRIPT.hex() if script_sig else None)


def test_only_the_newest_records_are_kept(tmp_path, where):
    greedy = [mine(FORGED.mined[0], extra_reward=1 + n).raw for n in range(MAX_RECORDS + 3)]
    import_blocks(greedy, tmp_path, where)
    assert len(list(tmp_path.glob("state/regtest/blockers/*"))) == MAX_RECORDS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"txid": "00" * 32}, "do not name an input"),
        ({"input_index": 9}, "IndexError"),
        ({"replay": None}, "record"),
    ],
)
def test_a_spoiled_fixture_is_an_error_and_no_verdict(tmp_path, change, message):
    fixture = json.loads((ROOT / "fixtures/blockers/forged-schnorr-signature.json").read_text())
    (tmp_path / "f.json").write_text(json.dumps(fixture | change))
    with pytest.raises(BadDocument, match=message):
        ledger_row(tmp_path / "f.json")
