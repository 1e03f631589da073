"""The protocol without I/O: the handshake, pings, and the routing of every other message."""

import itertools
import logging
import secrets
import time
from collections.abc import Callable
from typing import Protocol

from p2p import limits, messages
from p2p.address import Address
from p2p.book import AddressBook
from p2p.download import Downloader
from p2p.errors import Disconnect, Misbehaviour, Stall
from p2p.gossip import AddressExchange
from p2p.headers import HeaderSync
from p2p.messages import FULL_NODE, Message, Service, Version
from p2p.peer import Clock, Kind, Peer
from p2p.serving import Server
from p2p.stats import Stats
from p2p.view import ChainView, ServedChain

log = logging.getLogger(__name__)

USER_AGENT = "/t4node:0.1.0/"
_LONGEST_STEP = 1.0

# Returns true if the message brought something that we wanted; any other counts as chatter.
Handler = Callable[[Peer, bytes], bool | None]


class _Part(Protocol):
    """Keeps state for each peer that has completed the handshake."""

    def add(self, peer: Peer) -> None: ...
    def remove(self, peer: Peer) -> None: ...


class Engine:
    """Keeps peers alive and, if `serving`, answers them. `FollowingEngine` also fetches from them."""

    def __init__(self, chain: ServedChain, book: AddressBook, clock: Clock, serving: bool) -> None:
        self.peers: dict[int, Peer] = {}
        self.book = book
        self.on_ready: list[Callable[[Peer], None]] = []
        self.stats = Stats()
        self.services = Service.WITNESS | Service.P2P_V2 | (Service.NETWORK if serving else 0)
        self._served = chain
        self._clock = clock
        self._ticked_at, self._elapsed = clock(), 0.0
        self._ids = itertools.count()
        self._nonces: dict[Peer, int] = {}
        self._server = Server(chain)
        gossip = AddressExchange(book, self.now)
        self._parts: list[_Part] = [gossip]
        self._handlers: dict[str, Handler] = {
            "ping": self._on_ping,
            "pong": self._on_pong,
            "addr": gossip.on_addr,
            "addrv2": gossip.on_addrv2,
            "getheaders": lambda peer, payload: peer.send(messages.headers([])),
        }
        if serving:
            self._parts.append(self._server)
            self._handlers |= {
                "getaddr": gossip.on_getaddr,
                "getheaders": self._server.on_getheaders,
                "getdata": self._server.on_getdata,
                "sendheaders": self._server.on_sendheaders,
            }

    def now(self) -> float:
        """Seconds for which we were listening.

        This clock stands still once a tick is overdue, so that no peer is blamed for the time that we
        spent in a long flush, or suspended.
        """
        return self._elapsed + min(self._clock() - self._ticked_at, _LONGEST_STEP)

    def connect(self, address: Address, kind: Kind) -> Peer:
        now = self.now()
        peer = Peer(next(self._ids), address, kind, now, received_at=now, useful_at=now)
        self.peers[peer.id] = peer
        if kind is not Kind.INBOUND:
            self._send_version(peer)
        return peer

    def disconnect(self, peer: Peer) -> None:
        """Call once the connection has closed."""
        del self.peers[peer.id]
        self._nonces.pop(peer, None)
        for part in self._parts:
            part.remove(peer)
        if isinstance(peer.ended, Misbehaviour) and peer.kind is not Kind.NAMED:
            self.book.ban(peer.address)
        if isinstance(peer.ended, Stall) and peer.ready:
            self.stats.count_stall()
        log.log(logging.INFO if peer.ready else logging.DEBUG, "%s disconnected: %s", peer, peer.ended)
        self.advance()

    def receive(self, peer: Peer, message: Message) -> None:
        """Raises Disconnect. Messages that we do not know are ignored, at any stage."""
        command, payload = message
        if peer.ready:
            handler = self._handlers.get(command)
            if handler and handler(peer, payload):
                return
        elif command == "version" and peer.version is None:
            self._on_version(peer, messages.parse_version(payload))
        elif command == "verack" and peer.version:
            self._on_verack(peer, peer.version)
        peer.chatter.spend(1 + len(payload) // 1_000, self.now())

    def next_outgoing(self, peer: Peer) -> Message | None:
        return peer.next_queued() or self._server.next_block(peer)

    def advance(self) -> None:
        """Act on what has changed. Call after a run of messages, and after the chain has moved."""
        self._server.announce()

    def tick(self) -> None:
        """Call a few times a second."""
        now = self._elapsed = self.now()
        self._ticked_at = self._clock()
        for peer in self.peers.values():
            self._check_liveness(peer, now)
        self.advance()

    def must_wait(self, peer: Peer) -> bool:
        """Nothing more should be read from this peer for now."""
        return peer.chatter.balance(self.now()) < 0

    def _send_version(self, peer: Peer) -> None:
        nonce = self._nonces[peer] = secrets.randbits(64)
        height = self._served.tip.height
        facts = Version(messages.PROTOCOL_VERSION, self.services, int(time.time()), nonce, USER_AGENT, height)
        peer.send(messages.version(facts))

    def _on_version(self, peer: Peer, version: Version) -> None:
        if version.nonce in self._nonces.values():
            raise Disconnect("it is this node itself")
        if version.protocol < messages.MIN_PROTOCOL_VERSION:
            raise Disconnect(f"its protocol version {version.protocol} is too old")
        if peer.kind is Kind.OUTBOUND and version.services & FULL_NODE != FULL_NODE:
            raise Disconnect("it does not serve all blocks with their witnesses")
        peer.version = version
        if peer.kind is Kind.INBOUND:
            self._send_version(peer)
        peer.send(Message("sendaddrv2"))  # BIP155: must come before verack
        peer.send(Message("verack"))

    def _on_verack(self, peer: Peer, version: Version) -> None:
        peer.ready = True
        self.stats.note_user_agent(version.user_agent)
        log.info(
            "%s connected over %s: %s at height %d", peer, peer.transport, version.user_agent, version.height
        )
        peer.send(Message("sendheaders"))
        self._ping(peer)
        for part in self._parts:
            part.add(peer)
        for listener in self.on_ready:
            listener(peer)

    def _ping(self, peer: Peer) -> None:
        peer.ping_nonce, peer.pinged_at = secrets.token_bytes(8), self.now()
        peer.send(Message("ping", peer.ping_nonce))

    def _on_ping(self, peer: Peer, payload: bytes) -> None:
        peer.send(Message("pong", payload[:8]))

    def _on_pong(self, peer: Peer, payload: bytes) -> None:
        if payload == peer.ping_nonce:
            peer.ping_nonce, peer.ping_time = None, self.now() - peer.pinged_at

    def _check_liveness(self, peer: Peer, now: float) -> None:
        if not peer.ready:
            if now - peer.connected_at > limits.HANDSHAKE_TIMEOUT:
                peer.drop(Stall(f"no handshake within {limits.HANDSHAKE_TIMEOUT:.0f} s"))
        elif now - max(peer.received_at, peer.useful_at) > limits.SILENCE_TIMEOUT:
            peer.drop(Stall(f"silent for {limits.SILENCE_TIMEOUT:.0f} s"))
        elif peer.ping_nonce is None:
            if now - peer.pinged_at > limits.PING_INTERVAL:
                self._ping(peer)
        elif now - peer.pinged_at > limits.PING_TIMEOUT:
            peer.drop(Stall(f"no pong within {limits.PING_TIMEOUT:.0f} s"))


class FollowingEngine(Engine):
    def __init__(
        self, chain: ChainView, book: AddressBook, clock: Clock, serving: bool, minimum_work: int
    ) -> None:
        super().__init__(chain, book, clock, serving)
        self.headers = HeaderSync(chain, minimum_work, self.now)
        self.downloader = Downloader(chain, self.now, self.stats)
        self._parts += [self.headers, self.downloader]
        self._handlers |= {
            "headers": lambda peer, payload: self.headers.on_headers(peer, messages.parse_headers(payload)),
            "block": self.downloader.on_block,
            "inv": self._on_inv,
            "notfound": self._on_notfound,
        }

    def block_refused(self, sender: int | None, reason: str, invalid: bool) -> None:
        """A body was rejected: either the block is `invalid`, or only this copy of it was bad."""
        self.downloader.replan()
        peer = None if sender is None else self.peers.get(sender)
        # A named peer on an invalid chain is kept: the operator may be about to put it right.
        if peer and not (invalid and peer.kind is Kind.NAMED):
            peer.drop(Misbehaviour(reason))

    def advance(self) -> None:
        self.downloader.request()
        super().advance()

    def tick(self) -> None:
        self.downloader.tick()
        self.headers.tick()
        super().tick()

    def must_wait(self, peer: Peer) -> bool:
        return super().must_wait(peer) or (
            self.downloader.congested and bool(self.downloader.in_flight(peer))
        )

    def _on_inv(self, peer: Peer, payload: bytes) -> None:
        if blocks := messages.parse_block_inventory(payload):
            self.headers.on_inventory(peer, blocks[-1][1])

    def _on_notfound(self, peer: Peer, payload: bytes) -> None:
        self.downloader.on_not_found(peer, [item for _, item in messages.parse_block_inventory(payload)])
