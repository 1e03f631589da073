"""One network's directory: the marker that makes it ours, and its lock."""

import fcntl
import json
import os
import time
import uuid
import zlib
from pathlib import Path
from typing import Any

from storage.errors import DatadirInUse, DatadirRefused, StateDamaged

FORMAT_VERSION = 1
MARKER = "t4node.json"
REBUILDING = "rebuilding.json"  # present from the start of a rebuild to its end
STATUS_FILE = "status.json"
LOCK_PATIENCE = 2.0  # seconds; `status` holds the lock for a moment

_CORE_NETWORKS = ("", "testnet3", "testnet4", "signet", "regtest")
_OUR_DATABASES = {"coins", "index"}
# What a person, or a program that launches bitcoind, may put in the directory before its first use
_PREPARED = frozenset({
    ".cookie", ".DS_Store", ".lock", "anchors.dat", "banlist.json", "bitcoind.pid", "debug.log",
    "fee_estimates.dat", "lost+found", "mempool.dat", "peers.dat", "settings.json", "wallets",
    f"{MARKER}.new",
})  # fmt: skip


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
            return _parse_marker(marker)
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
        names = set(os.listdir(self.path)) if self.path.exists() else set()
        if "blocks" in names and names & {*_OUR_DATABASES, REBUILDING}:
            raise StateDamaged(f"{marker} is missing")
        if foreign := sorted(name for name in names - _PREPARED if not name.endswith(".conf")):
            raise DatadirRefused(
                f"{self.path} holds files that are not t4node's, such as {foreign[0]}; "
                "choose another --datadir"
            )
        return None

    def claim(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Lock the directory, creating it with `settings` if it is free, and return its marker."""
        self.read_marker()
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock(LOCK_PATIENCE)
        return self.read_marker() or self.write_marker(settings)

    def write_marker(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Begin a new generation of the state, made under `settings`."""
        facts = {"format_version": FORMAT_VERSION, "generation": uuid.uuid4().hex, **settings}
        facts["checksum"] = _checksum(facts)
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


def _parse_marker(marker: Path) -> dict[str, Any]:
    try:
        facts: dict[str, Any] = json.loads(marker.read_bytes())
        if (version := facts["format_version"]) > FORMAT_VERSION:
            raise DatadirRefused(f"{marker.parent} has format {version}; this t4node reads {FORMAT_VERSION}")
        checksum = facts.get("checksum")  # version 0.1.0 wrote none
        if version == FORMAT_VERSION and "generation" in facts and checksum in (None, _checksum(facts)):
            return facts
    except (ValueError, KeyError, TypeError):
        pass
    raise StateDamaged(f"{marker} is damaged")


def _checksum(facts: dict[str, Any]) -> str:
    others = {name: value for name, value in facts.items() if name != "checksum"}
    return f"{zlib.crc32(json.dumps(others, sort_keys=True).encode()):08x}"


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
