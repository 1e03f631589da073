"""The block index: every known header, and where its block and undo data lie."""

import json
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from storage.flatfiles import LOCATION_SIZE
from storage.leveldb import durable_batch, open_database, reporting_errors

# Height first, so that a parent is read before its children.
_KEY = struct.Struct(">I32s")
_VALUE = struct.Struct(f"<80s???I{LOCATION_SIZE}s{LOCATION_SIZE}s")
_SUMMARY = b"\xff"

# height, hash, header, failed, has a body, has an oversize output, transaction count, body and undo locations
Record = tuple[int, bytes, bytes, bool, bool, bool, int, bytes, bytes]
NOWHERE = bytes(LOCATION_SIZE)


class BlockIndex:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path)

    def records(self) -> Iterator[Record]:
        with reporting_errors():
            for key, value in self._database.iterator(stop=_SUMMARY, verify_checksums=True, fill_cache=False):
                yield _KEY.unpack(key) + _VALUE.unpack(value)

    def summary(self) -> dict[str, Any]:
        """What the last write said of the whole, for readers in a hurry."""
        with reporting_errors():
            summary: dict[str, Any] = json.loads(self._database.get(_SUMMARY, b"{}"))
        return summary

    def write(self, records: Iterable[Record], summary: dict[str, Any]) -> None:
        with durable_batch(self._database) as batch:
            for record in records:
                batch.put(_KEY.pack(*record[:2]), _VALUE.pack(*record[2:]))
            batch.put(_SUMMARY, json.dumps(summary).encode())

    def close(self) -> None:
        self._database.close()
