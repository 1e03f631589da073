"""Damage is never silent, looking destroys nothing, and one command mends it."""

import json
import random
import shutil
import signal
import subprocess
import sys

import pytest

from storage.errors import DatadirRefused, StateDamaged
from tests.faults.damage import Lives, cut_a_byte, delete, empty, figures, harm
from tests.faults.test_own_failures import files_limited_to
from tests.support.cli import ROOT, files_in, t4node, t4node_json
from tests.support.forge import BASE, assert_at, churn, feed
from validator.chain.chain import Chain
from validator.chain.rebuilding import rebuild
from validator.chain.status import read_status
from validator.consensus.networks import REGTEST


@pytest.fixture(scope="module")
def lives(tmp_path_factory):
    return Lives(tmp_path_factory.mktemp("lives"))


def only(node, pattern):
    return max((node / "regtest").glob(pattern))


def test_a_sample_of_the_sweep(lives):
    trials = [trial for trial in lives.trials(rounds=1) if "/LO" not in trial[1]]  # LevelDB's diary and lock
    random.Random(0).shuffle(trials)
    outcomes = {lives.judge(*trials.pop()) for _ in range(30)}
    while len(outcomes) < 3 and trials:  # which files there are depends on how far LevelDB's thread came
        outcomes.add(lives.judge(*trials.pop()))
    assert outcomes == {"right answer", "refused on opening", "found in use"}


@pytest.mark.parametrize("life", ["imported", "released"])
@pytest.mark.parametrize(
    ("pattern", "how", "cause"),
    [
        ("coins/MANIFEST-*", cut_a_byte, "ends early"),
        ("coins/CURRENT", delete, "CURRENT is missing"),
        ("coins/*.log", cut_a_byte, "lost their latest writes"),
        ("coins", delete, "are lost"),
        ("index/*.log", empty, "lost"),
        ("t4node.json", delete, "t4node.json is missing"),
    ],
)
def test_a_loss_that_leveldb_would_pass_over_is_found_first(lives, tmp_path, life, pattern, how, cause):
    node = lives.copy(life, tmp_path / "node")
    harm(only(node, pattern), how)
    before = files_in(node)
    with pytest.raises(StateDamaged, match=f"{cause}.*t4node rebuild"):
        Chain(node, REGTEST)
    assert files_in(node) == before


@pytest.mark.parametrize("lost", ["file", "content", "filter"])
def test_a_table_that_is_harmed_under_a_running_node_condemns_no_block(tmp_path, lost):
    tip = churn(BASE, 1, width=400)
    block = churn(tip, 1, width=2)
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, tip.line())
    Chain(tmp_path, REGTEST).close()  # which moves the log into a table
    table = only(tmp_path, "coins/*.ldb")
    data = table.read_bytes()
    with pytest.raises(StateDamaged, match=f"{table.name}.*rebuild"), Chain(tmp_path, REGTEST) as chain:
        if lost == "file":
            table.unlink()
        else:
            assert chain.coin(block.transactions[1].outpoints[0])  # LevelDB has now mapped the file
            name = data.index(b"filter.leveldb")  # which follows the filter and its table of offsets
            start, end = (name - 400, name - 380) if lost == "filter" else (0, len(data))
            with table.open("r+b") as file:
                file.seek(start)
                file.write(bytes(end - start))
        feed(chain, [block])
    table.write_bytes(data)
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, [block])
        assert_at(chain, block)


def test_the_commands_on_a_directory_that_the_first_release_wrote(lives, tmp_path):
    node = lives.copy("released", tmp_path / "node")
    where = "--network=regtest", "--workers=0", "--datadir", node
    recorded = json.loads((lives.folder / "old.json").read_bytes())
    assert t4node_json("utxo-stats", *where) == recorded
    harm(only(node, "coins/MANIFEST-*"), cut_a_byte)
    assert "t4node rebuild" in t4node("utxo-stats", *where, status=3).stderr
    assert t4node_json("rebuild", *where)["bestblock"] == recorded["bestblock"]
    assert t4node_json("utxo-stats", *where) == recorded


def test_a_last_commit_that_the_first_release_could_not_write_is_no_damage(lives, tmp_path):
    """After an invalid block, its status names that and not the full disk."""
    node = lives.copy("released", tmp_path / "node")
    harm(only(node, "coins/*.log"), cut_a_byte)
    failed = {"sync_status": "blocks_blocked", "last_error": "LevelDB: IO error: No space left on device"}
    status = only(node, "status.json")
    status.write_text(json.dumps(json.loads(status.read_bytes()) | failed))
    with Chain(node, REGTEST) as chain:
        chain.settle()
        chain.commit()
        assert figures(chain) == lives.old


@pytest.mark.parametrize("life", ["imported", "reopened", "released"])
def test_status_tells_the_truth_where_nothing_can_be_written(lives, tmp_path, life):
    node = lives.copy(life, tmp_path / "node")
    before = files_in(node)
    with files_limited_to(0):
        status = read_status(node, "regtest")
    assert (status["chainstate_status"], status["validated_hash"]) == ("usable", lives.old[0])
    assert (status["header_height"], status["chainstate_utxo_count"]) == (117, 657)
    assert files_in(node) == before


def test_a_rebuild_that_is_killed_or_stopped_keeps_others_out_and_resumes(lives, tmp_path):
    node = lives.copy("reorganised", tmp_path / "node")
    blocks = only(node, "blocks/blk*").read_bytes()
    killed_while_clearing = (
        "import os, pathlib, sys; from validator.chain import rebuilding as r;"
        "from validator.consensus.networks import REGTEST;"
        "r.numbered_files = lambda *_: os.kill(os.getpid(), 9);"
        "r.rebuild(pathlib.Path(sys.argv[1]), REGTEST, 0, 1)"
    )
    done = subprocess.run([sys.executable, "-c", killed_while_clearing, node], cwd=ROOT)
    assert done.returncode == -signal.SIGKILL

    opened = []
    stopped = rebuild(node, REGTEST, 0, 1, lambda: opened[0].tip.height < 50, opened.append)
    assert not stopped.finished and stopped.height >= 50
    with pytest.raises(StateDamaged, match="was interrupted"):
        Chain(node, REGTEST)
    assert "was interrupted" in read_status(node, "regtest")["last_error"]

    heights = []
    assert rebuild(node, REGTEST, 0, 1, on_open=lambda chain: heights.append(chain.tip.height)).finished
    assert heights == [stopped.height] and only(node, "blocks/blk*").read_bytes() == blocks
    with Chain(node, REGTEST) as chain:
        assert figures(chain) == lives.new


def test_a_rebuild_says_when_blocks_are_lost(lives, tmp_path):
    node = lives.copy("imported", tmp_path / "node")
    harm(only(node, "blocks/blk*"), cut_a_byte)
    done = t4node("rebuild", "--network=regtest", "--workers=0", "--datadir", node, status=3)
    assert "is torn" in done.stderr and "rebuilt up to height 116" in done.stderr
    assert read_status(node, "regtest")["validated_height"] == 116


def test_a_rebuild_keeps_the_activation_heights_and_needs_a_chain(tmp_path):
    with pytest.raises(DatadirRefused, match="nothing to rebuild"):
        rebuild(tmp_path, REGTEST, 0, 1)
    network = REGTEST.with_activations(["cltv@200"])
    Chain(tmp_path, network).close()
    rebuild(tmp_path, REGTEST, 0, 1)
    with Chain(tmp_path, REGTEST) as chain:
        assert chain.network == network
    marker = tmp_path / "regtest/t4node.json"
    marker.write_text(marker.read_text().replace('"cltv": 200', '"cltv": 100'))
    with pytest.raises(StateDamaged, match="json is damaged"):
        Chain(tmp_path, REGTEST)


def test_a_directory_may_be_prepared_before_its_first_use_and_copied_after(tmp_path):
    (folder := tmp_path / "node/regtest").mkdir(parents=True)
    for file in (folder / "mempool.dat", folder / "bitcoin.conf", folder.parent / "bitcoin.conf"):
        file.write_text("kept")
    with Chain(tmp_path / "node", REGTEST) as chain:
        feed(chain, BASE.line())
    with Chain(shutil.copytree(tmp_path / "node", tmp_path / "copy"), REGTEST) as chain:
        assert chain.tip.hash == BASE.hash
    assert (folder / "mempool.dat").read_text() == "kept"


@pytest.mark.parametrize("how", [delete, empty])
def test_status_reports_a_lost_marker_as_it_does_other_damage(lives, tmp_path, how):
    node = lives.copy("imported", tmp_path / "node")
    harm(only(node, "t4node.json"), how)
    status = t4node_json("status", "--network=regtest", "--datadir", node)
    assert status["chainstate_status"] == "corrupted" and "t4node rebuild" in status["last_error"]
