"""Each gate's rules. A run judges itself by `run_failures`; admission asks that and more."""

from collections.abc import Iterator

from script.hashes import to_hex
from validator.consensus.networks import NETWORKS
from validator.evidence.documents import Document
from validator.evidence.lanes import Lane

# A census's figures, by the names that they have at the top of an artifact
_FINAL_FIELDS = {
    "hash": "validated_hash",
    "utxo_count": "chainstate_utxo_count",
    "txouts": "core_utxo_count",
    "hash_serialized_3": "hash_serialized_3",
    "muhash": "muhash",
    "set_hash": "chainstate_set_hash",
}


def run_failures(artifact: Document, lane: Lane) -> list[str]:
    """Why the run did not do what the lane asks."""
    rules = (_finish, _known_figures, _maintenance)
    return list(_start(artifact, lane)) or [failure for rule in rules for failure in rule(artifact, lane)]


def differences(artifact: Document, expected: Document) -> Iterator[str]:
    for field, value in expected.items():
        if artifact.get(field) != value:
            yield f"{field} is {artifact.get(field)}, not {value}"


def _start(artifact: Document, lane: Lane) -> Iterator[str]:
    if source := lane.resumes:
        height = artifact.get("source_state_height", 0)
        if artifact["fresh_state"] or height < source.least_height:
            yield f"the run did not resume the state of {source.gate}"
            return
        expected = {
            "source_state_gate": source.gate,
            "source_state_origin": "port_durable_state",
            "reference_start_height": height,
            "reference_start_hash": artifact.get("source_state_hash"),
        }
        known = lane.known_of(height, artifact.get("source_state_hash", ""))
        expected |= {f"source_state_{name}": known[name] for name in ("hash", "utxo_count") if name in known}
        yield from differences(artifact, expected)
        if not artifact.get("source_state_utxo_count"):
            yield "the resumed state has no coins"
    elif lane.from_nothing:
        start = artifact["reference_start_height"]
        if start or not artifact["fresh_state"]:
            yield f"reused state: the lane starts from an empty data directory, not one at height {start}"
        else:
            genesis = to_hex(NETWORKS[lane.network].genesis_hash)
            yield from differences(artifact, {"reference_start_hash": genesis})


def _finish(artifact: Document, lane: Lane) -> Iterator[str]:
    height = artifact["validated_height"]
    if blocker := artifact["current_blocker"]:
        yield f"blocked at height {blocker.get('height')}: {blocker.get('failure')}"
    if artifact.get("skipped_consensus_rules"):
        yield "consensus rules were skipped"
    if height < lane.least_height:
        yield f"the run ended at height {height}, short of {lane.least_height}"
    elif lane.height:
        heights = ("validated_height", "target_height", "header_target_height", "reference_finish_height")
        finish = {"reference_finish_hash": lane.known[lane.height]["hash"]}
        yield from differences(artifact, dict.fromkeys(heights, lane.height) | finish)
    else:
        finish = {f"validated_{part}": artifact[f"reference_finish_{part}"] for part in ("height", "hash")}
        yield from differences(artifact, finish)


def _known_figures(artifact: Document, lane: Lane) -> Iterator[str]:
    """Wherever the run passed a height of which something is known, it must have found the same."""
    start, end = artifact["reference_start_height"], artifact["validated_height"]
    measured = {point["height"]: point for point in artifact.get("checkpoints", [])}
    for height in lane.known:
        if height == end and lane.kind != "maintenance":
            known = lane.known_of(height, artifact["validated_hash"])
            yield from differences(artifact, {_FINAL_FIELDS[name]: value for name, value in known.items()})
        elif height in measured:
            known = lane.known_of(height, measured[height].get("hash", ""))
            yield from (f"at height {height}, {wrong}" for wrong in differences(measured[height], known))
        elif start < height < end and height in lane.stops():
            yield f"the UTXO set was not measured at height {height}"


def _maintenance(artifact: Document, lane: Lane) -> Iterator[str]:
    if lane.kind == "maintenance":
        end = {"end_height": artifact["validated_height"], "end_hash": artifact["validated_hash"]}
        if "maintenance_window_seconds" in artifact:
            yield from differences(artifact, end | {"blocks_current": True})
        else:
            yield "the window at the tip never began"
