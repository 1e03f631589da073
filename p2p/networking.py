"""The peer-to-peer side of a node, put together from its options."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import trio

from p2p import limits
from p2p.anchors import Anchors
from p2p.announcing import Announcer
from p2p.bans import BanList
from p2p.book import AddressBook
from p2p.clock import WallClock
from p2p.dialing import NamedPeers
from p2p.discovery import Discovery
from p2p.engine import Engine
from p2p.errors import CannotListen
from p2p.gossip import AddressExchange
from p2p.options import PeerOptions
from p2p.seeds import Resolver, SeededNetwork, Seeder
from p2p.serving import NoBloomFilters, NoServer, Server
from p2p.swarm import Dialer, Swarm, listen_tcp
from p2p.view import ServedChain

log = logging.getLogger(__name__)


class NetworkTable(SeededNetwork, Protocol):
    """All that this package needs from a network's table."""

    @property
    def magic(self) -> bytes: ...


class Networking:
    """Connections, addresses and serving. The node adds its other parts to `engine`, then calls `start`."""

    def __init__(
        self,
        chain: ServedChain,
        network: NetworkTable,
        options: PeerOptions,
        *,
        folder: Path,
        clock: WallClock,
        dialer: Dialer,
        resolver: Resolver,
        nursery: trio.Nursery,
        on_activity: Callable[[], None],
    ) -> None:
        self._nursery = nursery
        # A node that only fetches from the peers that it is given has no use for addresses.
        keeps_book = options.discovers or options.serve
        book = AddressBook(folder / "peers.json" if keeps_book else None, clock, trio.current_time)
        bans = BanList(folder / "banlist.json", clock)
        self.engine = engine = Engine(chain, book, options, clock, trio.current_time, bans)
        self.swarm = Swarm(engine, network.magic, dialer, on_activity)
        self.named = engine.add(NamedPeers(self.swarm, nursery))
        engine.add(AddressExchange(engine, chain))
        engine.add(NoBloomFilters())
        self.server = Server(chain, clock)
        self.announcer = Announcer(chain, engine.peers)
        for part in (self.server, self.announcer) if options.serve else (NoServer(),):
            engine.add(part)
        self.discovery: Discovery | None = None
        if options.discovers:
            anchors = engine.add(Anchors(folder / "anchors.json"))
            seeder = Seeder(self.swarm, network, resolver)
            self.discovery = Discovery(self.swarm, chain, seeder, anchors, self.named)

    async def start(self) -> None:
        """Raises CannotListen."""
        options = self.engine.options
        for binding in options.listen:
            try:
                listeners, address = await listen_tcp(binding.address)
            except CannotListen as error:
                if not binding.optional:
                    raise
                log.info("%s", error)
                continue
            log.info("listening for peers on %s", address)
            self._nursery.start_soon(self.swarm.serve, listeners, binding)
        for address in options.add_nodes:
            self.named.add(address, label=str(address))
        for address in options.connect:
            self.named.add(address)
        if self.discovery:
            self._nursery.start_soon(self.discovery.run)
        if options.serve:
            self.engine.bans.save()  # which sweeps out those that have expired
        self._nursery.start_soon(self.swarm.keep_time)
        self._nursery.start_soon(self._keep_book)

    async def _keep_book(self) -> None:
        try:
            while True:
                await trio.sleep(limits.BOOK_SAVE_INTERVAL)
                self.engine.book.save()
        finally:
            self.engine.book.save()
