"""Progress lines and telemetry ticks.

Heartbeats come from a thread of their own, since a commit or a census holds the chain's for seconds. That
thread only reads single attributes, so a tick's figures may be a block apart.
"""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from script.hashes import to_hex
from validator.chain.chain import Chain
from validator.chain.status import StatusPublisher, timestamp
from validator.evidence.documents import PORT, Document
from validator.evidence.lanes import Lane
from validator.evidence.machine import CRYPTO_BACKEND
from validator.evidence.meter import LaneMeter, milliseconds
from validator.evidence.ticks import TICK_SCHEMA, abridged

HEARTBEAT_SECONDS = 10.0  # the format asks for 15, and sorting a full coin cache holds every thread for a few
MEMORY_SECONDS = 0.25
STALL_SECONDS = 10.0  # without a new block

_STALLS = {
    "startup": "startup_wait",
    "peer_connect": "peer_wait",
    "header_sync": "header_wait",
    "block_fetch": "block_wait",
    "block_connect": "block_connect_slow",
    "commit": "commit_slow",
}


class Telemetry:
    """Emits the ticks of one run, and keeps them for its artifact."""

    def __init__(
        self, lane: Lane, chain: Chain, status: StatusPublisher, meter: LaneMeter, emit: Callable[[str], None]
    ) -> None:
        self._lane, self._chain, self._status, self._meter, self._emit = lane, chain, status, meter, emit
        self._started = monotonic()
        self._moved = (self._started, chain.tip)  # when the tip was first seen where it is
        self._recent = (self._started, 0)
        self._lock = threading.Lock()
        self.run_id = uuid.uuid4().hex[:12]
        self.phase: str | None = "startup"  # None while the chain's state tells it
        self.ticks: list[Document] = []
        self.seen: set[str] = set()

    @contextmanager
    def beating(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(min(MEMORY_SECONDS, HEARTBEAT_SECONDS)):
                self._meter.sample_memory()
                if self._moved[1] is not self._chain.tip:
                    self._moved = (monotonic(), self._chain.tip)
                if monotonic() - self._recent[0] >= HEARTBEAT_SECONDS:
                    self.tick("heartbeat")

        self.tick("run_started")
        thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def once(self, event: str) -> None:
        if event not in self.seen:
            self.tick(event)

    def tick(self, event: str) -> None:
        with self._lock:
            tick = self.sample(event)
            self._recent = (monotonic(), self._meter.blocks)
            self.ticks.append(abridged(tick))
            self.seen.add(event)
            with suppress(BrokenPipeError):  # whoever was reading has gone; the artifact has it all
                self._emit(f"rb.port_progress {json.dumps(self.progress())}")
                self._emit(f"{TICK_SCHEMA.removesuffix('.v1')} {json.dumps(tick)}")

    def progress(self) -> Document:
        chain, meter, tip = self._chain, self._meter, self._chain.tip
        return {
            "chain": chain.network.name,
            "captured_at": timestamp(),
            "sync_status": self._status.facts["sync_status"],
            "header_height": chain.tree.best_header.height,
            "validated_height": tip.height,
            "validated_hash": to_hex(tip.hash),
            "stored_block_height": chain.view.progress().head_height,
            "chainstate_utxo_count": chain.coin_count,
            "current_blocker": self._status.facts["current_blocker"],
            "downloaded_blocks": meter.over_p2p("blocks_fetched"),
            "connected_blocks": meter.blocks,
            "native_crypto_backend": CRYPTO_BACKEND,
            "last_block_ms": milliseconds(meter.last_block_seconds),
            "timing_buckets_ms": meter.buckets(),
        }

    def sample(self, event: str) -> Document:
        """A tick, without recording it."""
        now, chain, meter = monotonic(), self._chain, self._meter
        height, target = chain.tip.height, self._lane.height or chain.tree.best_header.height
        phase, blocker = self.phase or self._phase_of_chain(), self._status.facts["current_blocker"]
        stalled = self._moved[1] is chain.tip and now - self._moved[0] >= STALL_SECONDS and height < target
        then, blocks_then = self._recent
        return {
            "schema": TICK_SCHEMA,
            "port": PORT,
            "gate": self._lane.gate,
            "run_id": self.run_id,
            "event": event,
            "phase": phase,
            "stall_class": "validation_blocker" if blocker else _STALLS.get(phase if stalled else "", "none"),
            "captured_at": timestamp(),
            "elapsed_ms": milliseconds(now - self._started),
            "monotonic_ms": milliseconds(now),
            "height": height,
            "target_height": target,
            "percent": round(min(100 * height / target, 100), 2) if target else 0,
            "utxos": chain.coin_count,
            "rate_recent_blocks_per_second": round((meter.blocks - blocks_then) / max(now - then, 1e-3), 1),
            "rate_total_blocks_per_second": round(meter.blocks / max(now - self._started, 1e-3), 1),
            "last_block_ms": milliseconds(meter.last_block_seconds),
            **self._current_block(),
            "current_blocker": blocker,
            "timing_buckets_ms": meter.buckets(),
        }

    def _phase_of_chain(self) -> str:
        chain = self._chain
        if chain.view.progress().in_flight:
            return "block_connect"
        if chain.queued_bytes:  # only a commit keeps ready blocks from idle workers
            return "commit"
        if chain.tree.best_header.work > chain.tip.work:
            return "block_fetch"
        by_status = {"headers_syncing": "header_sync", "blocks_current": "heartbeat"}
        return by_status.get(self._status.facts["sync_status"], "peer_connect")

    def _current_block(self) -> Document:
        """The block whose verdict the chain is waiting for."""
        block = self._chain.view.progress().awaited
        inputs = block.input_count if block else 0
        return {
            "current_block_hash": to_hex(block.entry.hash) if block else None,
            "current_block_height": block.entry.height if block else 0,
            "current_block_elapsed_ms": milliseconds(block.seconds) if block else 0,
            "current_block_tx_count": block.tx_count if block else 0,
            "current_block_vin_count": inputs + bool(block),
            "current_block_script_input_count": inputs,
        }
