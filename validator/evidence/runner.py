"""Running a lane: a leg to each known height, a census there, and an artifact at the end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from script.hashes import to_hex
from validator.chain.chain import Chain
from validator.chain.events import Connected, Event
from validator.chain.status import StatusPublisher
from validator.chain.tree import Entry
from validator.evidence.artifact import RunRecord, build_artifact
from validator.evidence.census import take_census
from validator.evidence.documents import Document
from validator.evidence.lanes import Lane
from validator.evidence.meter import LaneMeter
from validator.evidence.sources import Files, NoPeer, Peers, Shortfall
from validator.evidence.telemetry import Telemetry
from validator.evidence.ticks import abridged

HEALTH_SECONDS = 60.0


@dataclass(frozen=True)
class Plan:
    lane: Lane
    source: Files | Peers
    on_the_way: Sequence[Lane] = ()
    window: float = 0.0  # seconds at the tip, for maintenance


class LaneRun:
    """`deliver` is given each artifact: one for each lane on the way, and one for the lane, come what may."""

    def __init__(
        self,
        plan: Plan,
        chain: Chain,
        status: StatusPublisher,
        options: Document,
        deliver: Callable[[Document], None],
        emit: Callable[[str], None] = lambda line: None,
        keep_going: Callable[[], bool] = lambda: True,
    ) -> None:
        self._plan, self._lane, self._chain, self._status = plan, plan.lane, chain, status
        self._deliver, self._keep_going = deliver, keep_going
        self._record = RunRecord(chain, options)
        self._meter = LaneMeter(chain)
        self._telemetry = Telemetry(plan.lane, chain, status, self._meter, emit)
        self.lacked_peer = False

    def run(self) -> None:
        self._chain.listeners.append(self._hear)
        try:
            with self._telemetry.beating():
                self._telemetry.tick("node_started")
                self._travel()
        except Shortfall as shortfall:
            self._record.problems.append(str(shortfall))
            self.lacked_peer = isinstance(shortfall, NoPeer)
        except Exception as error:
            self._record.problems.append(f"the node failed: {error}")
            raise
        finally:
            self._chain.listeners.remove(self._hear)
            self._finish()

    def _hear(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._meter.count(event)
            self._telemetry.once("first_block_connected")

    def _travel(self) -> None:
        lane, chain = self._lane, self._chain
        if lane.from_nothing and not self._record.fresh:
            return  # the gate refuses reused state, so hours of work would be wasted
        if source := lane.resumes:
            if chain.tip.height < source.least_height:
                raise Shortfall(f"there is no state to resume: run {source.gate} with this --datadir first")
            self._record.source_state = self._census()
        for height in lane.stops():
            if height > chain.tip.height and height != lane.height:
                self._advance(height)
                if chain.tip.height != height:
                    break
                self._pass_point()
        else:
            self._advance(lane.height)
        if lane.kind == "maintenance":
            self._maintain()
        if chain.tip.height >= lane.least_height:
            self._telemetry.tick("target_reached")
        if lane.kind != "maintenance":
            self._census()

    def _advance(
        self, height: int | None, hold: float = 0.0, watch: Callable[[], None] = lambda: None
    ) -> None:
        chain, source, telemetry = self._chain, self._plan.source, self._telemetry
        chain.height_limit, telemetry.phase = height, None
        if isinstance(source, Files):
            source.advance(chain, self._status, self._keep_going)
        else:
            source.advance(chain, self._status, self._keep_going, self._meter, telemetry, hold, watch)
        self._stop_if_asked()
        telemetry.phase = "commit"
        chain.save()
        self._status.publish()

    def _stop_if_asked(self) -> None:
        if not self._keep_going():
            raise Shortfall("the run was interrupted")

    def _census(self) -> Document:
        height, points = self._chain.tip.height, self._record.points
        if not points or points[-1]["hash"] != to_hex(self._chain.tip.hash):
            self._telemetry.phase = "heartbeat"
            with self._meter.stopped():
                known = self._lane.known.get(height, {})
                points.append(
                    take_census(self._chain, "set_hash" in known, self._stop_if_asked, "muhash" in known)
                )
        return points[-1]

    def _pass_point(self) -> None:
        telemetry = self._telemetry
        arrival = telemetry.sample("target_reached")
        self._census()
        for lane in self._plan.on_the_way:
            if lane.height == self._chain.tip.height:
                ticks = [*telemetry.ticks, arrival, telemetry.sample("run_finished") | {"phase": "complete"}]
                ticks = sorted(map(abridged, ticks), key=lambda tick: tick["elapsed_ms"])
                with self._meter.stopped():
                    self._deliver(self._artifact(lane, ticks) | {"emitted_on_the_way_to": self._lane.gate})

    def _maintain(self) -> None:
        chain, meter, telemetry = self._chain, self._meter, self._telemetry
        start, started = chain.tip, monotonic()
        health = [{"event": "live_start"} | telemetry.progress()]
        noted = (start, meter.over_p2p("reconnects"), started)

        def watch() -> None:
            nonlocal noted
            now = (chain.tip, meter.over_p2p("reconnects"), monotonic())
            if now[:2] != noted[:2] or now[2] - noted[2] >= HEALTH_SECONDS:
                event = "tip_advanced" if now[0] is not noted[0] else "live_iteration"
                health.append(
                    {"event": "peer_reconnect" if now[1] > noted[1] else event} | telemetry.progress()
                )
                noted = now

        with self._window(start, started, health):
            self._advance(None, self._plan.window, watch)

    @contextmanager
    def _window(self, start: Entry, started: float, health: list[Document]) -> Iterator[None]:
        try:
            yield
        finally:
            status = self._status.current()
            self._record.maintenance = {
                "maintenance_window_seconds": round(monotonic() - started, 1),
                "start_height": start.height,
                "start_hash": to_hex(start.hash),
                "end_height": status["validated_height"],
                "end_hash": status["validated_hash"],
                "blocks_current": status["sync_status"] == "blocks_current",
                "reconnect_count": self._meter.over_p2p("reconnects"),
                "stall_count": self._meter.over_p2p("stalls"),
                "restart_recovery_count": 0,  # the window is one process's
                "health_ticks": [*health, {"event": "live_stop"} | self._telemetry.progress()],
                "final_status": status | {"chainstate_backend_path": f"{self._lane.network}/coins"},
            }

    def _finish(self) -> None:
        telemetry = self._telemetry
        telemetry.phase = "failed" if self._artifact(self._lane, [])["failures"] else "complete"
        telemetry.tick("run_finished")
        self._deliver(self._artifact(self._lane, telemetry.ticks))

    def _artifact(self, lane: Lane, ticks: list[Document]) -> Document:
        facts = self._plan.source.facts(self._meter) | {
            "run_id": self._telemetry.run_id,
            "current_blocker": self._status.current()["current_blocker"],
        }
        return build_artifact(lane, self._record, self._meter, facts, ticks)
