"""A full node in this process, whose calls are answered without HTTP."""

import json
from contextlib import asynccontextmanager

import trio

from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.rpc.context import Context
from validator.node.rpc.protocol import answer
from validator.node.rpc.table import SECTIONS
from validator.node.settings import NodeSettings
from validator.policy.options import PoolOptions


def request(method, params):
    return json.dumps({"method": method, "params": params}).encode()


def reply_of(body):
    """The result, with amounts as they were written, or else `{"code", "message"}`."""
    reply = json.loads(body, parse_float=str)
    return reply["error"] or reply["result"]


class Local:
    def __init__(self, node):
        self.node, self.pool, self.view = node, node.pool, node.chain.view
        self._context = Context(node, SECTIONS)

    async def ask(self, method, *params):
        return reply_of((await answer(request(method, params), self._context, trio.sleep_forever)).body)


@asynccontextmanager
async def local_node(folder, time=0, workers=0, **options):
    """It has no peers. `options` are the pool's."""
    settings = NodeSettings(REGTEST, folder, mock_time=time, pool=PoolOptions(**options))
    with Chain(folder, REGTEST, workers) as chain:
        async with open_full_node(chain, settings) as node:
            yield Local(node)
