"""The one place where a full node is put together. A feature is wired in here, with a few lines."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import cast

import trio

from p2p.filters import FilterServer
from p2p.seeds import Resolver, resolve_dns
from p2p.swarm import Dialer, dial_tcp
from p2p.view import ServedChain
from script.transaction import Transaction
from validator.chain.chain import Chain
from validator.indexes.filters import PeerFilters
from validator.indexes.index import Index
from validator.indexes.indexes import Indexes
from validator.mempool.admission import Admission
from validator.mempool.estimator import SAVE_SECONDS, Estimator
from validator.mempool.follower import Follower
from validator.mempool.persistence import Persistence
from validator.mempool.pool import Mempool
from validator.mining.templates import Miner
from validator.node.activity import Activity
from validator.node.alarm import InvalidChainAlarm
from validator.node.commands import Commands
from validator.node.compact import CompactBlocks
from validator.node.node import Node, started
from validator.node.relay import Relay, next_rebroadcast
from validator.node.scheduler import Scheduler
from validator.node.settings import NodeSettings

# A call waits this long for an index that is within this many blocks of the tip.
INDEX_PATIENCE, INDEX_NEARLY_THERE = 2.0, 2000


class FullNode(Node):
    """The node of `t4node run` and `t4noded`: a chain and its peers, and the parts that `sync` does without.

    A part starts its tasks in `nursery`, repeats its jobs through `scheduler`, and leaves with `on_close`
    whatever must be done once those have ended.
    """

    def __init__(
        self,
        chain: Chain,
        settings: NodeSettings,
        nursery: trio.Nursery,
        on_close: ExitStack,
        dialer: Dialer,
        resolver: Resolver,
    ) -> None:
        super().__init__(chain, settings.peers, nursery, dialer, resolver)
        self.settings, self.on_close = settings, on_close
        self.clock.mock_time = settings.mock_time or None

        self.scheduler = Scheduler()
        nursery.start_soon(self.scheduler.keep_running)

        self.activity = Activity(chain, self.clock)
        self.on_refused_header.append(self.activity.note_rejection)
        nursery.start_soon(self.activity.keep_samples)
        self.commands = Commands(settings, chain.view, lambda: self.in_initial_download, nursery)
        self.alarm = InvalidChainAlarm(chain.view, self.commands.alert)

        self.indexes = Indexes(chain, settings.indexes)
        on_close.callback(self.indexes.close)
        nursery.start_soon(self._catch_up_indexes)
        filters = self.indexes.filters
        offered = PeerFilters(filters) if filters and settings.indexes.peerblockfilters else None
        self.engine.add(
            FilterServer(cast(ServedChain, self.peer_view), self.networking.server.may_serve, offered)
        )

        self.pool = Mempool(chain.view, self.clock, settings.pool)
        self.admission = Admission(self.pool, chain.scripts)
        self.follower = Follower(self.admission)
        on_close.callback(self.follower.close)
        self.persistence = Persistence(self.admission, settings.folder)
        nursery.start_soon(self.persistence.load)
        on_close.callback(self.persistence.save_at_exit)
        on_close.callback(self.follower.finish)  # before that save
        nursery.start_soon(self._follow_reorganisations)
        self.estimator = self._start_estimator() if settings.pool.estimate_fees else None

        compact = CompactBlocks(self, self.pool)
        on_close.callback(compact.subscription.cancel)
        self.relay = Relay(self, self.admission, self._prepare_then, compact.spares.add)
        nursery.start_soon(self.relay.keep_working)
        self.scheduler.every(next_rebroadcast, self.relay.rebroadcast)
        on_close.callback(self.relay.subscription.cancel)

        self.miner = Miner(chain.view, self.pool.chunks, settings.mining, self.clock)

    async def _follow_reorganisations(self) -> None:
        while True:
            await self.follower.take_back_in_turns()
            self._work.set()  # the chain may have waited for the pool

    async def _catch_up_indexes(self) -> None:
        indexes = self.indexes
        while not indexes.synced:
            indexes.advance()
            await trio.lowlevel.checkpoint()
            await self.until(lambda: indexes.can_advance() or indexes.synced)

    async def caught_up(self, index: Index) -> bool:
        """Whether the index holds every block of the active chain. It waits if that is about to be so."""
        if not index.synced and self.chain.tip.height - index.reach <= INDEX_NEARLY_THERE:
            with trio.move_on_after(INDEX_PATIENCE):
                await self.until(lambda: index.synced)
        return index.synced

    def _start_estimator(self) -> Estimator:
        estimator = Estimator(self.pool, self.settings.folder, lambda: self.in_initial_download)
        self.admission.on_unaided.append(estimator.watch)
        self.follower.on_block.append(estimator.note_block)
        self.scheduler.every(SAVE_SECONDS, estimator.save)
        self.on_close.callback(estimator.save_at_exit)
        return estimator

    async def prepare_for(self, transactions: Sequence[Transaction], raws: Sequence[bytes] = ()) -> None:
        """Have a worker run their scripts, and wait out a reorganisation. The pool can then judge them."""
        await self.pool.until_in_step()  # or their coins may not be found, and their scripts run on the loop
        await self.admission.prepare(transactions, raws)
        await self.pool.until_in_step()

    def _prepare_then(
        self, transactions: Sequence[Transaction], done: Callable[[], None], raws: Sequence[bytes]
    ) -> None:
        async def prepare() -> None:
            await self.prepare_for(transactions, raws)
            done()

        self.nursery.start_soon(prepare)

    @property
    def in_initial_download(self) -> bool:
        """Core's IsInitialBlockDownload. Once false, it stays so."""
        return self.peer_view.initial_download


@asynccontextmanager
async def open_full_node(
    chain: Chain, settings: NodeSettings, dialer: Dialer = dial_tcp, resolver: Resolver = resolve_dns
) -> AsyncIterator[FullNode]:
    """Runs for the length of the block. Our own failures (disk, workers) are raised from it."""
    with ExitStack() as on_close:
        async with started(
            lambda nursery: FullNode(chain, settings, nursery, on_close, dialer, resolver)
        ) as node:
            yield node
