"""`mempool.dat`, in Core's format, so that either node can import the other's.

The format has no checksum. Ours adds one at the end, where Core has stopped reading.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from struct import Struct
from typing import BinaryIO, NamedTuple

from script.encoding import DecodeError, compact_size, read_compact_size
from script.transaction import Transaction, read_transaction
from storage.datadir import sync_directory
from validator.consensus.transactions import MAX_BLOCK_WEIGHT

_PLAIN, _MASKED = 1, 2  # versions; the second is XORed with a key, which keeps virus scanners away
_KEY_SIZE = 8
_SEAL = b"t4node sha256:"
_SEAL_SIZE = len(_SEAL) + 32
_PIECE = 1 << 20
_NUMBER, _TIME_AND_DELTA, _DELTA = Struct("<Q"), Struct("<qq"), Struct("<32sq")


class Saved(NamedTuple):
    raw: bytes
    time: int
    delta: int


class Snapshot(NamedTuple):
    transactions: list[Saved]  # parents first
    other_deltas: dict[bytes, int]  # of transactions that are not in the pool
    unbroadcast: set[bytes]


def _masked(data: bytes, key: bytes, position: int) -> bytes:
    if not key:
        return data
    skip = position % _KEY_SIZE
    mask = (key * (len(data) // _KEY_SIZE + 2))[skip : skip + len(data)]
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))


def _fields(snapshot: Snapshot) -> Iterator[bytes]:
    yield _NUMBER.pack(len(snapshot.transactions))
    for raw, time, delta in snapshot.transactions:
        yield raw + _TIME_AND_DELTA.pack(time, delta)
    yield compact_size(len(snapshot.other_deltas))
    yield from (_DELTA.pack(*item) for item in sorted(snapshot.other_deltas.items()))
    yield compact_size(len(snapshot.unbroadcast))
    yield from sorted(snapshot.unbroadcast)


def _in_pieces(fields: Iterable[bytes], key: bytes, position: int) -> Iterator[bytes]:
    piece = bytearray()
    for field in fields:
        piece += field
        if len(piece) >= _PIECE:
            yield _masked(bytes(piece), key, position)
            position += len(piece)
            piece.clear()
    yield _masked(bytes(piece), key, position)


def write(path: Path, snapshot: Snapshot, plain: bool) -> None:
    """Replace the file in one step, or raise OSError and leave it as it was."""
    key = b"" if plain else os.urandom(_KEY_SIZE)
    head = _NUMBER.pack(_PLAIN) if plain else _NUMBER.pack(_MASKED) + compact_size(_KEY_SIZE) + key
    digest, temporary = hashlib.sha256(), path.with_name(path.name + ".new")
    with temporary.open("wb") as file:
        for piece in chain([head], _in_pieces(_fields(snapshot), key, len(head))):
            digest.update(piece)
            file.write(piece)
        file.write(_SEAL + digest.digest())
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)
    sync_directory(path.parent)


class Reader:
    """Reads a file in order, holding a few megabytes of it. Each method may raise DecodeError or OSError."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = self._check_seal()
        self._data, self._pos, self._key = b"", 0, b""
        file.seek(0)
        version = int.from_bytes(file.read(_NUMBER.size), "little")
        if version == _MASKED and file.read(1) == compact_size(_KEY_SIZE):
            self._key = file.read(_KEY_SIZE)
        elif version != _PLAIN:
            raise DecodeError("it does not start as a pool file does")

    def transactions(self) -> Iterator[tuple[Transaction, Saved]]:
        for _ in range(_NUMBER.unpack(self._take(_NUMBER.size))[0]):
            self._fill(MAX_BLOCK_WEIGHT)  # no transaction has more bytes
            tx = read_transaction(self._data, self._pos)
            yield tx, Saved(self._take(tx.size), *_TIME_AND_DELTA.unpack(self._take(_TIME_AND_DELTA.size)))

    def rest(self) -> tuple[dict[bytes, int], set[bytes]]:
        """After the transactions: the other deltas, and the unbroadcast txids."""
        deltas = dict(_DELTA.unpack(self._take(_DELTA.size)) for _ in range(self._count()))
        unbroadcast = {self._take(32) for _ in range(self._count())}
        if self._pos < len(self._data) or self._file.tell() < self._end:
            raise DecodeError("bytes follow its end")
        return deltas, unbroadcast

    def _check_seal(self) -> int:
        """Returns where the content ends. Core's files have no seal."""
        file = self._file
        size = file.seek(0, os.SEEK_END)
        end = file.seek(max(size - _SEAL_SIZE, 0))
        seal = file.read()
        if not seal.startswith(_SEAL):
            return size
        file.seek(0)
        digest = hashlib.sha256()
        for start in range(0, end, _PIECE):
            digest.update(file.read(min(_PIECE, end - start)))
        if seal != _SEAL + digest.digest():
            raise DecodeError("its checksum is wrong")
        return end

    def _fill(self, size: int) -> None:
        if len(self._data) - self._pos < size and (position := self._file.tell()) < self._end:
            more = self._file.read(min(size + _PIECE, self._end - position))
            self._data, self._pos = self._data[self._pos :] + _masked(more, self._key, position), 0

    def _take(self, size: int) -> bytes:
        self._fill(size)
        self._pos += size
        if self._pos > len(self._data):
            raise DecodeError("data ends early")
        return self._data[self._pos - size : self._pos]

    def _count(self) -> int:
        self._fill(9)
        count, self._pos = read_compact_size(self._data, self._pos)
        return count
