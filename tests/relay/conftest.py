"""A full node with mature coins, and peers that do only what a test tells them to."""

from contextlib import asynccontextmanager

import pytest
import trio

from p2p import messages
from p2p.messages import Message, Version
from p2p.options import PeerOptions
from p2p.permissions import Grant
from tests.mempool.conftest import Desk
from tests.mempool.traffic import MINER, START_TIME
from tests.support.peers import Net
from tests.support.pool import Local
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.settings import NodeSettings


class Stage(Desk):
    def __init__(self, local, net):
        super().__init__(local)
        self._net = net

    async def peer(self, wtxid_relay=True, relay=True):
        """An inbound peer that has shaken hands. What the node sent in the course of that is `greeting`."""
        peer = await self._net.caller(self.node, greet=False)
        await peer.send(messages.version(Version(70016, 9, 0, id(peer), "/puppet/", 0, relay)))
        await peer.expect("verack")
        await peer.send(*[Message("wtxidrelay")] * wtxid_relay, Message("verack"))
        peer.greeting = await peer.drain()
        return peer

    def wait(self, seconds):
        self.node.clock.mock_time += seconds
        self.node.engine.tick()


@pytest.fixture
def stage(tmp_path):
    """Opens a node. `permissions` are given to every peer, and `options` are fields of PeerOptions."""

    @asynccontextmanager
    async def opened(permissions=None, blocks=120, **options):
        grants = (Grant.parse(f"{permissions}@11.0.0.0/8"),) if permissions else ()
        usual = {"automatic": False, "serve": True, "relay_transactions": True, "whitelist": grants}
        settings = NodeSettings(REGTEST, tmp_path, mock_time=START_TIME, peers=PeerOptions(**usual | options))
        with Chain(tmp_path, REGTEST) as chain, trio.fail_after(120):
            async with open_full_node(chain, settings) as node:
                local = Local(node)
                await local.ask("generatetodescriptor", blocks, MINER)
                yield Stage(local, Net(node.nursery, tmp_path))

    return opened
