"""The path of a block from arrival to the tip, and the steering that keeps the tip on the best chain.

`states.py` defines tip, head, best and goal, and has the table of states.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import cast

from storage.errors import Damaged
from validator.chain.contents import Contents, Need
from validator.chain.events import Connected, Disconnected, Events, Rejected, Settled
from validator.chain.inbox import Inbox
from validator.chain.jobs import Summary, without_frames
from validator.chain.pipeline import Body, Pipeline, Ticket
from validator.chain.rewind import Rewind, TakenApart
from validator.chain.scripts import ScriptChecker
from validator.chain.states import TRANSITIONS, ConnectorState, Turn
from validator.chain.store import Store
from validator.chain.tasks import Tasks
from validator.chain.tree import Entry
from validator.chain.utxos import Utxos
from validator.chain.view import TipView
from validator.consensus.rejection import Rejection, RejectionKind


class Connector:
    """The only part that moves the tip, and the only one that knows of blocks in flight."""

    def __init__(
        self,
        store: Store,
        utxos: Utxos,
        view: TipView,
        events: Events,
        pipeline: Pipeline,
        tasks: Tasks,
        scripts: ScriptChecker,
    ) -> None:
        self._store, self._tree, self._utxos, self._view = store, store.tree, utxos, view
        self._events, self._pipeline, self._tasks, self._scripts = events, pipeline, tasks, scripts
        self.inbox = Inbox()
        self.height_limit: int | None = None
        self.state = ConnectorState.FOLLOWING
        self._goal = utxos.head
        self._backlog: deque[Entry] = deque()  # while ADVANCING, the blocks that are yet to be read back
        self._rewind: Rewind | None = None  # while REWINDING
        self.obstacle: Entry | None = None  # while STUCK, the damaged block
        self._senders: dict[Entry, object] = {}  # of blocks that were stored and not yet connected
        self._moved_from: Entry | None = None  # the tip that last settled, if it has moved since

    @property
    def idle(self) -> bool:
        if not self._pipeline.empty or self.inbox:
            return False
        return self.best() is (self._goal if self.state is ConnectorState.STUCK else self._utxos.tip)

    @property
    def waiting(self) -> bool:
        """Only a worker's reply, or a listener's leave, can bring it further."""
        rewind = self._rewind
        return not self._pipeline.empty or bool(rewind and (rewind.waiting or self._events.holds_tip))

    # The path of a block, in order. It arrives in the inbox, or is read back from disk.

    def start_blocks(self) -> None:
        if self.state not in (ConnectorState.DRAINING, ConnectorState.REWINDING):
            needs = self._events.needs | (Need.WTXIDS.value if self._scripts else 0)
            self._pipeline.fill(self._next_body, needs)

    def _next_body(self) -> Body | None:
        if self._backlog:
            entry = self._backlog.popleft()
            try:
                return Body(entry, self._view.read_block(entry), self._senders.get(entry), is_read_back=True)
            except Damaged:
                self._meet_damage(entry)
        while (body := self.inbox.take()) and body.entry.failed:
            self.inbox.finish(body.entry)
        return body

    def take_results(self) -> None:
        self._pipeline.receive()
        verdicts = self._pipeline.verdicts()
        while not self._events.holds_tip and (ticket := next(verdicts, None)):
            self._conclude(ticket)
        self._pipeline.issue(self._admit)

    def _admit(self, body: Body, result: Summary | Rejection) -> Ticket | None:
        """A worker has parsed the block. Store it, and if it is the next on the best chain, apply it."""
        entry = body.entry
        if not body.is_read_back:
            self.inbox.finish(entry)
        if entry.failed:
            return None
        if isinstance(result, Rejection):
            self._refuse(body, result)
            return None
        if not body.is_read_back and (not entry.stored or entry in self._view.damaged):
            self._keep(body, result)
        if not self._is_next(entry):
            return None  # it is read back if its turn comes
        if self._goal is self._utxos.head:
            self._goal = entry
        try:
            coins = self._utxos.apply(entry, result.effects)
        except Rejection as rejection:
            rejection.height, rejection.block_hash = entry.height, entry.hash
            self._reject(Rejected(entry, without_frames(rejection), body.sender))
            return None
        if result.outline is None:
            return Ticket(entry, body.sender, result, coins)
        receipts = self._scripts.receipts(result.outline.wtxids)
        return Ticket(entry, body.sender, result, coins, receipts, body.raw[: result.size])

    def _refuse(self, body: Body, rejection: Rejection) -> None:
        if body.is_read_back and rejection.kind is not RejectionKind.INVALID:
            # These bytes passed when they were stored, so the fault is ours and says nothing of the block.
            self._view.note_damage(
                body.entry, f"{body.entry} is damaged: its stored copy is {rejection.reason}"
            )
            self._turn(Turn.CHOICE_CHANGED)
        else:
            self._reject(Rejected(body.entry, rejection, body.sender, raw=body.raw))

    def _keep(self, body: Body, summary: Summary) -> None:
        entry = body.entry
        location = self._store.blocks.append(body.raw[: summary.size])
        entry.tx_count, entry.has_oversize_output = summary.tx_count, summary.effects.has_oversize_output
        self._tree.note_body(entry, location)
        if entry in self._view.damaged:
            self._view.damaged.remove(entry)
            self._turn(Turn.CHOICE_CHANGED)
        elif body.sender is not None:
            self._senders[entry] = body.sender

    def _is_next(self, entry: Entry) -> bool:
        return (
            entry.parent is self._utxos.head
            and self._tree.ancestor(self.best(), entry.height) is entry
            and not self._is_doomed()
        )

    def _is_doomed(self) -> bool:
        """The last ticket lacks a coin. It has not moved the head, and only its reason is still unknown."""
        tickets = self._pipeline.tickets
        return bool(tickets) and tickets[-1].entry is not self._utxos.head

    def _conclude(self, ticket: Ticket) -> None:
        """The verdict on the block after the tip has come."""
        entry, summary, rejection = ticket.entry, ticket.summary, ticket.rejection
        self._senders.pop(entry, None)
        if rejection or entry.failed:  # the operator may have condemned it meanwhile
            self.unwind()
            if rejection:
                self._reject(Rejected(entry, rejection, ticket.sender, ticket.coins))
            return
        coins = cast(list[bytes], ticket.coins)
        if entry.undo is None:
            self._store.write_undo(entry, coins)
        self._moved_from = self._moved_from or self._utxos.tip
        self._utxos.confirm(entry)
        if summary.outline and ticket.receipts:
            self._scripts.forget(summary.outline.wtxids)
        read = partial(self._view.read_block, entry)
        contents = Contents(entry.height, read, lambda: coins, summary.outline, ticket.raw)
        counts = summary.tx_count, summary.input_count, summary.size
        self._events.tell(Connected(entry, *counts, ticket.seconds, contents, ticket.sender))

    def _reject(self, event: Rejected) -> None:
        """The one place where a block is found invalid. Only a broken rule leads here."""
        if event.rejection.kind is RejectionKind.INVALID:
            self._senders.pop(event.entry, None)
            self.revise(self._tree.mark_invalid, event.entry)
        self._events.tell(event)

    def unwind(self) -> None:
        """Take back every block that ran ahead of the tip. Those that are still wanted are read back."""
        self._pipeline.recall()
        self._utxos.unwind()
        self._turn(Turn.CHOICE_CHANGED)

    # Steering

    def best(self) -> Entry:
        """The block that should be the tip, as far as we know."""
        tree, limit, tip = self._tree, self.height_limit, self._utxos.tip
        best = tree.best_stored
        if limit is None or best.height < limit:
            return best
        # At the limit, prefer the block that the best headers build on.
        wanted = tree.ancestor(tree.best_header, limit)
        best = wanted if wanted.linked and wanted.height == limit else tree.ancestor(best, limit)
        return tip if tip.work > best.work and not tip.failed else best

    def revise(self, change: Callable[[Entry], None], entry: Entry) -> None:
        """Change how fork choice regards a block."""
        change(entry)
        self._turn(Turn.CHOICE_CHANGED)

    def steer(self, should_pause: Callable[[], bool]) -> None:
        """Make every turn that is due. A long rewind stops when told to, and goes on at the next call."""
        if self.best() is not self._goal:
            self._turn(Turn.CHOICE_CHANGED)
        if self.state is ConnectorState.DRAINING and not self._pipeline.parsing:
            self._plan()
        if self._rewind:
            self._step_back(self._rewind, should_pause)
        if self.state is ConnectorState.ADVANCING and self._utxos.head is self._goal:
            self._turn(Turn.GOAL_IS_REACHED)
        self._announce()

    def _turn(self, turn: Turn) -> None:
        self.state = TRANSITIONS[self.state, turn]
        self._backlog.clear()
        self._rewind = self.obstacle = None

    def _plan(self) -> None:
        best, head = self.best(), self._utxos.head
        fork = self._tree.fork(head, best)
        if self._pipeline.tickets and (fork is not head or self._is_doomed()):
            return  # their verdicts may change the choice
        self._goal = best
        if fork is head:
            self._advance()
        else:
            self._turn(Turn.GOAL_IS_ASIDE)
            self._rewind = Rewind(self._view, self._tasks, fork, self._events.needs)

    def _advance(self) -> None:
        self._turn(Turn.GOAL_IS_AHEAD)
        self._backlog += self._tree.path(self._utxos.head, self._goal)

    def _step_back(self, rewind: Rewind, should_pause: Callable[[], bool]) -> None:
        while self._rewind is rewind:  # a listener may cause a turn
            if self._utxos.tip is rewind.fork:
                self._advance()
            elif self._utxos.tip is rewind.obstacle:
                self._meet_damage(self._utxos.tip)
            elif should_pause() or self._events.holds_tip:
                return
            elif parts := rewind.take():
                self._disconnect(parts)
            elif rewind.waiting:
                return

    def _disconnect(self, parts: TakenApart) -> None:
        entry = self._utxos.tip
        coins = self._store.read_undo(entry)
        if len(coins) != len(parts.effects.spends):
            raise Damaged(f"the undo data of {entry} is not that block's")
        self._moved_from = self._moved_from or entry
        self._utxos.disconnect(parts.effects, coins)
        read = partial(self._view.read_block, entry)
        self._events.tell(Disconnected(entry, Contents(entry.height, read, lambda: coins, parts.outline)))

    def _meet_damage(self, entry: Entry) -> None:
        self._turn(Turn.MET_DAMAGE)
        self.obstacle = entry

    def _announce(self) -> None:
        """As in Core, a reorganisation counts as done once the tip has more work than it had before."""
        old, tip = self._moved_from, self._utxos.tip
        if old and (tip.work > old.work or tip is self.best() or self.state is ConnectorState.STUCK):
            self._moved_from = None
            self._events.tell(Settled(tip))
