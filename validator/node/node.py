"""A chain and its peers, running together on one trio loop."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import trio

from p2p import limits
from p2p.address import Address
from p2p.connection import Signal
from p2p.download import Downloader
from p2p.headers import HeaderSync
from p2p.lagging import LaggingPeers
from p2p.networking import Networking
from p2p.options import PeerOptions
from p2p.peer import Peer
from p2p.permissions import Binding
from p2p.seeds import Resolver, resolve_dns
from p2p.swarm import Dialer, dial_tcp
from p2p.view import ChainView
from validator.chain.chain import Chain
from validator.chain.events import Event, Rejected
from validator.consensus.rejection import Rejection, RejectionKind
from validator.node.standing import Standing
from validator.node.survey import PeerSurvey
from validator.node.view import PeerView, body_refusal

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PeerSettings:
    connect: Sequence[Address] = ()  # with none, peers are discovered
    listen: Address | None = None
    dialer: Dialer = dial_tcp
    resolver: Resolver = resolve_dns
    minimum_chain_work: int | None = None  # in place of the network's

    @property
    def options(self) -> PeerOptions:
        bindings = () if self.listen is None else (Binding(self.listen),)
        return PeerOptions(
            connect=tuple(self.connect),
            listen=bindings,
            serve=bool(bindings),
            keep_named=False,
            peer_timeout=limits.HANDSHAKE_TIMEOUT,
            minimum_chain_work=self.minimum_chain_work,
        )


class Node:
    """Made by `open_node`. Everything here belongs to the trio thread."""

    def __init__(
        self,
        chain: Chain,
        options: PeerOptions,
        nursery: trio.Nursery,
        dialer: Dialer = dial_tcp,
        resolver: Resolver = resolve_dns,
    ) -> None:
        network = chain.network
        self.chain = chain
        self.clock = chain.clock
        self.nursery = nursery  # for further services; they are cancelled when the node closes
        self.stopping = trio.Event()
        self.peer_view = PeerView(chain, options)
        self.on_refused_header = self.peer_view.on_refusal
        self._refused_block: Rejection | None = None
        self._work = Signal()
        self._polled = trio.Event()

        view = cast(ChainView, self.peer_view)  # p2p hands back only the entries that the view gave it
        self.networking = networking = Networking(
            view,
            network,
            options,
            folder=chain.store.datadir.path,
            clock=self.clock,
            dialer=dialer,
            resolver=resolver,
            nursery=nursery,
            on_activity=self._work.set,
        )
        self.engine = engine = networking.engine
        self.swarm, self.named, self.discovery = networking.swarm, networking.named, networking.discovery
        self.headers = engine.add(HeaderSync(view, engine.now, engine.listened))
        self.downloader = engine.add(Downloader(view, self.headers, engine))
        engine.add(LaggingPeers(view, self.headers, engine.now))
        self.survey = engine.add(PeerSurvey(self))

    @property
    def standing(self) -> Standing:
        return self.survey.standing()

    @property
    def peers(self) -> list[Peer]:
        """Those that have completed the handshake."""
        return [peer for peer in self.engine.peers.values() if peer.ready and not peer.ended]

    @property
    def last_invalid(self) -> Rejection | None:
        """The latest invalid block since the node opened, or failing that the latest invalid header."""
        latest = (self._refused_block, self.peer_view.refused_header)
        return next(
            (rejection for rejection in latest if rejection and rejection.kind is RejectionKind.INVALID), None
        )

    @property
    def stop_requested(self) -> bool:
        return self.stopping.is_set()

    def stop(self) -> None:
        """Ask whoever opened the node to close it."""
        self.stopping.set()
        self._work.set()

    async def until(self, condition: Callable[[], object]) -> None:
        """The condition is tested after every turn of the chain, which is at least four times a second."""
        self._work.set()
        while not condition():
            await self._polled.wait()

    async def settled(self) -> None:
        """Wait until everything offered to the chain has had its effect."""
        await self.until(lambda: self.chain.idle)

    async def _start(self) -> None:
        await self.networking.start()
        self.nursery.start_soon(self._drive_chain)
        for fileno in self.chain.filenos():
            self.nursery.start_soon(self._watch_worker, fileno)

    async def _drive_chain(self) -> None:
        while True:
            self._poll()
            await self._work.wait()

    async def _watch_worker(self, fileno: int) -> None:
        while True:
            await trio.lowlevel.wait_readable(fileno)
            self._poll()

    def _poll(self) -> None:
        if self.chain.poll():
            self._work.set()
        self.engine.advance()
        self._polled.set()
        self._polled = trio.Event()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Rejected):
            invalid = event.rejection.kind is RejectionKind.INVALID
            if invalid:
                self._refused_block = event.rejection
            sender = self.engine.peers.get(event.sender) if type(event.sender) is int else None
            what = "an invalid block" if invalid else "a bad copy of a block"
            reason = f"it sent {what}: {event.rejection}"
            self.downloader.block_refused(sender, reason, body_refusal(event.rejection))


AnyNode = TypeVar("AnyNode", bound=Node)


def open_node(chain: Chain, settings: PeerSettings) -> AbstractAsyncContextManager[Node]:
    """Follow peers for the length of the block. Our own failures (disk, workers) are raised from it."""
    return started(lambda nursery: Node(chain, settings.options, nursery, settings.dialer, settings.resolver))


@asynccontextmanager
async def started(make: Callable[[trio.Nursery], AnyNode]) -> AsyncIterator[AnyNode]:
    try:
        async with trio.open_nursery() as nursery:
            node = make(nursery)
            chain = node.chain
            chain.listeners.append(node._on_event)
            try:
                await node._start()
                yield node
            finally:
                chain.listeners.remove(node._on_event)
                nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):  # the first failure is the cause of any others
            error = error.exceptions[0]
        raise error from error.__cause__
