"""Dialling the peers that the operator has named."""

import logging
from dataclasses import dataclass, field

import trio

from p2p import limits
from p2p.address import Address
from p2p.errors import Disconnect, Misbehaviour, Stall, Unanswered
from p2p.part import Part
from p2p.peer import ConnectionType, Peer
from p2p.swarm import Swarm

log = logging.getLogger(__name__)

_HUNG_UP = "it hung up without a word, as a node that is full or on another network does"
_STEADY = 60.0  # a connection that lasts this long has not failed


def was_fruitful(peer: Peer, now: float) -> bool:
    """Whether a connection that has ended is worth making again at once."""
    steady = now - peer.connected_at > _STEADY and not isinstance(peer.ended, Stall)
    return bool(peer.blocks_received or steady) and not isinstance(peer.ended, Misbehaviour)


@dataclass
class NamedPeer:
    address: Address
    v2: bool = True
    label: str = ""  # as it was given to addnode; empty for -connect
    failures: int = 0  # attempts in a row that brought nothing
    last_error: Disconnect | None = None
    last_peer: Peer | None = None  # the latest connection that completed its handshake
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def unanswered(self) -> bool:
        return isinstance(self.last_error, Unanswered)


class NamedPeers(Part):
    """Keeps a connection to each, redialling with a growing wait."""

    def __init__(self, swarm: Swarm, nursery: trio.Nursery) -> None:
        self.all: dict[Address, NamedPeer] = {}
        self._swarm = swarm
        self._nursery = nursery

    def add(self, address: Address, v2: bool = True, label: str = "") -> bool:
        """False if it was there already."""
        if address in self.all:
            return False
        self.all[address] = NamedPeer(address, v2, label)
        self._nursery.start_soon(self._keep, self.all[address])
        return True

    def remove(self, address: Address) -> bool:
        """Also ends its connection. False if it was not there."""
        if named := self.all.pop(address, None):
            if peer := self._swarm.peer_at(address):
                peer.drop(Disconnect("the operator removed it"))
            named.scope.cancel()
        return named is not None

    def try_once(
        self, address: Address, connection_type: ConnectionType = ConnectionType.NAMED, v2: bool = True
    ) -> trio.Event:
        """The event is set once the dial has been answered or has failed. A peer is not dialled twice."""
        dialled = trio.Event()

        async def visit() -> None:
            try:
                await self._swarm.visit(address, connection_type, v2, dialled.set)
            except Disconnect as error:
                log.warning("cannot connect to %s: %s", address, error)
            dialled.set()

        if self._swarm.peer_at(address):
            dialled.set()
        else:
            self._nursery.start_soon(visit)
        return dialled

    def on_ready(self, peer: Peer) -> None:
        named = self.all.get(peer.address)
        if named and named.last_peer and peer.type is ConnectionType.NAMED:
            self._swarm.engine.stats.count_reconnect()

    async def _keep(self, named: NamedPeer) -> None:
        with named.scope:
            while True:
                if not self._swarm.peer_at(named.address):
                    await self._attempt(named)
                # A dial that nobody answers costs little, and the link may be back at any moment.
                longest = limits.LAST_REDIAL if named.unanswered else limits.LAST_RETRY
                await trio.sleep(min(limits.FIRST_RETRY * 2 ** min(max(named.failures - 1, 0), 16), longest))

    async def _attempt(self, named: NamedPeer) -> None:
        try:
            peer = await self._swarm.visit(named.address, ConnectionType.NAMED, named.v2)
        except Disconnect as error:
            self._failed(named, error)
            return
        assert peer.ended
        if not peer.ready:
            unheard = type(peer.ended) is Disconnect and not peer.received_by_command
            self._failed(named, Disconnect(_HUNG_UP) if unheard else peer.ended)
            return
        named.last_peer, named.last_error = peer, peer.ended
        named.failures = 0 if was_fruitful(peer, self._swarm.engine.now()) else named.failures + 1

    def _failed(self, named: NamedPeer, error: Disconnect) -> None:
        if str(error) != str(named.last_error):
            log.warning("cannot connect to %s: %s", named.address, error)
        named.failures += 1
        named.last_error = error
