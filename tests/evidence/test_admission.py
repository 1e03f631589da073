"""All six kinds of lane run once here, and their real artifacts are then spoiled one way at a time."""

import copy
import json
import re
import sqlite3
from contextlib import closing

import pytest
from jsonschema import Draft202012Validator

from tests.evidence import capabilities
from tests.evidence.standin import TIP, run_standin_lanes
from tests.support.browser import browser, needs_chromium
from tests.support.cli import ROOT, t4node, t4node_json
from validator.evidence import corpus
from validator.evidence.admission import Refused, claim_of
from validator.evidence.archive import Archive
from validator.evidence.documents import SCHEMAS
from validator.evidence.lanes import official_lanes
from validator.evidence.page import _spans, as_page
from validator.evidence.report import CAPABILITIES, build_report, with_status
from validator.evidence.ticks import summarize

ABSENT = object()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("artifacts")
    run_standin_lanes(folder)
    return folder


def path_of(out, name):
    [path] = out.glob(f"t4node_*{name}_2*.json")
    return path


def load(out, name):
    return json.loads(path_of(out, name).read_text())


def changed(artifact, changes):
    artifact = copy.deepcopy(artifact)
    for path, value in changes.items():
        *parents, last = (int(part) if part.isdigit() else part for part in path.split("."))
        place = artifact
        for parent in parents:
            place = place[parent]
        place[last] = value
        if value is ABSENT:
            del place[last]
    return artifact


def test_all_six_lanes_pass_and_the_tip_lanes_say_what_they_did(out):
    lanes = [json.loads(path.read_text()) for path in out.glob("*standin*")]
    assert [claim_of(lane).class_if_selected for lane in lanes] == ["project_canonical"] * 6
    resumed, once, held = (load(out, name) for name in ("to_tip", "tip_once", "maintenance"))
    assert (resumed["fresh_state"], resumed["source_state_height"], resumed["blocks_fetched"]) == (
        False,
        280,
        40,
    )
    assert (once["validated_height"], once["hash_serialized_3"]) == (TIP, resumed["hash_serialized_3"])
    assert [point["height"] for point in once["checkpoints"]] == [120, 200, 280, TIP]
    assert held["end_height"] > TIP and held["blocks_current"] and held["maintenance_window_seconds"] >= 3
    assert (held["health_ticks"][0]["event"], held["health_ticks"][-1]["event"]) == (
        "live_start",
        "live_stop",
    )


def test_a_kill_loses_only_the_work_since_the_last_commit(out):
    trials = [
        (t["ending"], t["stopped_at_height"], t["reopened"]["height"]) for t in load(out, "storage")["trials"]
    ]
    assert trials[0][1] == trials[0][2] and all(0 < kept < killed for _, killed, kept in trials[1:])


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("performance", {"validated_hash": "11" * 32}, "validated_hash is 1111"),
        ("performance", {"chainstate_utxo_count": 5}, "chainstate_utxo_count is 5"),
        ("performance", {"checkpoints.0.utxo_count": 5}, "at height 120, utxo_count is 5"),
        ("performance", {"checkpoints": []}, "not measured at height 120"),
        ("performance", {"fresh_state": False}, "reused state"),
        ("performance", {"reference_start_height": 7}, "reused state"),
        ("performance", {"timing_summary.stage_totals_ms.commit": ABSENT}, "'commit' is a required"),
        ("performance", {"timing_summary.slow_blocks": ABSENT}, "'slow_blocks' is a required"),
        ("performance", {"timing_summary.total_ms": 1e6}, "the ticks end before the run"),
        ("performance", {"telemetry_summary.heartbeat_max_gap_ms": 45_000}, "heartbeat_max_gap_ms is 45000"),
        ("performance", {"telemetry_ticks.2.event": "heartbeat"}, "no first_peer_byte event"),
        ("performance", {"telemetry_ticks.0.elapsed_ms": 9e3}, "the clock goes back"),
        ("performance", {"blocks_fetched": 3}, "only 3 of 280 blocks"),
        ("performance", {"chainstate_backend": "rocksdb"}, "'leveldb' was expected"),
        ("performance", {"native_crypto_backend": "pure"}, "native_crypto_backend"),
        ("performance", {"skipped_consensus_rules": ["bip30"]}, "rules were skipped"),
        ("performance", {"result": "failed"}, "result is failed"),
        ("performance", {"synthetic": False}, "synthetic"),
        ("performance", {"official_gate": True}, "official_gate is True"),
        ("performance", {"benchmark_gate": "other"}, "does not define it"),
        (
            "performance",
            {"benchmark_gate": "performance_100k"},
            "synthetic regtest is offered as the official",
        ),
        ("to_tip", {"fresh_state": True}, "did not resume"),
        ("to_tip", {"source_state_utxo_count": 5}, "source_state_utxo_count is 5"),
        ("tip_once", {"reference_finish_height": 999}, "validated_height is 320, not 999"),
        ("maintenance", {"blocks_current": False}, "blocks_current is False"),
        ("maintenance", {"health_ticks": []}, "health_ticks"),
        (
            "storage",
            {"trials.1.finished.hash_serialized_3": "11" * 32},
            "did not finish with the reference's",
        ),
        ("storage", {"trials.2.reopened.txouts": 0}, "left a wrong UTXO set"),
        ("storage", {"trials": []}, "no trial is a crash"),
        ("storage", {"schema": ["other"]}, "not an artifact"),
    ],
)
def test_a_spoiled_artifact_is_refused_with_the_reason(out, name, changes, reason):
    with pytest.raises(Refused, match=re.escape(reason)):
        claim_of(changed(load(out, name), changes))


@pytest.mark.parametrize(("gaps", "refused"), [([25], False), ([25, 25], True), ([31], True)])
def test_gaps_in_telemetry(out, gaps, refused):
    artifact = load(out, "baseline")
    for place, gap in enumerate(gaps, 1):
        for tick in artifact["telemetry_ticks"][-place:]:
            tick["elapsed_ms"] += gap * 1000
    artifact["telemetry_summary"] = summarize(artifact["telemetry_ticks"], 120)
    if refused:
        with pytest.raises(Refused, match=r"telemetry: .*gap"):
            claim_of(artifact)
    else:
        assert claim_of(artifact).gate_id == "standin_baseline"


def test_an_official_gate_takes_only_testnet4s_figures_over_p2p(out):
    """The official lanes cannot run here, so this dresses an artifact up as one."""
    known = official_lanes()["baseline_5k"].known[5000]
    heights = "target_height header_target_height reference_finish_height validated_height blocks_fetched"
    artifact = load(out, "baseline") | dict.fromkeys([*heights.split(), "blocks_connected"], 5000)
    artifact |= dict.fromkeys(["benchmark_lane", "benchmark_kind"], "baseline_5k_p2p") | {
        "benchmark_gate": "baseline_5k",
        "target_label": "5k",
        "official_gate": True,
        "chain": "testnet4",
        "synthetic": False,
    }
    with pytest.raises(Refused, match="reference_start_hash"):
        claim_of(artifact)
    artifact["telemetry_ticks"][-1]["height"] = 5000
    artifact |= {
        "reference_start_hash": "00000000da84f2bafbbc53dee25a72ae507ff4914b867c565be350b0da8bf043",
        "reference_finish_hash": known["hash"],
        "validated_hash": known["hash"],
        "chainstate_utxo_count": 4574,
        "hash_serialized_3": known["hash_serialized_3"],
        "chainstate_set_hash": known["set_hash"],
    }
    assert claim_of(artifact).gate_id == "baseline_5k"
    for change in ({"proof_mode": "file_import"}, {"byte_source": "block_files"}):
        with pytest.raises(Refused, match="fed from files is offered as the official P2P lane"):
            claim_of(artifact | change)
    with pytest.raises(Refused, match="chainstate_set_hash"):
        claim_of(artifact | {"chainstate_set_hash": None})


@pytest.mark.parametrize(
    "changes", [{"result": "passed"}, {"passed": 45, "missing": 0}, {"results.0.height": 1}]
)
def test_a_corpus_result_cannot_claim_more_than_its_rows(changes):
    with pytest.raises(Refused):
        claim_of(changed(corpus.run_corpus({}), changes))


def test_import_report_supersede_and_alter(out, tmp_path):
    folder, page = tmp_path / "evidence", tmp_path / "report.html"
    where, notes = ("--dir", folder), "<script>\x1b[2J'); DROP TABLE artifacts; --"
    (tmp_path / "torn.json").write_text("{")
    t4node("evidence", "check", *where, status=2)
    done = t4node_json("evidence", "import", *out.iterdir(), tmp_path / "torn.json", *where, status=1)
    assert len(done["admitted"]) == 7 and "is not JSON" in done["refused"][str(tmp_path / "torn.json")][0]

    (tmp_path / "again.json").write_text(json.dumps(load(out, "baseline")))
    t4node("evidence", "import", tmp_path / "again.json", "--notes", notes, *where)
    (folder / "evidence.sqlite").unlink()
    t4node("evidence", "import", *where)
    with closing(sqlite3.connect(folder / "evidence.sqlite")) as database:
        query = "SELECT evidence_class, notes FROM evidence_index_entries WHERE gate_id = 'standin_baseline'"
        assert database.execute(query).fetchall() == [
            ("historical_provenance", ""),
            ("project_canonical", notes),
        ]
        assert database.execute("SELECT count(*), max(height) > 320 FROM benchmarks").fetchone() == (6, 1)
        assert database.execute("SELECT count(*) FROM timing_samples").fetchone() == (6 * 7,)

    report = t4node_json("evidence", "report", "--html", page, *where)
    assert [lane["status"] for lane in report["lanes"]] == ["not yet run"] * 6 + ["passed"] * 6
    shown = [row["capability"] for row in report["capabilities"] if row["status"] != "not shown"]
    assert shown == ["empty-state tip sync", "near-tip maintenance", "crash recovery"]
    assert page.read_text().count("<svg") == 18 and not re.search(
        "<script|src=|href=|url\\(", page.read_text()
    )
    assert "\x1b" not in t4node("evidence", "report", *where).stdout.replace("\x1b[1m", "")

    with next(folder.glob("*tip_once*")).open("a") as file:
        file.write(" ")
    assert "altered since it was indexed" in t4node("evidence", "check", *where, status=1).stdout
    report = t4node_json("evidence", "report", *where, status=1)
    assert report["capabilities"][0] == {"capability": shown[0], "status": "not shown", "evidence": []}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"inputs": 10**6}, "inputs is 1000000, but the course ends at"),
        ({"timing_summary.total_ms": 0.1}, "total_ms is 0.1, but the course ends at"),
        ({"timing_summary.course.1.ms": 10**6}, "the course runs backwards"),
        ({"timing_summary.course": []}, "the course does not begin"),
    ],
)
def test_totals_must_agree_with_the_course(out, changes, reason):
    with pytest.raises(Refused, match=reason):
        claim_of(changed(load(out, "baseline"), changes))


def test_the_lane_file_catches_a_hash_that_was_changed_throughout(out, lanes, tmp_path):
    original, forged = path_of(out, "baseline"), tmp_path / "forged.json"
    forged.write_text(original.read_text().replace(load(out, "baseline")["validated_hash"], "ab" * 32))
    done = t4node_json("evidence", "check", original, forged, "--lanes", lanes, status=1)
    assert list(done["valid"]) == [str(original)] and f"validated_hash is {'ab' * 32}" in str(done["refused"])
    with pytest.raises(Refused, match="does not define standin_baseline"):
        claim_of(load(out, "baseline"), {})


@needs_chromium
def test_the_report_is_true_and_legible_on_a_phone(tmp_path):
    report = build_report(*Archive(ROOT / "benchmarks/evidence").verify())
    for lane in (lane for lane in report["lanes"] if lane["gate"] in ("synthetic_5k", "standin_performance")):
        mean = 1000 * lane["inputs"] / lane["timing_summary"]["total_ms"]
        assert max(rate for *_, rate in _spans(lane["timing_summary"]["course"])) < 1.5 * mean
    (tmp_path / "report.html").write_text(as_page(report))
    with browser(tmp_path / "profile") as tab:
        tab.open((tmp_path / "report.html").as_uri())
        assert tab.value("document.documentElement.scrollWidth <= 390") and tab.least_contrast() >= 4.5
        assert tab.value("document.querySelector('.Lanes .passed').getBoundingClientRect().right <= 390")
        assert tab.value("document.querySelector('.Evidence').scrollWidth <= 390")
        tab.press("Tab")
        tab.press("ArrowRight")
        tab.wait_for("document.querySelector('.Lanes').scrollLeft > 0")
        bars = "[...document.querySelectorAll('figure:first-child rect')].map(bar => bar.getBBox().height)"
        charts = tab.value(
            "[...document.querySelectorAll('figure:first-child')].map(f => f.querySelector('rect') != null)"
        )
        assert all(charts) and max(tab.value(bars)) > 100
        text = tab.value("document.body.innerText")
    assert "baseline_5k (official)" in text and "0 to 629" in text and "blocks a second (none has" in text
    assert "`" not in text and "make testnet4-lanes" in text
    assert "planted on purpose" in text and "Scripts and amounts" in text and "block_connect" not in text


def test_an_index_cannot_pass_one_gate_off_as_another(out, tmp_path):
    archive = Archive(tmp_path)
    archive.admit(path_of(out, "baseline").read_bytes())
    archive.index["entries"][0]["gate_id"] = "baseline_5k"
    standing, refused = archive.verify()
    assert not standing and "but is evidence of standin_baseline" in str(refused)


def test_the_readmes_status_is_what_the_projects_evidence_gives():
    report = build_report(*Archive(ROOT / "benchmarks/evidence").verify())
    readme = (ROOT / "README.md").read_text()
    assert report["evidence"] and not report["refused"]
    assert readme == with_status(readme, report), "run `make status`"


def test_each_capability_names_tests_that_exist():
    assert len(CAPABILITIES) == 16 and set(capabilities.TESTS) < set(CAPABILITIES)
    for test in (test for tests in capabilities.TESTS.values() for test in tests):
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / "tests" / file).read_text(), test


@pytest.mark.parametrize("path", sorted(SCHEMAS.iterdir()), ids=lambda path: path.stem)
def test_the_published_schemas_are_json_schemas(path):
    Draft202012Validator.check_schema(json.loads(path.read_text()))


def test_the_throughput_chart_spreads_a_burst_over_the_wait_before_it():
    points = [(0, 0), (10, 2000), (20, 2000), (30, 9990), (40, 10_000)]
    course = [{"height": height, "ms": ms, "inputs": 100 * height} for height, ms in points]
    assert _spans(course) == [(0, 20, 1000), (20, 40, 250)]
    assert _spans([]) == _spans(course[:1]) == []
