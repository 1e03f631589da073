"""The chain: takes headers and bodies from any source, and keeps the tip on the valid chain with most work.

It is synchronous, belongs to one thread, and never waits for a worker unless asked to. A driver offers
blocks, calls `poll` whenever one of `filenos` is readable and about once a second, and listens for events.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Self, cast

from script.block import Block
from storage.errors import Damaged, StorageError
from validator.chain.contents import Contents, outline
from validator.chain.events import Committed, Connected, Disconnected, Events, Rejected, Settled
from validator.chain.inbox import Inbox
from validator.chain.jobs import Summary
from validator.chain.pipeline import Body, Pipeline, Ticket
from validator.chain.store import Store
from validator.chain.tree import Entry
from validator.chain.utxos import Utxos
from validator.chain.view import AwaitedBlock, Progress, TipView
from validator.chain.workers import InlineWorker, ProcessWorker
from validator.consensus.effects import block_effects
from validator.consensus.networks import Network
from validator.consensus.rejection import Kind, Rejection

DEFAULT_DBCACHE = 1024  # MiB
COMMIT_WHEN_IDLE = 30.0  # seconds after the last commit
COMMIT_WHEN_BUSY = 600.0
POLL_SECONDS = 0.1  # a long reorganisation hands back control this often

_FROM_DISK = object()


class Chain:
    def __init__(
        self,
        root: Path,
        network: Network,
        workers: int = 0,
        dbcache: float = DEFAULT_DBCACHE,
        clock: Callable[[], float] = time.time,
        store: Store | None = None,
    ) -> None:
        """Open `root`/<network>, creating it if need be. With no `workers`, this process does their work."""
        with ExitStack() as stack:
            self.store = store or Store(root, network)
            stack.callback(self.store.close)
            self.network, self.tree = self.store.network, self.store.tree
            self.workers: list[ProcessWorker | InlineWorker] = []
            for _ in range(max(workers, 1)):
                self.workers.append((ProcessWorker if workers else InlineWorker)(self.network))
                stack.callback(self.workers[-1].close)
            self._resources = stack.pop_all()

        self.clock = clock
        self._events = Events()
        self.listeners, self.subscribe, self._tell = (
            self._events.listeners,
            self._events.subscribe,
            self._events.tell,
        )
        self.height_limit: int | None = None
        self.pipeline = Pipeline(self.tree, self.workers)
        self._utxos = Utxos(self.store)
        self.view = view = TipView(self.store, self._utxos, self._events, self._progress)
        self.active, self.damaged, self.is_active = view.active, view.damaged, view.is_active
        self.coin, self.read_block = view.coin, view.read_block
        self._settled = self.tip
        self._moved = False

        self._inbox = Inbox()
        self._goal = self.tip  # where the backlog and the blocks in flight lead
        self._backlog: deque[Entry] = deque()  # stored blocks on the way there
        self._stuck = False  # a damaged block bars the way
        self._cache_limit = dbcache * (1 << 20)
        self._commit_requested = False
        self._committed_at = time.monotonic()
        self._commit_seconds = self._busy_seconds = 0.0
        self._busy_since: float | None = None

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
        return self._inbox.ready_bytes

    @property
    def idle(self) -> bool:
        """Everything offered has had its effect, bar bodies that wait for a parent's."""
        return self.pipeline.empty and not self._inbox and (self._stuck or self.tip is self._choose())

    def wants(self, entry: Entry) -> bool:
        return (not entry.stored or entry in self.damaged) and not entry.failed and entry not in self._inbox

    def is_intact(self, entry: Entry) -> bool:
        """Read a stored block back to see."""
        with suppress(Damaged):
            self.read_block(entry)
        return entry not in self.damaged

    def _progress(self) -> Progress:
        awaited = None
        for ticket in list(self.pipeline.tickets.copy())[:1]:
            summary, seconds = ticket.summary, time.monotonic() - ticket.issued
            awaited = AwaitedBlock(ticket.entry, summary.tx_count, summary.input_count, seconds)
        return Progress(
            not self.pipeline.empty,
            self.queued_bytes,
            self._utxos.head.height,
            awaited,
            self.store.coins.cache_bytes,
            self.seconds_by_stage(),
        )

    def seconds_by_stage(self) -> dict[str, float]:
        """Stages overlap, and the workers' times add up over all workers."""
        busy = time.monotonic() - self._busy_since if self._busy_since else 0.0
        return {
            "block_parse_validate": self.pipeline.parse_seconds,
            "utxo_load": self._utxos.load_seconds,
            "script_verify": self.pipeline.verify_seconds,
            "utxo_apply": self._utxos.apply_seconds,
            "commit": self._commit_seconds,
            "block_connect_store_commit": self._busy_seconds + busy,
        }

    # What it can be told

    def accept_header(self, header: bytes) -> Entry:
        return self.tree.accept(header, self.clock())

    def offer(self, entry: Entry, raw: bytes, sender: object = None) -> None:
        """Queue a body for an accepted header. Bodies may come in any order, and more than once."""
        if raw[:80] != entry.header:
            raise ValueError(f"these bytes are not those of {entry}")
        self._inbox.put(Body(entry, raw, sender))

    def stop_waiting(self) -> None:
        """Check and store the bodies that are waiting for a parent's."""
        self._inbox.stop_waiting()

    def invalidate(self, entry: Entry) -> None:
        """Treat the block as invalid, as Core's `invalidateblock` does. Polling then moves the tip."""
        if entry.parent:
            self.tree.mark_invalid(entry)
            self._stuck = False

    def reconsider(self, entry: Entry) -> None:
        self.tree.reconsider(entry)
        self._stuck = False

    def request_commit(self) -> None:
        """Commit as soon as the blocks in flight have their verdicts."""
        self._commit_requested = True

    # Driving it

    def filenos(self) -> list[int]:
        return self.pipeline.filenos()

    def poll(self) -> bool:
        """Do the work that is ready. True means: call again without waiting for a worker."""
        started = time.monotonic()
        self.pipeline.receive(self._on_parsed)
        for ticket in self.pipeline.verdicts():
            self._on_verdict(ticket)
        if not self.pipeline.parsing and not self._stuck:
            self._plan(started + POLL_SECONDS)
        if not self._commit_is_due():
            if self._stuck or self._goal is self._choose():
                self.pipeline.fill(self._next_body, self._events.needs)
        elif self.pipeline.empty:
            self._commit()

        if self._moved and (self.tip.work > self._settled.work or self._stuck or self.tip is self._choose()):
            self._moved, self._settled = False, self.tip
            self._tell(Settled(self.tip))
        idle = self.idle
        if not idle:
            self._busy_since = self._busy_since or started
        else:
            self._busy_seconds += time.monotonic() - (self._busy_since or started)
            self._busy_since = None
        return not idle and (self.pipeline.empty or not self.filenos())

    def step(self, timeout: float = 0.25) -> None:
        """For a driver with nothing else to wait for: wait for a worker if need be, then poll."""
        if not self.pipeline.empty:
            self.pipeline.wait(timeout)
        self.poll()

    def settle(self) -> None:
        """Block until idle."""
        self.poll()
        while not self.idle:
            self.step()

    def commit(self) -> None:
        """Block until the blocks in flight have their verdicts and everything is on disk."""
        self.request_commit()
        while self._commit_requested:
            self.step()

    def save(self) -> None:
        """Commit now, without waiting for verdicts. Blocks that ran ahead are connected again later."""
        if not self._utxos.is_torn:
            self._unwind()
            if self._is_dirty():
                self._commit()

    def close(self) -> None:
        with self._resources:
            self.save()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        # The first error names the cause; that saving failed too is no news.
        with suppress(*(OSError, StorageError) if error else ()):
            self.close()

    # The path of a block

    def _choose(self) -> Entry:
        """The block that should be the tip, as far as we know."""
        best, limit = self.tree.best_stored, self.height_limit
        if limit is None or best.height < limit:
            return best
        # At the limit, prefer the block that the best headers build on.
        wanted = self.tree.ancestor(self.tree.best_header, limit)
        best = wanted if wanted.linked and wanted.height == limit else self.tree.ancestor(best, limit)
        return self.tip if self.tip.work > best.work and not self.tip.failed else best

    def _plan(self, deadline: float) -> None:
        """If fork choice has moved away from the goal, leave the old branch and list the new one."""
        best = self._choose()
        if best is self._goal and (self._backlog or self._utxos.head is best):
            return
        self._backlog.clear()
        self._goal = self._utxos.head
        fork = self.tree.fork(self._utxos.head, best)
        if self.pipeline.tickets and (
            fork is not self._utxos.head or not all(self.pipeline.tickets[-1].coins)
        ):
            return  # their verdicts may change the choice
        while self._utxos.head is not fork:
            if not self._disconnect() or time.monotonic() > deadline or self._cache_is_full():
                self._goal = self._utxos.head
                return
        self._goal, self._backlog = best, deque(self.tree.path(fork, best))

    def _next_body(self) -> Body | None:
        if self._backlog:
            entry = self._backlog.popleft()
            try:
                return Body(entry, self.read_block(entry), _FROM_DISK)
            except Damaged:
                self._backlog.clear()
                self._stuck = True
        while (body := self._inbox.take()) and body.entry.failed:
            self._inbox.finish(body.entry)
        return body

    def _on_parsed(self, body: Body, result: Summary | Rejection) -> list[bytes | None] | None:
        entry, is_new = body.entry, body.sender is not _FROM_DISK
        if is_new:
            self._inbox.finish(entry)
        else:
            body.sender = None
        if entry.failed:
            return None
        if isinstance(result, Rejection):
            if not is_new:  # it matched its checksum, so the rules have tightened since it was stored
                result.kind = Kind.INVALID
            self._reject(Rejected(entry, result, body.sender, raw=body.raw))
            return None
        if is_new and (not entry.stored or entry in self.damaged):
            self._store(body, result)

        best, head = self._choose(), self._utxos.head
        if entry.parent is not head or self.tree.ancestor(best, entry.height) is not entry:
            return None  # `_plan` has it read back if its turn comes
        if self.pipeline.tickets and not all(self.pipeline.tickets[-1].coins):
            return None  # behind a block that is certain to fail
        if self._goal is head:
            self._goal = entry
        try:
            coins = self._utxos.apply(entry, result.effects)
        except Rejection as rejection:
            rejection.height, rejection.block_hash = entry.height, entry.hash
            self._reject(Rejected(entry, rejection, body.sender))
            return None
        return coins

    def _store(self, body: Body, summary: Summary) -> None:
        entry = body.entry
        location = self.store.blocks.append(body.raw[: summary.size])
        entry.tx_count, entry.has_oversize_output = summary.tx_count, summary.effects.has_oversize_output
        self.tree.note_body(entry, location)
        self.damaged.discard(entry)
        self._stuck = False

    def _on_verdict(self, ticket: Ticket) -> None:
        entry, summary = ticket.entry, ticket.summary
        if rejection := ticket.rejection:
            self._unwind()
            self._reject(Rejected(entry, rejection, ticket.sender, ticket.coins))
            return
        if entry.undo is None:
            try:
                self.store.write_undo(entry, cast(list[bytes], ticket.coins))
            except OSError:
                self._unwind()
                raise
        self._utxos.confirm()
        self._moved = True
        contents = Contents(
            entry.height,
            lambda: self.read_block(entry),
            lambda: cast(list[bytes], ticket.coins),
            summary.outline,
        )
        self._tell(
            Connected(entry, summary.tx_count, summary.input_count, summary.size, ticket.seconds, contents)
        )

    def _reject(self, event: Rejected) -> None:
        if event.rejection.kind is Kind.INVALID:
            self.invalidate(event.entry)
        self._tell(event)

    def _unwind(self) -> None:
        self.pipeline.recall()
        self._utxos.unwind()

    def _disconnect(self) -> bool:
        entry = self.tip
        try:
            block = Block.parse(self.read_block(entry))
        except Damaged:
            self._stuck = True
            return False
        (effects, own_coins), coins = block_effects(block, entry.height), self.store.read_undo(entry)
        self._utxos.disconnect(effects, coins)
        self._moved = True
        prepared = outline(block, own_coins, self._events.needs)
        self._tell(
            Disconnected(
                entry, Contents(entry.height, lambda: self.read_block(entry), lambda: coins, prepared)
            )
        )
        return True

    # Committing

    def _cache_is_full(self) -> bool:
        return self.store.coins.cache_bytes > self._cache_limit

    def _is_dirty(self) -> bool:
        return bool(self.tree.dirty) or self.tip is not self.store.committed_tip

    def _commit_is_due(self) -> bool:
        if self._commit_requested or self._cache_is_full():
            return True
        age = time.monotonic() - self._committed_at
        return age > COMMIT_WHEN_IDLE and self._is_dirty() and (age > COMMIT_WHEN_BUSY or self.idle)

    def _commit(self) -> None:
        assert self._utxos.head is self.tip
        started = time.monotonic()
        self.store.commit(self.tip)
        self._commit_requested = False
        self._committed_at = time.monotonic()
        self._commit_seconds += self._committed_at - started
        if not self._busy_since:
            self._busy_seconds += self._committed_at - started
        self._tell(Committed(self.tip))
