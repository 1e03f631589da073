"""Answering HTTP beside the node, on the same trio loop, with a cap on connections."""

import logging
import resource
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

import trio

from p2p.address import Address
from validator.node.assembly import FullNode
from validator.node.rpc.context import Context
from validator.node.rpc.table import SECTIONS
from validator.node.web.access import Access
from validator.node.web.app import App
from validator.node.web.connection import HttpConnection
from validator.node.web.port import Port, open_port

MAX_CONNECTIONS = 1000
DESCRIPTOR_SHARE = 8  # clients get one descriptor in this many; storage and peers need the rest
SWEEP_SECONDS = 0.5
PARTING_SECONDS = 1  # for calls in progress when the node stops

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 25\r\nConnection: close\r\n\r\n"
_BUSY += b"Work queue depth exceeded"

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(node: FullNode, port: Port | None = None) -> AsyncIterator[Address]:
    """Answers for the length of the block, at the address that it gives.

    Unless it is given an open `port`, it opens one, and may raise CannotListen.
    """
    options, folder = node.settings.rpc, node.chain.store.datadir.path
    with nullcontext(port) if port else open_port(options, node.chain.network.rpc_port, folder) as opened:
        app = App(Context(node, SECTIONS), Access(options, opened.cookie_secret))
        server = _Server(app, options.idle_seconds)
        async with trio.open_nursery() as answering:
            async with trio.open_nursery() as accepting:
                accepting.start_soon(server.close_idle)
                for listener in opened.listeners:
                    accepting.start_soon(server.accept, listener, answering)
                yield opened.address
                accepting.cancel_scope.cancel()
            for listener in opened.listeners:
                listener.close()  # a caller is now refused, and does not wait while the state is saved
            server.part()


class _Server:
    """The open connections: it caps their number, and closes those that have gone silent."""

    def __init__(self, app: App, idle_seconds: float) -> None:
        self._app, self._idle_seconds = app, idle_seconds
        self._connections: set[HttpConnection] = set()
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        unlimited = descriptors == resource.RLIM_INFINITY
        self._cap = MAX_CONNECTIONS if unlimited else min(descriptors // DESCRIPTOR_SHARE, MAX_CONNECTIONS)

    async def accept(self, listener: socket.socket, nursery: trio.Nursery) -> None:
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                link, client = listener.accept()
            except (BlockingIOError, ConnectionError):
                continue
            except OSError as error:
                log.warning("cannot accept an RPC connection: %s", error)
                await trio.sleep(SWEEP_SECONDS)
                continue
            if len(self._connections) < self._cap or self._make_room():
                connection = HttpConnection(link, Address(*client[:2]), self._app)
                self._connections.add(connection)
                nursery.start_soon(self._serve, connection)
            else:
                with link, suppress(OSError):
                    link.send(_BUSY, socket.MSG_DONTWAIT)

    async def close_idle(self) -> None:
        while True:
            await trio.sleep(SWEEP_SECONDS)
            oldest = trio.current_time() - self._idle_seconds
            for connection in self._connections:
                if connection.waiting_since is not None and connection.waiting_since < oldest:
                    connection.scope.cancel()

    def part(self) -> None:
        for connection in self._connections:
            connection.is_last_request = True
            connection.scope.deadline = trio.current_time() + PARTING_SECONDS * connection.is_answering

    async def _serve(self, connection: HttpConnection) -> None:
        try:
            await connection.serve()
        finally:
            self._connections.discard(connection)

    def _make_room(self) -> bool:
        """Closes a connection that never gave a password, or failing that the one that is idle longest."""
        spare = [each for each in self._connections if not (each.is_known and each.is_answering)]
        if not spare:
            return False
        now = trio.current_time()
        leaving = min(spare, key=lambda each: (each.is_known, each.waiting_since or now))
        leaving.scope.cancel()
        self._connections.remove(leaving)
        return True
