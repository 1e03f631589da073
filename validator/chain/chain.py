"""The chain: takes headers and bodies from any source, and keeps the tip on the valid chain with most work.

It is synchronous, belongs to one thread, and never waits for a worker unless asked to. A driver offers
blocks, calls `poll` whenever one of `filenos` is readable and a few times a second, and listens for events.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from os import PathLike
from pathlib import Path
from time import monotonic
from types import TracebackType
from typing import Self

from script.block import header_of
from storage.errors import Damaged, StorageError
from validator.chain.committer import Committer
from validator.chain.connector import Connector
from validator.chain.defaults import MOST_CACHE
from validator.chain.events import Events
from validator.chain.pipeline import Body, Pipeline
from validator.chain.scripts import ScriptChecker
from validator.chain.store import Store
from validator.chain.tasks import Task, Tasks, Value
from validator.chain.tree import Entry
from validator.chain.utxos import Utxos
from validator.chain.view import AwaitedBlock, ChainProgress, TipView
from validator.chain.workers import InlineWorker, ProcessWorker, Worker, wait_for_any
from validator.clock import Clock
from validator.consensus.networks import Network
from validator.consensus.spending import script_flags_for

POLL_SECONDS = 0.1  # a long reorganisation hands back control this often


class Chain:
    """Joins the connector, the committer and the view over one store, and gives each its turn.

    Whoever only reads should be handed `view`, and whoever checks loose transactions, `scripts`.
    """

    def __init__(
        self,
        root: str | PathLike[str],
        network: Network,
        workers: int = 0,
        dbcache: float = MOST_CACHE,
        clock: Callable[[], float] | None = None,
        store: Store | None = None,
    ) -> None:
        """Open `root`/<network>, creating it if need be, or take over a `store` that is open already.

        With no `workers`, this process does their work. `dbcache` is in MiB.
        """
        with ExitStack() as stack:
            self.store = store = store or Store(Path(root), network)
            stack.callback(store.close)
            self.network, self.tree = store.network, store.tree
            self.workers: list[Worker] = []
            for _ in range(max(workers, 1)):
                self.workers.append(ProcessWorker(self.network) if workers else InlineWorker(self.network))
                stack.callback(self.workers[-1].close)
            self._resources = stack.pop_all()

        self.clock = clock if isinstance(clock, Clock) else Clock(clock) if clock else Clock()
        events, self._utxos = Events(), Utxos(store)
        self._pipeline, self._tasks = Pipeline(self.tree, self.workers), Tasks(self.workers)
        self.view = view = TipView(store, self._utxos, events, self._progress)
        self.scripts = ScriptChecker(self._tasks, self._next_block_flags)
        self._connector = Connector(
            store, self._utxos, view, events, self._pipeline, self._tasks, self.scripts
        )
        self._committer = Committer(store, self._utxos, events, dbcache * (1 << 20), self.clock.steady)
        self._busy_seconds = 0.0
        self._busy_since: float | None = None

        self.listeners, self.subscribe, self.delegate = (
            events.listeners,
            events.subscribe,
            self._tasks.delegate,
        )
        # The view's most used names
        self.active, self.is_active, self.damaged = view.active, view.is_active, view.damaged
        self.coin, self.read_block = view.coin, view.read_block

    # What the chain knows

    @property
    def tip(self) -> Entry:
        return self.active[-1]

    @property
    def coin_count(self) -> int:
        return self._utxos.count

    @property
    def queued_bytes(self) -> int:
        """Bodies that are waiting only for a worker. A source should pause while this is large."""
        return self._connector.inbox.ready_bytes

    @property
    def idle(self) -> bool:
        """Everything offered has had its effect, bar bodies that wait for a parent's."""
        return self._connector.idle

    @property
    def is_committed(self) -> bool:
        """The coins on disk are the tip's, and no commit is changing them."""
        return self.tip is self.store.committed_tip and not self._committer.is_writing

    @property
    def obstacle(self) -> Entry | None:
        """The damaged block that keeps the tip from the best chain, until a good copy is offered."""
        return self._connector.obstacle

    def wants(self, entry: Entry) -> bool:
        return (not entry.stored or entry in self.damaged) and not entry.failed and not self.holds(entry)

    def holds(self, entry: Entry) -> bool:
        """A body was offered for it, and is neither stored nor refused yet."""
        return entry in self._connector.inbox

    def is_intact(self, entry: Entry) -> bool:
        """Read a stored block back to see."""
        with suppress(Damaged):
            self.read_block(entry)
        return entry not in self.damaged

    def seconds_by_stage(self) -> dict[str, float]:
        """Stages overlap, and the workers' times add up over all workers."""
        since = self._busy_since
        return {
            "block_parse_validate": self._pipeline.parse_seconds,
            "utxo_load": self._utxos.load_seconds,
            "script_verify": self._pipeline.verify_seconds,
            "utxo_apply": self._utxos.apply_seconds,
            "commit": self._committer.seconds,
            "block_connect_store_commit": self._busy_seconds + (monotonic() - since if since else 0.0),
        }

    @property
    def longest_commit_pause(self) -> float:
        """In seconds, the longest that a commit has kept blocks from starting."""
        return self._committer.longest_pause

    def _progress(self) -> ChainProgress:
        awaited = None
        if tickets := self._pipeline.tickets.copy():  # another thread may be asking
            entry, summary, issued = tickets[0].entry, tickets[0].summary, tickets[0].issued
            awaited = AwaitedBlock(entry, summary.tx_count, summary.input_count, monotonic() - issued)
        return ChainProgress(
            self._connector.waiting,
            self.queued_bytes,
            self._utxos.head.height,
            awaited,
            self.store.coins.cache_bytes,
            self.seconds_by_stage(),
        )

    def _next_block_flags(self) -> int:
        return script_flags_for(b"", self.tip.height + 1, self.network)

    # What it can be told. Polling then moves the tip.

    @property
    def height_limit(self) -> int | None:
        """The tip goes no higher."""
        return self._connector.height_limit

    @height_limit.setter
    def height_limit(self, height: int | None) -> None:
        self._connector.height_limit = height

    def accept_header(self, header: bytes) -> Entry:
        return self.tree.accept(header, self.clock())

    def offer(self, entry: Entry, raw: bytes, sender: object = None, is_awaited: bool = False) -> None:
        """Queue a body for an accepted header. Bodies may come in any order, and more than once.

        One that `is_awaited` comes alone, so the time to its verdict counts for more than throughput.
        """
        if header_of(raw) != entry.header:
            raise ValueError(f"these bytes are not those of {entry}")
        self._connector.inbox.put(Body(entry, raw, sender, is_awaited=is_awaited))

    def stop_waiting(self) -> None:
        """Check and store the bodies that are waiting for a parent's."""
        self._connector.inbox.stop_waiting()

    def invalidate(self, entry: Entry) -> None:
        """Treat the block as invalid, as Core's `invalidateblock` does."""
        if entry.parent:
            self._connector.revise(self.tree.mark_invalid, entry)

    def reconsider(self, entry: Entry) -> None:
        """Forget that the block, its ancestors and its descendants were found invalid."""
        self._connector.revise(self.tree.reconsider, entry)

    def prefer(self, entry: Entry) -> None:
        """Let the block win ties as if it had come first, as Core's `preciousblock` does."""
        self._connector.revise(lambda entry: self.tree.prefer(entry, self.tip), entry)

    def request_commit(self) -> Callable[[], bool]:
        """Commit as soon as the blocks in flight have their verdicts. The result says when that is done."""
        committer = self._committer
        committer.requested, earlier = True, committer.begun
        return lambda: committer.ended > earlier

    # Driving it

    def filenos(self) -> list[int]:
        return [fileno for worker in self.workers for fileno in worker.filenos()]

    def poll(self) -> bool:
        """Do the work that is ready. True means: call again without waiting for a worker."""
        has_more = self._take_turns()
        while self._pipeline.has_local_work:
            has_more = self._take_turns()
        return has_more

    def _take_turns(self) -> bool:
        started, connector, committer = monotonic(), self._connector, self._committer
        connector.take_results()
        self._tasks.deliver()
        committer.poll()
        if not committer.is_stalled:
            deadline = monotonic() + POLL_SECONDS
            connector.steer(lambda: monotonic() > deadline or committer.cache_is_full())
            if not committer.is_due(connector.idle):
                connector.start_blocks()
            elif self._pipeline.empty:
                committer.begin()
        idle = connector.idle
        self._count_time(started, idle and not committer.is_writing)
        return not idle and not committer.is_stalled and not (connector.waiting and self.workers[0].filenos())

    def _count_time(self, started: float, idle: bool) -> None:
        if idle:
            self._busy_seconds += monotonic() - (self._busy_since or started)
            self._busy_since = None
        else:
            self._busy_since = self._busy_since or started

    def step(self, timeout: float = 0.25) -> None:
        """For a driver with nothing else to wait for: wait for a worker if need be, then poll."""
        if self._committer.is_stalled or self.idle:
            self._committer.wait(timeout)
        elif self._connector.waiting:
            wait_for_any(self.workers, timeout)
        self.poll()

    def settle(self) -> None:
        """Block until idle."""
        self.poll()
        while not self.idle:
            self.step()

    def wait_for(self, task: Task[Value]) -> Value:
        """Block until a task is done, and give its result."""
        while not task.done:
            self.poll()
            if not task.done:
                wait_for_any(self.workers, 0.25)
        return task.result()

    def commit(self) -> None:
        """Block until the blocks in flight have their verdicts and everything is on disk."""
        is_done = self.request_commit()
        while not is_done():
            self.step()

    def save(self) -> None:
        """Commit now, without waiting for verdicts. Blocks that ran ahead are connected again later."""
        started = monotonic()
        self._committer.wait()
        if not self._utxos.is_torn:
            self._connector.unwind()
            if self._committer.is_dirty:
                self._committer.begin()
                self._committer.wait()
            self._count_time(started, self.idle)

    def close(self) -> None:
        try:
            self.save()
        finally:
            # Ctrl-C may have cut `save` short, and the store must not close under a writer.
            with suppress(OSError, StorageError):
                self._committer.wait()
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        # The first error names the cause; that saving failed too is no news.
        with suppress(*(OSError, StorageError) if error else ()):
            self.close()
