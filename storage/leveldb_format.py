"""Reading LevelDB's files without LevelDB, which cannot open a database without changing it.

This covers what a check before opening needs: logs, the manifest, and one key of an uncompressed table.
Whatever does not follow the format raises `ValueError`, with the file's name.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import google_crc32c

_LOG_BLOCK = 32768
_FRAGMENT = struct.Struct("<IHB")  # checksum, length, type
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_BATCH = struct.Struct("<QI")  # the first operation's sequence number, and how many there are
_PUT = b"\x01"
_KEY_SUFFIX = 8  # a stored key ends with its operation's type and sequence number
_FOOTER = 48
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_BLOCK_TRAILER = 5

# The tags of a manifest's fields
_COMPARATOR, _LOG, _NEXT_FILE, _LAST_SEQUENCE, _POINTER, _OLD_TABLE, _NEW_TABLE = range(1, 8)
_PREVIOUS_LOG = 9


class Revision(NamedTuple):
    """A value, and the sequence number of the operation that put it."""

    sequence: int
    value: bytes


class Batch(NamedTuple):
    """One atomic write, as a log holds it."""

    first: int  # the sequence numbers of its operations
    last: int
    data: bytes

    def last_value(self, key: bytes) -> bytes:
        """The value of the last operation, which must put the short `key`.

        It is sought from the end, because a batch may hold millions of operations.
        """
        prefix, limit = _put_of(key), len(self.data)
        while (start := self.data.rfind(prefix, 0, limit)) >= 0:
            limit = start + len(prefix) - 1
            try:
                size, value = _varint(self.data, start + len(prefix))
            except IndexError:
                continue
            if value + size == len(self.data):
                return self.data[value:]
        raise ValueError("a log holds a write that is not ours")

    def value_of(self, key: bytes) -> bytes | None:
        """The value put under a short key that holds a hash, and so cannot occur by chance."""
        start = self.data.rfind(prefix := _put_of(key))
        return None if start < 0 else _string(self.data, start + len(prefix))[0]


class Table(NamedTuple):
    """A sorted file of keys, as the manifest describes it."""

    path: Path
    size: int
    smallest: bytes
    largest: bytes

    def check(self) -> None:
        """It is there, with its length and its footer. Each block has a checksum for when it is read."""
        with self._opened() as descriptor:
            if (size := os.fstat(descriptor).st_size) != self.size:
                raise ValueError(f"{self.path} has {size} bytes and should have {self.size}")
            self._index_handle(descriptor)

    def get(self, key: bytes) -> Revision | None:
        if not self.smallest <= key <= self.largest:
            return None
        with self._opened() as descriptor:
            entry = _seek(self._block(descriptor, self._index_handle(descriptor)), key)
            entry = entry and _seek(self._block(descriptor, entry[1]), key)
        if entry is None or entry[0][:-_KEY_SUFFIX] != key:
            return None
        return Revision(int.from_bytes(entry[0][1 - _KEY_SUFFIX :], "little"), entry[1])

    def check_lookup(self, key: bytes) -> None:
        """All that LevelDB consults to find this key is whole: the Bloom filter, the index and the data."""
        if self.smallest <= key <= self.largest:
            self.check()
            self.get(key)
            with self._opened() as descriptor:
                if entry := _seek(self._block(descriptor, self._footer(descriptor)), b""):
                    self._block(descriptor, entry[1])

    @contextmanager
    def _opened(self) -> Iterator[int]:
        with _parsing(self.path), self.path.open("rb", buffering=0) as file:
            yield file.fileno()

    def _footer(self, descriptor: int) -> bytes:
        """It starts with the handle of the block that names the filter, and then that of the index."""
        footer = os.pread(descriptor, _FOOTER, self.size - _FOOTER)
        if not footer.endswith(_TABLE_MAGIC):
            raise ValueError(f"{self.path} does not end as a table does")
        return footer

    def _index_handle(self, descriptor: int) -> bytes:
        footer = self._footer(descriptor)
        return footer[_varints(footer, 0, 2)[1] :]

    def _block(self, descriptor: int, handle: bytes) -> bytes:
        (offset, size), _ = _varints(handle, 0, 2)
        if offset + size + _BLOCK_TRAILER <= self.size:
            data = os.pread(descriptor, size + _BLOCK_TRAILER, offset)
            if _checksum(data[: size + 1]) == int.from_bytes(data[size + 1 :], "little"):
                return data[:size]
        raise ValueError(f"the bytes at offset {offset} of {self.path} do not match their checksum")


@dataclass
class Manifest:
    """Which files make up the database."""

    path: Path
    first_log: int = -1  # the logs from this number on hold writes that no table does
    opened_at: int = -1  # the last sequence number when the database was last opened
    last_sequence: int = 0
    tables: dict[tuple[int, int], Table] = field(default_factory=dict)  # by level and number


def read_manifest(folder: Path) -> Manifest:
    with _parsing(current := folder / "CURRENT"):
        line = current.read_bytes()
    if not (line.startswith(b"MANIFEST-") and line.endswith(b"\n") and line[9:-1].isdigit()):
        raise ValueError(f"{current} names no manifest")
    manifest = Manifest(folder / line[:-1].decode())
    with _parsing(manifest.path):
        for edit in _records(manifest.path):
            _apply(edit, manifest)
    if manifest.first_log < 0:
        raise ValueError(f"{manifest.path} ends early")
    return manifest


def read_batches(log: Path) -> Iterator[Batch]:
    with _parsing(log):
        for record in _records(log):
            first, count = _BATCH.unpack_from(record)
            yield Batch(first, first + count - 1, record)


def _apply(edit: bytes, manifest: Manifest) -> None:
    position = 0
    while position < len(edit):
        tag, position = _varint(edit, position)
        if tag == _COMPARATOR:
            position = _string(edit, position)[1]
        elif tag == _POINTER:
            position = _string(edit, _varint(edit, position)[1])[1]
        elif tag == _OLD_TABLE:
            (level, number), position = _varints(edit, position, 2)
            manifest.tables.pop((level, number), None)
        elif tag == _NEW_TABLE:
            (level, number, size), position = _varints(edit, position, 3)
            smallest, position = _string(edit, position)
            largest, position = _string(edit, position)
            path = manifest.path.with_name(f"{number:06}.ldb")
            manifest.tables[level, number] = Table(
                path, size, smallest[:-_KEY_SUFFIX], largest[:-_KEY_SUFFIX]
            )
        elif tag == _LOG:
            manifest.first_log, position = _varint(edit, position)
        elif tag == _LAST_SEQUENCE:
            manifest.last_sequence, position = _varint(edit, position)
            if manifest.opened_at < 0:  # each opening begins a new manifest
                manifest.opened_at = manifest.last_sequence
        elif tag in (_NEXT_FILE, _PREVIOUS_LOG):
            position = _varint(edit, position)[1]
        else:
            raise ValueError(f"{manifest.path} has a field of unknown kind")


def _records(path: Path) -> Iterator[bytes]:
    """The whole records of a log or a manifest. A crash may have torn the last, or left zeros behind it.

    LevelDB skips zeros anywhere, and with them the records that they replaced. Here they are an error.
    """
    parts: list[bytes] = []
    with path.open("rb") as file:
        while block := file.read(_LOG_BLOCK):
            start = 0
            while start + _FRAGMENT.size <= len(block):
                checksum, size, kind = _FRAGMENT.unpack_from(block, start)
                end = start + _FRAGMENT.size + size
                if end > len(block) and len(block) < _LOG_BLOCK:
                    return
                place = file.tell() - len(block) + start
                if not (size or kind or parts) and not (block[start:] + file.read()).strip(b"\x00"):
                    return
                expected = (_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)
                if kind not in expected or _checksum(block[start + _FRAGMENT.size - 1 : end]) != checksum:
                    raise ValueError(f"the record at offset {place} of {path} does not match its checksum")
                parts.append(block[start + _FRAGMENT.size : end])
                if kind in (_WHOLE, _LAST):
                    record, parts = b"".join(parts), []
                    yield record
                start = end


def _seek(block: bytes, key: bytes) -> tuple[bytes, bytes] | None:
    """The first entry of a table's block that is not before `key`: its stored key, and its value."""
    count = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (count + 1)
    restarts = struct.unpack_from(f"<{count}I", block, end)  # the entries that spell their keys in full
    after = bisect_left(restarts, key, key=lambda start: _entry(block, start, b"")[0][:-_KEY_SUFFIX])
    position, stored = restarts[max(after - 1, 0)], b""
    while position < end:
        stored, value, position = _entry(block, position, stored)
        if stored[:-_KEY_SUFFIX] >= key:
            return stored, value
    return None


def _entry(block: bytes, position: int, previous_key: bytes) -> tuple[bytes, bytes, int]:
    (shared, own, size), start = _varints(block, position, 3)
    end = start + own + size
    return previous_key[:shared] + block[start : start + own], block[start + own : end], end


def _put_of(key: bytes) -> bytes:
    return _PUT + bytes([len(key)]) + key


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _varint(data: bytes, position: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        byte, position = data[position], position + 1
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return number, position


def _varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    numbers = []
    for _ in range(count):
        number, position = _varint(data, position)
        numbers.append(number)
    return numbers, position


def _string(data: bytes, position: int) -> tuple[bytes, int]:
    size, start = _varint(data, position)
    return data[start : start + size], start + size


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ValueError(f"{path} is missing") from None
    except (IndexError, struct.error):
        raise ValueError(f"{path} is garbled") from None
