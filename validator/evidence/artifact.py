"""Artifacts, above all a lane's: in RosettaBitcoin's benchmark format, with every field true of the run."""

from pathlib import Path

from script.hashes import to_hex
from storage.datadir import write_json
from validator.chain.chain import Chain
from validator.chain.status import timestamp
from validator.evidence.documents import PORT, Document
from validator.evidence.gates import run_failures
from validator.evidence.lanes import Lane
from validator.evidence.machine import provenance
from validator.evidence.meter import LaneMeter
from validator.evidence.ticks import TICK_SCHEMA, summarize
from validator.node.standing import State

CHECKS_SCHEMA = "t4node.checks.v1"


class RunRecord:
    """What a run has found so far. Made before its first block."""

    def __init__(self, chain: Chain, options: Document) -> None:
        self.chain = chain
        self.start = chain.tip
        self.fresh = len(chain.tree.entries) == 1
        self.options = options
        self.provenance = provenance()
        self.points: list[Document] = []  # a census at each stop
        self.source_state: Document | None = None
        self.maintenance: Document = {}
        self.problems: list[str] = []


def build_artifact(
    lane: Lane, record: RunRecord, meter: LaneMeter, facts: Document, ticks: list[Document]
) -> Document:
    chain, tip = record.chain, record.chain.tip
    census = next((point for point in record.points if point["hash"] == to_hex(tip.hash)), {})
    name = lane.gate + ("_p2p" if facts["proof_mode"] == "p2p_sync" else "_files")
    goal = _goal(lane, chain, facts.get("sync_state") == State.CURRENT.value)
    artifact = {
        "result": None,
        "failures": record.problems,
        "benchmark_contract_version": 1,
        "benchmark_gate": lane.gate,
        "benchmark_lane": name,
        "benchmark_kind": name,
        "target_label": lane.label,
        "official_gate": lane.official,
        "chain": lane.network,
        "synthetic": lane.synthetic,
        "benchmark_comparability": "diagnostic_non_comparable",
        "does_not_prove": _does_not_prove(lane, facts),
        **record.provenance,
        "started_at": record.provenance["captured_at"],
        "captured_at": timestamp(),
        "options": record.options,
        "chainstate_backend": "leveldb",
        "rocksdb_wal_disabled": None,
        "script_runner_mode": "parallel" if record.options["workers"] > 1 else "serial",
        "binary_gate_status": "not_attempted",
        "fresh_state": record.fresh,
        "resume_supported": True,
        **facts,
        "reference_start_height": record.start.height,
        "reference_start_hash": to_hex(record.start.hash),
        **goal,
        "header_height": chain.tree.best_header.height,
        "validated_height": tip.height,
        "validated_hash": to_hex(tip.hash),
        "blocks_connected": meter.blocks,
        "transactions": meter.transactions,
        "inputs": meter.inputs,
        "block_bytes": meter.block_bytes,
        "skipped_consensus_rules": [],
        "utxo_accounting_policy": "core_spendable_v1",
        "chainstate_utxo_count": census.get("utxo_count"),
        "core_utxo_count": chain.coin_count,
        "hash_serialized_3": census.get("hash_serialized_3"),
        **({"muhash": census["muhash"]} if "muhash" in census else {}),
        "chainstate_set_hash": census.get("set_hash"),
        "checkpoints": list(record.points),
        **_source_state(lane, record.source_state),
        **record.maintenance,
        "memory": meter.memory(),
        "timing_summary": meter.timing(),
        "lane_definition": lane.definition(),
        "telemetry_schema": TICK_SCHEMA,
        "telemetry_summary": summarize(ticks, goal["reference_finish_height"]),
        "telemetry_ticks": ticks,
    }
    failures = record.problems + run_failures(artifact, lane)
    return artifact | {"result": "failed" if failures else "passed", "failures": failures}


def checks_artifact(
    subject: str, command: str, rows: list[Document], does_not_prove: str, diagnostic_only: bool = False
) -> Document:
    """Each row has a `name`, says whether it `passed`, and may name the `capability` that it shows."""
    results = [dict(row) for row in rows]
    for row in results:
        row["result"] = "passed" if row.pop("passed") else "failed"
    return {
        "schema": CHECKS_SCHEMA,
        "subject": subject,
        "command": command,
        "result": "passed" if all(row["passed"] for row in rows) else "failed",
        **provenance(),
        "diagnostic_only": diagnostic_only,
        "does_not_prove": [does_not_prove],
        "results": results,
    }


def write_artifact(artifact: Document, folder: Path, subject: str) -> Path:
    """Under a name of its own, so that no earlier run is overwritten."""
    stem = f"{PORT}_{subject}_{artifact['captured_at'].replace('-', '').replace(':', '')}"
    path, copies = folder / f"{stem}.json", 1
    while path.exists():
        copies += 1
        path = folder / f"{stem}_{copies}.json"
    write_json(path, artifact, durable=True)
    return path


def _goal(lane: Lane, chain: Chain, current: bool) -> Document:
    if lane.height is None:
        # The best header may be a rival of the tip, or one of the few whose blocks nobody supplies.
        best = chain.tree.best_header
        best = chain.tip if current or best.work <= chain.tip.work else best
        return {"reference_finish_height": best.height, "reference_finish_hash": to_hex(best.hash)}
    return {
        "target_height": lane.height,
        "header_target_height": lane.height,
        "reference_finish_height": lane.height,
        "reference_finish_hash": lane.known[lane.height]["hash"],
    }


def _source_state(lane: Lane, census: Document | None) -> Document:
    if lane.resumes is None or census is None:
        return {}
    return {
        "source_state_gate": lane.resumes.gate,
        "source_state_origin": "port_durable_state",
        "source_state_height": census["height"],
        "source_state_hash": census["hash"],
        "source_state_utxo_count": census["utxo_count"],
    }


def _does_not_prove(lane: Lane, facts: Document) -> list[str]:
    limits = {
        "Anything about testnet4: the chain is synthetic.": lane.synthetic,
        "An official gate: the lane and its expected values are the user's own.": not lane.official,
        "That blocks can be fetched: they came from files.": facts["proof_mode"] != "p2p_sync",
        "Anything about public peers.": facts["peer_mode"] != "public_peers",
        "That the tip is the network's: it is the best that these peers or files had.": lane.height is None,
        "Validation of the blocks below the starting height.": not lane.from_nothing,
        "That invalid blocks are rejected.": True,
        "A rank among RosettaBitcoin's ports, which run on RocksDB under its harness.": True,
    }
    return [limit for limit, applies in limits.items() if applies]
