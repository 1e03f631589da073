"""Looking at a stored state without opening it, so that damage is found before anything is changed or judged.

It only reads, and so works on a full or read-only disk. The caller holds the directory's lock.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from script.hashes import to_hex
from storage.coins import CoinSurvey
from storage.datadir import REBUILDING, STATUS_FILE
from storage.errors import StateDamaged
from storage.flatfiles import numbered_files
from storage.index import NOWHERE, IndexSurvey

BLOCKS, INDEX, COINS, INDEXES = "blocks", "index", "coins", "indexes"  # the folders of a data directory
# A first start that is killed before its first commit leaves a copy of the genesis block, and no more.
_FIRST_START_BYTES = 4096


class StoredState(NamedTuple):
    block_index: IndexSurvey
    coins: CoinSurvey


def inspect(path: Path, rebuilding: bool = False) -> StoredState:
    """Both databases are whole and belong together, or this raises `StateDamaged`."""
    if not rebuilding and (path / REBUILDING).exists():
        raise StateDamaged(f"a rebuild of {path} was interrupted")
    index, coins = IndexSurvey(path / INDEX), CoinSurvey(path / COINS)
    # The first commit holds only the genesis block, and writes the index before the coins.
    if coins.tip is None:
        if index.summary.get("header_height") or (not rebuilding and _has_blocks(path / BLOCKS)):
            raise StateDamaged(f"the coins in {coins.path} are lost")
    elif index.mark is None:
        raise StateDamaged(f"the block index in {index.path} is lost")
    elif index.tally is None or coins.tally is None:
        _check_without_tallies(path, index, coins)
    return StoredState(index, coins)


def _has_blocks(folder: Path) -> bool:
    files = numbered_files(folder, "blk").values() if folder.exists() else []
    return sum(file.stat().st_size for file in files) > _FIRST_START_BYTES


def _check_without_tallies(path: Path, index: IndexSurvey, coins: CoinSurvey) -> None:
    """Version 0.1.0 kept none, so the other files must show whether a log has lost its end."""
    assert coins.tip
    tip = to_hex(coins.tip.hash)
    record = index.record(coins.tip.height, coins.tip.hash)
    if record is None or record.undo == NOWHERE:
        raise StateDamaged(f"the block index in {index.path} has lost the tip, {tip}")
    # After a crash the index may be one commit ahead of the coins, but not after an orderly stop.
    last_run = _last_status(path)
    stopped_at = last_run.get("validated_hash")
    if (
        last_run.get("runtime_status") == "stopped"
        and not last_run.get("last_error")  # its `sync_status` may name an invalid block instead
        and stopped_at == index.summary["stored_block_hash"] != tip
    ):
        raise StateDamaged(
            f"the coins in {coins.path} have lost their latest writes, up to block {stopped_at}"
        )


def _last_status(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((path / STATUS_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
