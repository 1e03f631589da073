"""Trusting an open database's "not found" cheaply, for readers to whom a miss is common."""

from contextlib import suppress
from pathlib import Path

from storage.leveldb_format import Manifest, read_manifest
from storage.survey import as_damage, check_absence

_Stamp = tuple[int, int] | None


class Watch:
    """LevelDB never changes a table, so each is checked again only if its file or the manifest changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manifest: tuple[Manifest, _Stamp] | None = None
        self._checked: dict[Path, _Stamp] = {}

    def check_absence(self, key: bytes) -> None:
        """Raises `StateDamaged` if `key` may have been missed through damage. Any thread may call it."""
        tables = self._current_manifest().tables.values()
        stamps = {
            table.path: _stamp(table.path) for table in tables if table.smallest <= key <= table.largest
        }
        if not stamps.items() <= self._checked.items():
            check_absence(self._folder, key)
            self._checked = self._checked | stamps

    def _current_manifest(self) -> Manifest:
        known = self._manifest
        stamp = _stamp(known[0].path) if known else None  # before reading, so that no later change is missed
        if known is None or stamp is None or stamp != known[1]:
            with as_damage():
                known = self._manifest = read_manifest(self._folder), stamp
            self._checked = {}
        return known[0]


def _stamp(path: Path) -> _Stamp:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None
