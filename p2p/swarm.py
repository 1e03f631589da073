"""All the connections of one engine: accepting them, opening them, and keeping its time."""

import functools
import hashlib
import logging
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Sequence

import trio

from p2p import limits
from p2p.address import Address
from p2p.budget import BufferBudget, TimeBudget, connections_within_descriptors
from p2p.connection import Connection
from p2p.engine import Engine
from p2p.errors import CannotListen, Disconnect, Unanswered
from p2p.eviction import inbound_to_evict
from p2p.peer import ConnectionType, Peer
from p2p.permissions import Binding, Permission
from p2p.transport import Transport, V1Transport

log = logging.getLogger(__name__)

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
    """Admits callers and dials whom it is told to, within the slots that each type of connection has."""

    def __init__(
        self,
        engine: Engine,
        magic: bytes,
        dialer: Dialer = dial_tcp,
        on_activity: Callable[[], None] = lambda: None,
    ) -> None:
        self.engine = engine
        self.active = engine.options.network_active
        total = connections_within_descriptors(engine.options.max_connections)
        full_relay = min(limits.OUTBOUND_PEERS, total)
        block_relay = min(limits.BLOCK_RELAY_PEERS, total - full_relay)
        self.outbound_slots = min(total, full_relay + block_relay + 1)  # one is for a feeler or an extra peer
        self.slots = {
            ConnectionType.FULL_RELAY: full_relay,
            ConnectionType.BLOCK_RELAY: block_relay,
            ConnectionType.INBOUND: total - self.outbound_slots,
        }
        self._magic = magic
        self._dialer = dialer
        self._on_activity = on_activity
        self._budgets = BufferBudget(), TimeBudget()
        self._salt = secrets.token_bytes(16)

    def connected(self, *types: ConnectionType) -> list[Peer]:
        """The open connections, ready or not, of these types or of any."""
        peers = self.engine.peers.values()
        return [peer for peer in peers if not peer.ended and (not types or peer.type in types)]

    def peer_at(self, address: Address) -> Peer | None:
        return next((peer for peer in self.connected() if peer.address == address), None)

    def has_room_for(self, connection_type: ConnectionType) -> bool:
        """For an outbound connection to a peer that the operator has not named."""
        automatic = len(self.connected()) - len(self.connected(ConnectionType.NAMED, ConnectionType.INBOUND))
        of_type = len(self.connected(connection_type))
        return automatic < self.outbound_slots and of_type < self.slots.get(
            connection_type, self.outbound_slots
        )

    def set_active(self, active: bool) -> None:
        self.active = active
        for peer in [] if active else self.connected():
            peer.drop(Disconnect("networking was switched off"))

    def _v2(self, initiating: bool, padded: bool = False) -> Transport:
        from p2p.transport_v2 import V2Transport  # loads cryptography, which a node without peers never needs

        return V2Transport(self._magic, initiating, padded=padded)

    async def keep_time(self) -> None:
        while True:
            await trio.sleep(TICK)
            self.engine.tick()
            self._on_activity()

    # Inbound

    async def serve(self, listeners: Sequence[trio.SocketListener], binding: Binding | None = None) -> None:
        await trio.serve_listeners(functools.partial(self._accept_socket, binding), list(listeners))

    async def accept(self, stream: trio.abc.Stream, address: Address, binding: Binding | None = None) -> None:
        """Talk to a caller until the connection ends, if it is let in."""
        options, onion = self.engine.options, bool(binding and binding.onion)
        bound = binding.permissions if binding else Permission.NONE
        permissions = options.permissions(None if onion else address, True, bound)
        if refusal := self._refusal(address, Permission.NOBAN in permissions):
            log.debug("refused a connection from %s: %s", address, refusal)
            await trio.aclose_forcefully(stream)
            return
        peer = self.engine.connect(address, ConnectionType.INBOUND, permissions)
        peer.via_onion = onion
        v2 = options.v2_transport
        await self._talk(peer, stream, self._v2(False) if v2 else V1Transport(self._magic))

    async def _accept_socket(self, binding: Binding | None, stream: trio.SocketStream) -> None:
        if ends := _ends(stream):
            await self.accept(stream, ends[1], binding)

    def _refusal(self, address: Address, trusted: bool) -> str | None:
        """Why the caller is not let in. If it is, room has been made."""
        bans, inbound = self.engine.bans, self.connected(ConnectionType.INBOUND)
        free = self.slots[ConnectionType.INBOUND] - len(inbound)
        if not self.active:
            return "networking is switched off"
        if not trusted and bans.is_banned(address):
            return "it is banned"
        if not trusted and free <= 1 and bans.is_discouraged(address):
            return "it has misbehaved, and we are nearly full"
        if free <= 0:
            evicted = inbound_to_evict(inbound, self._rank, lambda peer: bans.is_discouraged(peer.address))
            if evicted is None:
                return "we are full"
            evicted.drop(Disconnect("evicted to make room for a new inbound peer"))
        return None

    def _rank(self, group: str) -> bytes:
        return hashlib.blake2b(group.encode(), key=self._salt, digest_size=8).digest()

    # Outbound

    async def visit(
        self,
        address: Address,
        connection_type: ConnectionType,
        v2: bool = True,
        on_dialled: Callable[[], None] = lambda: None,
        from_book: bool = False,
    ) -> Peer:
        """Dial and talk until the connection ends. Raises Disconnect if there is no answer.

        As in Core, a ban that cuts the v2 handshake short stops the second try only for an address that is
        `from_book`. Any other was given by the operator, and is dialled whether it is banned or not.
        """
        if v2 and self.engine.options.v2_transport:
            # Only the operator can name a peer of the wrong network, and should hear of it at once.
            transport = self._v2(True, padded=connection_type is ConnectionType.NAMED)
            peer = await self._call(address, connection_type, transport, on_dialled)
            if peer.bytes_received or (from_book and self.engine.bans.shuns(address)):
                return peer
            # A v1 peer takes our key for a bad message and hangs up.
        return await self._call(address, connection_type, V1Transport(self._magic), on_dialled)

    async def _call(
        self,
        address: Address,
        connection_type: ConnectionType,
        transport: Transport,
        on_dialled: Callable[[], None],
    ) -> Peer:
        stream, permissions = await self._dial(address), Permission.NONE
        if connection_type is ConnectionType.NAMED:
            ends = _ends(stream) if address.ip is None else None
            permissions = self.engine.options.permissions(
                ends[1] if ends else address, False, Permission.NONE
            )
        peer = self.engine.connect(address, connection_type, permissions)
        if not self.active:
            peer.drop(Disconnect("networking was switched off"))
        on_dialled()
        await self._talk(peer, stream, transport)
        return peer

    async def _dial(self, address: Address) -> trio.abc.Stream:
        if not self.active:
            raise Disconnect("networking is switched off")
        if address.is_overlay:  # or the name would leak to the DNS
            raise Disconnect("Tor and I2P peers are out of this node's reach")
        timeout = self.engine.options.dial_timeout
        try:
            with trio.fail_after(timeout):
                return await self._dialer(address)
        except trio.TooSlowError:
            raise Unanswered(f"no answer within {timeout:g} s") from None
        except OSError as error:
            refused = isinstance(_first_cause(error), ConnectionError | socket.gaierror)
            raise (Disconnect if refused else Unanswered)(_explain(error)) from None

    async def _talk(self, peer: Peer, stream: trio.abc.Stream, transport: Transport) -> None:
        if ends := _ends(stream):
            peer.local_address = ends[0]
        connection = Connection(self.engine, peer, stream, transport, *self._budgets, self._on_activity)
        peer.wake()
        await connection.run()


def _ends(stream: trio.abc.Stream) -> tuple[Address, Address] | None:
    """Ours and theirs. None if the stream is no socket, or has closed already."""
    if not isinstance(stream, trio.SocketStream):
        return None
    try:
        return Address(*stream.socket.getsockname()[:2]), Address(*stream.socket.getpeername()[:2])
    except OSError:
        return None


def _first_cause(error: BaseException) -> BaseException:
    """trio wraps the error of each address that it tried."""
    while cause := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__:
        error = cause
    return error


def _explain(error: BaseException) -> str:
    error = _first_cause(error)
    if isinstance(error, OSError) and error.errno:
        return (os.strerror(error.errno) if error.errno > 0 else str(error.strerror)).lower()
    return str(error)
