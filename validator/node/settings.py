"""Everything that a running node can be told. `t4node run` and `t4noded` fill the same object.

Each feature defines its own options, with Core's defaults, and is given only those.
"""

from dataclasses import dataclass, field
from pathlib import Path

from validator.consensus.networks import Network
from validator.mining.options import MiningOptions
from validator.node.node import PeerSettings
from validator.node.web.options import RpcOptions
from validator.policy.options import PoolOptions


@dataclass(frozen=True)
class NodeSettings:
    network: Network
    datadir: Path  # the node's own folder is inside it, under the network's name
    workers: int | None = None  # None fits them to the machine, as it does the cache
    dbcache: int | None = None  # MiB
    log_file: Path | None = None
    mock_time: int = 0
    max_tip_age: int = 24 * 3600  # with an older tip, the node is in its initial block download

    peers: PeerSettings = field(default_factory=PeerSettings)
    pool: PoolOptions = field(default_factory=PoolOptions)
    mining: MiningOptions = field(default_factory=MiningOptions)
    rpc: RpcOptions = field(default_factory=RpcOptions)

    @property
    def folder(self) -> Path:
        return self.datadir / self.network.name
