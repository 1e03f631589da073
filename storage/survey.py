"""Checking that a LevelDB database is whole, before LevelDB sees it and without writing anything.

On opening, LevelDB takes a short manifest or log for a crash, goes on with what is left, and deletes the
rest. So we first check that the files are those that the manifest names, and that the logs skip no write. A
loss at the very end of the logs does look like a crash, so a small file of ours, the tally, says how far they
had reached.

Each of our writes ends by putting the database's *mark*: one key whose value says what the whole stands for.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from storage.errors import StateDamaged
from storage.leveldb_format import Batch, Revision, Table, read_batches, read_manifest

TALLY = "TALLY"
_TALLY = struct.Struct("<QI")  # the sequence number of a durable write, and its CRC-32


class Survey:
    """What the database in `path` holds. Raises `StateDamaged`. Nobody may have it open."""

    def __init__(self, path: Path, mark_key: bytes) -> None:
        self.path, self.mark_key = path, mark_key
        self.mark: bytes | None = None  # None if nothing has been written
        self.sequence = 0  # the next write is numbered from here
        self.tally = _read_tally(path)
        self._tables: list[Table] = []
        self._logs: list[Path] = []
        names = os.listdir(path) if path.exists() else []
        # Without any of these, the database is new, or its creation was cut short.
        if any(name in ("CURRENT", TALLY) or name.endswith((".log", ".ldb")) for name in names):
            with as_damage():
                self._check(names)

    def get(self, key: bytes) -> bytes | None:
        """The value of a key that holds a hash and is never deleted."""
        with as_damage():
            values = [batch.value_of(key) for batch in self._batches()]
            logged = [value for value in values if value is not None]
            return logged[-1] if logged else (found := self._in_tables(key)) and found.value

    def _check(self, names: list[str]) -> None:
        manifest = read_manifest(self.path)
        numbers = sorted(int(name[:-4]) for name in names if name.endswith(".log") and name[:-4].isdigit())
        # A log is deleted only once the manifest has moved on from it.
        if manifest.first_log and manifest.first_log not in numbers:
            log = self.path / f"{manifest.first_log:06}.log"
            raise ValueError(f"{manifest.path} ends early, or {log} is missing")
        self._logs = [self.path / f"{number:06}.log" for number in numbers if number >= manifest.first_log]
        self._tables = list(manifest.tables.values())
        for table in self._tables:
            table.check()

        mark = self._in_tables(self.mark_key)
        reached, last = mark.sequence if mark else 0, None
        for batch in self._batches():
            # A write that failed uses up its numbers, and we write no more until the next opening.
            if batch.first - 1 not in (reached, manifest.opened_at):
                raise ValueError(f"the logs in {self.path} have lost a write")
            reached, last = batch.last, batch
        if self.tally and reached < self.tally:
            raise ValueError(f"the logs in {self.path} have lost their latest writes")
        self.mark = last.last_value(self.mark_key) if last else mark and mark.value
        self.sequence = max(reached, manifest.last_sequence)

    def _batches(self) -> Iterator[Batch]:
        for log in self._logs:
            yield from read_batches(log)

    def _in_tables(self, key: bytes) -> Revision | None:
        return max(filter(None, (table.get(key) for table in self._tables)), default=None)


def check_absence(folder: Path, key: bytes) -> None:
    """For an open database that has not found `key`. Raises `StateDamaged` if that may be from damage.

    LevelDB says "not found" when a table's file has gone. It also checks a table's filter and index only
    once, and then trusts its mapping of the file.
    """
    with as_damage():
        while True:
            tables = read_manifest(folder).tables
            try:
                for table in tables.values():
                    table.check_lookup(key)
                return
            except ValueError:
                if read_manifest(folder).tables == tables:  # or a compaction has just retired it
                    raise


def write_tally(folder: Path, sequence: int) -> None:
    """An old or missing tally only checks less, so it is not synced, and a full disk is no error."""
    with suppress(OSError):
        descriptor = os.open(folder / TALLY, os.O_WRONLY | os.O_CREAT, 0o644)
        try:
            os.write(descriptor, _pack_tally(sequence))
        finally:
            os.close(descriptor)


def _read_tally(folder: Path) -> int | None:
    with suppress(FileNotFoundError, struct.error):
        data = (folder / TALLY).read_bytes()
        sequence: int = _TALLY.unpack(data)[0]
        if data == _pack_tally(sequence):
            return sequence
    return None


def _pack_tally(sequence: int) -> bytes:
    return _TALLY.pack(sequence, zlib.crc32(sequence.to_bytes(8, "little")))


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise StateDamaged(str(error)) from None
