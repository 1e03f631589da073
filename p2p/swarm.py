"""All the connections of one engine: accepting them, opening them, and keeping its time."""

import os
from collections.abc import Awaitable, Callable, Sequence

import trio

from p2p import limits
from p2p.address import Address
from p2p.connection import Connection
from p2p.engine import Engine
from p2p.errors import CannotListen, Disconnect
from p2p.peer import ConnectionType, Peer
from p2p.transport import Transport, V1Transport
from p2p.transport_v2 import V2Transport

Dialer = Callable[[Address], Awaitable[trio.abc.Stream]]  # raises OSError
TICK = 0.25


async def dial_tcp(address: Address) -> trio.abc.Stream:
    return await trio.open_tcp_stream(address.host, address.port)


async def listen_tcp(address: Address) -> tuple[Sequence[trio.SocketListener], Address]:
    """The listeners, and the address with the port that the system chose if it was 0."""
    try:
        listeners = await trio.open_tcp_listeners(address.port, host=address.host)
    except OSError as error:
        raise CannotListen(f"cannot listen on {address}: {_explain(error)}") from None
    return listeners, Address(*listeners[0].socket.getsockname()[:2])


class Swarm:
    def __init__(
        self,
        engine: Engine,
        magic: bytes,
        dialer: Dialer = dial_tcp,
        on_activity: Callable[[], None] = lambda: None,
    ) -> None:
        self.engine = engine
        self._magic = magic
        self._dialer = dialer
        self._on_activity = on_activity

    async def keep_time(self) -> None:
        while True:
            await trio.sleep(TICK)
            self.engine.tick()
            self._on_activity()

    async def serve(self, listeners: Sequence[trio.SocketListener]) -> None:
        await trio.serve_listeners(self._accept_socket, list(listeners))

    async def accept(self, stream: trio.abc.Stream, address: Address) -> None:
        inbound = sum(peer.inbound for peer in self.engine.peers.values())
        if inbound >= limits.INBOUND_PEERS or self.engine.book.is_banned(address):
            await trio.aclose_forcefully(stream)
        else:
            await self._talk(
                stream, address, ConnectionType.INBOUND, V2Transport(self._magic, initiating=False)
            )

    async def visit(self, address: Address, kind: ConnectionType, v2: bool = True) -> Peer:
        """Dial and talk until the connection ends. Raises Disconnect if there is no answer."""
        if v2:
            transport = V2Transport(self._magic, initiating=True)
            peer = await self._talk(await self._dial(address), address, kind, transport)
            if peer.transport != "detecting":
                return peer
            # A v1 peer takes our key for a bad message and hangs up.
        return await self._talk(await self._dial(address), address, kind, V1Transport(self._magic))

    async def _accept_socket(self, stream: trio.SocketStream) -> None:
        try:
            address = Address(*stream.socket.getpeername()[:2])
        except OSError:  # already gone
            return
        await self.accept(stream, address)

    async def _dial(self, address: Address) -> trio.abc.Stream:
        try:
            with trio.fail_after(limits.DIAL_TIMEOUT):
                return await self._dialer(address)
        except trio.TooSlowError:
            raise Disconnect(f"no answer within {limits.DIAL_TIMEOUT:.0f} s") from None
        except OSError as error:
            raise Disconnect(_explain(error)) from None

    async def _talk(
        self, stream: trio.abc.Stream, address: Address, kind: ConnectionType, transport: Transport
    ) -> Peer:
        peer = self.engine.connect(address, kind)
        await Connection(self.engine, peer, stream, transport, self._on_activity).run()
        return peer


def _explain(error: BaseException) -> str:
    """trio wraps the error of each address that it tried."""
    while cause := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__:
        error = cause
    if isinstance(error, OSError) and error.errno:
        return (os.strerror(error.errno) if error.errno > 0 else str(error.strerror)).lower()
    return str(error)
