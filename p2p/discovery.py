"""Choosing outbound peers from the address book, and replacing those that fall behind."""

import logging
import random

import trio

from p2p import limits
from p2p.address import Address
from p2p.anchors import Anchors
from p2p.dialing import NamedPeers, was_fruitful
from p2p.errors import Disconnect
from p2p.eviction import block_relay_to_evict, full_relay_to_evict
from p2p.handshake import serves_our_needs
from p2p.messages import Gossip, Service
from p2p.peer import ConnectionType, Peer
from p2p.seeds import Seeder
from p2p.serving import blocks_behind
from p2p.swarm import Swarm
from p2p.view import ServedChain

log = logging.getLogger(__name__)

_STEP = 0.5
_FULL, _BLOCKS = ConnectionType.FULL_RELAY, ConnectionType.BLOCK_RELAY
_FEW_PEERS = 4  # with fewer, addresses are dialled again within seconds
# Gossip must not turn us on mail servers, databases and the like. The ports are those that Core avoids.
_OTHER_SERVICES_PORTS = {
    *(1, 7, 9, 11, 13, 15, 17, 19, 20, 21, 22, 23, 25, 37, 42, 43, 53, 69, 77, 79, 87, 95, 101, 102, 103),
    *(104, 109, 110, 111, 113, 115, 117, 119, 123, 135, 137, 139, 143, 161, 179, 389, 427, 465, 512, 513),
    *(514, 515, 526, 530, 531, 532, 540, 548, 554, 556, 563, 587, 601, 636, 989, 990, 993, 995, 1719, 1720),
    *(1723, 2049, 3306, 3389, 3659, 4045, 5060, 5061, 5432, 5900, 6000, 6566, 6665, 6666, 6667, 6668, 6669),
    *(6697, 10080, 27017),
}


class Discovery:
    """Keeps the outbound slots filled, each from a different network group.

    One slot is left over. It serves in turn for an extra peer while our tip looks stale, for a short-lived
    block-relay peer that may know a better chain, and for a feeler that tests an untried address.
    """

    def __init__(
        self, swarm: Swarm, chain: ServedChain, seeder: Seeder, anchors: Anchors, named: NamedPeers
    ) -> None:
        self.exhausted = False  # the seeds were asked, and there is nobody left to dial for now
        self.last_error: str | None = None  # of the latest dial, with its address, if it failed
        self._swarm = swarm
        self._engine = swarm.engine
        self._book = swarm.engine.book
        self._chain = chain
        self._seeder = seeder
        self._anchors = anchors
        self._named = named
        self._slots: dict[Address, ConnectionType] = {}
        self._visited: set[Address] = set()  # dialled before, and still in the book
        self._wants_extra = False
        self._feeler_at = self._after(limits.FEELER_INTERVAL)
        self._extra_block_relay_at = self._after(limits.EXTRA_BLOCK_RELAY_INTERVAL)

    @property
    def seeded(self) -> bool:
        return self._seeder.seeded

    @property
    def tried_all(self) -> bool:
        """Each address that we could dial has had one chance in this run to complete a handshake."""
        groups = {peer.address.group for peer in self._ready(_FULL, _BLOCKS, ConnectionType.NAMED)}
        ready = {peer.address for peer in self._ready()}
        return (
            self.seeded
            and self._slots.keys() <= ready | self._visited
            and not self._book.has_undialled(lambda entry: self._suits(entry, _FULL, groups))
        )

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for task in (self._seeder.run, self._trim, self._watch_tip, self._rotate):
                nursery.start_soon(task)
            while True:
                self._fill(nursery)
                await trio.sleep(_STEP)

    def _ready(self, *types: ConnectionType) -> list[Peer]:
        return [peer for peer in self._swarm.connected(*types) if peer.ready]

    def _working_peers(self) -> int:
        """Connections outlast an outage, so none counts while blocks are owed and nothing comes."""
        peers, lately = self._ready(_FULL, _BLOCKS), self._engine.now() - limits.PATIENCE
        is_cut_off = any(p.blocks_in_flight for p in peers) and all(p.received_at < lately for p in peers)
        return 0 if is_cut_off else len(peers)

    def _after(self, mean_wait: float) -> float:
        return self._engine.listened() + random.expovariate(1 / mean_wait)

    # Dialling

    def _fill(self, nursery: trio.Nursery) -> None:
        while self._swarm.active and len(self._slots) < self._swarm.outbound_slots:
            if self._anchors.to_dial and self._has_room(_BLOCKS):
                connection_type, anchor = _BLOCKS, self._anchors.to_dial.pop()
                if not self._suits(anchor, _BLOCKS, self._used_groups()):
                    continue
                choice: Gossip | None = anchor
            elif wanted := self._wanted_type():
                connection_type, choice = wanted, self._choose(wanted)
            else:
                break
            if choice is None:
                break
            self._slots[choice.address] = connection_type
            nursery.start_soon(self._visit, choice, connection_type)
        self.exhausted = self.seeded and not self._slots

    def _has_room(self, connection_type: ConnectionType) -> bool:
        taken = {address for address, other in self._slots.items() if other is connection_type}
        taken.update(peer.address for peer in self._swarm.connected(connection_type))
        return len(taken) < self._swarm.slots[connection_type]

    def _wanted_type(self) -> ConnectionType | None:
        now = self._engine.listened()
        if self._has_room(_FULL):
            return _FULL
        if self._has_room(_BLOCKS):
            return _BLOCKS
        if self._wants_extra:
            return _FULL
        current = blocks_behind(self._chain, self._engine.clock()) < limits.NEARLY_CURRENT
        if now > self._extra_block_relay_at and current and self._swarm.slots[_BLOCKS]:
            self._extra_block_relay_at = self._after(limits.EXTRA_BLOCK_RELAY_INTERVAL)
            return _BLOCKS
        if now > self._feeler_at:
            self._feeler_at = self._after(limits.FEELER_INTERVAL)
            return ConnectionType.FEELER
        return None

    def _used_groups(self) -> set[str]:
        peers = self._swarm.connected(_FULL, _BLOCKS, ConnectionType.NAMED)
        return {address.group for address in [*self._slots, *(peer.address for peer in peers)]}

    def _choose(self, connection_type: ConnectionType) -> Gossip | None:
        groups = self._used_groups()
        return self._book.choose(
            lambda entry: self._suits(entry, connection_type, groups),
            eager=self._working_peers() < _FEW_PEERS,
            untried=connection_type is ConnectionType.FEELER,
        )

    def _suits(self, entry: Gossip, connection_type: ConnectionType, used_groups: set[str]) -> bool:
        address, engine = entry.address, self._engine
        return (
            address.group not in used_groups
            and address.port not in _OTHER_SERVICES_PORTS
            and address not in self._named.all
            and address not in engine.options.external_addresses
            and not engine.bans.shuns(address)
            and (
                connection_type is ConnectionType.FEELER
                or serves_our_needs(entry.services, self._chain, engine.clock())
            )
        )

    async def _visit(self, choice: Gossip, connection_type: ConnectionType) -> None:
        address, error = choice.address, None
        try:
            v2 = bool(choice.services & Service.P2P_V2)
            peer = await self._swarm.visit(address, connection_type, v2, from_book=True)
            if peer.offered_services is None:
                error = peer.ended
            else:
                self._book.note_services(address, peer.offered_services)
                tested = connection_type is ConnectionType.FEELER
                self._book.left(address, tested or was_fruitful(peer, self._engine.now()))
        except Disconnect as unanswered:
            error = unanswered
        self.last_error = f"{address}: {error}" if error else None
        # With hardly a peer, the fault may well be our own link's, and the address must not pay for it.
        if error and self._working_peers() >= 2:
            self._book.failed(address)
        del self._slots[address]
        self._visited = {other for other in (*self._visited, address) if other in self._book}

    # Replacing

    async def _trim(self) -> None:
        """Go back to the usual numbers once an extra peer has had time to show what it knows."""
        while True:
            await trio.sleep(limits.TRIM_INTERVAL)
            if len(peers := self._ready(_BLOCKS)) > max(self._swarm.slots[_BLOCKS], 1):
                self._retire(block_relay_to_evict(peers), "we have a block-relay peer too many")
            if len(peers := self._ready(_FULL)) > self._swarm.slots[_FULL]:
                worst = full_relay_to_evict(peers)
                if worst and self._retire(worst, "it has gone longest without announcing a block"):
                    self._wants_extra = False

    def _retire(self, peer: Peer, reason: str) -> bool:
        if peer.blocks_in_flight or self._engine.now() - peer.connected_at < limits.SHORTEST_TRIAL:
            return False
        peer.drop(Disconnect(reason))
        return True

    async def _watch_tip(self) -> None:
        tip, still = self._chain.tip, 0.0
        while True:
            await trio.sleep(limits.STALE_CHECK_INTERVAL)
            still = still + limits.STALE_CHECK_INTERVAL if self._chain.tip is tip else 0.0
            tip = self._chain.tip
            fetching = any(peer.blocks_in_flight for peer in self._swarm.connected())
            self._wants_extra = still >= 3 * self._chain.spacing and not fetching
            if self._wants_extra:
                log.info("no new block for over %.0f minutes, so trying one more peer", still / 60)

    async def _rotate(self) -> None:
        """In the first sync, give up the least useful peer now and then, so that a bad set does not last."""
        while True:
            await trio.sleep(limits.ROTATION_INTERVAL)
            peers = self._ready(_FULL)
            if self._chain.initial_download and len(peers) >= limits.OUTBOUND_PEERS:
                min(peers, key=lambda peer: peer.useful_at).drop(Disconnect("rotated out for a new peer"))
