"""The evidence as SQLite, for queries. It is rebuilt whole from the artifacts; the node never reads it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from validator.evidence.archive import Evidence

DATABASE = "evidence.sqlite"

_TABLES = """
CREATE TABLE artifacts (path TEXT, sha256 TEXT, kind TEXT, raw_json TEXT);
CREATE TABLE evidence_index_entries (path TEXT, gate_id TEXT, status TEXT, evidence_class TEXT, notes TEXT);

CREATE VIEW benchmarks AS
SELECT path,
    json_extract(raw_json, '$.benchmark_gate') AS gate_id,
    json_extract(raw_json, '$.chain') AS chain,
    json_extract(raw_json, '$.synthetic') AS synthetic,
    json_extract(raw_json, '$.validated_height') AS height,
    json_extract(raw_json, '$.chainstate_utxo_count') AS utxo_count,
    json_extract(raw_json, '$.timing_summary.total_ms') AS total_ms,
    json_extract(raw_json, '$.source_commit') AS source_commit
FROM artifacts WHERE kind = 'benchmark';

CREATE VIEW timing_samples AS
SELECT artifacts.path, stage.key AS bucket, stage.value AS ms
FROM artifacts, json_each(raw_json, '$.timing_summary.stage_totals_ms') AS stage WHERE kind = 'benchmark';

CREATE VIEW conformance_results AS
SELECT artifacts.path,
    json_extract(item.value, '$.fixture_id') AS fixture_id,
    json_extract(item.value, '$.result') AS result
FROM artifacts, json_each(raw_json, '$.results') AS item WHERE kind = 'corpus';
"""


def rebuild_database(folder: Path, evidence: list[Evidence]) -> Path:
    path, draft = folder / DATABASE, folder / f"{DATABASE}.new"
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as database, database:
        database.executescript(_TABLES)
        for item in evidence:
            entry, kind = item.entry, item.claim.kind if item.claim else None
            stored = (entry["path"], entry["sha256"], kind, json.dumps(item.artifact))
            indexed = (entry["path"], entry["gate_id"], entry["status"], item.evidence_class, entry["notes"])
            database.execute("INSERT INTO artifacts VALUES (?, ?, ?, ?)", stored)
            database.execute("INSERT INTO evidence_index_entries VALUES (?, ?, ?, ?, ?)", indexed)
    return draft.replace(path)
