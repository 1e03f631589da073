"""Answering requests for headers and blocks, and announcing our tip. Only validated blocks are shown."""

from p2p import limits, messages
from p2p.messages import Item, Message, Service
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.view import Entry, ServedChain, descends


class NoServer(Part):
    """Stands in for `Server` in a node that serves nothing, so that no peer waits for our headers."""

    def routes(self) -> Routes:
        return Routes({"getheaders": lambda peer, payload: peer.send(messages.headers([]))})


class Server(Part):
    services = int(Service.NETWORK | Service.NETWORK_LIMITED)

    def __init__(self, chain: ServedChain) -> None:
        self._chain = chain
        self._clients: set[Peer] = set()
        self._announced = chain.tip

    def routes(self) -> Routes:
        return Routes(
            {"getheaders": self.on_getheaders, "sendheaders": self.on_sendheaders},
            getdata=dict.fromkeys((messages.INV_BLOCK, messages.INV_WITNESS_BLOCK), self._supply),
        )

    def on_ready(self, peer: Peer) -> None:
        self._clients.add(peer)

    def on_gone(self, peer: Peer) -> None:
        self._clients.discard(peer)

    def on_sendheaders(self, peer: Peer, payload: bytes) -> None:
        peer.prefers_headers = True

    def on_getheaders(self, peer: Peer, payload: bytes) -> None:
        locator, stop_hash = messages.parse_getheaders(payload)
        chain, stop = self._chain, self._on_our_chain(stop_hash)
        if not locator:
            if stop:
                peer.send(messages.headers([stop.header]))
            return
        start = next(filter(None, map(self._on_our_chain, locator)), None) or chain.ancestor(chain.tip, 0)
        last = stop if stop and stop.height > start.height else chain.tip
        last = chain.ancestor(last, min(last.height, start.height + limits.MAX_HEADERS))
        self._send_headers(peer, start, last)

    def _supply(self, peer: Peer, item: Item) -> list[Message] | None:
        entry = self._chain.lookup(item[1])
        block = entry and self._chain.read_block(entry, witness=item[0] == messages.INV_WITNESS_BLOCK)
        return [Message("block", block)] if block else [messages.items_message("notfound", [item])]

    def advance(self) -> None:
        """Tell peers of a new tip, if there is one."""
        tip = self._chain.tip
        if tip is self._announced:
            return
        self._announced = tip
        for peer in self._clients:
            if peer.best and descends(self._chain, peer.best, tip):
                continue
            shared = [self._chain.fork(tip, end) for end in (peer.best, peer.shown) if end]
            start = max(shared, key=lambda entry: entry.height, default=tip)
            if peer.prefers_headers and 0 < tip.height - start.height <= limits.MAX_ANNOUNCED_HEADERS:
                self._send_headers(peer, start, tip)
            else:
                peer.send(messages.inventory("inv", messages.INV_BLOCK, [tip.hash]))

    def _send_headers(self, peer: Peer, start: Entry, last: Entry) -> None:
        peer.shown = last
        peer.send(messages.headers([entry.header for entry in self._chain.path(start, last)]))

    def _on_our_chain(self, block_hash: bytes) -> Entry | None:
        entry = self._chain.lookup(block_hash)
        return entry if entry and descends(self._chain, self._chain.tip, entry) else None
