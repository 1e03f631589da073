"""Trading addresses with peers."""

from collections.abc import Callable

from p2p import limits, messages
from p2p.book import AddressBook
from p2p.clock import Now
from p2p.messages import Gossip, Message
from p2p.part import Part, Routes
from p2p.peer import Allowance, ConnectionType, Peer


class AddressExchange(Part):
    def __init__(self, book: AddressBook, clock: Now) -> None:
        self._book = book
        self._clock = clock
        self._allowances: dict[Peer, Allowance] = {}
        self._answered: set[Peer] = set()

    def routes(self) -> Routes:
        return Routes({"addr": self.on_addr, "addrv2": self.on_addrv2, "getaddr": self.on_getaddr})

    def on_version(self, peer: Peer) -> None:
        if peer.protocol >= messages.WTXID_RELAY_VERSION:
            peer.send(Message("sendaddrv2"))

    def on_ready(self, peer: Peer) -> None:
        self._allowances[peer] = Allowance(*limits.GOSSIP)
        if peer.type is ConnectionType.FULL_RELAY:
            self._book.reached(peer.address, peer.services)
            self._allowances[peer].grant(limits.MAX_ADDRESSES)
            peer.send(Message("getaddr"))

    def on_gone(self, peer: Peer) -> None:
        self._allowances.pop(peer, None)
        self._answered.discard(peer)

    def on_addr(self, peer: Peer, payload: bytes) -> None:
        self._learn(peer, messages.parse_addr, payload)

    def on_addrv2(self, peer: Peer, payload: bytes) -> None:
        self._learn(peer, messages.parse_addrv2, payload)

    def on_getaddr(self, peer: Peer, payload: bytes) -> None:
        """As in Core, only once and only for inbound peers, which makes us harder to fingerprint."""
        if peer.type is ConnectionType.INBOUND and peer not in self._answered:
            self._answered.add(peer)
            if entries := self._book.sample():
                peer.send(messages.addr(entries))

    def _learn(self, peer: Peer, parse: Callable[[bytes], list[Gossip]], payload: bytes) -> None:
        allowance, now = self._allowances[peer], self._clock()
        if (room := int(allowance.balance(now))) > 0:  # a flood is not even parsed
            entries = parse(payload)[:room]
            allowance.spend(max(1, len(entries)), now)
            self._book.add(entries, peer.address.group)
