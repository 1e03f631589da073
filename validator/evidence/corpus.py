"""RosettaBitcoin's script corpus: 45 real testnet4 inputs, each of which once stopped a node.

We keep only where each is. Its bytes come from a file, or from a chain that the user has synced.
"""

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

from script.curve import Verifier
from script.hashes import from_hex, to_hex
from validator.evidence.documents import DATA, BadDocument, Document
from validator.evidence.machine import CRYPTO_BACKEND, provenance
from validator.spends.lookup import NotStored, SpendSource, stored_spend
from validator.spends.reader import BadLine, read_spends
from validator.spends.spend import Spend, judge

SCHEMA = "port.script_corpus_result.v1"


class Fixture(NamedTuple):
    fixture_id: str
    height: int
    txid: str
    input_index: int


Found = dict[Fixture, Spend]


@cache
def fixtures() -> list[Fixture]:
    return [Fixture(**row) for row in json.loads((DATA / "corpus.json").read_bytes())["fixtures"]]


def from_file(path: Path) -> Found:
    """A line counts for a fixture by its computed txid, whatever it calls itself."""
    spends, named = {}, {fixture.fixture_id: fixture.txid for fixture in fixtures()}
    for line in read_spends(path):
        where = f"{path}, line {line.number}"
        if isinstance(line, BadLine):
            if line.fields.get("tx", "") is None:  # the file says that it lacks these bytes
                continue
            raise BadDocument(f"{where}: {line.problem}")
        txid, name = to_hex(line.tx.txid), str(line.fields.get("fixture_id"))
        if named.get(name, txid) != txid:
            raise BadDocument(f"{where}: this is transaction {txid}, but {name} is {named[name]}")
        if line.prevouts is None:
            raise BadDocument(f"{where}: prevouts is missing")
        spends[name if name in named else txid] = Spend(line.tx, line.prevouts)
    return {f: spend for f in fixtures() if (spend := spends.get(f.fixture_id) or spends.get(f.txid))}


def from_chain(source: SpendSource) -> Found:
    found = {}
    for fixture in fixtures():
        try:
            found[fixture] = stored_spend(source, from_hex(fixture.txid), fixture.height)
        except NotStored:
            continue
    return found


def run_corpus(found: Found, verifier: Verifier | None = None) -> Document:
    rows = [fixture._asdict() | _outcome(fixture, found.get(fixture), verifier) for fixture in fixtures()]
    return {
        "schema": SCHEMA,
        "category": "script_corpus",
        **tally(rows),
        **provenance(),
        "verifier": {"engine": "t4node script", "crypto_backend": CRYPTO_BACKEND},
        "does_not_prove": [
            "That invalid scripts are rejected: every fixture is valid.",
            "That the blocks which hold these inputs validate.",
        ],
        "results": rows,
    }


def tally(rows: list[Document]) -> Document:
    counts = Counter(row["result"] for row in rows)
    result = "failed" if counts["failed"] else "incomplete" if counts["missing"] else "passed"
    return {"result": result, "fixture_count": len(rows)} | {
        n: counts[n] for n in ("passed", "failed", "missing")
    }


def _outcome(fixture: Fixture, spend: Spend | None, verifier: Verifier | None) -> Document:
    if spend is None:
        return {"result": "missing", "failure": "the source does not have its bytes"}
    verdict = judge(spend, verifier).inputs[fixture.input_index]
    return {
        "result": {True: "passed", False: "failed", None: "missing"}[verdict.valid],
        "failure": verdict.error,
    }
