"""Block files as a source of blocks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from script.block import Header, block_hash, parent_hash_of
from script.hashes import to_hex
from storage.blockfiles import BlockFile, BlockRecord, MissingFiles, UnreadableInput, open_block_files
from storage.errors import REBUILD_ADVICE, Damaged
from validator.chain.chain import Chain
from validator.chain.events import Event, Rejected
from validator.chain.tree import Entry
from validator.consensus.headers import check_proof_of_work
from validator.consensus.networks import NETWORKS
from validator.consensus.rejection import Rejection

READ_AHEAD_BYTES = 4 << 20
# Core downloads this far ahead of its tip, so a folder may hold this many blocks that wait for a parent.
DOWNLOAD_WINDOW = 1024

_OTHER_MAGICS = {bytes.fromhex("f9beb4d9"): "mainnet", bytes.fromhex("0a03cf40"): "signet"}
# These say that the bytes are not those that were mined, which is no verdict on any block.
_GARBLED = frozenset({"high-hash", "block-decode-failed", "bad-txnmrklroot", "bad-witness-merkle-match"})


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
    """Validate the blocks at these paths. Raises `UnreadableInput` if one of them holds none."""
    with ExitStack() as cleanup:
        importer = Importer(chain, keep_going)
        records = importer.scan(open_block_files(paths, cleanup, chain.store.datadir.path))
        if importer.emptiness and keep_going():
            raise UnreadableInput(importer.emptiness)
        result = importer.connect(records)
    if chain.damaged:
        first = min(chain.damaged, key=lambda entry: entry.height)
        raise Damaged(
            f"the stored copy of {first} is damaged; import a file that holds it, or run `sync`. "
            f"To go on without it, {REBUILD_ADVICE}"
        )
    return result


class Importer:
    """One import: it indexes every header first, then offers the bodies in the order found, parents first."""

    def __init__(self, chain: Chain, keep_going: Callable[[], bool]) -> None:
        self._chain, self._keep_going = chain, keep_going
        self._result = ImportResult()
        self.emptiness: str | None = None  # why a file or a folder that was named holds no blocks at all
        self._rejections: dict[bytes, Rejection] = {}
        self._garbled: list[tuple[BlockRecord, str]] = []
        self._orphans: list[BlockRecord] = []
        self._unconnected: dict[BlockFile, int] = {}  # how many of its blocks Core may have left waiting
        # Oddities that are normal unless blocks turn out to be missing, and then are the likely cause
        self._suspects: dict[Path, list[str]] = {}  # by the file or folder that was named

    def scan(self, files: list[BlockFile]) -> list[BlockRecord]:
        network, result = self._chain.network, self._result
        names = _OTHER_MAGICS | {known.magic: known.name for known in (*NETWORKS.values(), network)}
        last_files = {_source(file): file for file in files}
        barren: dict[Path, str] = {}
        fruitful: set[Path] = set()
        records: list[BlockRecord] = []
        for file in files:
            if not self._keep_going():
                return []
            suspects = self._suspects.setdefault(source := _source(file), [])
            if isinstance(file, MissingFiles):
                (suspects if file.pruned else result.faults).append(file.message)
                continue
            try:
                found = list(file.scan(network.magic, names))
            except UnreadableInput as error:
                result.faults.append(str(error))
                barren.setdefault(source, str(error))
                continue
            records += found
            result.notes += [f"{file.path}: {note}" for note in file.notes]
            suspects += [f"{file.path}: {gap}" for gap in file.gaps]
            faults = [f"{file.path}: {fault}" for fault in file.faults]
            self._unconnected[file] = len(found) - file.connected
            if is_short := len(found) < file.connected:
                faults.append(f"{file.path} has {len(found)} of the {file.connected} blocks in its undo file")
            if found:
                fruitful.add(source)
                (suspects if file.in_folder and not is_short else result.faults).extend(faults)
                continue
            problem = f"{file.path} holds no {network.name} blocks: {file.why_no_blocks()}"
            barren.setdefault(source, problem)
            # Core may have begun its last file, and been stopped before it had written a whole block there.
            is_begun = file is last_files[source] and not is_short and all("torn" in f for f in faults)
            (result.notes if is_begun else result.faults).append(problem)
        self.emptiness = next((why for source, why in barren.items() if source not in fruitful), None)
        result.blocks_read = len(records)
        return records

    def connect(
        self, records: list[BlockRecord], read: Callable[[BlockRecord], bytes] = BlockRecord.read
    ) -> ImportResult:
        blocks = list(self._accept_headers(records))
        self._result.header_rejections = list(self._rejections.values())
        with self._chain.subscribe(self._hear):
            self._feed(blocks, read)
        self._report_rejections()
        self._report_orphans(any_placed=bool(blocks))
        return self._result

    def _accept_headers(self, records: list[BlockRecord]) -> Iterator[tuple[Entry, BlockRecord]]:
        chain = self._chain
        orphans: dict[bytes, list[BlockRecord]] = {}  # by the parent that they wait for
        refused: dict[BlockRecord, Rejection] = {}
        known = chain.tree.entries
        for record in records:
            parent_hash = parent_hash_of(record.header)
            if parent_hash not in known and record.header != chain.tree.genesis.header:
                orphans.setdefault(parent_hash, []).append(record)
                continue
            ready = [record]
            for placed in ready:  # grows as it goes
                try:
                    entry = chain.accept_header(placed.header)
                except Rejection as rejection:
                    refused[placed] = rejection
                    continue
                yield entry, placed
                ready += orphans.pop(entry.hash, ())

        if refused:
            self._sort_out(refused, records, lost=set(orphans) - {block_hash(r.header) for r in refused})
        for record in (record for waiting in orphans.values() for record in waiting):
            try:
                header_hash = block_hash(record.header)
                check_proof_of_work(header_hash, Header.parse(record.header).bits, chain.network)
                self._orphans.append(record)
            except Rejection as rejection:
                self._garbled.append((record, rejection.reason))

    def _sort_out(
        self, refused: dict[BlockRecord, Rejection], records: list[BlockRecord], lost: set[bytes]
    ) -> None:
        """Tell invalid headers from garbled ones, which on regtest often keep their proof of work."""
        lost -= {block_hash(record.header) for record in records}
        before_loss = {first for first, second in pairwise(records) if parent_hash_of(second.header) in lost}
        for record, rejection in refused.items():
            was_judged = block_hash(record.header) in self._chain.tree.entries
            if rejection.reason in _GARBLED or (record in before_loss and not was_judged):
                self._garbled.append((record, rejection.reason))
            else:
                self._rejections[block_hash(record.header)] = rejection

    def _feed(self, blocks: list[tuple[Entry, BlockRecord]], read: Callable[[BlockRecord], bytes]) -> None:
        chain, limit = self._chain, self._chain.height_limit
        for entry, record in blocks:
            if entry.failed or (limit is not None and entry.height > limit):
                continue
            if entry.stored and chain.is_intact(entry):
                continue
            raw = read(record)
            if not raw.startswith(record.header):
                raise UnreadableInput(f"{record.place} changed while it was being read")
            chain.offer(entry, raw, record)
            while chain.queued_bytes > READ_AHEAD_BYTES:
                if not self._keep_going():
                    return
                chain.step()
        chain.stop_waiting()
        chain.poll()
        while not chain.idle and self._keep_going():
            chain.step()

    def _hear(self, event: Event) -> None:
        if not isinstance(event, Rejected):
            return
        if isinstance(event.sender, BlockRecord) and event.rejection.reason in _GARBLED:
            self._garbled.append((event.sender, event.rejection.reason))
        else:
            self._rejections[event.entry.hash] = event.rejection

    def _report_rejections(self) -> None:
        result, find = self._result, self._chain.tree.get
        for rejected_hash, rejection in self._rejections.items():
            if (entry := find(rejected_hash)) and entry.stored and not entry.failed:
                result.notes.append(f"skipped a bad copy of {entry}: {rejection.reason}")
            else:
                result.rejections.append(rejection)
        for record, reason in self._garbled:
            if (entry := find(block_hash(record.header))) and (entry.stored or entry.failed):
                result.notes.append(f"{record.place} is a bad copy of {entry} ({reason}), and was skipped")
            else:
                result.faults.append(f"{record.place} is garbled ({reason})")

    def _report_orphans(self, any_placed: bool) -> None:
        """A node that was stopped while downloading leaves a few in its folder, and so does a pruned one."""
        result, orphans = self._result, self._orphans
        # An older block cannot follow the tip, so it is of a stale branch.
        too_old = self._chain.tree.best_header.median_time()
        ahead = [record for record in orphans if Header.parse(record.header).time > too_old]
        causes = {_source(record.file): None for record in ahead}
        suspects = [suspect for source in causes for suspect in self._suspects.pop(source)]
        result.notes += [suspect for others in self._suspects.values() for suspect in others]
        if not orphans:
            return
        hashes = {block_hash(record.header) for record in orphans}
        first = next(record for record in orphans if parent_hash_of(record.header) not in hashes)
        message = (
            f"{len(orphans)} of {result.blocks_read} blocks do not connect to the chain; the first is "
            f"{to_hex(block_hash(first.header))} at byte {first.start} of {first.file.path}, "
            "whose parent is missing"
        )
        is_normal = any_placed and all(record.file.in_folder for record in orphans)
        by_file = Counter(record.file for record in ahead)
        is_normal = is_normal and all(count <= self._unconnected[file] for file, count in by_file.items())
        if is_normal and not suspects and len(ahead) <= DOWNLOAD_WINDOW:
            result.notes.append(message)
        else:
            result.faults += [message, *suspects]


def _source(file: BlockFile) -> Path:
    """The path that the user named."""
    return file.path.parent if file.in_folder else file.path
