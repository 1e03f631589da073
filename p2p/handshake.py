"""The version and verack messages, and the features that are agreed between them."""

import secrets
from collections.abc import Callable

from p2p import messages
from p2p.clock import WallClock
from p2p.errors import Disconnect
from p2p.messages import FULL_NODE, Message, Version
from p2p.options import PeerOptions
from p2p.part import Part, Routes
from p2p.peer import ConnectionType, Peer
from p2p.permissions import Permission
from p2p.view import ServedChain

_NO_TRANSACTIONS = (ConnectionType.BLOCK_RELAY, ConnectionType.FEELER)
_MUST_SERVE = (ConnectionType.FULL_RELAY, ConnectionType.BLOCK_RELAY, ConnectionType.ADDR_FETCH)


class Handshake(Part):
    """The engine calls `greet` and `accept`, and sends the verack once every part has had its say."""

    def __init__(
        self, chain: ServedChain, clock: WallClock, options: PeerOptions, services: Callable[[], int]
    ) -> None:
        self._chain = chain
        self._clock = clock
        self._options = options
        self._our_services = services
        self._nonces: dict[Peer, int] = {}  # of outbound connections that are not yet ready

    def routes(self) -> Routes:
        return Routes({"wtxidrelay": self._too_late}, before_verack={"wtxidrelay": self._on_wtxidrelay})

    def greet(self, peer: Peer) -> None:
        nonce = secrets.randbits(64)
        if not peer.inbound:
            self._nonces[peer] = nonce
        relay = self._options.relay_transactions or Permission.RELAY in peer.permissions
        peer.may_send_transactions = relay and peer.type not in _NO_TRANSACTIONS
        facts = Version(
            messages.PROTOCOL_VERSION,
            self._our_services(),
            int(self._clock()),
            nonce,
            self._options.user_agent,
            self._chain.tip.height,
            peer.may_send_transactions,
            peer.address if peer.address.is_public else None,
        )
        peer.send(messages.version(facts))

    def accept(self, peer: Peer, version: Version) -> None:
        """Raises Disconnect if we have no use for such a peer."""
        if peer.type in _MUST_SERVE and version.services & FULL_NODE != FULL_NODE:
            raise Disconnect("it does not serve all blocks with their witnesses")
        if version.protocol < messages.MIN_PROTOCOL_VERSION:
            raise Disconnect(f"its protocol version {version.protocol} is too old")
        if peer.inbound:
            if version.nonce in self._nonces.values():
                raise Disconnect("it is this node itself")
            self.greet(peer)
        peer.version = version
        peer.time_offset = max(version.time, 0) - int(self._clock())
        peer.wants_transactions = version.relay and peer.type not in _NO_TRANSACTIONS

    def on_version(self, peer: Peer) -> None:
        if peer.protocol >= messages.WTXID_RELAY_VERSION:
            peer.send(Message("wtxidrelay"))

    def on_ready(self, peer: Peer) -> None:
        self._nonces.pop(peer, None)

    def on_gone(self, peer: Peer) -> None:
        self._nonces.pop(peer, None)

    def _on_wtxidrelay(self, peer: Peer, payload: bytes) -> None:
        peer.wtxid_relay = peer.protocol >= messages.WTXID_RELAY_VERSION

    def _too_late(self, peer: Peer, payload: bytes) -> None:
        raise Disconnect("it sent wtxidrelay after its verack")
