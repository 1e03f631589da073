"""Making the coins, the undo data and the block index again from the stored blocks, in place.

The block files are only read, and every block is validated again. A file in the directory says that a rebuild
is under way and how far it has come, so it may be stopped or killed at any moment, and nothing else will use
the directory until it has been finished.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from script.hashes import from_hex, to_hex
from storage.blockfiles import BlockFile, BlockRecord
from storage.coins import CoinSurvey
from storage.datadir import LOCK_PATIENCE, REBUILDING, STATUS_FILE, Datadir, sync_directory, write_json
from storage.errors import Damaged, DatadirRefused, StateDamaged
from storage.flatfiles import FilesInPlace, numbered_files
from storage.index import IndexSurvey
from validator.chain.chain import Chain
from validator.chain.importing import Importer
from validator.chain.inspection import BLOCKS, COINS, INDEX, INDEXES
from validator.chain.store import Store, as_created, marker_settings
from validator.consensus.networks import Network

# Each stored block was in time when it came, perhaps by a clock that a test had set.
_END_OF_TIME = 2.0**32


@dataclass
class RebuildResult:
    height: int
    bestblock: str
    txouts: int
    blocks_read: int
    finished: bool  # False if it was told to stop
    problems: list[str]  # parts of the block files that could not be used
    shortfall: str | None  # why the chain is shorter than it was


def rebuild(
    root: Path,
    network: Network,
    workers: int,
    dbcache: float,
    keep_going: Callable[[], bool] = lambda: True,
    on_open: Callable[[Chain], object] = lambda chain: None,
) -> RebuildResult:
    """Begin a rebuild, or go on with one. `on_open` may subscribe to the chain, to show progress."""
    datadir = Datadir(root, network.name)

    def attempt(plan: dict[str, Any]) -> RebuildResult:
        store = Store(root, network, rebuilding=True)
        with Chain(root, network, workers, dbcache, lambda: _END_OF_TIME, store=store) as chain:
            on_open(chain)
            return _connect(chain, plan["former_tip"], keep_going)

    with _holding(datadir):
        plan = _read_plan(datadir)
        resumed = plan["cleared"] and _has_marker(datadir)
    if resumed:
        with suppress(StateDamaged, Damaged):  # what the last attempt made has been damaged in its turn
            return attempt(plan)
    with _holding(datadir):
        _clear(datadir, network, plan)
    return attempt(plan)


@contextmanager
def _holding(datadir: Datadir) -> Iterator[None]:
    with suppress(StateDamaged):
        if datadir.read_marker() is None:
            raise DatadirRefused(f"there is no chain in {datadir.path}, and so nothing to rebuild")
    datadir.lock(LOCK_PATIENCE)
    try:
        yield
    finally:
        datadir.unlock()


def _has_marker(datadir: Datadir) -> bool:
    with suppress(StateDamaged):
        return datadir.read_marker() is not None
    return False


def _read_plan(datadir: Datadir) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        plan = json.loads((datadir.path / REBUILDING).read_bytes())
        tip = plan["former_tip"] and to_hex(from_hex(plan["former_tip"]))
        return {"former_tip": tip, "cleared": plan["cleared"] is True}
    return {"former_tip": _former_tip(datadir.path), "cleared": False}


def _former_tip(path: Path) -> str | None:
    """From whichever database is still whole, so that a loss of blocks does not go unnoticed."""
    with suppress(StateDamaged):
        if tip := CoinSurvey(path / COINS).tip:
            return to_hex(tip.hash)
    with suppress(StateDamaged):
        return IndexSurvey(path / INDEX).summary.get("stored_block_hash")
    return None


def _clear(datadir: Datadir, network: Network, plan: dict[str, Any]) -> None:
    path = datadir.path
    with suppress(StateDamaged):  # then the caller's activation heights are all that we have
        if marker := datadir.read_marker():
            network = as_created(network, marker, path)
    write_json(path / REBUILDING, plan | {"cleared": False}, durable=True)
    (path / BLOCKS).mkdir(exist_ok=True)
    for folder in (path / COINS, path / INDEX, path / INDEXES):
        _empty(folder)
    for file in (*numbered_files(path / BLOCKS, "rev").values(), path / STATUS_FILE):
        file.unlink(missing_ok=True)
    sync_directory(path / BLOCKS)
    datadir.write_marker(marker_settings(network))
    write_json(path / REBUILDING, plan | {"cleared": True}, durable=True)


def _empty(folder: Path) -> None:
    """The folder itself stays, since it may be a link or a mount that leads to another disk."""
    if folder.is_dir():
        for item in folder.iterdir():
            shutil.rmtree(item) if item.is_dir() and not item.is_symlink() else item.unlink()
        sync_directory(folder)


def _connect(chain: Chain, former_tip: str | None, keep_going: Callable[[], bool]) -> RebuildResult:
    blocks, path = chain.store.blocks, chain.store.datadir.path
    assert isinstance(blocks, FilesInPlace)
    paths = numbered_files(blocks.directory, blocks.prefix)
    numbers = {BlockFile(file, in_folder=True): number for number, file in paths.items()}

    def read(record: BlockRecord) -> bytes:
        raw = record.read()
        blocks.note(numbers[record.file], record.offset, raw)
        return raw

    importer = Importer(chain, keep_going)
    imported = importer.connect(importer.scan(list(numbers)), read)
    chain.save()
    if finished := keep_going():
        (path / REBUILDING).unlink()
        sync_directory(path)

    tip, shortfall = chain.tip, None
    if former_tip:
        entry = chain.tree.get(from_hex(former_tip))
        if not (entry and (entry.linked or entry.failed)):
            shortfall = f"the block files no longer lead to the former tip, {former_tip}"
    elif imported.faults:
        shortfall = "some of the stored blocks are lost"
    problems = imported.faults + imported.notes
    return RebuildResult(
        tip.height, to_hex(tip.hash), chain.coin_count, imported.blocks_read, finished, problems, shortfall
    )
