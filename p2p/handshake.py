"""The version and verack messages, and the features that are agreed between them."""

import logging
import secrets
from collections import deque
from collections.abc import Callable

from p2p import limits, messages
from p2p.clock import WallClock
from p2p.errors import Disconnect
from p2p.messages import FULL_NODE, Message, Service, Version
from p2p.options import PeerOptions
from p2p.part import Part, Routes
from p2p.peer import ConnectionType, Peer
from p2p.permissions import Permission
from p2p.serving import blocks_behind
from p2p.view import ServedChain

log = logging.getLogger(__name__)

_NO_TRANSACTIONS = (ConnectionType.BLOCK_RELAY, ConnectionType.FEELER)
_MUST_SERVE = (ConnectionType.FULL_RELAY, ConnectionType.BLOCK_RELAY, ConnectionType.ADDR_FETCH)
_FULL_NODE, _PRUNED_NODE = int(FULL_NODE), int(Service.NETWORK_LIMITED | Service.WITNESS)
_CLOCK_TOLERANCE = 600
_CLOCK_WARNING = (
    "This machine's clock and those of its peers differ by over 10 minutes. Check the date and time."
)

# The last message signed with the retired alert key. It makes old nodes ignore any other.
_LAST_ALERT_VERSION = 70012
_FINAL_ALERT = bytes.fromhex(
    "60010000000000000000000000ffffff7f00000000ffffff7ffeffff7f01ffffff7f00000000ffffff7f00ffffff7f002f5552"
    "47454e543a20416c657274206b657920636f6d70726f6d697365642c2075706772616465207265717569726564004630440220"
    "653febd6410f470f6bae11cad19c48413becb1ac2c17f908fd0fd53bdc3abd5202206d0e9c96fe88d4a0f01ed9dedae2b6f9e0"
    "0da94cad0fecaae66ecf689bf71b50"
)


def serves_our_needs(services: int, chain: ServedChain, now: float) -> bool:
    """A pruned peer will do only while our tip is recent."""
    if services & _PRUNED_NODE == _PRUNED_NODE and blocks_behind(chain, now) < limits.PRUNED_PEERS_SUFFICE:
        return True
    return services & _FULL_NODE == _FULL_NODE


class Handshake(Part):
    """The engine calls `greet` and `accept`, then `acknowledge` once every part has had its say."""

    def __init__(
        self, chain: ServedChain, clock: WallClock, options: PeerOptions, services: Callable[[], int]
    ) -> None:
        self._chain = chain
        self._clock = clock
        self._options = options
        self._our_services = services
        self._nonces: dict[Peer, int] = {}  # of outbound connections that are not yet ready
        self._offsets: deque[int] = deque(maxlen=50)  # of the latest outbound peers' clocks

    @property
    def time_offset(self) -> int:
        """Our outbound peers' time less our own. It is only reported, and never corrects the clock."""
        return sorted(self._offsets)[len(self._offsets) // 2] if len(self._offsets) >= 5 else 0

    @property
    def warnings(self) -> list[str]:
        return [_CLOCK_WARNING] if abs(self.time_offset) > _CLOCK_TOLERANCE else []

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
        peer.offered_services = version.services
        if peer.type in _MUST_SERVE and not serves_our_needs(version.services, self._chain, self._clock()):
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
        if not peer.inbound:
            warned = self.warnings
            self._offsets.append(peer.time_offset)
            if self.warnings and not warned:
                log.warning(_CLOCK_WARNING)

    def acknowledge(self, peer: Peer) -> None:
        peer.send(Message("verack"))
        if peer.protocol <= _LAST_ALERT_VERSION:
            peer.send(Message("alert", _FINAL_ALERT))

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
