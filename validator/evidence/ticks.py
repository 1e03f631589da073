"""Judging a run's telemetry from its ticks alone."""

from itertools import pairwise

from validator.evidence.documents import Document

TICK_SCHEMA = "benchmark.telemetry_tick.v1"
EVENTS = (
    "run_started",
    "node_started",
    "first_peer_byte",
    "first_block_connected",
    "target_reached",
    "run_finished",
)
LONG_GAP_MS, FATAL_GAP_MS = 20_000, 30_000  # one long gap is forgiven
_KEPT = ("event", "phase", "stall_class", "elapsed_ms", "height")
_ONLY_IN_PHASE = {"block_connect_slow": "block_connect", "commit_slow": "commit"}


def abridged(tick: Document) -> Document:
    """What an artifact keeps of a tick: enough to judge the telemetry again, at 60 kB an hour."""
    return {field: tick[field] for field in _KEPT}


def summarize(ticks: list[Document], target_height: int) -> Document:
    gaps = [later["elapsed_ms"] - tick["elapsed_ms"] for tick, later in pairwise(ticks)]
    markers = {tick["event"]: tick["elapsed_ms"] for tick in reversed(ticks)}
    errors = _errors(ticks, gaps, target_height)
    absent = [event for event in EVENTS if event not in markers]
    quality = "missing" if not ticks else "invalid" if errors else "sparse" if absent else "clean"
    return {
        "telemetry_quality": quality,
        "tick_count": len(ticks),
        "heartbeat_max_gap_ms": round(max(gaps, default=0), 1),
        "lifecycle_markers": dict(sorted(markers.items(), key=lambda item: item[1])),
        "errors": errors,
        "absent_events": absent,
    }


def _errors(ticks: list[Document], gaps: list[float], target_height: int) -> list[str]:
    longest, long_gaps = max(gaps, default=0), sum(gap > LONG_GAP_MS for gap in gaps)
    rules = {
        f"a gap of {longest / 1000:.1f} s between ticks": longest > FATAL_GAP_MS,
        f"{long_gaps} gaps of over {LONG_GAP_MS // 1000} s between ticks": long_gaps > 1,
        "the clock goes back": min(gaps, default=0) < 0,
        "a completion tick short of the target": any(
            tick["phase"] == "complete" and tick["height"] < target_height for tick in ticks
        ),
        "a stall class outside its phase": any(
            _ONLY_IN_PHASE.get(tick["stall_class"], tick["phase"]) != tick["phase"] for tick in ticks
        ),
    }
    return [error for error, broken in rules.items() if broken]
