"""Where a node stands. A running node publishes this to a file, since it holds the databases' locks."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from script.binding import BINDING, IS_INSTALLED
from script.hashes import from_hex, to_hex
from storage.datadir import STATUS_FILE, Datadir, write_json
from storage.errors import DatadirInUse, StateDamaged, StorageError
from validator.chain.events import Event, Rejected
from validator.chain.inspection import inspect
from validator.chain.published import Status, last_published, published_by_running_node

if TYPE_CHECKING:
    from validator.chain.chain import Chain

PUBLISH_SECONDS = 0.5

# What a run leaves for the next one to show
_LASTING = ("sync_status", "binary_gate_status", "current_blocker", "last_error")
# The standing of a node that follows peers. A stopped node's is shown only if it had come to rest.
_NO_STANDING: Status = {"sync_state": None, "sync_cause": None, "bodiless_headers": []}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def runtime_surface() -> str:
    """Our image says so itself. /.dockerenv is also found on hosts that were made from an image."""
    return "docker" if os.environ.get("T4NODE_IN_IMAGE") else "host"


class StatusPublisher:
    """Keeps the status file of an open chain current."""

    def __init__(self, chain: "Chain") -> None:
        self._chain = chain
        self._published_at = 0.0
        self.facts = _blank(chain.store.datadir, chain.store.marker) | _left_by_last_run(chain.store.datadir)
        self.facts |= {"runtime_status": "running", "lock_status": "locked", "active_writer_pid": os.getpid()}
        chain.listeners.append(self._hear)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Rejected):
            self._note_blocker(event)
        self.refresh()

    def _note_blocker(self, event: Rejected) -> None:
        if event.entry.failed and event.entry.work > self._chain.tip.work:
            facts = event.rejection.to_json()
            where = ("height", "block_hash", "txid", "input_index", "spent_script_pubkey")
            self.facts["current_blocker"] = {key: facts[key] for key in where} | {
                "failure": event.rejection.reason,
                "missing_rule": None,
                "source": "t4node",
                "created_at": timestamp(),
            }

    def current(self) -> Status:
        chain, facts = self._chain, self.facts
        if blocker := facts["current_blocker"]:
            entry = chain.tree.get(from_hex(blocker["block_hash"]))
            if entry is None or not entry.failed or chain.tip.work >= entry.work:
                facts["current_blocker"] = None
        return facts | chain.store.summary() | _tip(chain.tip.hash, chain.tip.height, chain.coin_count)

    def refresh(self) -> None:
        """Publish, unless that was done a moment ago."""
        if time.monotonic() - self._published_at >= PUBLISH_SECONDS:
            self.publish()

    def publish(self, **changes: Any) -> None:
        self.facts |= changes
        self._published_at = time.monotonic()
        with suppress(OSError):  # a full disk is reported by the writes that matter
            write_json(
                self._chain.store.datadir.path / STATUS_FILE, self.current() | {"updated_at": timestamp()}
            )


def read_status(root: Path, network: str) -> Status:
    """Works whether or not a node is running, and creates nothing."""
    datadir = Datadir(root, network)
    try:
        marker = datadir.read_marker()
    except StateDamaged as error:
        return _blank(datadir, {}) | published_by_running_node(datadir) | _corrupted(error)
    status = _blank(datadir, marker or {})
    if marker is None:
        return status
    try:
        datadir.lock()
    except DatadirInUse:
        published = last_published(datadir)
        if published.get("runtime_status") == "running":
            return status | published
        return status | published | {"runtime_status": "unknown", "lock_status": "locked"}
    try:
        status |= _left_by_last_run(datadir) | _last_standing(datadir) | _read_store(datadir)
    except StorageError as error:
        status |= _corrupted(error)
    finally:
        datadir.unlock()
    if status["sync_status"] not in ("blocks_current", "blocks_blocked", "error"):
        status["sync_status"] = "blocks_idle"
    return status


def _corrupted(error: StorageError) -> Status:
    return {"chainstate_status": "corrupted", "sync_status": "error", "last_error": str(error)}


def _read_store(datadir: Datadir) -> Status:
    index, coins = inspect(datadir.path)
    return index.summary | (_tip(*coins.tip) if coins.tip else {})


def _tip(tip_hash: bytes, height: int, coin_count: int) -> Status:
    return {
        "validated_height": height,
        "validated_hash": to_hex(tip_hash),
        "chainstate_utxo_count": coin_count,
        "chainstate_status": "usable",
    }


def _left_by_last_run(datadir: Datadir) -> Status:
    return {key: value for key, value in last_published(datadir).items() if key in _LASTING}


def _last_standing(datadir: Datadir) -> Status:
    published = last_published(datadir)
    at_rest = published.get("sync_status") in ("blocks_current", "blocks_idle", "blocks_blocked")
    return {key: published[key] for key in _NO_STANDING if key in published and at_rest}


def _blank(datadir: Datadir, marker: dict[str, Any]) -> Status:
    return {
        "node_id": "t4node",
        "implementation": "t4node",
        "runtime_surface": runtime_surface(),
        "chain": datadir.path.name,
        "network": datadir.path.name,
        "sync_status": "starting",
        **_NO_STANDING,
        "runtime_status": "not_running",
        "binary_gate_status": "not_attempted",
        "header_height": None,
        "header_hash": None,
        "stored_block_height": None,
        "stored_block_hash": None,
        "validated_height": None,
        "validated_hash": None,
        "chainstate_backend": "leveldb",
        "chainstate_backend_path": str((datadir.path / "coins").absolute()),
        "chainstate_generation_id": marker.get("generation"),
        "chainstate_status": "initializing" if marker else "missing",
        "chainstate_utxo_count": 0,
        "native_crypto_backend": BINDING,
        "native_crypto_available": IS_INSTALLED,
        "taproot_tweak_backend": BINDING,
        "block_gap_count": 0,
        "current_blocker": None,
        "last_error": None,
        "active_writer_pid": None,
        "lock_status": "unlocked",
        "updated_at": timestamp(),
    }
