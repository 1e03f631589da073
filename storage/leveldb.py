"""How we open and write LevelDB, and how its errors reach the rest of the node."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from storage.errors import StateDamaged, StorageError
from storage.survey import Survey, write_tally

# plyvel-next is plyvel under another name, with wheels for newer Pythons and more platforms.
BINDING = "plyvel" if find_spec("plyvel") else "plyvel_next"
plyvel: Any = import_module(BINDING)

_SMALL_TABLE = 8_192  # operations, which take about a megabyte in LevelDB's memory table

Put = Callable[[bytes, bytes], None]
Delete = Callable[[bytes], None]


class Database:
    """A database that a survey has found whole. `handle` is plyvel's, and is only for reading."""

    def __init__(self, survey: Survey, **options: int) -> None:
        self.path, self._mark_key, self._sequence = survey.path, survey.mark_key, survey.sequence
        self._written_out_at = self._sequence
        with self.reporting_errors():
            # Hashes and keys do not compress.
            self.handle: Any = plyvel.DB(
                str(self.path), create_if_missing=True, paranoid_checks=True, compression=None, **options
            )

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except plyvel.Error as error:
            detail = error.args[0]
            text = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
            if isinstance(error, plyvel.CorruptionError):
                raise StateDamaged(f"LevelDB, in {self.path}: {text}") from error
            raise StorageError(f"LevelDB: {text}") from error

    def get(self, key: bytes) -> bytes | None:
        with self.reporting_errors():
            value: bytes | None = self.handle.get(key, verify_checksums=True)
        return value

    @contextmanager
    def writing(self, operations: int, mark: bytes) -> Iterator[tuple[Put, Delete]]:
        """This many puts and deletes, and then the mark: all or nothing, and on disk when the block ends."""
        # Without `transaction`, plyvel would write after an exception.
        with self.reporting_errors(), self.handle.write_batch(transaction=True, sync=True) as batch:
            yield batch.put, batch.delete
            batch.put(self._mark_key, mark)
        self._sequence += operations + 1
        write_tally(self.path, self._sequence)
        # The buffer is sized for a sync. Left to fill with small commits, it would grow for months.
        if operations < _SMALL_TABLE <= self._sequence - self._written_out_at:
            self.write_out_memory_table()

    def write_out_memory_table(self) -> None:
        """LevelDB keeps a batch of any size in memory until the next write, or reads it at the next start.

        A compaction begins by writing it to a table, and does no more for a range that is beyond every key.
        """
        beyond = b"\xff" * 64
        with self.reporting_errors():
            self.handle.compact_range(start=beyond, stop=beyond)
        self._written_out_at = self._sequence

    def close(self) -> None:
        self.handle.close()
