"""Where a lane's blocks come from, and the true account of that for its artifact."""

from collections.abc import Callable, Sequence
from pathlib import Path

from p2p.address import Address
from p2p.limits import WINDOW_BLOCKS
from p2p.stats import Incident
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.chain.status import StatusPublisher
from validator.evidence.documents import Document
from validator.evidence.meter import LaneMeter
from validator.evidence.telemetry import Telemetry
from validator.node.node import Node, PeerSettings
from validator.node.report import Reporter, log_disk_need, publish_standing
from validator.node.standing import Standing
from validator.node.sync import Ending, sync_chain

CORE_AGENT = "/Satoshi:"


class Shortfall(Exception):
    """The run can go no further. What it reached is still worth an artifact."""


class NoPeer(Shortfall):
    pass


class Files:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def advance(self, chain: Chain, status: StatusPublisher, keep_going: Callable[[], bool]) -> None:
        status.publish(sync_status="blocks_syncing")
        result = import_blocks(chain, self._paths, keep_going)
        # A folder of Core's may hold invalid side branches, which stop nothing.
        above = [rejection for rejection in result.rejections if rejection.height == chain.tip.height + 1]
        status.publish(sync_status="blocks_idle")
        if chain.tip.height != chain.height_limit and (problems := [*above, *result.faults]):
            raise Shortfall(str(problems[0]))

    def facts(self, meter: LaneMeter) -> Document:
        return {
            "peer": "none",
            "peer_mode": "none",
            "byte_source": "block_files",
            "proof_mode": "file_import",
            "prefetch_depth": 0,
            "blocks_fetched": 0,
            "block_files": [path.resolve().name for path in self._paths],
        }


class Peers:
    """Feeds a lane over P2P, from the named peers or else from discovered ones."""

    def __init__(self, connect: Sequence[Address]) -> None:
        self.settings = PeerSettings(connect)
        self.standing: Standing | None = None  # at the end of the latest leg
        self._node: Node | None = None

    def advance(
        self,
        chain: Chain,
        status: StatusPublisher,
        keep_going: Callable[[], bool],
        meter: LaneMeter,
        telemetry: Telemetry,
        hold: float = 0.0,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        def keep_watch(node: Node) -> None:
            if node is not self._node:
                self._node = node
                meter.connections.append(node.engine.stats)
            reporter.report(node)
            watch()
            if not keep_going():
                node.stop()

        def hear(event: Incident) -> None:
            if event == "first_peer_byte":
                telemetry.once(event)

        reporter = Reporter(status)
        log_disk_need(chain)
        result = sync_chain(chain, self.settings, hold=hold, watch=keep_watch, on_event=hear)
        self.standing = result.standing
        publish_standing(status, result.standing)
        if result.problem:
            raise (NoPeer if result.outcome is Ending.NO_PEER else Shortfall)(result.problem)

    def facts(self, meter: LaneMeter) -> Document:
        connect = self.settings.connect
        agents = {agent for stats in meter.connections for agent in stats.user_agents}
        if not connect:
            mode = "public_peers"
        elif not all(map(_is_local, connect)):
            mode = "named_peers"
        elif agents and all(agent.startswith(CORE_AGENT) for agent in agents):
            mode = "local_reference"
        else:
            mode = "local_peer"
        return {
            "peer": ",".join(map(str, connect)) or "discovered",
            "peer_mode": mode,
            "peer_user_agents": sorted(agents),
            "byte_source": f"{mode}_p2p",
            "proof_mode": "p2p_sync",
            "prefetch_depth": WINDOW_BLOCKS,
            "blocks_fetched": meter.over_p2p("blocks_fetched"),
            **(self.standing.to_json() if self.standing else {}),
        }


def _is_local(address: Address) -> bool:
    """A name without a dot, such as a container's, is not one of the internet's."""
    return "." not in address.host if address.ip is None else not address.ip.is_global
