"""Reading block files in Core's framing: plain, compressed, or a Bitcoin Core `blocks` folder.

Nothing here is trusted. Whatever is not a block is reported with its place, and costs time and space in
proportion to the bytes that were given.
"""

import importlib
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from script.block import HEADER_SIZE, Block, header_of, merkle_root
from script.encoding import DecodeError
from storage.flatfiles import FRAME_SIZE, numbered_files, numbered_path, parse_frame

MAX_RECORD_SIZE = 4_000_000
# A compressed file may hold this much that is no block: Core's padding, oversize records and repeats.
MAX_FILLER = 64 << 20
# Blocks hardly compress. Past this ratio each record is parsed before it is given any room on disk.
USUAL_COMPRESSION = 10

_HEAD = FRAME_SIZE + HEADER_SIZE
_CHUNK = 1 << 20
_WINDOW = 4096  # read at once, which serves a run of small blocks
_UNDO_CHECKSUM_SIZE = 32  # it follows each of Core's undo records
_KEY_FILE, _KEY_SIZE = "xor.dat", 8
_COMPRESSORS = {b"\xfd7zXZ\x00": ("xz", "lzma"), b"\x1f\x8b\x08": ("gzip", "gzip"), b"BZh": ("bzip2", "bz2")}
# Formats that we name but do not read, by an offset and the bytes found there
_ARCHIVES = {
    (0, b"\x28\xb5\x2f\xfd"): "zstd",
    (0, b"\x04\x22\x4d\x18"): "lz4",
    (0, b"PK\x03\x04"): "zip",
    (0, b"7z\xbc\xaf"): "7z",
    (257, b"ustar"): "tar",
}


class UnreadableInput(Exception):
    """The path holds no blocks that we can use."""


class BlockRecord(NamedTuple):
    header: bytes
    file: "BlockFile"
    offset: int  # of the block, after its frame
    size: int

    def read(self) -> bytes:
        return self.file.read(self.offset, self.size)

    @property
    def start(self) -> int:
        return self.offset - FRAME_SIZE

    @property
    def place(self) -> str:
        return f"{self.file.path}: the block at byte {self.start}"


class BlockFile:
    """An uncompressed file. `scan` finds its records, and fills in what else it met."""

    def __init__(self, path: Path, mask: bytes = b"", in_folder: bool = False) -> None:
        self.path = path
        self.in_folder = in_folder  # Core leaves gaps and torn records there in normal use
        self.connected = 0  # how many of its blocks Core has connected, as far as its undo file shows
        self.faults: list[str] = []  # parts that should have been a block
        self.gaps: list[str] = []  # zeros between records, which may be padding or a lost block
        self.notes: list[str] = []
        self._mask = mask if any(mask) else b""
        self._start = b""
        self._window, self._window_offset = b"", 0

    def read(self, offset: int, size: int) -> bytes:
        return self._unmask(self._read_masked(offset, size), offset)

    def scan(self, magic: bytes, networks: Mapping[bytes, str]) -> Iterator[BlockRecord]:
        """Every record that is not torn. After anything else, look for the next magic, as Core does."""
        self._check_network(self.read(0, 512), magic, networks)
        start, head, file_size = 0, self._start[:_HEAD], self.path.stat().st_size
        while start < file_size:
            found, size = parse_frame(head)
            end = start + FRAME_SIZE + size
            following = self.read(end, _HEAD)
            framed = found == magic and size >= HEADER_SIZE and end <= file_size
            followed = end == file_size or following.startswith(magic)
            record = BlockRecord(head[FRAME_SIZE:], self, start + FRAME_SIZE, size)
            if framed and size > MAX_RECORD_SIZE and followed:
                self._note_oversize(start, size)
            elif framed and size <= MAX_RECORD_SIZE and (followed or not self._is_torn(record, magic)):
                yield record
            else:
                end, is_padding = self._find(magic, start, file_size)
                if found == magic or magic.startswith(head):
                    self.faults.append(f"the block at byte {start} is torn")
                elif not is_padding:
                    self.faults.append(f"bytes {start} to {end} are not a block")
                elif end < file_size:
                    self.gaps.append(f"bytes {start} to {end} are zeros")
                following = self.read(end, _HEAD)
            start, head = end, following

    def why_no_blocks(self) -> str:
        """For a file in which `scan` found none."""
        start = self._start
        for (offset, signature), name in _ARCHIVES.items():
            if start.startswith(signature, offset):
                return f"it is in {name} format; unpack it first"
        if not self.faults:
            return "it holds only zeros" if start else "it is empty"
        if start.isascii():
            return f"{self.faults[0]}; it looks like text, and a block file is binary"
        if "not a block" not in self.faults[0]:
            return self.faults[0]
        if self._mask:
            return f"{self.faults[0]}; is the {_KEY_FILE} beside it the key that it was masked with?"
        return (
            f"{self.faults[0]}. Bitcoin Core 28 and later mask their block files; "
            f"to be read, one needs its blk*.dat name, and its key, {_KEY_FILE}, beside it"
        )

    def _check_network(self, start: bytes, magic: bytes, networks: Mapping[bytes, str]) -> None:
        self._start, found = start, parse_frame(start)[0]
        if found != magic and found in networks:
            raise UnreadableInput(
                f"{self.path} holds {networks[found]} blocks, not {networks[magic]}; see --network"
            )

    def _note_oversize(self, start: int, size: int) -> None:
        self.notes.append(f"skipped a record of {size} bytes at byte {start}: no block is that large")

    def _read_masked(self, offset: int, size: int) -> bytes:
        if size > _WINDOW:
            return self._read_from_disk(offset, size)
        start = offset - self._window_offset
        if not 0 <= start <= len(self._window) - size:
            self._window, self._window_offset, start = self._read_from_disk(offset, _WINDOW), offset, 0
        return self._window[start : start + size]

    def _read_from_disk(self, offset: int, size: int) -> bytes:
        try:
            # Opened each time, since there may be more files than descriptors.
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                return os.pread(descriptor, size, offset)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _unreadable(self.path, error) from None

    def _unmask(self, data: bytes, offset: int) -> bytes:
        if not self._mask:
            return data
        import numpy as np

        shift = offset % _KEY_SIZE
        mask = (self._mask * (len(data) // _KEY_SIZE + 2))[shift : shift + len(data)]
        return (np.frombuffer(data, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()

    def _is_torn(self, record: BlockRecord, magic: bytes) -> bool:
        """Its writer stopped early, so its length reaches over padding or over what was written next."""
        masked = self._read_masked(record.offset, record.size)
        block = self._unmask(masked, record.offset)
        return (masked.endswith(bytes(16)) or magic in block) and not _is_whole(block)

    def _find(self, magic: bytes, start: int, file_size: int) -> tuple[int, bool]:
        """The next magic after `start` or the end of the file, and whether only zeros come before it."""
        is_padding, offset, step = True, start, 4096
        while offset < file_size:
            masked = self._read_masked(offset, step + len(magic))
            found = self._unmask(masked, offset).find(magic, 1)
            skipped = masked[:step] if found < 0 else masked[:found]
            is_padding = is_padding and skipped.count(0) == len(skipped)
            if found >= 0:
                return offset + found, is_padding
            offset, step = offset + step, min(2 * step, _CHUNK)
        return file_size, is_padding


class CompressedFile(BlockFile):
    """Scanning unpacks its records into a spool, and stops at the first bytes that are no block."""

    def __init__(self, path: Path, mask: bytes, compressor: tuple[str, str], spool: Callable[[], BinaryIO]):
        super().__init__(path, mask)
        self._format, self._module = compressor
        self._spool = spool
        self._spooled: dict[int, int] = {}  # a record's offset: where the spool has it

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._spool().fileno(), size, self._spooled[offset])

    def scan(self, magic: bytes, networks: Mapping[bytes, str]) -> Iterator[BlockRecord]:
        spool = self._spool()
        for offset, block in self._unpack(magic, networks):
            self._spooled[offset] = spool.tell()
            spool.write(block)
            spool.flush()
            yield BlockRecord(header_of(block), self, offset, len(block))

    def _unpack(self, magic: bytes, networks: Mapping[bytes, str]) -> Iterator[tuple[int, bytes]]:
        from lzma import LZMAError

        try:
            with self.path.open("rb") as packed, importlib.import_module(self._module).open(packed) as stream:
                yield from self._records(_Lookahead(stream.read1), packed.tell, magic, networks)
        except (LZMAError, zlib.error, EOFError, OSError) as error:
            self.faults.append(f"the {self._format} data is torn or damaged ({error})")

    def _records(
        self,
        stream: "_Lookahead",
        packed_bytes: Callable[[], int],
        magic: bytes,
        networks: Mapping[bytes, str],
    ) -> Iterator[tuple[int, bytes]]:
        filler, reached, seen = 0, 0, set[tuple[bytes, int]]()
        while head := stream.peek(FRAME_SIZE):
            start = stream.offset
            if not start:
                self._check_network(self._unmask(stream.glance(512), 0), magic, networks)
            found, size = parse_frame(self._unmask(head, start))
            if found != magic and not head[0]:
                size = stream.skip_zeros(MAX_FILLER - filler)
                filler += size
                if size:
                    continue
            if found != magic or size < HEADER_SIZE or size > max(MAX_RECORD_SIZE, MAX_FILLER - filler):
                break
            block = self._unmask(stream.take(FRAME_SIZE + size), start)[FRAME_SIZE:]
            if len(block) < size:
                self.faults.append(f"the block at byte {start} is torn")
                return
            if size > MAX_RECORD_SIZE:
                self._note_oversize(start, size)
                filler += size
                continue
            if stream.offset > USUAL_COMPRESSION * packed_bytes() + MAX_RECORD_SIZE:
                identity = header_of(block), zlib.crc32(block)
                is_repeat = identity in seen
                if is_repeat:
                    filler += size
                elif not _is_whole(block, exactly=True):
                    filler += 4 * size  # unlike the other kinds, it takes room on disk
                seen.add(identity)
                if filler > MAX_FILLER:
                    break
                if is_repeat:
                    continue
            reached = stream.offset
            yield start + FRAME_SIZE, block
        else:
            return
        self.faults.append(f"the unpacked bytes from {reached} on are not a block, and were not read")


class _Lookahead:
    """A decompressor's output. It asks for no more than it needs, so an error costs no record before it."""

    def __init__(self, read_some: Callable[[int], bytes]) -> None:
        self._read_some, self._buffer = read_some, bytearray()
        self.offset = 0

    def peek(self, size: int) -> bytes:
        while len(self._buffer) < size and (chunk := self._read_some(_CHUNK)):
            self._buffer += chunk
        return self.glance(size)

    def glance(self, size: int) -> bytes:
        """As much of it as has been unpacked."""
        return bytes(self._buffer[:size])

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        del self._buffer[:size]
        self.offset += len(data)
        return data

    def skip_zeros(self, limit: int) -> int:
        data = self.glance(max(min(limit, 4096), 0))
        return len(self.take(len(data) - len(data.lstrip(b"\x00"))))


class MissingFiles(BlockFile):
    """Numbers that a folder's files skip. Before the first file, pruning explains them."""

    def __init__(self, folder: Path, first: int, last: int, pruned: bool) -> None:
        super().__init__(numbered_path(folder, "blk", first), in_folder=True)
        self.pruned = pruned
        others = f" to {numbered_path(folder, 'blk', last).name} are" if last > first else " is"
        self.message = f"{self.path}{others} missing" + (", as in a pruned folder" if pruned else "")

    def scan(self, magic: bytes, networks: Mapping[bytes, str]) -> Iterator[BlockRecord]:
        return iter(())


def open_block_files(paths: Path | Iterable[Path], cleanup: ExitStack, scratch: Path) -> list[BlockFile]:
    """The files at these paths. Compressed ones share a spool in `scratch`, until `cleanup` closes."""

    @cache
    def spool() -> BinaryIO:
        # Without a name, so that it is gone however we end.
        return cleanup.enter_context(tempfile.TemporaryFile(dir=scratch))

    files: list[BlockFile] = []
    for path in [paths] if isinstance(paths, Path) else paths:
        try:
            files += _in_folder(path) if path.is_dir() else [_alone(path, spool)]
        except OSError as error:
            raise _unreadable(Path(error.filename or path), error) from None
    return files


def _in_folder(folder: Path) -> list[BlockFile]:
    numbers = list(numbered_files(folder, "blk"))
    if not (paths := sorted(folder.glob("blk*.dat"))):
        below = [*folder.glob("blocks/"), *sorted(folder.glob("*/blocks/"))]
        hint = f"; did you mean {' or '.join(map(str, below))}?" if below else ""
        if packed := min(folder.glob("blk*.dat.*"), default=None):
            hint = f"; compressed files, such as {packed.name}, must each be named"
        raise UnreadableInput(f"{folder} has no blk*.dat files{hint}")
    mask = _mask_in(folder)
    # Core numbers a block file and its undo file alike.
    end = max([*numbers, *numbered_files(folder, "rev")], default=-1) + 1
    skips = [(low, high) for low, high in pairwise([-1, *numbers, end]) if high > low + 1]
    missing = [MissingFiles(folder, low + 1, high - 1, pruned=low < 0) for low, high in skips]
    files = [BlockFile(path, mask, in_folder=True) for path in paths]
    for file in files:  # before any block is read, since Core may still be writing both
        file.connected = _count_undo_records(BlockFile(folder / f"rev{file.path.name[3:]}", mask))
    return [*missing, *files]


def _count_undo_records(file: BlockFile) -> int:
    """Those in Core's layout that stand unbroken from the start. An import does not need the file."""
    count = start = 0
    with suppress(UnreadableInput, OSError):
        magic, file_size = parse_frame(file.read(0, FRAME_SIZE))[0], file.path.stat().st_size
        while True:
            found, size = parse_frame(file.read(start, FRAME_SIZE))
            start += FRAME_SIZE + size + _UNDO_CHECKSUM_SIZE
            if found != magic or not size or start > file_size:
                break
            count += 1
    return count


def _alone(path: Path, spool: Callable[[], BinaryIO]) -> BlockFile:
    if not path.is_file():
        raise UnreadableInput(f"{path} is not a regular file or a folder")
    mask = _mask_in(path.parent) if path.match("blk*.dat") or path.match("blk*.dat.*") else b""
    with path.open("rb") as file:
        start = file.read(8)
    for signature, compressor in _COMPRESSORS.items():
        if start.startswith(signature):
            return CompressedFile(path, mask, compressor, spool)
    return BlockFile(path, mask)


def _mask_in(folder: Path) -> bytes:
    key_file = folder / _KEY_FILE
    if not key_file.exists():
        return b""
    if key_file.stat().st_size != _KEY_SIZE:
        raise UnreadableInput(f"{key_file} should hold {_KEY_SIZE} bytes")
    return key_file.read_bytes()


def _is_whole(data: bytes, exactly: bool = False) -> bool:
    """It is a block, with the transactions that its header commits to."""
    try:
        block = Block.parse(data)
    except DecodeError:
        return False
    root = merkle_root([tx.txid for tx in block.transactions])[0]
    return root == block.header.merkle_root and (block.size == len(data) or not exactly)


def _unreadable(path: Path, error: OSError) -> UnreadableInput:
    return UnreadableInput(f"{path} cannot be read: {error.strerror}")
