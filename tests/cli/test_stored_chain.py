"""The commands that read a stored chain: export, replay, status and utxo-stats."""

import hashlib
import lzma
import os
import shutil

import pytest

from script.block import Block
from script.hashes import to_hex
from tests.support.cli import files_in, t4node, t4node_json
from tests.support.forge import framed
from tests.support.running import running
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.consensus.networks import REGTEST
from validator.synthetic.chains import build_chain

STATUS_FIELDS = """node_id implementation runtime_surface chain network sync_status runtime_status
    binary_gate_status header_height header_hash stored_block_height stored_block_hash validated_height
    validated_hash chainstate_backend chainstate_backend_path chainstate_generation_id chainstate_status
    chainstate_utxo_count native_crypto_backend native_crypto_available taproot_tweak_backend block_gap_count
    current_blocker last_error active_writer_pid lock_status updated_at"""


@pytest.fixture(scope="module")
def blocks():
    return build_chain(115).blocks


@pytest.fixture(scope="module")
def original(tmp_path_factory, blocks):
    """110 blocks, and the headers of five more."""
    with Chain(root := tmp_path_factory.mktemp("stored"), REGTEST) as chain:
        assert {submit_block(chain, raw) for raw in blocks[1:111]} == {None}
        for raw in blocks[111:]:
            chain.accept_header(raw)
    return root


@pytest.fixture
def datadir(original, tmp_path):
    return shutil.copytree(original, tmp_path / "node")


@pytest.fixture
def where(datadir):
    return "--network=regtest", "--workers=1", "--datadir", datadir


def state_of(datadir):
    """LevelDB rearranges its files on each opening, so compare what they hold."""
    with Chain(datadir, REGTEST) as chain:
        store = chain.store
        return dict(store.coins.snapshot()), list(store.index.records()), files_in(datadir / "regtest/blocks")


def test_export(where, tmp_path, blocks):
    assert t4node_json("export", tmp_path / "all.blk", *where)["blocks"] == 111
    assert (tmp_path / "all.blk").read_bytes() == framed(blocks[:111])
    t4node("export", tmp_path / "part.xz", "--from=105", "--to=107", *where)
    assert lzma.decompress((tmp_path / "part.xz").read_bytes()) == framed(blocks[105:108])


def test_a_refused_export_leaves_the_file_as_it_was(where, tmp_path, datadir):
    (file := tmp_path / "kept.blk").write_text("kept")
    assert "above the validated tip, 110" in t4node("export", file, "--to=111", *where, status=2).stderr
    assert file.read_text() == "kept"
    own = datadir / "regtest/blocks/blk00000.dat"
    assert "inside the node's own directory" in t4node("export", own, *where, status=2).stderr


def test_replay_passes_and_changes_nothing(where, datadir, blocks):
    before = state_of(datadir)
    result = t4node_json("replay", "--from=103", "--to=108", *where)
    inputs = sum(len(tx.outpoints) for raw in blocks[103:109] for tx in Block.parse(raw).transactions[1:])
    assert (result["result"], result["blocks"], result["inputs"]) == ("passed", 6, inputs)
    assert state_of(datadir) == before


def with_altered_witness(raw):
    signature = next(w[0] for tx in Block.parse(raw).transactions[1:] for w in tx.witnesses if w and w[0])
    return raw.replace(signature, signature[::-1])


def test_replay_catches_a_block_that_was_altered_on_disk(where, datadir, blocks):
    file = datadir / "regtest/blocks/blk00000.dat"
    file.write_bytes(file.read_bytes().replace(blocks[105], with_altered_witness(blocks[105])))
    before = state_of(datadir)
    result = t4node_json("replay", *where, status=1)
    assert (result["blocks"], result["failure"]["height"], result["failure"]["reason"]) == (
        104,
        105,
        "damaged",
    )
    assert state_of(datadir) == before


def test_replay_runs_the_rules_and_not_just_the_checksums(where, datadir, blocks):
    with Chain(datadir, REGTEST) as chain:
        chain.tree.note_body(chain.active[108], chain.store.blocks.append(with_altered_witness(blocks[108])))
        first, *others = chain.store.read_undo(chain.active[104])
        chain.store.write_undo(chain.active[104], [first[:-1] + b"\x6a", *others])  # another script
    failure = t4node_json("replay", *where, status=1)["failure"]
    assert (failure["height"], failure["script_error"]) == (104, "OP_RETURN")
    failure = t4node_json("replay", "--from=105", *where, status=1)["failure"]
    assert (failure["height"], failure["reason"]) == (108, "bad-witness-merkle-match")


def test_status_at_rest_and_while_running(where, datadir, blocks):
    tip, header = (to_hex(Block.parse(blocks[height]).hash) for height in (110, 115))
    stored = {
        "validated_height": 110,
        "validated_hash": tip,
        "stored_block_hash": tip,
        "header_hash": header,
        "block_gap_count": 5,
        "chainstate_utxo_count": len(state_of(datadir)[0]),
        "chainstate_status": "usable",
        "chainstate_backend": "leveldb",
    }
    status = t4node_json("status", *where)
    assert status.keys() >= set(STATUS_FIELDS.split()) and status.items() >= stored.items()
    assert (status["runtime_status"], status["lock_status"]) == ("not_running", "unlocked")
    with running(datadir, "--workers=0", "--listen=127.0.0.1:0") as node:
        node.wait_for_log("listening for peers")
        status = t4node_json("status", *where)
        assert status.keys() >= set(STATUS_FIELDS.split()) and status.items() >= stored.items()
        assert (status["runtime_status"], status["active_writer_pid"]) == ("running", node.process.pid)


def test_utxo_stats_hashes_the_coins_in_cores_order(where, datadir):
    coins = state_of(datadir)[0]
    order = sorted(coins, key=lambda point: (point[:32], int.from_bytes(point[32:], "little")))
    digest = hashlib.sha256(hashlib.sha256(b"".join(point + coins[point] for point in order)).digest())
    stats = t4node_json("utxo-stats", *where)
    assert (stats["hash_serialized_3"], stats["total_amount"]) == (digest.digest()[::-1].hex(), 110 * 50)
    assert stats["txouts"] == len(coins) and "muhash" not in stats


def test_without_a_chain_nothing_is_created(tmp_path):
    where = "--network=regtest", "--datadir", tmp_path / "none"
    assert t4node_json("status", *where)["chainstate_status"] == "missing"
    assert "There is no chain" in t4node("status", *where).stdout
    assert "options follow the command" in t4node(*where, "status", status=2).stderr
    for command in (["replay"], ["utxo-stats"], ["export", tmp_path / "out.blk"]):
        assert "there is no chain" in t4node(*command, *where, status=2).stderr
    assert not os.listdir(tmp_path)
