"""Where the first addresses come from: the operator's seed nodes, then DNS seeds, then fixed seeds."""

import contextlib
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

import trio

from p2p import limits
from p2p.address import Address
from p2p.errors import Disconnect
from p2p.messages import FULL_NODE, Gossip, Service
from p2p.peer import ConnectionType
from p2p.swarm import Swarm

log = logging.getLogger(__name__)

Resolver = Callable[[str], Awaitable[list[str]]]  # raises OSError

_DNS_TIMEOUT = 10.0
_HEAD_START = 10.0  # each source gets this long before the next one learns of us
_ENOUGH_PEERS = 2
_MOST_FROM_ONE_SEED = 32  # or one seed could choose all our peers
_GUESSED_SERVICES = int(FULL_NODE | Service.P2P_V2)  # the handshake corrects them


class SeededNetwork(Protocol):
    """The columns of a network's table that say where its peers are."""

    @property
    def port(self) -> int: ...
    @property
    def dns_seeds(self) -> Sequence[str]: ...
    @property
    def fixed_seeds(self) -> Sequence[str]: ...


async def resolve_dns(name: str) -> list[str]:
    answers = await trio.socket.getaddrinfo(name, None, type=trio.socket.SOCK_STREAM)
    return [str(answer[4][0]) for answer in answers]


class Seeder:
    """Fills the address book whenever the node has fewer than two outbound peers."""

    def __init__(self, swarm: Swarm, network: SeededNetwork, resolver: Resolver) -> None:
        self.seeded = False  # each source has had its first chance
        self._swarm = swarm
        self._book = swarm.engine.book
        self._options = swarm.engine.options
        self._network = network
        self._resolver = resolver
        self._silent: set[str] = set()  # seeds whose failure has been logged

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            force = self._options.force_dns_seed
            if len(self._book) and not force:
                await trio.sleep(_HEAD_START)
            for address in self._options.seed_nodes:
                if self._lacking():
                    nursery.start_soon(self._fetch_from, address)
                    await trio.sleep(_HEAD_START)
            while True:
                answered = True
                if self._swarm.active and (force or self._lacking()):
                    answered, force = await self._ask_dns(nursery), False
                    self._add_fixed_seeds()
                self.seeded = True
                await trio.sleep(limits.SEED_INTERVAL if answered else limits.LAST_REDIAL)

    def _outbound(self) -> int:
        return sum(peer.ready for peer in self._swarm.connected(ConnectionType.FULL_RELAY))

    def _lacking(self) -> bool:
        return self._outbound() < _ENOUGH_PEERS

    async def _fetch_from(self, address: Address) -> None:
        with contextlib.suppress(Disconnect):
            await self._swarm.visit(address, ConnectionType.ADDR_FETCH)

    async def _ask_dns(self, fetches: trio.Nursery) -> bool:
        """False if there are seeds and none answered, as when our link is down."""
        seeds = self._network.dns_seeds if self._options.dns_seed else ()
        async with trio.open_nursery() as nursery:
            for seed in seeds:
                nursery.start_soon(self._ask_seed, seed, fetches)
        return not seeds or not self._silent.issuperset(seeds)

    async def _ask_seed(self, seed: str, fetches: trio.Nursery) -> None:
        name = seed.removesuffix(".") + "."  # the dot keeps the machine's search domains out of it
        addresses, problem = await self._resolve(f"x{FULL_NODE:x}.{name}")  # the prefix filters by service
        if not addresses:
            addresses, problem = await self._resolve(name)
            # These may all be pruned nodes. If the last round brought no peer, ask one whom it knows.
            if addresses and self.seeded and (address := random.choice(addresses)).is_public:
                fetches.start_soon(self._fetch_from, address)
        if addresses:
            self._silent.discard(seed)
            self._add(addresses, seed)
        elif seed not in self._silent:
            self._silent.add(seed)
            log.warning("DNS seed %s gave no addresses: %s", seed, problem)

    async def _resolve(self, name: str) -> tuple[list[Address], str]:
        """The addresses, and why if there are none."""
        try:
            with trio.fail_after(_DNS_TIMEOUT):
                hosts = await self._resolver(name)
        except (OSError, trio.TooSlowError) as error:
            return [], str(error) or "no answer"
        chosen = random.sample(hosts, min(len(hosts), _MOST_FROM_ONE_SEED))
        return [Address(host, self._network.port) for host in chosen], "an empty answer"

    def _add_fixed_seeds(self) -> None:
        """The last resort: the other sources have given nothing, or nothing that worked in a whole round."""
        if self._options.fixed_seeds and (not len(self._book) or (self.seeded and not self._outbound())):
            addresses = [Address.parse(text, self._network.port) for text in self._network.fixed_seeds]
            self._add(random.sample(addresses, len(addresses)), "fixed seeds")

    def _add(self, addresses: list[Address], informant: str) -> None:
        now = int(self._swarm.engine.clock())
        # An age of some days keeps them from being taken for news when we pass them on.
        ages = [random.randrange(3 * 86_400, 7 * 86_400) for _ in addresses]
        entries = [
            Gossip(a, _GUESSED_SERVICES, max(0, now - age)) for a, age in zip(addresses, ages, strict=True)
        ]
        self._book.add(entries, informant)
