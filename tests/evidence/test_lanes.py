import hashlib
import json
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from script.hashes import to_hex
from tests.support.bitcoind import free_port, needs_bitcoind, running_bitcoind
from tests.support.cli import command_line, t4node, t4node_json
from tests.support.data import REAL_CHAINS, data_blocks, data_path
from tests.support.running import wait_until
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.chain.status import StatusPublisher
from validator.consensus.networks import NETWORKS, REGTEST
from validator.evidence import meter, runner, telemetry
from validator.evidence.admission import Refused, claim_of
from validator.evidence.census import take_census
from validator.evidence.documents import BadDocument
from validator.evidence.lanes import read_lanes
from validator.evidence.sources import Files
from validator.node.blockserver import serve_blocks
from validator.synthetic.chains import build_chain
from validator.synthetic.mining import write_blocks


def run(gate, lanes, *arguments, status=0):
    """Returns the command's result and the newest artifact."""
    out = lanes.parent / "out"
    done = t4node("lane", gate, "--lanes", lanes, "--out", out, "--json", *arguments, status=status)
    newest = max(out.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    return done, json.loads(newest.read_text())


def write_lane(path, network, **lane):
    path.write_text(json.dumps({"network": network, "lanes": [{"gate": "mine", **lane}]}))
    return path


def lines_after(prefix, text):
    return [json.loads(line.removeprefix(prefix)) for line in text.splitlines() if line.startswith(prefix)]


def test_real_testnet4_blocks_over_p2p_pass_a_lane_of_the_users(tmp_path):
    real = REAL_CHAINS["testnet4"]
    figures = {"hash": real["bestblock"].upper(), "hash_serialized_3": real["hash_serialized_3"]}
    lanes = write_lane(tmp_path / "lanes.json", "testnet4", height=629, utxo_count=629, **figures)
    with serve_blocks(NETWORKS["testnet4"], data_blocks(real["file"])) as server:
        done, artifact = run("mine", lanes, "--connect", server.address)
    assert {
        "result": "passed",
        "validated_hash": real["bestblock"],
        "blocks_fetched": 629,
        "blocks_connected": 629,
        "synthetic": False,
        "official_gate": False,
        "chainstate_backend": "leveldb",
        "byte_source": "local_peer_p2p",
        "benchmark_comparability": "diagnostic_non_comparable",
    }.items() <= artifact.items()
    assert artifact["telemetry_summary"]["telemetry_quality"] == "clean"
    assert all(ms > 0 for ms in artifact["timing_summary"]["stage_totals_ms"].values())
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".json"]  # the state is gone

    ticks = lines_after("benchmark.telemetry_tick ", done.stderr)
    assert [tick["elapsed_ms"] for tick in ticks] == [t["elapsed_ms"] for t in artifact["telemetry_ticks"]]
    progress = lines_after("rb.port_progress ", done.stderr)
    assert (progress[0]["validated_height"], progress[-1]["validated_hash"]) == (0, real["bestblock"])


def test_an_official_lane_that_falls_short_writes_a_failed_artifact(tmp_path):
    blocks = data_path(REAL_CHAINS["testnet4"]["file"])
    facts = t4node_json("lane", "baseline_5k", "--blocks", blocks, "--out", tmp_path, status=1)
    artifact = json.loads(Path(facts["artifact"]).read_text())
    assert artifact["failures"] == ["the run ended at height 629, short of 5000"]
    assert (artifact["result"], artifact["byte_source"]) == ("failed", "block_files")


@needs_bitcoind
def test_one_run_from_core_emits_the_lower_lanes_with_cores_figures(standin, lanes, tmp_path):
    document = json.loads(lanes.read_text())
    with running_bitcoind(tmp_path / "core") as core:
        for lane in document["lanes"][:3]:
            core.submit(standin.blocks[core.rpc("getblockcount") + 1 : lane["height"] + 1])
            lane |= {name: core.rpc("gettxoutsetinfo")[name] for name in ("txouts", "hash_serialized_3")}
        lanes.write_text(json.dumps(document))
        done, last = run("standin_performance", lanes, "--connect", core.address, "--on-the-way")
    lower = [json.loads(Path(path).read_text()) for path in json.loads(done.stdout)["on_the_way"]]
    assert [(a["result"], a["blocks_connected"]) for a in (*lower, last)] == [
        ("passed", height) for height in (120, 200, 280)
    ]
    assert {a["emitted_on_the_way_to"] for a in lower} == {"standin_performance"}
    assert last["byte_source"] == "local_reference_p2p" and last["synthetic"]


@pytest.mark.parametrize(
    ("figure", "value", "field"),
    [
        ("hash", "11" * 32, "validated_hash"),
        ("utxo_count", 1, "chainstate_utxo_count"),
        ("set_hash", "11" * 32, "chainstate_set_hash"),
    ],
)
def test_a_wrong_figure_fails_the_lane(standin, tmp_path, figure, value, field):
    known = {"hash": to_hex(standin.mined[5].hash), figure: value}
    lanes = write_lane(tmp_path / "lanes.json", "regtest", height=5, **known)
    blocks = write_blocks(tmp_path / "chain.blk", standin.blocks[:10])
    [failure] = run("mine", lanes, "--blocks", blocks, "--workers", 0, status=1)[1]["failures"]
    assert failure.startswith(field) and failure.endswith(f"not {value}")


def test_a_lane_may_name_the_muhash(standin, tmp_path):
    blocks, known = (
        write_blocks(tmp_path / "chain.blk", standin.blocks[:6]),
        {"hash": to_hex(standin.mined[5].hash)},
    )
    where = "--network", "regtest", "--datadir", tmp_path / "reference", "--workers", 0
    t4node("import", blocks, *where)
    muhash = t4node_json("utxo-stats", "--muhash", *where)["muhash"]
    lanes = write_lane(tmp_path / "lanes.json", "regtest", height=5, muhash=muhash.upper(), **known)
    artifact = run("mine", lanes, "--blocks", blocks, "--workers", 0)[1]
    assert artifact["muhash"] == muhash and claim_of(artifact)
    with pytest.raises(Refused, match="muhash is 00"):
        claim_of(artifact | {"muhash": "00" * 32})


def test_a_lane_fed_from_files_is_only_a_supplement(standin, lanes, tmp_path):
    _, artifact = run("standin_baseline", lanes, "--blocks", write_blocks(tmp_path / "a.blk", standin.blocks))
    assert artifact["benchmark_lane"] == "standin_baseline_files"
    assert claim_of(artifact).class_if_selected == "diagnostic_supplement"


def test_an_interrupted_lane_writes_a_failed_artifact(standin, lanes, tmp_path):
    with serve_blocks(REGTEST, standin.blocks) as server:
        where = ("--lanes", lanes, "--connect", server.address, "--out", tmp_path / "out")
        line = command_line("lane", "standin_maintenance", *where)
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if "first_block_connected" in line)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
    [path] = (tmp_path / "out").iterdir()
    artifact = json.loads(path.read_text())
    assert (process.returncode, artifact["failures"][0]) == (130, "the run was interrupted")
    with pytest.raises(Refused, match="the run failed: the run was interrupted"):
        claim_of(artifact)


def test_existing_state_is_refused_and_kept(standin, lanes, tmp_path):
    state = ("--network", "regtest", "--datadir", tmp_path / "state")
    blocks = write_blocks(tmp_path / "chain.blk", standin.blocks)
    t4node("import", blocks, "--to-height", 7, *state)
    _, artifact = run("standin_baseline", lanes, "--blocks", blocks, *state, status=1)
    assert artifact["failures"][0].startswith("reused state") and len(artifact["failures"]) == 1
    _, artifact = run("standin_to_tip", lanes, "--blocks", blocks, *state, status=1)
    assert "no state to resume" in artifact["failures"][0]
    assert t4node_json("status", *state)["validated_height"] == 7


def test_a_bad_signature_fails_the_lane_with_its_blocker(lanes):
    with serve_blocks(REGTEST, build_chain(120, bad_height=110).blocks) as server:
        done, artifact = run("standin_baseline", lanes, "--connect", server.address, status=1)
    assert (artifact["validated_height"], artifact["current_blocker"]["height"]) == (109, 110)
    last = lines_after("benchmark.telemetry_tick ", done.stderr)[-1]
    assert (last["phase"], last["stall_class"]) == ("failed", "validation_blocker")


def test_without_a_peer_the_status_is_3_and_there_is_still_an_artifact(lanes):
    _, artifact = run("standin_baseline", lanes, "--connect", f"127.0.0.1:{free_port()}", status=3)
    assert "no peer is reachable" in artifact["failures"][0]


def test_heartbeats_go_on_while_a_commit_or_the_census_holds_the_chain(standin, lanes, tmp_path, monkeypatch):
    phases, artifacts, skipped = [], [], []

    def after_heartbeats(function, phase):
        def held(*arguments):
            wait_until(lambda: phases.count(phase) >= 3, step=0.01)
            skipped.append(1_000 * (phase == "heartbeat"))  # so no delay elsewhere can match the census
            return function(*arguments)

        return held

    def emit(line):
        phases.extend(tick["phase"] for tick in lines_after("benchmark.telemetry_tick ", line))

    monkeypatch.setattr(meter, "monotonic", lambda: time.monotonic() + sum(skipped))
    monkeypatch.setattr(telemetry, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(runner, "take_census", after_heartbeats(take_census, "heartbeat"))
    source = Files([write_blocks(tmp_path / "chain.blk", standin.blocks)])
    plan = runner.Plan(read_lanes(lanes)["standin_baseline"], source)
    with Chain(tmp_path / "state", REGTEST) as chain:
        monkeypatch.setattr(chain.store, "commit", after_heartbeats(chain.store.commit, "commit"))
        runner.LaneRun(plan, chain, StatusPublisher(chain), {"workers": 0}, artifacts.append, emit).run()
    [artifact] = artifacts
    timing, markers = artifact["timing_summary"], artifact["telemetry_summary"]["lifecycle_markers"]
    assert artifact["result"] == "passed" and timing["utxo_hashing_ms"] >= 20
    assert timing["total_ms"] < markers["target_reached"] + timing["utxo_hashing_ms"]


def test_the_census_counts_by_both_policies_and_hashes_the_set(tmp_path):
    scripts = [b"", b"", b"\x6a\x01x", b"\x6a" * 10_001, b"\x51" * 10_001, b"\x51" * 10_000] + [b"\x52"] * 300
    chain = build_chain(0)
    block = chain.add(edit_coinbase=lambda txin, outs: (txin, [type(outs[0])(7, s) for s in scripts]))
    with Chain(tmp_path / "state", REGTEST) as node:
        import_blocks(node, [write_blocks(tmp_path / "chain.blk", chain.blocks)])
        node.save()
        census = take_census(node, set_hash=True)
    expected = 0
    for index, script in list(enumerate(scripts))[4:]:
        key = b"\x75\x07regtest" + block.coinbase.txid + index.to_bytes(4)
        value = struct.pack(">IQBI", 1, 7, 1, len(script)) + script
        expected ^= int.from_bytes(hashlib.sha256(key + value).digest())
    assert (census["txouts"], census["utxo_count"], census["set_hash"]) == (303, 302, f"{expected:064x}")


@pytest.mark.parametrize(
    ("lane", "message"),
    [
        ({"gate": "baseline_5k", "height": 1, "hash": "00" * 32}, "official gate"),
        ({"gate": "../up", "kind": "tip"}, "does not match"),
        ({"height": 1}, "'hash' is a required property"),
        ({"height": 1, "hash": "00" * 32, "utxos": 1}, "'utxos' was unexpected"),
        ({"kind": "tip", "height": 1}, "no fixed height"),
        ({"kind": "resume", "resumes": "nothing"}, "an earlier fixed lane"),
    ],
)
def test_a_bad_lane_file_is_refused_with_its_cause(tmp_path, lane, message):
    with pytest.raises(BadDocument, match=message):
        read_lanes(write_lane(tmp_path / "lanes.json", "regtest", **lane))


def test_the_demo_syncs_replays_and_rejects(tmp_path):
    facts = t4node_json("demo", "--out", tmp_path, "--datadir", tmp_path / "state")
    assert (facts["result"], facts["validated_height"], facts["replayed_blocks"]) == ("passed", 220, 50)
    assert facts["rejection"]["script_error"] == "SCHNORR_SIG"
    assert json.loads(Path(facts["artifact"]).read_text())["synthetic"]
    assert "already holds" in t4node("demo", "--datadir", tmp_path / "state", status=2).stderr
