"""Running hypercorn beside the node, on the same trio loop."""

import logging
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve

from p2p.address import Address
from p2p.errors import CannotListen
from p2p.swarm import listen_tcp
from validator.node.assembly import FullNode
from validator.node.rpc.context import Context
from validator.node.rpc.cookie import fresh_cookie
from validator.node.rpc.table import SECTIONS
from validator.node.web.app import App

IDLE_SECONDS = 30  # Core's -rpcservertimeout
PARTING_SECONDS = 1  # for calls in progress when the node stops
# After each system call, the loop waits this long for a thread that is busy with a slow call. Python's
# 5 ms would add some 20 ms to every other call.
SWITCH_SECONDS = 0.00005

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(node: FullNode) -> AsyncIterator[Address]:
    """Answers for the length of the block, at the address that it gives. Raises CannotListen."""
    host, port = (*node.settings.rpc.bind, "127.0.0.1")[0], node.settings.rpc.port
    listeners, address = await _listen(host, port, node.chain.network.rpc_port)
    closing = trio.Event()
    sys.setswitchinterval(SWITCH_SECONDS)
    with fresh_cookie(node.chain.store.datadir.path) as authorization:
        app = cast(Any, App(Context(node, SECTIONS), authorization))
        async with trio.open_nursery() as nursery:
            await nursery.start(partial(serve, app, _config(listeners), shutdown_trigger=closing.wait))
            yield _reachable(address)
            closing.set()


async def _listen(host: str, port: int | None, usual_port: int) -> tuple[list[int], Address]:
    try:
        listeners, address = await listen_tcp(Address(host, usual_port if port is None else port))
    except CannotListen as error:
        if port is not None:
            raise
        # The usual port is Core's too, and Core on the same machine is the commonest peer.
        listeners, address = await listen_tcp(Address(host, 0))
        log.warning("%s; RPC is on port %d instead, and --rpcport sets another", error, address.port)
    for listener in listeners:
        if hasattr(
            socket, "TCP_USER_TIMEOUT"
        ):  # hypercorn would wait for ever on a caller that reads nothing
            listener.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, IDLE_SECONDS * 1000)
    return [listener.socket.detach() for listener in listeners], address


def _reachable(address: Address) -> Address:
    if address.ip and address.ip.is_unspecified:
        return Address("127.0.0.1" if address.ip.version == 4 else "::1", address.port)
    return address


def _config(descriptors: list[int]) -> Config:
    config = Config()
    config.bind = [f"fd://{descriptor}" for descriptor in descriptors]
    config.errorlog = logging.getLogger("hypercorn")
    config.errorlog.setLevel(logging.WARNING)
    config.include_date_header = config.include_server_header = False
    config.keep_alive_timeout, config.graceful_timeout = IDLE_SECONDS, PARTING_SECONDS
    config.keep_alive_max_requests = sys.maxsize
    # With a full queue, hypercorn never closes a connection whose request was refused. The app takes each
    # piece as it comes, so the queue stays short.
    config.max_app_queue_size = sys.maxsize
    return config
