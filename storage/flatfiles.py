"""Append-only numbered files, for blocks and for undo data."""

import os
import struct
import zlib
from pathlib import Path

from storage.datadir import sync_directory
from storage.errors import Damaged

MAX_FILE_SIZE = 128 << 20

# File number, offset, length and CRC-32. Big-endian, so that locations sort in the order they were written.
_LOCATION = struct.Struct(">IIII")
LOCATION_SIZE = _LOCATION.size


def frame(magic: bytes, record: bytes) -> bytes:
    """A record as Core's block files hold it."""
    return magic + len(record).to_bytes(4, "little") + record


class FlatFiles:
    """Records are framed as Core frames blocks, so `import` can rebuild a node from its own block files."""

    def __init__(self, directory: Path, prefix: str, magic: bytes) -> None:
        directory.mkdir(exist_ok=True)
        self._directory, self._prefix, self._magic = directory, prefix, magic
        numbers = [int(path.stem[len(prefix) :]) for path in directory.glob(prefix + "[0-9]" * 5 + ".dat")]
        self._open(max(numbers, default=0))

    def _path(self, number: int) -> Path:
        return self._directory / f"{self._prefix}{number:05}.dat"

    def _open(self, number: int) -> None:
        self._descriptor = os.open(self._path(number), os.O_WRONLY | os.O_CREAT, 0o644)
        self._number = number
        self._end = os.fstat(self._descriptor).st_size
        self._unsynced = False

    def append(self, record: bytes) -> bytes:
        """Returns the record's location. After a failed write, the next record takes its place."""
        if self._end >= MAX_FILE_SIZE:
            self.sync()
            full = self._descriptor
            self._open(self._number + 1)
            os.close(full)
        self._unsynced = True
        rest, end = memoryview(frame(self._magic, record)), self._end
        while rest:
            written = os.pwrite(self._descriptor, rest, end)
            rest, end = rest[written:], end + written
        self._end = end
        return _LOCATION.pack(self._number, end - len(record), len(record), zlib.crc32(record))

    def read(self, location: bytes) -> bytes:
        """Safe to call from any thread."""
        number, offset, size, checksum = _LOCATION.unpack(location)
        path = self._path(number)
        try:
            with path.open("rb", buffering=0) as file:
                record = os.pread(file.fileno(), size, offset)
        except FileNotFoundError:
            raise Damaged(f"{path} is missing") from None
        if len(record) != size or zlib.crc32(record) != checksum:
            raise Damaged(f"the {size} bytes at offset {offset} of {path} do not match their checksum")
        return record

    def sync(self) -> None:
        if self._unsynced:
            os.fsync(self._descriptor)
            sync_directory(self._directory)
            self._unsynced = False

    def close(self) -> None:
        os.close(self._descriptor)
