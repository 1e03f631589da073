"""Answering requests for headers and blocks, and announcing our tip. Only validated blocks are shown."""

from collections import deque
from dataclasses import dataclass, field

from p2p import limits, messages
from p2p.errors import Misbehaviour
from p2p.messages import Message
from p2p.peer import Peer
from p2p.view import Entry, ServedChain, descends


@dataclass
class _Client:
    # Blocks are read only as the peer takes them, so a long request costs little memory.
    requests: deque[tuple[int, bytes]] = field(default_factory=deque)
    shown: Entry | None = None  # the last header that we sent
    prefers_headers: bool = False


class Server:
    def __init__(self, chain: ServedChain) -> None:
        self._chain = chain
        self._clients: dict[Peer, _Client] = {}
        self._announced = chain.tip

    def add(self, peer: Peer) -> None:
        self._clients[peer] = _Client()

    def remove(self, peer: Peer) -> None:
        self._clients.pop(peer, None)

    def on_sendheaders(self, peer: Peer, payload: bytes) -> None:
        self._clients[peer].prefers_headers = True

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

    def on_getdata(self, peer: Peer, payload: bytes) -> None:
        requests = self._clients[peer].requests
        requests.extend(messages.parse_block_inventory(payload))
        if len(requests) > limits.MAX_INVENTORY:
            raise Misbehaviour(f"it asked for more than {limits.MAX_INVENTORY} blocks at once")
        peer.wake()

    def next_block(self, peer: Peer) -> Message | None:
        """The answer to the peer's oldest open request."""
        client = self._clients.get(peer)
        if client is None or not client.requests:
            return None
        kind, block_hash = client.requests.popleft()
        entry = self._chain.lookup(block_hash)
        block = entry and self._chain.read_block(entry, witness=kind == messages.INV_WITNESS_BLOCK)
        return Message("block", block) if block else messages.inventory("notfound", kind, [block_hash])

    def announce(self) -> None:
        """Tell peers of a new tip, if there is one."""
        tip = self._chain.tip
        if tip is self._announced:
            return
        self._announced = tip
        for peer, client in self._clients.items():
            if peer.best and descends(self._chain, peer.best, tip):
                continue
            shared = [self._chain.fork(tip, end) for end in (peer.best, client.shown) if end]
            start = max(shared, key=lambda entry: entry.height, default=tip)
            if client.prefers_headers and 0 < tip.height - start.height <= limits.MAX_ANNOUNCED_HEADERS:
                self._send_headers(peer, start, tip)
            else:
                peer.send(messages.inventory("inv", messages.INV_BLOCK, [tip.hash]))

    def _send_headers(self, peer: Peer, start: Entry, last: Entry) -> None:
        self._clients[peer].shown = last
        peer.send(messages.headers([entry.header for entry in self._chain.path(start, last)]))

    def _on_our_chain(self, block_hash: bytes) -> Entry | None:
        entry = self._chain.lookup(block_hash)
        return entry if entry and descends(self._chain, self._chain.tip, entry) else None
