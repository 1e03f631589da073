"""The main process's handles on its workers."""

import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from validator.chain.jobs import Parse, Parsed, Verified, Verify, encode
from validator.consensus.networks import Network

# The child finds our packages exactly where we did, and never in the current directory unless we did.
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; import validator.chain.worker as w; w.serve(int(sys.argv[1]))"
)


class WorkerDied(Exception):
    """Our failure, never a verdict on the blocks that the worker held."""


class ProcessWorker:
    """A fresh interpreter, not a fork, so that it shares no lock, database or thread with us."""

    def __init__(self, network: Network) -> None:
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
        self._connection: Connection[object, Parsed | Verified] = Connection(ours.detach())
        # A thread does the sending, so that we never block on a busy worker that is blocked on us.
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()
        self._outbox.put(encode(network))

    def _send_all(self) -> None:
        with suppress(OSError):  # the reading side reports a dead worker
            while message := self._outbox.get():
                self._connection.send_bytes(message)

    def filenos(self) -> list[int]:
        return [self._connection.fileno()]

    def send(self, message: Parse | Verify) -> None:
        self._outbox.put(encode(message))

    def replies(self) -> Iterator[Parsed | Verified]:
        try:
            while self._connection.poll():
                yield self._connection.recv()
        except (EOFError, OSError):
            status = self.process.wait()
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise WorkerDied(f"worker {self.process.pid} {how}; no block was marked invalid") from None

    def close(self) -> None:
        self.process.kill()
        self._outbox.put(b"")
        self._sender.join()
        self.process.communicate()
        self._connection.close()


class InlineWorker:
    """The same worker in this process, for `--workers 0`. It works when asked for its replies."""

    def __init__(self, network: Network) -> None:
        from validator.chain.worker import Worker  # the main process otherwise needs no interpreter

        self._inbox: deque[Parse | Verify] = deque()
        self._replies: list[Parsed | Verified] = []
        self._worker = Worker(network, self._replies.append)

    def filenos(self) -> list[int]:
        return []

    def send(self, message: Parse | Verify) -> None:
        self._inbox.append(message)

    def replies(self) -> Iterator[Parsed | Verified]:
        if not self._inbox:
            self._worker.rest()
        elif isinstance(message := self._inbox.popleft(), Parse):
            self._worker.parse(message)
        else:
            self._worker.verify(message)
        while self._replies:
            yield self._replies.pop(0)

    def close(self) -> None:
        pass
