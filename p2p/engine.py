"""The hub of the protocol: it keeps the peers, and hands each event to the parts. It does no I/O."""

import itertools
import logging
from typing import TypeVar

from p2p import limits, messages
from p2p.address import Address
from p2p.bans import BanList
from p2p.book import AddressBook
from p2p.clock import Now, ProtocolClock, WallClock
from p2p.errors import Disconnect, Malformed, Misbehaviour, Stall
from p2p.handshake import Handshake
from p2p.inventory import InventoryRouter
from p2p.liveness import Liveness
from p2p.messages import Message, Service
from p2p.options import PeerOptions
from p2p.part import Handler, Part
from p2p.peer import CHATTER_HOLD, Allowance, ConnectionType, Peer
from p2p.permissions import Permission
from p2p.stats import Stats
from p2p.view import ServedChain

log = logging.getLogger(__name__)

END_OF_INPUT = Message("\0")  # no peer can send this, and holds keep it back like any other

P = TypeVar("P", bound=Part)


class Engine:
    """By itself it shakes hands and answers pings. Everything else comes from the parts that are added."""

    def __init__(
        self,
        chain: ServedChain,
        book: AddressBook,
        options: PeerOptions,
        clock: WallClock,
        steady: Now,
        bans: BanList | None = None,
    ) -> None:
        self.peers: dict[int, Peer] = {}
        self.book = book
        self.bans = bans or BanList(clock=clock)
        self.options = options
        self.stats = Stats()
        self.clock = clock
        self._time = ProtocolClock(clock, steady)
        self.now, self.listened = self._time.now, self._time.listened
        self._ids = itertools.count()
        self._parts: list[Part] = []
        self._handlers: dict[str, list[Handler]] = {}
        self._early_handlers: dict[str, list[Handler]] = {}
        self._waiting: set[Peer] = set()
        self._flooders: set[Peer] = set()
        self._inbound_lines = Allowance(*limits.INBOUND_LOG_LINES)
        self._inventory = InventoryRouter()
        self.add(self._inventory)
        self.handshake = self.add(Handshake(chain, clock, options, lambda: self.services))
        self.liveness = self.add(Liveness(self.peers, self.now, options.peer_timeout))

    def add(self, part: P) -> P:
        """Call before the first peer connects."""
        routes = part.routes()
        self._parts.append(part)
        self._inventory.include(routes)
        for command, handler in routes.messages.items():
            self._handlers.setdefault(command, []).append(handler)
        for command, handler in routes.before_verack.items():
            self._early_handlers.setdefault(command, []).append(handler)
        return part

    @property
    def services(self) -> int:
        services = int(Service.WITNESS | (Service.P2P_V2 if self.options.v2_transport else 0))
        for part in self._parts:
            services |= part.services
        return services

    def describe(self, peer: Peer) -> dict[str, object]:
        """The parts' fields of `getpeerinfo`."""
        parts = self._parts if peer.ready else []
        return {name: value for part in parts for name, value in part.describe(peer).items()}

    # Connections

    def connect(
        self, address: Address, connection_type: ConnectionType, permissions: Permission = Permission.NONE
    ) -> Peer:
        now = self.now()
        peer = Peer(next(self._ids), address, connection_type, permissions, now, self.clock())
        peer.received_at = peer.sent_at = peer.useful_at = now
        named = connection_type is ConnectionType.NAMED and self.options.keep_named
        peer.is_excused = named or Permission.NOBAN in permissions
        self.peers[peer.id] = peer
        if not peer.inbound:
            self.handshake.greet(peer)
        return peer

    def disconnect(self, peer: Peer) -> None:
        """Call once the connection has closed."""
        del self.peers[peer.id]
        self._waiting.discard(peer)
        self._flooders.discard(peer)
        for part in self._parts:
            part.on_gone(peer)
        peer.release()
        # Many peers may stand behind one local address.
        if (
            peer.punished
            and peer.type is not ConnectionType.NAMED
            and peer.address.ip
            and not peer.address.is_local
        ):
            self._discourage(peer.address)
        if isinstance(peer.ended, Stall) and peer.ready:
            self.stats.count_stall()
        log.log(self._log_level(peer), "%s disconnected: %s", peer, peer.ended)
        self.advance()

    def _log_level(self, peer: Peer) -> int:
        """Strangers must not be able to fill the disk by coming and going."""
        if peer.offered_services is None or peer.type is ConnectionType.FEELER:
            return logging.DEBUG
        if peer.inbound:
            if self._inbound_lines.balance(self.listened()) < 1:
                return logging.DEBUG
            self._inbound_lines.spend(1, self.listened())
        return logging.INFO

    def _discourage(self, address: Address) -> None:
        self.bans.discourage(address)
        for other in self.peers.values():
            if other.address.ip == address.ip and other.type is not ConnectionType.NAMED:
                other.punish(Misbehaviour("another connection from its address misbehaved"))

    # Messages

    def receive(self, peer: Peer, message: Message) -> bool:
        """False if the message is held: it is then `peer.waiting`, and the peer is woken to try again."""
        command, payload = message
        if peer.is_held(command):
            peer.waiting = message
            self._waiting.add(peer)
            return False
        peer.waiting, peer.surcharge = None, 0
        try:
            if self._route(peer, command, payload) and not peer.surcharge:
                return True
        except Malformed as error:
            log.debug("%s: ignoring %s", peer, error)
        except Disconnect as reason:
            self._end(peer, reason)
        if Permission.NOBAN not in peer.permissions:
            self._charge(peer, 1 + len(payload) // limits.CHATTER_BYTES + peer.surcharge)
        return True

    def _charge(self, peer: Peer, cost: int) -> None:
        """A peer that has used up a tenth of its burst pays for all such peers, so they share a rate."""
        now, chatter = self.listened(), peer.chatter
        if chatter.balance(now) < 0.9 * limits.CHATTER[0]:
            self._flooders.add(peer)
            cost *= len(self._flooders)
        else:
            self._flooders.discard(peer)
        chatter.spend(cost, now)
        if chatter.balance(now) < 0:
            peer.hold(
                CHATTER_HOLD, lambda: chatter.balance(self.listened()) >= 0, letting=[END_OF_INPUT.command]
            )

    def next_outgoing(self, peer: Peer) -> Message | None:
        try:
            return peer.next_queued()
        except Disconnect as reason:  # from a supplier
            self._end(peer, reason)
            return None

    def _route(self, peer: Peer, command: str, payload: bytes) -> bool:
        """Returns whether the message was wanted. One that no part takes is ignored, at any stage."""
        if peer.ready:
            if command == "ping":  # peers use the pong as proof that we have acted on all before it
                self.turn(peer)
            handlers = self._handlers
        elif peer.version is None:
            return command == "version" and self._on_version(peer, payload)
        elif command == "verack":
            return self._on_verack(peer, peer.version)
        else:
            handlers = self._early_handlers
        wanted = False
        for handler in handlers.get(command, ()):
            wanted |= bool(handler(peer, payload))
        return wanted

    def _on_version(self, peer: Peer, payload: bytes) -> bool:
        self.handshake.accept(peer, messages.parse_version(payload))
        for part in self._parts:
            part.on_version(peer)
        self.handshake.acknowledge(peer)
        if peer.type is ConnectionType.FEELER:
            raise Disconnect("the feeler has its answer")
        return True

    def _on_verack(self, peer: Peer, version: messages.Version) -> bool:
        peer.ready = True
        self.stats.note_user_agent(version.user_agent)
        log.log(
            self._log_level(peer),
            "%s connected over %s: %s at height %d",
            peer,
            peer.transport,
            version.user_agent,
            version.height,
        )
        for part in self._parts:
            part.on_ready(peer)
        self.turn(peer)
        return True

    def _end(self, peer: Peer, reason: Disconnect) -> None:
        if isinstance(reason, Misbehaviour):
            peer.punish(reason)
        else:
            peer.drop(reason)

    # Turns

    def advance(self) -> None:
        """Call when something outside has changed: the chain has moved, or a held peer's work is done."""
        for part in self._parts:
            part.advance()
        for peer in list(self._waiting):
            if peer.waiting is None or not peer.is_held(peer.waiting.command):
                self._waiting.remove(peer)
                peer.wake()

    def turn(self, peer: Peer) -> None:
        """Call after a run of the peer's messages."""
        self.advance()
        self._give_turn(peer)

    def tick(self) -> None:
        """Call a few times a second, and when the mock time has moved."""
        self._time.tick()
        for part in self._parts:
            part.tick()
        self.advance()
        for peer in self.peers.values():
            self._give_turn(peer)

    def _give_turn(self, peer: Peer) -> None:
        if peer.ready and not peer.ended:
            try:
                for part in self._parts:
                    part.on_turn(peer)
            except Disconnect as reason:
                self._end(peer, reason)
