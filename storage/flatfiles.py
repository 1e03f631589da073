"""Append-only numbered files, for blocks and for undo data."""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Lock

from script.block import header_of
from storage.datadir import sync_directory
from storage.errors import Damaged, StorageError

MAX_FILE_SIZE = 128 << 20
_PARTS_A_WRITE = 2000

# File number, offset, length and CRC-32. Big-endian, so that locations sort in the order they were written.
_LOCATION = struct.Struct(">IIII")
LOCATION_SIZE = _LOCATION.size

# What precedes a record, as in Core's block files: the network's magic, and the record's length
FRAME_SIZE = 8


def frame(magic: bytes, record: bytes) -> bytes:
    return _frame_head(magic, len(record)) + record


def _frame_head(magic: bytes, size: int) -> bytes:
    return magic + size.to_bytes(4, "little")


def parse_frame(data: bytes) -> tuple[bytes, int]:
    """The magic and the length at the start of `data`, which may end early."""
    return data[:4], int.from_bytes(data[4:FRAME_SIZE], "little")


def numbered_files(directory: Path, prefix: str) -> dict[int, Path]:
    """Such as blk00000.dat, by number and in order."""
    names = (re.fullmatch(rf"{prefix}([0-9]{{5,9}})\.dat", name) for name in os.listdir(directory))
    return dict(sorted((int(name[1]), directory / name[0]) for name in names if name))


def numbered_path(directory: Path, prefix: str, number: int) -> Path:
    return directory / _name(prefix, number)


def _name(prefix: str, number: int) -> str:
    return f"{prefix}{number:05}.dat"


def locate(number: int, offset: int, record: bytes) -> bytes:
    return _LOCATION.pack(number, offset, len(record), zlib.crc32(record))


class FlatFiles:
    """One series of files. A record is found again by its location, which includes its checksum.

    Nothing is created or opened for writing until the first record is appended.
    """

    def __init__(self, directory: Path, prefix: str, magic: bytes) -> None:
        self.directory, self.prefix, self._magic = directory, prefix, magic
        self._number = max(numbered_files(directory, prefix), default=0) if directory.exists() else 0
        self._descriptor: int | None = None
        self._end = 0
        self._unsynced = self._sync_failed = False
        self._syncing = Lock()  # so that no file is closed under another thread's sync

    def append(self, record: bytes) -> bytes:
        """Returns the record's location. After a failed write, the next record takes its place."""
        return self.append_joined([record])

    def append_joined(self, parts: Sequence[bytes]) -> bytes:
        """The record that these make end to end. It may be huge, so it is never built whole."""
        descriptor = self._with_room()
        size, checksum, end = sum(map(len, parts)), 0, self._end
        for start in range(0, len(parts) or 1, _PARTS_A_WRITE):
            piece = b"".join(parts[start : start + _PARTS_A_WRITE])
            checksum = zlib.crc32(piece, checksum)
            rest = memoryview(piece if start else _frame_head(self._magic, size) + piece)
            while rest:
                written = os.pwrite(descriptor, rest, end)
                rest, end = rest[written:], end + written
        self._end, self._unsynced = end, True  # only now, since a sync that has begun may miss these bytes
        return _LOCATION.pack(self._number, end - size, size, checksum)

    def _with_room(self) -> int:
        while self._descriptor is None or self._end >= MAX_FILE_SIZE:
            if self._descriptor is not None:
                self.sync()
                self.close()
                self._number += 1
            self.directory.mkdir(exist_ok=True)
            path = numbered_path(self.directory, self.prefix, self._number)
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
            self._end = os.fstat(self._descriptor).st_size
        return self._descriptor

    def read(self, location: bytes) -> bytes:
        """Safe to call from any thread."""
        number, offset, size, checksum = _LOCATION.unpack(location)
        record = self.read_part(location, 0, size)
        if len(record) == size and zlib.crc32(record) == checksum:
            return record
        if not (path := numbered_path(self.directory, self.prefix, number)).exists():
            raise Damaged(f"{path} is missing")
        raise Damaged(f"the {size} bytes at offset {offset} of {path} do not match their checksum")

    def too_short_for(self, locations: Iterable[bytes]) -> list[Path]:
        """The files that are missing, or that end before one of these records does."""
        ends = {number: offset + size for number, offset, size, _ in map(_LOCATION.unpack, sorted(locations))}
        paths = {numbered_path(self.directory, self.prefix, number): end for number, end in ends.items()}
        return [path for path, end in paths.items() if not path.exists() or path.stat().st_size < end]

    def read_part(self, location: bytes, start: int, end: int) -> bytes:
        """Unchecked, and short if the file is short or missing: the caller needs a checksum of its own."""
        number, offset, _, _ = _LOCATION.unpack(location)
        try:
            descriptor = os.open(f"{self.directory}/{_name(self.prefix, number)}", os.O_RDONLY)
        except FileNotFoundError:
            return b""
        try:
            return os.pread(descriptor, end - start, offset + start)
        finally:
            os.close(descriptor)

    def sync(self) -> None:
        """Make durable every record appended before this call. Another thread may go on appending.

        A failure lasts, because a second fsync may report success for data that the first one lost.
        """
        with self._syncing:
            if self._sync_failed:
                raise StorageError(f"an earlier write to {self.directory} failed; start again to go on")
            if self._unsynced and self._descriptor is not None:
                self._unsynced, self._sync_failed = False, True
                os.fsync(self._descriptor)
                sync_directory(self.directory)
                self._sync_failed = False

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class FilesInPlace(FlatFiles):
    """For a rebuild: appending a record that is known to lie in these files already writes nothing."""

    def __init__(self, directory: Path, prefix: str, magic: bytes) -> None:
        super().__init__(directory, prefix, magic)
        self._places: dict[bytes, tuple[int, int]] = {}

    def note(self, number: int, offset: int, record: bytes) -> None:
        self._places[_identity(record)] = number, offset

    def append(self, record: bytes) -> bytes:
        place = self._places.pop(_identity(record), None)
        return locate(*place, record) if place else super().append(record)


def _identity(block: bytes) -> bytes:
    """Tells a block from other blocks, and from its own damaged copies."""
    return header_of(block) + locate(0, 0, block)
