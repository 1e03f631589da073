"""Block files as a source of blocks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from script.block import block_hash
from script.hashes import to_hex
from storage.blockfiles import BlockFile, BlockRecord, UnreadableInput, open_block_files
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.events import Event, Rejected
from validator.chain.tree import Entry
from validator.consensus.networks import NETWORKS
from validator.consensus.rejection import Rejection

READ_AHEAD_BYTES = 4 << 20

_OTHER_MAGICS = {bytes.fromhex("f9beb4d9"): "mainnet", bytes.fromhex("0a03cf40"): "signet"}


@dataclass
class ImportResult:
    blocks_read: int = 0
    rejections: list[Rejection] = field(default_factory=list)  # of blocks that no copy made good
    header_rejections: list[Rejection] = field(default_factory=list)  # those that no listener heard of
    faults: list[str] = field(default_factory=list)  # input that was lost to us
    notes: list[str] = field(default_factory=list)  # oddities that cost nothing


def import_blocks(
    chain: Chain, paths: Iterable[Path], keep_going: Callable[[], bool] = lambda: True
) -> ImportResult:
    """Index every header first, then offer the bodies in the order found, parents first."""
    result = ImportResult()
    rejections: dict[bytes | None, Rejection] = {}

    def listen(event: Event) -> None:
        if isinstance(event, Rejected):
            rejections[event.entry.hash] = event.rejection

    with ExitStack() as cleanup:
        scratch = chain.store.datadir.path
        files = [file for path in paths for file in open_block_files(path, cleanup, scratch)]
        records = _scan(chain, files, result, keep_going)
        blocks = list(_accept_headers(chain, records, rejections, result))
        result.header_rejections = list(rejections.values())
        chain.listeners.append(listen)
        cleanup.callback(chain.listeners.remove, listen)
        _feed(chain, blocks, keep_going)

    for rejected_hash, rejection in rejections.items():
        entry = chain.tree.get(rejected_hash or b"")
        if entry and entry.stored and not entry.failed:
            result.notes.append(f"skipped a bad copy of {entry}: {rejection.reason}")
        else:
            result.rejections.append(rejection)
    if chain.damaged:
        first = min(chain.damaged, key=lambda entry: entry.height)
        raise Damaged(f"the stored copy of {first} is damaged; import a file that holds it, or run `sync`")
    return result


def _scan(
    chain: Chain, files: list[BlockFile], result: ImportResult, keep_going: Callable[[], bool]
) -> list[BlockRecord]:
    network = chain.network
    names = _OTHER_MAGICS | {known.magic: known.name for known in (*NETWORKS.values(), network)}
    records: list[BlockRecord] = []
    for file in files:
        if not keep_going():
            return []
        found = list(file.scan(network.magic, names))
        if not found and not file.in_folder:
            why = file.faults[0] if file.faults else "it is empty"
            raise UnreadableInput(f"{file.path} holds no {network.name} blocks: {why}")
        records += found
        (result.notes if file.in_folder else result.faults).extend(f"{file.path}: {f}" for f in file.faults)
        result.notes += [f"{file.path}: {note}" for note in file.notes]
    if not records:
        raise UnreadableInput(f"{files[0].path.parent} holds no {network.name} blocks")
    result.blocks_read = len(records)
    return records


def _accept_headers(
    chain: Chain, records: list[BlockRecord], rejections: dict[bytes | None, Rejection], result: ImportResult
) -> Iterator[tuple[Entry, BlockRecord]]:
    orphans: dict[bytes, list[BlockRecord]] = {}  # by the parent that they wait for
    known, any_placed = chain.tree.entries, False
    for record in records:
        parent_hash = record.header[4:36]
        if parent_hash not in known and record.header != chain.tree.genesis.header:
            orphans.setdefault(parent_hash, []).append(record)
            continue
        any_placed = True
        ready = [record]
        for placed in ready:  # grows as it goes
            try:
                entry = chain.accept_header(placed.header)
            except Rejection as rejection:
                rejections[rejection.block_hash] = rejection
                continue
            yield entry, placed
            ready += orphans.pop(entry.hash, ())

    if orphans:
        left = [record for waiting in orphans.values() for record in waiting]
        message = (
            f"{len(left)} of {len(records)} blocks do not connect to the chain; the first is "
            f"{to_hex(block_hash(left[0].header))} in {left[0].file.path}, whose parent is missing"
        )
        # A node that was stopped while downloading leaves such blocks in its folder.
        (result.notes if any_placed and left[0].file.in_folder else result.faults).append(message)


def _feed(chain: Chain, blocks: list[tuple[Entry, BlockRecord]], keep_going: Callable[[], bool]) -> None:
    limit = chain.height_limit
    for entry, record in blocks:
        if entry.failed or (limit is not None and entry.height > limit):
            continue
        if entry.stored and chain.is_intact(entry):
            continue
        chain.offer(entry, record.read())
        while chain.queued_bytes > READ_AHEAD_BYTES:
            if not keep_going():
                return
            chain.step()
    chain.stop_waiting()
    chain.poll()
    while not chain.idle and keep_going():
        chain.step()
