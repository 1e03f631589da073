"""The rule ledger: a row for each fixture made from a blocker, whose status comes from replaying it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from script import flags as script_flags
from script.curve import Verifier
from script.hashes import to_hex
from validator.consensus.blocks import Position
from validator.consensus.examination import examine_block
from validator.consensus.networks import NETWORKS
from validator.consensus.rejection import Rejection
from validator.evidence.blockers import SCHEMA
from validator.evidence.documents import BadDocument, Document, read_bytes, read_document
from validator.spends.reader import BadLine, parse_line
from validator.spends.spend import Spend, judge

TEST = "tests/evidence/test_blockers.py::test_each_fixture_is_cleared"
_ROW = (
    *(
        "chain",
        "height",
        "block_hash",
        "txid",
        "input_index",
        "spent_script_pubkey",
        "failure",
        "missing_rule",
    ),
    *("source_port", "source_commit", "first_seen_at", "follower_notes", "expected"),
)


def fixture_paths(paths: Iterable[Path]) -> Iterator[Path]:
    """A folder may hold other kinds of file too."""
    for path in paths:
        if path.is_dir():
            yield from (file for file in sorted(path.rglob("*.json")) if SCHEMA.encode() in read_bytes(file))
        else:
            yield path


def ledger_row(path: Path) -> Document:
    fixture = read_document(path, "blocker")
    if "expected" not in fixture or not fixture["replay"]:
        raise BadDocument(f"{path} is a blocker record, not a fixture; `t4node blocker fixture` makes one")
    try:
        found = _replay_block(fixture) if "block" in fixture["replay"] else _replay_input(fixture)
    except (ValueError, LookupError) as error:
        raise BadDocument(f"{path} cannot be replayed: {error!r}") from None
    # An invalid fixture must fail for its own reason, or it would no longer test its rule.
    right = found is None if fixture["expected"] == "valid" else found and fixture["failure"] in (found, None)
    return {name: fixture.get(name) for name in _ROW} | {
        "fixture": str(path),
        "test_name": f"{TEST}[{path.stem}]",
        "verdict": found or "valid",
        "status": "cleared" if right else "open",
    }


def spend_of(fixture: Document) -> Spend:
    replay = fixture["replay"]
    line = parse_line(json.dumps(replay))
    if isinstance(line, BadLine):
        raise ValueError(line.problem)
    if to_hex(line.tx.txid) != fixture["txid"] or fixture["input_index"] is None:
        raise ValueError("txid and input_index do not name an input of the transaction")
    return Spend(line.tx, line.prevouts or [], sum({script_flags.BY_NAME[name] for name in replay["flags"]}))


def _replay_input(fixture: Document) -> str | None:
    """The reject reason, if there is one."""
    verdict = judge(spend_of(fixture)).inputs[int(fixture["input_index"])]
    if verdict.valid is None:
        raise ValueError(verdict.detail)
    return None if verdict.valid else f"block-script-verify-flag-failed ({verdict.detail})"


def _replay_block(fixture: Document) -> str | None:
    """A block that was rejected before its coins were found meets only the rules that need none."""
    replay = fixture["replay"]
    network = NETWORKS[fixture["chain"]].with_activations(
        f"{n}@{h}" for n, h in replay["activations"].items()
    )
    position = Position(int(fixture["height"]), replay["median_time"])
    try:
        examined = examine_block(bytes.fromhex(replay["block"]), position, network)
        if replay["coins"] is not None:
            effects = examined.effects
            if len(replay["coins"]) != len(effects.spends):
                raise ValueError(f"the block spends {len(effects.spends)} coins of earlier blocks")
            earlier = (bytes.fromhex(coin) if coin else None for coin in replay["coins"])
            times = {int(height): time for height, time in replay["times_before"].items()}
            examined.check_spending(earlier, times, Verifier())
    except Rejection as rejection:
        return rejection.reason
    return None
