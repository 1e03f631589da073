"""The project's status, from current evidence alone, as data and as text."""

from validator.evidence.admission import HYPOTHESIS, chain_name
from validator.evidence.archive import Evidence
from validator.evidence.documents import BadDocument, Document
from validator.evidence.lanes import official_lanes

CAPABILITIES = (
    "empty-state tip sync",
    "near-tip maintenance",
    "public peer probe",
    "peer rotation",
    "header serving",
    "block serving",
    "block announcement",
    "mempool admission",
    "mempool rejection",
    "transaction relay",
    "fork choice",
    "reorganisation",
    "crash recovery",
    "restart soak",
    "bad-peer safety",
    "resource bounds",
)
NOT_RUN, NOT_SHOWN = "not yet run", "not shown"
OFFICIAL_COMMAND = "make testnet4-lanes"
BEGIN, END = "<!-- status:begin -->", "<!-- status:end -->"

Table = list[list[str]]  # the first row is the heading


def build_report(evidence: list[Evidence], refused: dict[str, list[str]]) -> Document:
    runs = [item for item in evidence if item.claim and item.claim.kind == "benchmark"]
    runs.sort(key=lambda item: (item.artifact["chain"], item.artifact["validated_height"]))
    lanes = {item.entry["gate_id"]: _lane(item) for item in runs}
    untested = {"chain": "testnet4", "status": NOT_RUN, "evidence_class": HYPOTHESIS}
    official = [lanes.pop(gate, {"gate": gate} | untested) for gate in official_lanes()]
    return {
        "refused": refused,
        "lanes": official + list(lanes.values()),
        "official_command": OFFICIAL_COMMAND,
        "evidence": [_entry(item) for item in evidence],
        "capabilities": [_capability(name, evidence) for name in CAPABILITIES],
    }


def _lane(item: Evidence) -> Document:
    artifact = item.artifact
    copied = (
        "captured_at",
        "reference_start_height",
        "blocks_connected",
        "validated_height",
        "inputs",
        "chainstate_utxo_count",
        "byte_source",
        "memory",
        "timing_summary",
    )
    return {
        "gate": artifact["benchmark_gate"],
        "chain": chain_name(artifact),
        "status": "passed",
        "evidence_class": item.evidence_class,
        "held_at_tip": "maintenance_window_seconds" in artifact,
        "emitted_on_the_way_to": artifact.get("emitted_on_the_way_to"),
    } | {name: artifact[name] for name in (*copied, "hardware", "source_commit", "does_not_prove")}


def _entry(item: Evidence) -> Document:
    """The index's own words for a claim can be edited, so a current one is taken from the artifact."""
    claim = {"claim": item.claim.text, "kind": item.claim.kind} if item.claim else {"kind": None}
    return item.entry | claim | {"evidence_class": item.evidence_class}


def _capability(name: str, evidence: list[Evidence]) -> Document:
    sources = []
    for item in evidence:
        if item.claim and name in item.claim.capabilities:
            if item.claim.kind == "checks":
                rows = item.artifact["results"]
                sources += [f"check: {row['name']}" for row in rows if row.get("capability") == name]
            else:
                sources.append(f"run: {item.claim.gate_id}, on {chain_name(item.artifact)}")
    return {"capability": name, "status": "shown" if sources else NOT_SHOWN, "evidence": sources}


def tables(report: Document) -> dict[str, Table]:
    found = {
        "Refused": [["File", "Reason"], *([path, "; ".join(why)] for path, why in report["refused"].items())],
        "Lanes": _lane_table(report),
        "Evidence": [
            ["Gate", "Class", "Claim"],
            *([row["gate_id"], _words(row["evidence_class"]), _noted(row)] for row in report["evidence"]),
        ],
        "Capabilities": [
            ["Capability", "Evidence"],
            *([row["capability"], "\n".join(row["evidence"]) or NOT_SHOWN] for row in report["capabilities"]),
        ],
    }
    return {title: table for title, table in found.items() if len(table) > 1}


def _lane_table(report: Document) -> Table:
    table = [
        ["Lane", "Chain", "Status", "Date", "Blocks from", "Heights", "Inputs", "Time", "Rate", "Peak memory"]
    ]
    for lane in report["lanes"]:
        figures = [""] * 7
        if lane["status"] != NOT_RUN:
            memory = lane["memory"]["peak_private_bytes"]
            figures = [
                lane["captured_at"][:10],
                _SOURCES[lane["byte_source"]],
                f"{lane['reference_start_height']:,} to {lane['validated_height']:,}",
                f"{lane['inputs']:,}",
                f"{lane['timing_summary']['total_ms'] / 1000:,.1f} s",
                _rate(lane),
                f"{memory / 2**20:,.0f} MiB" if memory else "",
            ]
        name = lane["gate"] + " (official)" * (lane["gate"] in official_lanes())
        table.append([name, lane["chain"], lane["status"], *figures])
    return table


def _rate(lane: Document) -> str:
    """Over the whole run. A lane that waits at the tip goes at the network's pace, so it has none."""
    seconds = lane["timing_summary"]["total_ms"] / 1000
    if lane["held_at_tip"] or not seconds:
        return ""
    count, unit = (lane["inputs"], "inputs") if lane["inputs"] else (lane["blocks_connected"], "blocks")
    return f"{count / seconds:,.0f} {unit}/s"


_SOURCES = {
    "block_files": "files",
    "local_peer_p2p": "a local peer",
    "local_reference_p2p": "a local Core",
    "named_peers_p2p": "named peers",
    "public_peers_p2p": "public peers",
}


def _words(name: str) -> str:
    return name.replace("_", " ")


def _noted(row: Document) -> str:
    return str(f"{row['claim']}\n{row['notes']}" if row["notes"] else row["claim"])


def as_text(table: Table) -> str:
    """A cell may have several lines. Control characters from a file never reach the terminal."""
    lines = []
    for row in table:
        cells = [[printable(line) for line in cell.split("\n")] for cell in row]
        lines += [[(cell[n:] or [""])[0] for cell in cells] for n in range(max(map(len, cells)))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def with_status(readme: str, report: Document) -> str:
    """The README with its status written between the markers. No cell of the lane table is free text."""
    before, begin, rest = readme.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not begin or not end:
        raise BadDocument(f"the file has no {BEGIN} followed by {END}")
    heading, *rows = _lane_table(report)
    lines = ["| " + " | ".join(row) + " |" for row in (heading, ["---"] * len(heading), *rows)]
    if any(lane["status"] == NOT_RUN for lane in report["lanes"]):
        lines += ["", f"`{OFFICIAL_COMMAND}` runs the official lanes; it needs testnet4 peers."]
    corpus = [row["claim"] for row in report["evidence"] if row["kind"] == "corpus"]
    absent = [row["capability"] for row in report["capabilities"] if not row["evidence"]]
    lines += ["", f"Script corpus. {corpus[0] if corpus else NOT_RUN.capitalize()}."]
    lines += [
        "",
        f"Full-node capabilities with evidence: {len(CAPABILITIES) - len(absent)} of {len(CAPABILITIES)}.",
    ]
    if all(lane["status"] == NOT_RUN for lane in report["lanes"] if lane["gate"] in official_lanes()):
        lines.append("None of it is from an official lane.")
    if absent:
        lines.append(f"Not shown: {', '.join(absent)}.")
    return "\n".join([before + BEGIN, *lines, END + after])
