"""Whether an artifact is valid, and what it may then claim. Its own `result` is never taken on trust."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from validator.evidence import corpus, recovery, rejects
from validator.evidence.artifact import CHECKS_SCHEMA
from validator.evidence.documents import BadDocument, Document, schema_problems
from validator.evidence.gates import differences, run_failures
from validator.evidence.lanes import Lane, official_lanes, own_lanes
from validator.evidence.ticks import summarize

CANONICAL, DIAGNOSTIC, HISTORICAL = "project_canonical", "diagnostic_supplement", "historical_provenance"
OBSERVATION, HYPOTHESIS = "observation", "hypothesis"
CLOSING_MS = 1000  # the most that may pass between the last tick and the reading of the total time


class Refused(Exception):
    def __init__(self, *reasons: str) -> None:
        super().__init__("; ".join(reasons))
        self.reasons = list(reasons)


class Claim(NamedTuple):
    kind: str  # the name of its schema file
    gate_id: str
    class_if_selected: str
    text: str
    capabilities: tuple[str, ...] = ()


def claim_of(artifact: Document, lanes: Mapping[str, Lane] | None = None) -> Claim:
    """Raises Refused, with every reason. Given `lanes`, a run of a user's own lane must be one of those."""
    marker = "benchmark" if "benchmark_gate" in artifact else str(artifact.get("schema"))
    if marker not in _KINDS:
        raise Refused("it is not an artifact: it has no benchmark_gate, and no schema of ours")
    kind, judge = _KINDS[marker]
    _refuse(*schema_problems(artifact, kind))
    if lanes is not None and kind == "benchmark":
        _refuse(*_departures(artifact, lanes))
    return Claim(kind, *judge(artifact))


def _refuse(*reasons: str) -> None:
    if reasons:
        raise Refused(*reasons)


Judged = tuple[str, str, str, tuple[str, ...]]


def _lane(artifact: Document) -> Judged:
    lane, over_p2p = _lane_of(artifact), artifact["proof_mode"] == "p2p_sync"
    _refuse(*_posing(artifact, lane, over_p2p))
    _refuse(*(f"the run failed: {failure}" for failure in artifact["failures"]))
    name = lane.gate + ("_p2p" if over_p2p else "_files")
    labels = {"benchmark_lane": name, "benchmark_kind": name, "target_label": lane.label}
    labels |= {"result": "passed", "chain": lane.network}
    _refuse(
        *differences(artifact, labels | {"official_gate": lane.official, "synthetic": lane.synthetic}),
        *run_failures(artifact, lane),
        *_transport(artifact, over_p2p),
        *_telemetry(artifact, over_p2p),
        *_course(artifact),
    )
    shown = {
        "empty-state tip sync": over_p2p and lane.kind == "tip",
        "near-tip maintenance": lane.kind == "maintenance",
        "public peer probe": artifact["peer_mode"] == "public_peers",
    }
    heights = f"{artifact['reference_start_height']:,} to {artifact['validated_height']:,}"
    text = (
        f"Validated {chain_name(artifact)} from height {heights}, {'over P2P' if over_p2p else 'from files'}"
    )
    return lane.gate, CANONICAL if over_p2p else DIAGNOSTIC, text, tuple(filter(shown.get, shown))


def chain_name(artifact: Document) -> str:
    return str(f"synthetic {artifact['chain']}" if artifact["synthetic"] else artifact["chain"])


def _lane_of(artifact: Document) -> Lane:
    """An official gate is judged by our table, whatever definition the artifact carries."""
    gate = artifact["benchmark_gate"]
    try:
        return official_lanes().get(gate) or own_lanes(artifact["lane_definition"], "lane_definition")[gate]
    except BadDocument as error:
        raise Refused(str(error)) from None
    except KeyError:
        raise Refused(f"{gate} is not an official gate, and lane_definition does not define it") from None


def _departures(artifact: Document, lanes: Mapping[str, Lane]) -> Iterator[str]:
    """An artifact carries its own lane, so one that was edited throughout agrees with itself."""
    gate = artifact["benchmark_gate"]
    if gate in lanes:
        yield from differences(artifact, {"chain": lanes[gate].network})
        yield from run_failures(artifact, lanes[gate])
    elif gate not in official_lanes():
        yield f"the lane file does not define {gate}"


def _course(artifact: Document) -> Iterator[str]:
    timing = artifact["timing_summary"]
    course = timing["course"]
    if not course or course[0] != {"height": artifact["reference_start_height"], "ms": 0, "inputs": 0}:
        yield "the course does not begin where the run does"
        return
    if any(b["ms"] < a["ms"] or b["inputs"] < a["inputs"] for a, b in pairwise(course)):
        yield "the course runs backwards"
    if course[-1]["inputs"] != artifact["inputs"]:
        yield f"inputs is {artifact['inputs']}, but the course ends at {course[-1]['inputs']}"
    if course[-1]["ms"] > timing["total_ms"]:
        yield f"total_ms is {timing['total_ms']}, but the course ends at {course[-1]['ms']}"


def _posing(artifact: Document, lane: Lane, over_p2p: bool) -> Iterator[str]:
    if lane.official and (artifact["synthetic"] or artifact["chain"] != lane.network):
        yield f"a run on {chain_name(artifact)} is offered as the official lane {lane.gate}"
    if lane.official and not (over_p2p and artifact["byte_source"].endswith("_p2p")):
        yield f"a run fed from files is offered as the official P2P lane {lane.gate}"


def _transport(artifact: Document, over_p2p: bool) -> Iterator[str]:
    gained = artifact["validated_height"] - artifact["reference_start_height"]
    if artifact["blocks_connected"] < gained:
        yield f"blocks_connected is {artifact['blocks_connected']}, but the height rose by {gained}"
    if over_p2p:
        yield from differences(artifact, {"byte_source": f"{artifact['peer_mode']}_p2p"})
        if artifact["fresh_state"] and artifact["blocks_fetched"] < gained:
            yield f"only {artifact['blocks_fetched']} of {gained} blocks came over P2P"
    else:
        yield from differences(artifact, {"byte_source": "block_files", "peer_mode": "none"})


def _telemetry(artifact: Document, over_p2p: bool) -> Iterator[str]:
    summary = summarize(artifact["telemetry_ticks"], artifact["reference_finish_height"])
    absent = [event for event in summary["absent_events"] if over_p2p or event != "first_peer_byte"]
    faults = [*summary["errors"], *(f"no {event} event" for event in absent)]
    timing = artifact["timing_summary"]
    covered = summary["lifecycle_markers"].get("run_finished", 0) + CLOSING_MS
    if not faults and covered < timing["total_ms"]:
        faults.append("the ticks end before the run does")
    wrong = differences(artifact["telemetry_summary"], summary)
    yield from (f"telemetry: {fault}" for fault in faults or (f"{text} as its ticks give" for text in wrong))


def _corpus(artifact: Document) -> Judged:
    rows = artifact["results"]
    listed = sorted(tuple(row[field] for field in corpus.Fixture._fields) for row in rows)
    _refuse(
        *(["its rows are not the 45 fixtures"] if listed != sorted(corpus.fixtures()) else []),
        *differences(artifact, corpus.tally(rows)),
        *(f"{row['fixture_id']} failed" for row in rows if row["result"] == "failed"),
    )
    text = f"{artifact['passed']} of {len(rows)} corpus inputs pass"
    if artifact["missing"]:
        return "script_corpus", DIAGNOSTIC, f"Not passed: {text}, and {artifact['missing']} are missing", ()
    return "script_corpus", CANONICAL, text, ()


def _rejects(artifact: Document) -> Judged:
    rows, mode = artifact["results"], artifact["fault_mode"]
    _refuse(
        *(
            f"{row['case_id']} contradicts itself"
            for row in rows
            if not row["accepted"] == (not row["rejected"]) == (row["actual"] == "accepted")
        ),
        *differences(artifact, rejects.tally(rows) | {"faults_enabled": bool(mode)}),
    )
    _refuse(*differences(artifact, {"result": "failed" if mode else "passed"}))
    if mode:
        text = (
            f"As intended, the reject check notices a fault planted on purpose ({mode}), which lets "
            f"{artifact['accepted']} of {len(rows)} spoiled inputs through"
        )
        return f"script_corpus_reject_{mode}", DIAGNOSTIC, text, ()
    return "script_corpus_reject", DIAGNOSTIC, f"All {len(rows)} spoiled corpus inputs are rejected", ()


def _storage(artifact: Document) -> Judged:
    _refuse(*(recovery.recovery_failures(artifact) or differences(artifact, {"result": "passed"})))
    text = f"Imports of {chain_name(artifact)} that are stopped or killed end with the same UTXO hash"
    return f"storage_{artifact['chain']}", CANONICAL, text, ("crash recovery",)


def _checks(artifact: Document) -> Judged:
    rows = artifact["results"]
    _refuse(
        *(f"{row['name']} failed" for row in rows if row["result"] != "passed"),
        *differences(artifact, {"result": "passed"}),
    )
    shown = tuple({row["capability"]: None for row in rows if "capability" in row})
    text = f"{len(rows)} of {len(rows)} checks passed under `{artifact['command']}`"
    evidence_class = DIAGNOSTIC if artifact["diagnostic_only"] else OBSERVATION
    return f"checks_{artifact['subject']}", evidence_class, text, shown


_KINDS = {
    "benchmark": ("benchmark", _lane),
    corpus.SCHEMA: ("corpus", _corpus),
    rejects.SCHEMA: ("corpus_reject", _rejects),
    recovery.SCHEMA: ("storage", _storage),
    CHECKS_SCHEMA: ("checks", _checks),
}
