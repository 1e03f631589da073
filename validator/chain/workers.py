"""The main process's handles on its workers."""

import os
import select
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from queue import SimpleQueue

from validator.chain.jobs import JobReply, Order, Returned, Run, encode
from validator.consensus.networks import Network

# The child finds our packages exactly where we did, and never in the current directory unless we did.
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; import validator.chain.service as s; s.serve(int(sys.argv[1]))"
)


class WorkerDied(Exception):
    """Our failure, never a verdict on the blocks that the worker held."""


class Worker(ABC):
    """Takes orders without blocking, and has replies later."""

    def __init__(self) -> None:
        self.load = 0  # bytes of the blocks and coins that it holds
        self.returned: deque[Returned] = deque()  # the answers to `Run` orders, which `replies` sets aside

    @abstractmethod
    def filenos(self) -> list[int]:
        """What becomes readable when there is a reply."""

    @abstractmethod
    def send(self, order: Order) -> None: ...

    @abstractmethod
    def stream(self, orders: Iterable[Order]) -> None:
        """Send these in turn, without ever holding a copy of them all."""

    @abstractmethod
    def replies(self) -> Iterator[JobReply]: ...

    @abstractmethod
    def close(self) -> None: ...


class ProcessWorker(Worker):
    """A fresh interpreter, not a fork, so that it shares no lock, database or thread with us."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the main process to act on
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        self._connection: Connection[object, JobReply | Returned] = Connection(ours.detach())
        self._poller = _poller_of([self])
        # A thread does the sending, so that we never block on a busy worker that is blocked on us.
        self._outbox: SimpleQueue[Iterable[bytes] | None] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()
        self._outbox.put([encode(network)])

    def _send_all(self) -> None:
        try:
            while self._send_next():
                pass
        except OSError:
            pass  # the reading side reports a dead worker
        except MemoryError:
            self.process.kill()  # or we would wait for ever for its reply

    def _send_next(self) -> bool:
        messages = self._outbox.get()
        for message in messages or ():
            self._connection.send_bytes(message)
        return messages is not None

    def filenos(self) -> list[int]:
        return [self._connection.fileno()]

    def send(self, order: Order) -> None:
        self._outbox.put([encode(order)])

    def stream(self, orders: Iterable[Order]) -> None:
        self._outbox.put(map(encode, orders))

    def replies(self) -> Iterator[JobReply]:
        try:
            while self._poller.poll(0):
                if isinstance(reply := self._connection.recv(), Returned):
                    self.returned.append(reply)
                else:
                    yield reply
        except (EOFError, OSError):
            status = self.process.wait()
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise WorkerDied(f"worker {self.process.pid} {how}; no block was marked invalid") from None

    def close(self) -> None:
        self.process.kill()
        self._outbox.put(None)
        self._sender.join()
        self.process.communicate()
        self._connection.close()


class InlineWorker(Worker):
    """An examiner in this process, for `--workers 0`. It works when asked for its replies."""

    def __init__(self, network: Network) -> None:
        from validator.chain.examiner import Examiner  # beside worker processes, this one has no use for it

        super().__init__()
        self._orders: deque[Order] = deque()
        self._replies: list[JobReply] = []
        self._examiner = Examiner(network, self._replies.append)

    def filenos(self) -> list[int]:
        return []

    def send(self, order: Order) -> None:
        self._orders.append(order)

    def stream(self, orders: Iterable[Order]) -> None:
        self._orders += orders

    def replies(self) -> Iterator[JobReply]:
        if self._orders:
            order = self._orders.popleft()
            assert not isinstance(order, Run)  # those are called on the spot
            self._examiner.obey(order)
        else:
            self._examiner.rest()
        while self._replies:
            yield self._replies.pop(0)

    def close(self) -> None:
        pass


class LocalWorker(InlineWorker):
    """The same beside worker processes, for blocks too small to be worth the trip. It leaves nothing owed."""

    @property
    def has_orders(self) -> bool:
        return bool(self._orders)

    def replies(self) -> Iterator[JobReply]:
        while self._orders:
            yield from super().replies()
        yield from super().replies()


def wait_for_any(workers: Sequence[Worker], timeout: float) -> None:
    """Block until a worker has something to say."""
    if workers[0].filenos():
        _poller_of(workers).poll(timeout * 1000)


def _poller_of(workers: Sequence[Worker]) -> "select.poll":
    poller = select.poll()
    for worker in workers:
        for fileno in worker.filenos():
            poller.register(fileno, select.POLLIN)
    return poller
