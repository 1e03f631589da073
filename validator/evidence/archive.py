"""A folder of admitted artifacts, and the index that says which of them are current."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from storage.datadir import write_json
from validator.evidence.admission import HISTORICAL, Claim, Refused, claim_of
from validator.evidence.documents import (
    PORT,
    BadDocument,
    Document,
    parse_document,
    read_bytes,
    read_document,
)
from validator.evidence.lanes import Lane

INDEX = "index.json"
INDEX_SCHEMA = "rb.current_evidence.v1"


class Evidence(NamedTuple):
    entry: Document  # of the index
    artifact: Document
    claim: Claim | None  # None once superseded: it is then kept as it was, and not judged by later rules

    @property
    def evidence_class(self) -> str:
        return self.claim.class_if_selected if self.claim else HISTORICAL


def examine(data: bytes, lanes: Mapping[str, Lane] | None = None) -> tuple[Document, Claim]:
    try:
        artifact = parse_document(data, "the file")
    except BadDocument as error:
        raise Refused(str(error)) from None
    return artifact, claim_of(artifact, lanes)


class Archive:
    """One folder of evidence. Opening it reads only its index."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / INDEX
        self.index: Document = (
            read_document(path, "index") if path.exists() else {"schema": INDEX_SCHEMA, "entries": []}
        )

    def admit(self, data: bytes, notes: str = "", lanes: Mapping[str, Lane] | None = None) -> Claim:
        """Copy a valid artifact in, and select it in place of any other for its gate. Raises Refused."""
        claim, digest = examine(data, lanes)[1], hashlib.sha256(data).hexdigest()
        name = f"{PORT}_{claim.gate_id}_{digest[:12]}.json"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)
        entries = self.index["entries"]
        entry = next((entry for entry in entries if entry["sha256"] == digest), None)
        if entry is None:
            entries.append(
                entry := {"port": PORT, "gate_id": claim.gate_id, "claim": claim.text, "notes": ""}
            )
        for other in entries:
            if other["gate_id"] == claim.gate_id:
                other["status"] = "superseded"
        entry |= {"path": name, "sha256": digest, "status": "current", "notes": notes or entry["notes"]}
        write_json(self.folder / INDEX, self.index, durable=True)
        return claim

    def verify(self) -> tuple[list[Evidence], dict[str, list[str]]]:
        """What still stands, and for each file that does not, the reasons."""
        standing: list[Evidence] = []
        refused = {}
        for entry in self.index["entries"]:
            try:
                standing.append(self._verified(entry, standing))
            except BadDocument as error:
                refused[entry["path"]] = [str(error)]
            except Refused as refusal:
                refused[entry["path"]] = refusal.reasons
        return standing, refused

    def _verified(self, entry: Document, earlier: list[Evidence]) -> Evidence:
        data = read_bytes(self.folder / entry["path"])
        if hashlib.sha256(data).hexdigest() != entry["sha256"]:
            raise Refused("it was altered since it was indexed: its SHA-256 differs")
        if entry["status"] != "current":
            return Evidence(entry, parse_document(data, entry["path"]), None)
        artifact, claim = examine(data)
        if entry["gate_id"] != claim.gate_id:
            raise Refused(f"it is indexed for {entry['gate_id']}, but is evidence of {claim.gate_id}")
        if any(other.claim and other.claim.gate_id == claim.gate_id for other in earlier):
            raise Refused(f"another artifact is already current for {claim.gate_id}")
        return Evidence(entry, artifact, claim)
