"""Telling peers of our new tip, each in the way that it has asked for."""

from collections.abc import Mapping, Sequence

from p2p import limits, messages
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.serving import CompactMaker
from p2p.view import Entry, ServedChain, descends


def peer_has_header(chain: ServedChain, peer: Peer, entry: Entry) -> bool:
    return any(end is not None and descends(chain, end, entry) for end in (peer.best, peer.shown))


class Announcer(Part):
    """Sends a compact block, headers or an inv. Nothing is said in the course of the first sync."""

    def __init__(self, chain: ServedChain, peers: Mapping[int, Peer]) -> None:
        self.compact: CompactMaker = lambda entry: None
        self._chain = chain
        self._peers = peers
        self._announced = chain.tip

    def routes(self) -> Routes:
        handlers = {"sendheaders": self._on_sendheaders}
        return Routes(handlers, before_verack=handlers)

    def advance(self) -> None:
        chain, tip, previous = self._chain, self._chain.tip, self._announced
        if tip is previous or (
            tip.work <= previous.work and not chain.idle
        ):  # halfway through a reorganisation
            return
        self._announced = tip
        if tip.work < chain.minimum_work or (chain.best_header.work > tip.work and chain.initial_download):
            return
        first = max(chain.fork(tip, previous).height, tip.height - limits.MAX_ANNOUNCED_HEADERS)
        if news := chain.path(chain.ancestor(tip, first), tip):
            for peer in self._peers.values():
                if peer.ready and not peer_has_header(chain, peer, tip):
                    self._announce(peer, news)

    def _announce(self, peer: Peer, news: Sequence[Entry]) -> None:
        chain, tip = self._chain, news[-1]
        lacking = [entry for entry in news if not peer_has_header(chain, peer, entry)]
        parent = lacking[0].parent
        if parent is None or peer_has_header(chain, peer, parent):
            just_one = len(lacking if peer.prefers_headers else news) == 1
            message = self.compact(tip) if peer.high_bandwidth_from and just_one else None
            if message is None and peer.prefers_headers:
                message = messages.headers([entry.header for entry in lacking])
            if message:
                peer.shown = tip
                peer.send(message)
                return
        peer.send(messages.inventory("inv", messages.INV_BLOCK, [tip.hash]))

    def _on_sendheaders(self, peer: Peer, payload: bytes) -> None:
        peer.prefers_headers = True
