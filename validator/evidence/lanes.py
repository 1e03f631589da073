"""Lanes as data: where a run must arrive, and what it must find there."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from validator.consensus.networks import NETWORKS, REGTEST
from validator.evidence.documents import DATA, BadDocument, Document, read_document

# What may be known of the chain at a height, and what a census measures there
FIGURES = ("hash", "utxo_count", "txouts", "hash_serialized_3", "muhash", "set_hash")


@dataclass(frozen=True)
class Lane:
    """The definition of one gate: its network, its goal and the figures that are known on the way."""

    gate: str
    label: str
    kind: Literal["height", "resume", "tip", "maintenance"]
    network: str
    known: dict[int, Document]  # figures by height, rising; shared by the lanes of a file
    height: int | None = None  # the target, for the kind "height"
    resumes: "Lane | None" = None
    once_tips: frozenset[int] = frozenset()  # known heights whose blocks may since have been replaced

    @property
    def official(self) -> bool:
        return self.gate in official_lanes()

    @property
    def synthetic(self) -> bool:
        """Every other network's proof of work is too costly to make up a chain."""
        return self.network == REGTEST.name

    @property
    def from_nothing(self) -> bool:
        return self.kind in ("height", "tip")

    @property
    def least_height(self) -> int:
        """A tip below a known point is a peer's that has not caught up, not the chain's."""
        return self.height or max(self.known, default=1)

    def known_of(self, height: int, block_hash: str) -> Document:
        """What must be found at this height, on a chain that has this block there."""
        known = self.known.get(height, {})
        return {} if height in self.once_tips and known["hash"] != block_hash else known

    def stops(self) -> list[int]:
        """The known heights that a run of this lane must measure."""
        if self.kind == "maintenance":
            return []
        start = self.resumes.least_height if self.resumes else 0
        return [height for height in self.known if start < height <= self.least_height]

    def definition(self) -> Document:
        """A lane file for this lane alone, so that its artifact can be checked without the original."""
        lanes = [lane for lane in (self.resumes, self) if lane]
        points = {h: {"height": h} | known for h, known in self.known.items() if h <= self.least_height}
        for height in self.once_tips & points.keys():
            points[height]["was_tip"] = True
        rows = [
            {"gate": lane.gate, "label": lane.label, "kind": lane.kind}
            | points.pop(lane.height or 0, {})
            | ({"resumes": lane.resumes.gate} if lane.resumes else {})
            for lane in lanes
        ]
        return {"network": self.network, "lanes": rows, "checkpoints": list(points.values())}


@cache
def official_lanes() -> dict[str, Lane]:
    path = DATA / "testnet4-lanes.json"
    return _parse(read_document(path, "lanes"), path)


def read_lanes(path: Path) -> dict[str, Lane]:
    return own_lanes(read_document(path, "lanes"), path)


def own_lanes(document: Document, name: object) -> dict[str, Lane]:
    """A user's lanes, from a document that fits the schema."""
    lanes = _parse(document, name)
    for gate in lanes:
        if gate in official_lanes():
            raise BadDocument(f"{name}: {gate} is an official gate; give your lane another id")
    return lanes


def _parse(document: Document, name: object) -> dict[str, Lane]:
    network, rows = document["network"], document["lanes"]
    if network not in NETWORKS:
        raise BadDocument(f"{name}: the network {network!r} is not one of {', '.join(NETWORKS)}")
    known = _known_points([*rows, *document.get("checkpoints", [])], name)
    once_tips = frozenset(int(row["height"]) for row in document.get("checkpoints", []) if row.get("was_tip"))
    if fixed := once_tips & {row.get("height") for row in rows}:
        raise BadDocument(f"{name}: a lane ends at height {min(fixed)}, so its block cannot be `was_tip`")
    lanes: dict[str, Lane] = {}
    for row in rows:
        gate, kind, source = row["gate"], row.get("kind", "height"), lanes.get(row.get("resumes"))
        if gate in lanes:
            raise BadDocument(f"{name}: {gate} is defined twice")
        if kind != "height" and row.keys() & {"height", *FIGURES}:
            raise BadDocument(f"{name}: {gate} has no fixed height; move its figures to `checkpoints`")
        if (kind == "resume" or "resumes" in row) and not (kind == "resume" and source and source.height):
            raise BadDocument(f"{name}: {gate}: the kind `resume` goes with `resumes`, an earlier fixed lane")
        height = int(row["height"]) if "height" in row else None
        lanes[gate] = Lane(gate, row.get("label", gate), kind, network, known, height, source, once_tips)
    return lanes


def _known_points(rows: list[Document], name: object) -> dict[int, Document]:
    known: dict[int, Document] = {}
    for row in sorted((row for row in rows if "height" in row), key=lambda row: row["height"]):
        point = known.setdefault(int(row["height"]), {})
        for figure in filter(row.__contains__, FIGURES):
            value = row[figure].lower() if isinstance(row[figure], str) else int(row[figure])
            if point.setdefault(figure, value) != value:
                raise BadDocument(f"{name}: height {row['height']} has two values for {figure}")
    return known
