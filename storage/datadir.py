"""One network's directory: the marker that makes it ours, and its lock."""

import fcntl
import json
import os
import time
import uuid
from pathlib import Path
from typing import Any

from storage.errors import DatadirInUse, DatadirRefused

FORMAT_VERSION = 1
MARKER = "t4node.json"
LOCK_PATIENCE = 2.0  # seconds; `status` holds the lock for a moment

_CORE_NETWORKS = ("", "testnet3", "testnet4", "signet", "regtest")


class Datadir:
    """`root`/`network`. Constructing one reads and writes nothing."""

    def __init__(self, root: Path, network: str) -> None:
        self.root = root
        self.path = root / network
        self._lock: int | None = None

    def read_marker(self) -> dict[str, Any] | None:
        """What the directory was created with, or None if it is still free. Refuses any other."""
        marker = self.path / MARKER
        if marker.exists():
            try:
                facts: dict[str, Any] = json.loads(marker.read_bytes())
                version = facts["format_version"]
            except (ValueError, KeyError, TypeError):
                raise DatadirRefused(f"{marker} is damaged") from None
            if version != FORMAT_VERSION:
                raise DatadirRefused(f"{self.path} has format {version}; this t4node reads {FORMAT_VERSION}")
            return facts
        if any((self.root / name / "chainstate").is_dir() for name in _CORE_NETWORKS):
            raise DatadirRefused(
                f"{self.root} belongs to Bitcoin Core. Choose another --datadir; "
                "`t4node import` can read Core's blocks folder"
            )
        if (self.root / MARKER).exists():
            raise DatadirRefused(f"{self.root} is one network's directory; give its parent as --datadir")
        for path in (self.root, self.path):
            if path.exists() and not path.is_dir():
                raise DatadirRefused(f"{path} is not a directory")
        if self.path.exists() and set(os.listdir(self.path)) - {_temporary(marker).name}:
            raise DatadirRefused(f"{self.path} holds files that are not t4node's; choose another --datadir")
        return None

    def claim(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Lock the directory, creating it with `settings` if it is free, and return its marker."""
        self.read_marker()
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock(LOCK_PATIENCE)
        facts = self.read_marker()
        if facts is None:
            facts = {"format_version": FORMAT_VERSION, "generation": uuid.uuid4().hex, **settings}
            write_json(self.path / MARKER, facts, durable=True)
            sync_directory(self.root)
        return facts

    def lock(self, patience: float = 0.0) -> None:
        """The system drops the lock when the process ends, however it ends."""
        descriptor = os.open(self.path, os.O_RDONLY)
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    os.close(descriptor)
                    raise DatadirInUse(f"{self.path} is in use by another t4node process") from None
                time.sleep(0.05)
        self._lock = descriptor

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def write_json(path: Path, value: Any, durable: bool = False) -> None:
    """Replace the file in one step, so that a reader sees the old content or the new."""
    with _temporary(path).open("w", encoding="utf-8") as file:
        file.write(json.dumps(value, indent=2) + "\n")
        if durable:
            file.flush()
            os.fsync(file.fileno())
    _temporary(path).replace(path)
    if durable:
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _temporary(path: Path) -> Path:
    return path.with_name(path.name + ".new")
