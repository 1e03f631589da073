"""Spreads blocks over the workers, and hands their results back in the order that the blocks went in.

Every block, whatever its source, takes this path:

    fill -> a worker parses it -> receive: the caller finds its coins -> the same worker verifies -> verdicts

If somebody waits for one small block, the main process stands in for the worker, except to run scripts.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from time import monotonic

from script.coin import height_of
from validator.chain.jobs import (
    BLOCK_OVERHEAD,
    JOB_BYTES,
    Finding,
    Hurry,
    Parse,
    Parsed,
    SomeCoins,
    Spending,
    Summary,
    Verify,
    is_small,
)
from validator.chain.tree import Entry, HeaderTree
from validator.chain.workers import LocalWorker, Worker
from validator.consensus.effects import Effects
from validator.consensus.rejection import Rejection

WORKER_BYTES = 5 << 20  # a worker gets no new job while it holds this much
SPLIT_INPUTS = 256  # a block with this many inputs is shared with workers that have little to do
# A coin may be 250 times as large as the input that spends it, so coins have limits of their own.
COIN_BYTES = 64 << 20  # no further block gets its coins while those in flight, copies included, reach this
PIECE_BYTES = 4 << 20  # a block's coins travel in pieces if they are larger than this
PIECE_COINS = 400  # which are at most that large


@dataclass(slots=True, eq=False)
class Body:
    """A block's bytes, on their way to a worker."""

    entry: Entry
    raw: bytes
    sender: object = None  # whom to blame; opaque to the chain
    is_read_back: bool = False  # from our own disk
    is_awaited: bool = False  # its source sends no other until this one has had its effect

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
    receipts: dict[int, bytes] = field(default_factory=dict)
    raw: bytes = b""  # kept only if somebody needs the block's contents
    seconds: float = 0.0  # that workers have spent on it
    issued: float = field(default_factory=monotonic)
    coin_bytes: int = 0  # with each worker's copy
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


# Given a parsed block, returns its ticket if it is to be verified now.
Admit = Callable[[Body, Summary | Rejection], Ticket | None]


class Pipeline:
    """The blocks in flight. It bounds their bytes and their coins' bytes, and decides nothing about them."""

    def __init__(self, tree: HeaderTree, workers: Sequence[Worker]) -> None:
        self._tree, self._workers = tree, workers
        self._local: LocalWorker | None = None
        self._ids = count()
        self._loads: dict[int, int] = {}  # by job, what it adds to its worker's load
        self._parsing: dict[int, tuple[Worker, list[Body]]] = {}  # by job, oldest first
        self._parsed: dict[int, Parsed] = {}
        self._owed: dict[int, Ticket] = {}
        self._coin_bytes = 0  # of the tickets
        self._has_hurried = False
        self.tickets: deque[Ticket] = deque()
        self.parse_seconds = self.verify_seconds = 0.0

    @property
    def parsing(self) -> bool:
        return bool(self._parsing)

    @property
    def empty(self) -> bool:
        return not self._parsing and not self.tickets

    @property
    def has_local_work(self) -> bool:
        """`receive` has more to take in without waiting for a worker."""
        return self._local is not None and self._local.has_orders

    def fill(self, next_body: Callable[[], Body | None], needs: int = 0) -> None:
        """Start on blocks for as long as there are some and a worker has room."""
        while (worker := min(self._workers, key=lambda worker: worker.load)).load < WORKER_BYTES:
            bodies, load = [], 0
            while load < JOB_BYTES and (body := next_body()):
                bodies.append(body)
                load += body.load
            if not bodies:
                return
            comes_alone = len(bodies) == 1 and self.empty and (bodies[0].is_awaited or bodies[0].is_read_back)
            if comes_alone and is_small(len(bodies[0].raw)) and worker.filenos():
                worker = self._local = self._local or LocalWorker(self._tree.network)
            job = next(self._ids)
            self._charge(worker, job, load)
            self._parsing[job] = worker, bodies
            worker.send(Parse(job, [(body.raw, body.entry.position) for body in bodies], needs))

    def receive(self) -> None:
        """Take in what the workers have finished."""
        for worker in [self._local] if self._local and self._local.has_orders else self._workers:
            for reply in worker.replies():
                if isinstance(reply, Parsed):
                    self._parsed[reply.job] = reply
                    self.parse_seconds += reply.seconds
                else:
                    if reply.job is not None:
                        worker.load -= self._loads.pop(reply.job)
                    for finding in reply.findings:
                        self._note(finding)

    def verdicts(self) -> Iterator[Ticket]:
        """Finished tickets, never one before an earlier one."""
        while self.tickets and not self.tickets[0].shares_owed:
            self._coin_bytes -= self.tickets[0].coin_bytes
            yield self.tickets.popleft()

    def issue(self, admit: Admit) -> None:
        """Show `admit` each parsed block in order, and have those that get a ticket verified."""
        while self._parsing and (job := next(iter(self._parsing))) in self._parsed:
            if self._coin_bytes >= COIN_BYTES:
                for worker in () if self._has_hurried else self._workers:
                    worker.send(Hurry())
                self._has_hurried = True
                return
            self._has_hurried = False
            self._issue_job(self._parsed.pop(job), *self._parsing.pop(job), admit)

    def recall(self) -> None:
        """Give up on every open ticket."""
        self.tickets.clear()
        self._owed.clear()
        self._coin_bytes = 0

    def _charge(self, worker: Worker, job: int, load: int) -> None:
        self._loads[job] = self._loads.get(job, 0) + load
        worker.load += load

    def _issue_job(self, parsed: Parsed, worker: Worker, bodies: list[Body], admit: Admit) -> None:
        spendings, seconds_a_byte = [], parsed.seconds / self._loads[parsed.job]
        for place, (body, result) in enumerate(zip(bodies, parsed.results, strict=True)):
            if isinstance(result, Rejection):
                result.height, result.block_hash = body.entry.height, body.entry.hash
            if ticket := admit(body, result):
                ticket.seconds = seconds_a_byte * body.load
                spendings += self._share_out(ticket, body, worker, parsed.job, place)
        worker.send(Verify(parsed.job, spendings))

    def _share_out(self, ticket: Ticket, body: Body, owner: Worker, job: int, place: int) -> list[Spending]:
        """Send shares of the block to any helpers, and return the owner's if it has one."""
        summary, size = ticket.summary, sum(map(len, filter(None, ticket.coins)))
        keepers, helpers = [owner], []
        if owner is self._local and not all(place in ticket.receipts for place in range(1, summary.tx_count)):
            # However small the block, scripts that have not passed before may take seconds.
            keepers, helpers = [], [min(self._workers, key=lambda worker: worker.load)]
        elif summary.input_count * (1 - len(ticket.receipts) / summary.tx_count) >= SPLIT_INPUTS:
            helpers = [
                worker for worker in self._workers if worker is not owner and worker.load <= body.load // 2
            ]
            del helpers[COIN_BYTES // 2 // (size + 1) :]  # each needs all the coins
        number = next(self._ids)
        ticket.shares_owed = shares = len(keepers) + len(helpers)
        ticket.coin_bytes = shares * size
        self._coin_bytes += ticket.coin_bytes
        self._owed[number] = ticket
        self.tickets.append(ticket)

        coins, entry = ticket.coins, ticket.entry
        if size > PIECE_BYTES:
            for worker in (*keepers, *helpers):
                worker.stream(_in_pieces(number, coins))
            coins = []
        times = times_before(
            summary.effects, ticket.coins, entry.height, lambda h: self._tree.ancestor(entry, h)
        )
        spending = Spending(number, place, coins, times, ticket.receipts, (0, shares))
        if size:
            self._charge(owner, job, size)
        for share, helper in enumerate(helpers, len(keepers)):
            job = next(self._ids)
            self._charge(helper, job, body.load + size)
            whole = spending._replace(block=(body.raw, entry.position), share=(share, shares))
            helper.send(Verify(job, [whole]))
        return [spending] if keepers else []

    def _note(self, finding: Finding) -> None:
        self.verify_seconds += finding.seconds
        if ticket := self._owed.get(finding.ticket):
            ticket.seconds += finding.seconds
            if rejection := finding.rejection:
                rejection.height, rejection.block_hash = ticket.entry.height, ticket.entry.hash
                ticket.rejections.append(rejection)
            ticket.shares_owed -= 1
            if not ticket.shares_owed:
                del self._owed[finding.ticket]


def times_before(
    effects: Effects, coins: Sequence[bytes | None], height: int, block_at: Callable[[int], Entry]
) -> dict[int, int]:
    """By the height of each coin that may have a lock in seconds, the median time of the block before."""
    heights = {height_of(coin) for index in effects.time_locked if (coin := coins[index])}
    if effects.transient:
        heights.add(height)
    return {height: block_at(height - 1).median_time() for height in heights}


def _in_pieces(ticket: int, coins: list[bytes | None]) -> Iterable[SomeCoins]:
    for start in range(0, len(coins), PIECE_COINS):
        yield SomeCoins(ticket, coins[start : start + PIECE_COINS])
