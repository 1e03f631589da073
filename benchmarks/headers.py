"""Fetches and stores headers but no blocks: python -m benchmarks.headers HOST:PORT HEIGHT DATADIR"""

import gc
import sys
from pathlib import Path

import trio

from p2p.address import Address
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.cli.collector import SYNCING
from validator.consensus.networks import REGTEST
from validator.node.node import PeerSettings, open_node


class HeadersOnly(Chain):
    def wants(self, entry: Entry) -> bool:
        return False


async def fetch_headers(peer: str, height: int, datadir: Path) -> None:
    with HeadersOnly(datadir, REGTEST) as chain:
        async with open_node(chain, PeerSettings([Address.parse(peer, REGTEST.port)])) as node:
            await node.until(lambda: chain.tree.best_header.height >= height)


if __name__ == "__main__":
    gc.set_threshold(*SYNCING)
    trio.run(fetch_headers, sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
