"""Listening for HTTP beside the node, on the same trio loop, with a cap on connections."""

import logging
import resource
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

import trio

from p2p.address import Address
from p2p.errors import CannotListen
from validator.node.assembly import FullNode
from validator.node.rpc.context import Context
from validator.node.rpc.cookie import fresh_cookie
from validator.node.rpc.table import SECTIONS
from validator.node.web.access import Access
from validator.node.web.app import App
from validator.node.web.connection import HttpConnection
from validator.node.web.options import RpcOptions

MAX_CONNECTIONS = 1000
DESCRIPTOR_SHARE = 8  # clients get one descriptor in this many; storage and peers need the rest
BACKLOG = 1024
SWEEP_SECONDS = 0.5
PARTING_SECONDS = 1  # for calls in progress when the node stops

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 25\r\nConnection: close\r\n\r\n"
_BUSY += b"Work queue depth exceeded"

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(node: FullNode) -> AsyncIterator[Address]:
    """Answers for the length of the block, at the address that it gives. Raises CannotListen."""
    options = node.settings.rpc
    with ExitStack() as stack:
        listeners = _listen(options, node.chain.network.rpc_port, stack)
        secret = None
        if options.cookie_file:
            cookie_file = node.chain.store.datadir.path / options.cookie_file
            secret = stack.enter_context(fresh_cookie(cookie_file, options.cookie_mode))
        server = _Server(App(Context(node, SECTIONS), Access(options, secret)), options.idle_seconds)
        async with trio.open_nursery() as answering:
            async with trio.open_nursery() as accepting:
                accepting.start_soon(server.close_idle)
                for listener in listeners:
                    accepting.start_soon(server.accept, listener, answering)
                yield _reachable(Address(*listeners[0].getsockname()[:2]))
                accepting.cancel_scope.cancel()
            server.part()


class _Server:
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


def _listen(options: RpcOptions, usual_port: int, stack: ExitStack) -> list[socket.socket]:
    port = usual_port if options.port is None else options.port
    wanted = [Address.parse(text, port) for text in options.bind] or [Address("127.0.0.1", port)]
    try:
        listeners = [stack.enter_context(_bind(wanted[0]))]
    except CannotListen as error:
        if options.port is not None or not options.port_may_move:
            raise
        # The usual port is Core's too, and Core on the same machine is the commonest peer.
        listeners = [stack.enter_context(_bind(wanted[0]._replace(port=0)))]
        moved_to = listeners[0].getsockname()[1]
        log.warning("%s; RPC is on port %d instead, and --rpcport sets another", error, moved_to)
    first_port = listeners[0].getsockname()[1]
    for address in wanted[1:]:
        try:
            own_port = first_port if address.port == wanted[0].port else address.port
            listeners.append(stack.enter_context(_bind(address._replace(port=own_port))))
        except CannotListen as error:
            log.warning("%s", error)
    if not options.bind:
        with suppress(CannotListen):  # the machine may have no IPv6
            listeners.append(stack.enter_context(_bind(Address("::1", first_port))))
    return listeners


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0].lower()
        raise CannotListen(f"cannot listen on {address}: {reason}") from None
    listener.setblocking(False)
    return listener


def _reachable(address: Address) -> Address:
    if address.ip and address.ip.is_unspecified:
        return Address("127.0.0.1" if address.ip.version == 4 else "::1", address.port)
    return address
