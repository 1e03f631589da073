"""How we open LevelDB, and how its errors reach the rest of the node."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import plyvel

from storage.errors import StorageError


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except plyvel.Error as error:
        detail = error.args[0]
        text = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
        raise StorageError(f"LevelDB: {text}") from error


def open_database(path: Path, **options: int) -> Any:
    with reporting_errors():
        # Hashes and keys do not compress.
        return plyvel.DB(str(path), create_if_missing=True, paranoid_checks=True, compression=None, **options)


@contextmanager
def durable_batch(database: Any) -> Iterator[Any]:
    """All or nothing, and on disk when the block ends. By default plyvel would write after an exception."""
    with reporting_errors(), database.write_batch(transaction=True, sync=True) as batch:
        yield batch


def write_out_memory_table(database: Any) -> None:
    """LevelDB keeps a batch of any size in memory until the next write, or reads it back at the next start.

    A compaction begins by writing it to a table, and does no more for a range that is beyond every key.
    """
    beyond = b"\xff" * 64
    with reporting_errors():
        database.compact_range(start=beyond, stop=beyond)
