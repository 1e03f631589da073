"""Whom to dial: the peers that the operator named, or else eight found through seeds and gossip."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import trio

from p2p import limits
from p2p.address import Address
from p2p.errors import Disconnect, Misbehaviour, Stall
from p2p.messages import FULL_NODE, Gossip, Service
from p2p.part import Part
from p2p.peer import ConnectionType, Peer
from p2p.swarm import Swarm

log = logging.getLogger(__name__)

Resolver = Callable[[str], Awaitable[list[str]]]  # raises OSError
_DISCOVERY_STEP = 0.5
_SEED_TIMEOUT = 10.0
_BOOK_HEAD_START = 10.0  # as in Core, stored addresses get a chance before the seeds learn of us
_HUNG_UP = "it hung up without a word, as a node that is full or on another network does"
_STEADY = 60.0  # a connection that lasts this long has not failed


async def resolve_dns(name: str) -> list[str]:
    answers = await trio.socket.getaddrinfo(name, None, type=trio.socket.SOCK_STREAM)
    return [str(answer[4][0]) for answer in answers]


@dataclass
class NamedPeer:
    address: Address
    failures: int = 0  # attempts in a row that brought nothing
    last_error: Disconnect | None = None
    last_peer: Peer | None = None  # the latest connection that completed its handshake
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)


class NamedPeers(Part):
    """Keeps a connection to each, redialling with a growing wait."""

    def __init__(self, swarm: Swarm, nursery: trio.Nursery) -> None:
        self.all: dict[Address, NamedPeer] = {}
        self._swarm = swarm
        self._nursery = nursery
        swarm.engine.add(self)

    def add(self, address: Address) -> bool:
        """False if it was there already."""
        if address in self.all:
            return False
        self.all[address] = NamedPeer(address)
        self._nursery.start_soon(self._keep, self.all[address])
        return True

    def remove(self, address: Address) -> bool:
        """Also ends its connection. False if it was not there."""
        if named := self.all.pop(address, None):
            named.scope.cancel()
        return named is not None

    def try_once(self, address: Address) -> None:
        self._nursery.start_soon(self._attempt, NamedPeer(address))

    def on_ready(self, peer: Peer) -> None:
        named = self.all.get(peer.address)
        if named and named.last_peer and peer.type is ConnectionType.NAMED:
            self._swarm.engine.stats.count_reconnect()

    async def _keep(self, named: NamedPeer) -> None:
        with named.scope:
            while True:
                await self._attempt(named)
                doublings = min(max(named.failures - 1, 0), 16)
                await trio.sleep(min(limits.FIRST_RETRY * 2**doublings, limits.LAST_RETRY))

    async def _attempt(self, named: NamedPeer) -> None:
        try:
            peer = await self._swarm.visit(named.address, ConnectionType.NAMED)
        except Disconnect as error:
            self._failed(named, error)
            return
        assert peer.ended
        if not peer.ready:
            unheard = type(peer.ended) is Disconnect and not peer.bytes_received
            self._failed(named, Disconnect(_HUNG_UP) if unheard else peer.ended)
            return
        named.last_peer, named.last_error = peer, peer.ended
        steady = self._swarm.engine.now() - peer.connected_at > _STEADY and not isinstance(peer.ended, Stall)
        fruitful = (peer.blocks_received or steady) and not isinstance(peer.ended, Misbehaviour)
        named.failures = 0 if fruitful else named.failures + 1

    def _failed(self, named: NamedPeer, error: Disconnect) -> None:
        if str(error) != str(named.last_error):
            log.warning("cannot connect to %s: %s", named.address, error)
        named.failures += 1
        named.last_error = error


class Discovery:
    """Keeps the outbound slots filled, each from a different network group."""

    def __init__(self, swarm: Swarm, seeds: Sequence[str], port: int, resolver: Resolver) -> None:
        self.exhausted = False  # the seeds were asked, and there is nobody left to dial for now
        self._swarm = swarm
        self._engine = swarm.engine
        self._book = swarm.engine.book
        self._seeds = seeds
        self._port = port
        self._resolver = resolver
        self._slots: set[Address] = set()
        self._seeded = False

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._seed)
                nursery.start_soon(self._rotate)
                while True:
                    self._fill(nursery)
                    await trio.sleep(_DISCOVERY_STEP)
        finally:
            self._book.save()

    def _outbound(self) -> list[Peer]:
        return [
            peer
            for peer in self._engine.peers.values()
            if peer.type is ConnectionType.FULL_RELAY and peer.ready
        ]

    def _fill(self, nursery: trio.Nursery) -> None:
        while len(self._slots) < limits.OUTBOUND_PEERS:
            if (choice := self._book.choose({address.group for address in self._slots})) is None:
                break
            self._slots.add(choice.address)
            nursery.start_soon(self._visit, choice)
        self.exhausted = self._seeded and not self._slots

    async def _visit(self, choice: Gossip) -> None:
        reached = False
        with contextlib.suppress(Disconnect):
            v2 = bool(choice.services & Service.P2P_V2)
            reached = (await self._swarm.visit(choice.address, ConnectionType.FULL_RELAY, v2)).ready
        if not reached:
            self._book.failed(choice.address)
        self._slots.remove(choice.address)

    async def _seed(self) -> None:
        if len(self._book):
            await trio.sleep(_BOOK_HEAD_START)
        while True:
            if len(self._outbound()) < 2:
                for seed in self._seeds:
                    await self._ask_seed(seed)
            self._seeded = True
            await trio.sleep(limits.SEED_INTERVAL)

    async def _ask_seed(self, seed: str) -> None:
        try:
            with trio.fail_after(_SEED_TIMEOUT):
                hosts = await self._resolver(f"x{FULL_NODE:x}.{seed}")  # the prefix filters by service
        except (OSError, trio.TooSlowError) as error:
            log.warning("DNS seed %s gave no addresses: %s", seed, str(error) or "no answer")
            return
        services = int(FULL_NODE | Service.P2P_V2)  # a guess, corrected by the handshake
        self._book.add((Gossip(Address(host, self._port), services, 0) for host in hosts), seed)

    async def _rotate(self) -> None:
        """Give up the least useful peer now and then, so that a bad set of eight does not last."""
        while True:
            await trio.sleep(limits.ROTATION_INTERVAL)
            self._book.save()
            peers = self._outbound()
            if len(peers) >= limits.OUTBOUND_PEERS:
                min(peers, key=lambda peer: peer.useful_at).drop(Disconnect("rotated out for a new peer"))
