"""Everything that a running node can be told. `t4node run` and `t4noded` fill the same object.

Each feature defines its own options, with Core's defaults, and is given only those.
"""

from dataclasses import dataclass, field
from pathlib import Path

from p2p.options import PeerOptions
from validator.chain.defaults import MOST_CACHE
from validator.consensus.networks import Network
from validator.indexes.options import IndexOptions
from validator.mining.options import MiningOptions
from validator.node.web.options import RpcOptions
from validator.policy.options import PoolOptions


@dataclass(frozen=True)
class NodeSettings:
    """The node's own settings, and then the options of each feature."""

    network: Network
    datadir: Path  # the node's own folder is inside it, under the network's name
    workers: int = 0
    dbcache: int = MOST_CACHE  # MiB
    log_file: Path | None = None
    mock_time: int = 0
    rebuild: bool = False  # first make the coins and the index afresh from the stored blocks
    block_files: tuple[Path, ...] = ()  # imported at the start
    stop_height: int = 0  # 0 is none

    block_command: str = ""
    alert_command: str = ""
    startup_command: str = ""
    shutdown_commands: tuple[str, ...] = ()

    peers: PeerOptions = field(default_factory=PeerOptions)
    pool: PoolOptions = field(default_factory=PoolOptions)
    mining: MiningOptions = field(default_factory=MiningOptions)
    indexes: IndexOptions = field(default_factory=IndexOptions)
    rpc: RpcOptions = field(default_factory=RpcOptions)

    @property
    def folder(self) -> Path:
        return self.datadir / self.network.name
