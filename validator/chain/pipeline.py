"""Spreads blocks over the workers, and hands their results back in the order that the blocks went in.

Every block, whatever its source, takes this path:

    start -> worker: parse -> parsed() -> the caller finds the coins -> verify -> same worker -> verdicts()
"""

import select
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from time import monotonic

from script.coin import read_origin_and_amount
from validator.chain.jobs import Parse, Parsed, Spending, Summary, Verdict, Verify
from validator.chain.tree import Entry, HeaderTree
from validator.chain.workers import InlineWorker, ProcessWorker
from validator.consensus.rejection import Rejection

JOB_BYTES = 128 << 10  # small blocks travel in groups of this size
BLOCK_OVERHEAD = 1024  # a block counts for this many bytes more than it has
WORKER_BYTES = 5 << 20  # a worker gets no new job while it holds this much
SPLIT_INPUTS = 256  # a block with this many inputs is shared with workers that have little to do


@dataclass(slots=True, eq=False)
class Body:
    entry: Entry
    raw: bytes
    sender: object = None  # whom to blame; opaque to the chain

    @property
    def load(self) -> int:
        return len(self.raw) + BLOCK_OVERHEAD


@dataclass(slots=True, eq=False)
class Ticket:
    """A block that has its coins and awaits its verdict."""

    entry: Entry
    sender: object
    summary: Summary
    coins: list[bytes | None]
    seconds: float  # that workers have spent on it
    issued: float = field(default_factory=monotonic)
    shares_owed: int = 0
    rejections: list[Rejection] = field(default_factory=list)

    @property
    def rejection(self) -> Rejection | None:
        """Each share stops at its first failure. All run the rules other than scripts, so a failed script
        came before any such rule failed, and the earliest failed script is the one that Core would report.
        """
        return min(
            self.rejections, key=lambda r: (not r.script_error, r.tx_index, r.input_index), default=None
        )


@dataclass(slots=True, eq=False)
class _Seat:
    worker: ProcessWorker | InlineWorker
    jobs: dict[int, int] = field(default_factory=dict)  # job: its load
    load: int = 0

    def assign(self, job: int, load: int) -> None:
        self.jobs[job] = load
        self.load += load


# Given a parsed block, returns the coins that it spends if it is to be verified now.
FindCoins = Callable[[Body, Summary | Rejection], list[bytes | None] | None]


class Pipeline:
    def __init__(self, tree: HeaderTree, workers: list[ProcessWorker | InlineWorker]) -> None:
        self._tree = tree
        self._seats = [_Seat(worker) for worker in workers]
        self._ids = count()
        self._parsing: dict[int, tuple[_Seat, list[Body]]] = {}  # oldest first
        self._parsed: dict[int, Parsed] = {}
        self._owed: dict[int, Ticket] = {}
        self.tickets: deque[Ticket] = deque()
        self.parse_seconds = self.verify_seconds = 0.0

    @property
    def parsing(self) -> bool:
        return bool(self._parsing)

    @property
    def empty(self) -> bool:
        return not self._parsing and not self.tickets

    def filenos(self) -> list[int]:
        return [fileno for seat in self._seats for fileno in seat.worker.filenos()]

    def wait(self, timeout: float) -> None:
        """Block until a worker has something to say."""
        poller = select.poll()
        for fileno in (filenos := self.filenos()):
            poller.register(fileno, select.POLLIN)
        if filenos:
            poller.poll(timeout * 1000)

    def fill(self, next_body: Callable[[], Body | None], needs: int = 0) -> None:
        """Start on blocks for as long as there are some and a worker has room."""
        while (seat := min(self._seats, key=lambda seat: seat.load)).load < WORKER_BYTES:
            bodies, load = [], 0
            while load < JOB_BYTES and (body := next_body()):
                bodies.append(body)
                load += body.load
            if not bodies:
                return
            job = next(self._ids)
            seat.assign(job, load)
            self._parsing[job] = seat, bodies
            seat.worker.send(Parse(job, [(body.raw, body.entry.position) for body in bodies], needs))

    def receive(self, find_coins: FindCoins) -> None:
        """Take in what the workers have finished, calling `find_coins` for each parsed block in order."""
        for seat in self._seats:
            for reply in seat.worker.replies():
                if isinstance(reply, Parsed):
                    self._parsed[reply.job] = reply
                    self.parse_seconds += reply.seconds
                else:
                    if reply.job is not None:
                        seat.load -= seat.jobs.pop(reply.job)
                    for verdict in reply.verdicts:
                        self._note(verdict)
        while self._parsing and (job := next(iter(self._parsing))) in self._parsed:
            self._continue(self._parsed.pop(job), *self._parsing.pop(job), find_coins)

    def _continue(self, parsed: Parsed, seat: _Seat, bodies: list[Body], find_coins: FindCoins) -> None:
        spendings = []
        for place, (body, result) in enumerate(zip(bodies, parsed.results, strict=True)):
            if isinstance(result, Rejection):
                result.height, result.block_hash = body.entry.height, body.entry.hash
            coins = find_coins(body, result)
            if coins is not None and isinstance(result, Summary):
                seconds = parsed.seconds * body.load / seat.jobs[parsed.job]
                ticket = Ticket(body.entry, body.sender, result, coins, seconds)
                spendings.append(self._issue(ticket, body, seat)._replace(block=place))
        seat.worker.send(Verify(parsed.job, spendings))

    def _issue(self, ticket: Ticket, body: Body, owner: _Seat) -> Spending:
        """Send shares of the block to any helpers, and return the owner's."""
        helpers = []
        if ticket.summary.input_count >= SPLIT_INPUTS:
            helpers = [seat for seat in self._seats if seat is not owner and seat.load <= body.load // 2]
        number = next(self._ids)
        ticket.shares_owed = shares = len(helpers) + 1
        self._owed[number] = ticket
        self.tickets.append(ticket)
        spending = Spending(number, 0, ticket.coins, self._times_before(ticket), (0, shares))
        for share, seat in enumerate(helpers, 1):
            job = next(self._ids)
            seat.assign(job, body.load)
            whole = spending._replace(block=(body.raw, body.entry.position), share=(share, shares))
            seat.worker.send(Verify(job, [whole]))
        return spending

    def _times_before(self, ticket: Ticket) -> dict[int, int]:
        coins = (ticket.coins[index] for index in ticket.summary.effects.time_locked)
        heights = {read_origin_and_amount(coin)[0] >> 1 for coin in coins if coin}
        if ticket.summary.effects.transient:
            heights.add(ticket.entry.height)
        return {height: self._tree.ancestor(ticket.entry, height - 1).median_time() for height in heights}

    def _note(self, verdict: Verdict) -> None:
        self.verify_seconds += verdict.seconds
        if ticket := self._owed.get(verdict.ticket):
            ticket.seconds += verdict.seconds
            if rejection := verdict.rejection:
                rejection.height, rejection.block_hash = ticket.entry.height, ticket.entry.hash
                ticket.rejections.append(rejection)
            ticket.shares_owed -= 1
            if not ticket.shares_owed:
                del self._owed[verdict.ticket]

    def verdicts(self) -> Iterator[Ticket]:
        """Finished tickets, never one before an earlier one."""
        while self.tickets and not self.tickets[0].shares_owed:
            yield self.tickets.popleft()

    def recall(self) -> list[Ticket]:
        """Give up on every open ticket, and return them, oldest first."""
        tickets = list(self.tickets)
        self.tickets.clear()
        self._owed.clear()
        return tickets
