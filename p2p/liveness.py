"""Pings, and dropping peers that have gone quiet."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from p2p import limits, messages
from p2p.clock import Now
from p2p.errors import Malformed, Stall
from p2p.messages import Message
from p2p.part import Part, Routes
from p2p.peer import Peer

_NONCE_SIZE = 8


@dataclass
class _Ping:
    nonce: bytes | None = None  # while the pong is outstanding
    sent_at: float = -math.inf


class Liveness(Part):
    """As in Core, no peer is timed out in the first `peer_timeout` seconds of its connection."""

    def __init__(self, peers: Mapping[int, Peer], now: Now, peer_timeout: float) -> None:
        self._peers = peers
        self._now = now
        self._peer_timeout = peer_timeout
        self._pings: dict[Peer, _Ping] = {}

    def routes(self) -> Routes:
        return Routes({"ping": self._on_ping, "pong": self._on_pong})

    def on_ready(self, peer: Peer) -> None:
        self._pings[peer] = _Ping()

    def on_gone(self, peer: Peer) -> None:
        self._pings.pop(peer, None)

    def on_turn(self, peer: Peer) -> None:
        ping = self._pings[peer]
        if ping.nonce is None and self._now() > ping.sent_at + limits.PING_INTERVAL:
            self._ping(peer, ping)

    def ping_all(self) -> None:
        for peer, ping in self._pings.items():
            self._ping(peer, ping)

    def tick(self) -> None:
        now = self._now()
        for peer in self._peers.values():
            if (
                peer.waiting and peer.ready
            ):  # we are not reading, so its silence and its late pong are our doing
                peer.received_at = now
            elif now > peer.connected_at + self._peer_timeout and (fault := self._fault(peer, now)):
                peer.drop(Stall(fault))

    def describe(self, peer: Peer) -> Mapping[str, object]:
        ping = self._pings[peer]
        waited = self._now() - ping.sent_at
        return {"pingwait": waited} if ping.nonce and waited > 0 else {}

    def _fault(self, peer: Peer, now: float) -> str | None:
        if not peer.ready:
            return f"no handshake within {self._peer_timeout:.0f} s"
        if now > peer.received_at + limits.SILENCE_TIMEOUT:
            return f"silent for {limits.SILENCE_TIMEOUT:.0f} s"
        if now > peer.sent_at + limits.SILENCE_TIMEOUT:
            return f"it has taken nothing from us for {limits.SILENCE_TIMEOUT:.0f} s"
        if (ping := self._pings[peer]).nonce and now > ping.sent_at + limits.PING_TIMEOUT:
            return f"no pong within {limits.PING_TIMEOUT:.0f} s"
        return None

    def _ping(self, peer: Peer, ping: _Ping) -> None:
        ping.sent_at = self._now()
        if peer.protocol >= messages.PONG_VERSION:
            ping.nonce = secrets.token_bytes(_NONCE_SIZE)
        peer.send(Message("ping", ping.nonce or b""))

    def _on_ping(self, peer: Peer, payload: bytes) -> None:
        if peer.protocol >= messages.PONG_VERSION:
            if len(payload) < _NONCE_SIZE:
                raise Malformed("a ping without a nonce")
            peer.reply(Message("pong", payload[:_NONCE_SIZE]))

    def _on_pong(self, peer: Peer, payload: bytes) -> None:
        ping, nonce = self._pings[peer], payload[:_NONCE_SIZE]
        if nonce == ping.nonce:
            if (seconds := self._now() - ping.sent_at) >= 0:
                least = peer.least_ping_seconds
                peer.ping_seconds = seconds
                peer.least_ping_seconds = seconds if least is None else min(least, seconds)
        elif len(nonce) == _NONCE_SIZE and any(nonce):
            return  # it answers an earlier ping, whereas after a short or zero nonce no better will come
        ping.nonce = None
