"""The block index: every known header, and where its block and undo data lie."""

import json
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from storage.errors import StateDamaged
from storage.flatfiles import LOCATION_SIZE
from storage.leveldb import Database
from storage.survey import Survey

NOWHERE = bytes(LOCATION_SIZE)


class Record(NamedTuple):
    """What the index holds of one header. The first two fields are its key, and the rest its value."""

    height: int  # first, so that a parent is read before its children
    hash: bytes
    header: bytes
    failed: bool
    stored: bool
    has_oversize_output: bool
    tx_count: int
    body: bytes  # a location in the block files, if it is stored
    undo: bytes  # a location in the undo files, or NOWHERE


_KEY = struct.Struct(">I32s")
_VALUE = struct.Struct(f"<80s???I{LOCATION_SIZE}s{LOCATION_SIZE}s")
_SUMMARY = b"\xff"  # the mark, which sorts after every record


class IndexSurvey(Survey):
    """The index, checked and read without being opened."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, _SUMMARY)
        self.summary: dict[str, Any] = json.loads(self.mark or b"{}")  # what the last write said of the whole

    def record(self, height: int, block_hash: bytes) -> Record | None:
        value = self.get(_KEY.pack(height, block_hash))
        return Record(height, block_hash, *_VALUE.unpack(value)) if value else None


class BlockIndex:
    """The open index. It is read whole at each start, and then only written."""

    def __init__(self, survey: IndexSurvey) -> None:
        self._database = Database(survey)
        self._is_empty = survey.mark is None

    def records(self) -> Iterator[Record]:
        make = tuple.__new__  # a third of the time of calling the class, for each header at each start
        with self._database.reporting_errors():
            for key, value in self._database.handle.iterator(verify_checksums=True, fill_cache=False):
                if key == _SUMMARY:
                    return
                yield make(Record, _KEY.unpack(key) + _VALUE.unpack(value))
        if not self._is_empty:  # plyvel reports a bad block only on reaching a key after it
            raise StateDamaged(f"the last records in {self._database.path} cannot be read")

    def write(self, records: Iterable[Record], summary: dict[str, Any]) -> None:
        rows = [(_KEY.pack(*record[:2]), _VALUE.pack(*record[2:])) for record in records]
        with self._database.writing(len(rows), json.dumps(summary).encode()) as (put, _):
            for key, value in rows:
                put(key, value)
        self._is_empty = False

    def close(self) -> None:
        self._database.close()
