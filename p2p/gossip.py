"""Trading addresses with peers, at Core's pace and in Core's amounts, so that we give away no more."""

import hashlib
import random
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from p2p import limits, messages
from p2p.address import Address
from p2p.engine import Engine
from p2p.errors import Disconnect
from p2p.messages import SERVES_BLOCKS, Gossip, Message
from p2p.part import Part, Routes
from p2p.peer import Allowance, ConnectionType, Peer
from p2p.permissions import Permission
from p2p.view import ServedChain

_HOUR, _DAY = 3_600, 86_400
_FRESH = 600  # an address that was seen this lately is passed on
_MAX_RELAYED = 10  # a longer message is an answer to getaddr, not news
_PERCENT_SHOWN = 23  # of the book, in an answer to getaddr
_EARLIEST_TIME = 100_000_000


@dataclass
class _State:
    allowance: Allowance
    enabled: bool = False  # an inbound peer must show an interest first
    wants_v2: bool = False
    asked: bool = False  # its answer to our getaddr is not yet complete
    answered: bool = False
    processed: int = 0
    rate_limited: int = 0
    known: dict[int, None] = field(default_factory=dict)  # hashes of the addresses that it has, oldest first
    queue: list[Gossip] = field(default_factory=list)
    send_at: float = 0.0
    advertise_at: float = 0.0

    def learn(self, entry: Gossip) -> bool:
        """Returns whether the address was new to the peer."""
        if (key := hash(entry.address)) in self.known:
            return False
        self.known[key] = None
        if len(self.known) > limits.KNOWN_ADDRESSES:
            self.known = dict.fromkeys(list(self.known)[limits.KNOWN_ADDRESSES // 4 :])
        return True

    def can_take(self, entry: Gossip) -> bool:
        return self.wants_v2 or not entry.overlay

    def push(self, entry: Gossip) -> None:
        if self.can_take(entry) and hash(entry.address) not in self.known:
            if len(self.queue) < limits.MAX_ADDRESSES:
                self.queue.append(entry)
            else:
                self.queue[random.randrange(len(self.queue))] = entry

    def message(self, entries: list[Gossip]) -> Message:
        return messages.addrv2(entries) if self.wants_v2 else messages.addr(entries)


class AddressExchange(Part):
    """Fills the address book, answers getaddr, passes fresh addresses on and advertises our own."""

    def __init__(self, engine: Engine, chain: ServedChain) -> None:
        self._engine = engine
        self._book = engine.book
        self._chain = chain
        self._states: dict[Peer, _State] = {}
        self._salt = secrets.token_bytes(16)
        self._answers: dict[object, tuple[float, list[Gossip]]] = {}  # each with its expiry

    def routes(self) -> Routes:
        return Routes(
            {
                "addr": lambda peer, payload: self._on_addresses(peer, payload, messages.parse_addr),
                "addrv2": lambda peer, payload: self._on_addresses(peer, payload, messages.parse_addrv2),
                "getaddr": self._on_getaddr,
                "sendaddrv2": self._too_late,
            },
            before_verack={"sendaddrv2": self._on_sendaddrv2},
        )

    def on_version(self, peer: Peer) -> None:
        allowance = Allowance(limits.MAX_ADDRESSES, limits.ADDRESS_RATE)
        allowance.spend(limits.MAX_ADDRESSES - 1, self._engine.now())
        self._states[peer] = _State(allowance)
        if peer.protocol >= messages.ADDRV2_VERSION:
            peer.send(Message("sendaddrv2"))
        if not peer.inbound:
            self._book.reached(peer.address, peer.services)

    def on_ready(self, peer: Peer) -> None:
        state = self._states[peer]
        if not peer.inbound and peer.type is not ConnectionType.BLOCK_RELAY:
            state.enabled = state.asked = True
            state.allowance.grant(limits.MAX_ADDRESSES)
            peer.send(Message("getaddr"))

    def on_gone(self, peer: Peer) -> None:
        if self._states.pop(peer, None) and not peer.inbound and peer.type is not ConnectionType.BLOCK_RELAY:
            self._book.seen(peer.address)

    def on_turn(self, peer: Peer) -> None:
        state = self._states[peer]
        if not state.enabled:
            return
        now = self._engine.now()
        if peer.type is ConnectionType.ADDR_FETCH and now - peer.connected_at > limits.ADDRESS_FETCH_TIMEOUT:
            raise Disconnect(f"it gave no addresses in {limits.ADDRESS_FETCH_TIMEOUT:.0f} s")
        if now > state.advertise_at and self._engine.options.listen and not self._chain.initial_download:
            self._advertise(peer, state)
            state.advertise_at = now + random.expovariate(1 / _DAY)
        if now > state.send_at:
            state.send_at = now + random.expovariate(1 / limits.ADDRESS_INTERVAL)
            entries, state.queue = list(filter(state.learn, state.queue)), []
            if entries:
                peer.send(state.message(entries))

    def describe(self, peer: Peer) -> Mapping[str, object]:
        state = self._states[peer]
        return {
            "addr_relay_enabled": state.enabled,
            "addr_processed": state.processed,
            "addr_rate_limited": state.rate_limited,
        }

    def _on_sendaddrv2(self, peer: Peer, payload: bytes) -> None:
        self._states[peer].wants_v2 = True

    def _too_late(self, peer: Peer, payload: bytes) -> None:
        raise Disconnect("it sent sendaddrv2 after its verack")

    def _on_getaddr(self, peer: Peer, payload: bytes) -> None:
        """Once, and only for inbound peers: one that we dialled could plant addresses to know us by."""
        state = self._states[peer]
        if peer.inbound and not state.answered:
            state.enabled = state.answered = True
            state.queue.clear()
            for entry in self._sample() if Permission.ADDR in peer.permissions else self._cached_sample(peer):
                state.push(entry)

    def _sample(self) -> list[Gossip]:
        count = min(limits.MAX_ADDRESSES, len(self._book) * _PERCENT_SHOWN // 100)
        return [entry for entry in self._book.sample(count) if not self._engine.bans.shuns(entry.address)]

    def _cached_sample(self, peer: Peer) -> list[Gossip]:
        """Callers cannot read the book by asking often, nor match up two of our ports by their answers."""
        key, now = (peer.network, peer.local_address), self._engine.now()
        if key not in self._answers or self._answers[key][0] < now:
            self._answers[key] = (now + random.uniform(21, 27) * _HOUR, self._sample())
        return self._answers[key][1]

    def _on_addresses(self, peer: Peer, payload: bytes, parse: Callable[[bytes], list[Gossip]]) -> None:
        if peer.type is ConnectionType.BLOCK_RELAY:
            return
        # An entry takes far longer to read than its size suggests, above all in the variable layout.
        peer.surcharge = min(
            len(payload) // (300 if parse is messages.parse_addr else 13), limits.MAX_ADDRESSES
        )
        state, entries = self._states[peer], parse(payload)
        state.enabled = True
        now, usable = int(self._engine.clock()), []
        is_news = not state.asked and len(entries) <= _MAX_RELAYED
        for entry in self._ration(peer, state, entries):
            if not entry.services & SERVES_BLOCKS:
                continue
            if not _EARLIEST_TIME < entry.time <= now + _FRESH:
                entry = entry._replace(time=max(0, now - 5 * _DAY))
            state.learn(entry)
            if self._engine.bans.shuns(entry.address):
                continue
            state.processed += 1
            if is_news and entry.time > now - _FRESH and (entry.overlay or entry.address.is_public):
                self._relay(entry, peer, now)
            hearsay = entry.address.host != peer.address.host
            usable.append(entry._replace(time=max(0, entry.time - 2 * _HOUR)) if hearsay else entry)
        self._book.add(usable, peer.address.group)
        state.asked &= len(entries) == limits.MAX_ADDRESSES
        # A single address is likely to be the peer's own, ahead of its answer.
        if peer.type is ConnectionType.ADDR_FETCH and len(entries) > 1:
            raise Disconnect("it has given us its addresses")

    def _ration(self, peer: Peer, state: _State, entries: list[Gossip]) -> list[Gossip]:
        now = self._engine.now()
        paid = min(len(entries), int(state.allowance.balance(now)))
        state.allowance.spend(paid, now)
        taken = len(entries) if Permission.ADDR in peer.permissions else paid
        state.rate_limited += len(entries) - taken
        return random.sample(entries, taken)

    def _relay(self, entry: Gossip, source: Peer, now: int) -> None:
        """To the same one or two peers for a day, so that repeating an address does not spread it further."""
        day = (now + self._draw(entry.address)) // _DAY
        count = 1 if entry.overlay and self._draw(entry.address, day) & 1 else 2
        takers = [
            (self._draw(entry.address, day, peer.id), state)
            for peer, state in self._states.items()
            if state.enabled and peer is not source and state.can_take(entry)
        ]
        for _, state in sorted(takers, key=lambda taker: taker[0])[:count]:
            state.push(entry)

    def _draw(self, *facts: object) -> int:
        return int.from_bytes(hashlib.blake2b(repr(facts).encode(), key=self._salt, digest_size=8).digest())

    def _advertise(self, peer: Peer, state: _State) -> None:
        if address := self._own_address(peer):
            entry = Gossip(address, self._engine.services, int(self._engine.clock()))
            if state.advertise_at:
                state.known.clear()
                state.push(entry)
            else:  # by itself, since a new peer takes only one address of ours unasked
                peer.send(state.message([entry]))

    def _own_address(self, peer: Peer) -> Address | None:
        """The one that the operator gave, or else the one at which this peer sees us."""
        options = self._engine.options
        if peer.via_onion:
            return None
        if given := [address for address in options.external_addresses if address.is_public]:
            return next((address for address in given if address.network == peer.network), given[0])
        seen = peer.version.receiver if peer.version else None
        ports = [binding.address.port for binding in options.listen if not binding.address.is_local]
        if not (options.discover_address and seen and ports and peer.address.is_public):
            return None
        address = seen if peer.inbound else seen._replace(port=ports[0])
        return address if address.is_public else None
