"""Giving up outbound peers whose chain stays behind ours. Core's ConsiderEviction."""

from dataclasses import dataclass

from p2p import limits
from p2p.asking import AUTOMATIC
from p2p.clock import Now
from p2p.errors import Disconnect
from p2p.headers import HeaderSync
from p2p.part import Part
from p2p.peer import ConnectionType, Peer
from p2p.view import ChainView, Entry


@dataclass
class _Notice:
    """The peer must show as much work as `goal`, our tip when it fell behind, by the deadline."""

    goal: Entry
    deadline: float
    reminded: bool = False


class LaggingPeers(Part):
    """A few peers that have kept up are protected, so that a bad moment cannot cost us all of them."""

    def __init__(self, chain: ChainView, headers: HeaderSync, now: Now) -> None:
        self._chain = chain
        self._headers = headers
        self._now = now
        self._notices: dict[Peer, _Notice] = {}
        self._protected: set[Peer] = set()
        headers.on_shown.append(self._on_shown)

    def on_gone(self, peer: Peer) -> None:
        self._notices.pop(peer, None)
        self._protected.discard(peer)

    def on_turn(self, peer: Peer) -> None:
        if peer.type not in AUTOMATIC or peer.protected or not self._headers.was_asked(peer):
            return
        tip, work, notice = self._chain.tip, peer.best.work if peer.best else 0, self._notices.get(peer)
        if work >= tip.work:
            self._notices.pop(peer, None)
        elif notice is None or work >= notice.goal.work:
            self._notices[peer] = _Notice(tip, self._now() + limits.CHAIN_SYNC_TIME)
        elif self._now() > notice.deadline:
            if notice.reminded:
                raise Disconnect("its chain has stayed behind ours")
            self._headers.ask_from(peer, notice.goal.parent or notice.goal)
            notice.reminded, notice.deadline = True, self._now() + limits.HEADERS_RESPONSE_TIME

    def _on_shown(self, peer: Peer, entry: Entry, by_header: bool) -> None:
        has_room = len(self._protected) < limits.PROTECTED_PEERS
        kept_up = by_header and peer.best and peer.best.work >= self._chain.tip.work
        if has_room and kept_up and peer.type is ConnectionType.FULL_RELAY:
            peer.protected = True
            self._protected.add(peer)
