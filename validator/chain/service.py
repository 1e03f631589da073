"""The life of a worker process: taking orders, and keeping its memory flat."""

import gc
import os
import pickle
import select
import sys
import threading
from collections import deque
from multiprocessing.connection import Connection
from typing import Any

from validator.chain.examiner import Examiner
from validator.chain.jobs import Hurry, Parse, Run, SomeCoins, Verify, encode

# Blocks make millions of objects, and Python's automatic collector would walk them over and over. So it is
# off, and garbage is collected between orders on reaching either of these. Ordinary work leaves none, but if
# some path does leave a cycle, it can hold no more than this much input has produced.
COLLECT_AFTER_BYTES = 32 << 20  # of orders
COLLECT_AFTER_OBJECTS = 400_000  # containers made and not freed


class _Service:
    def __init__(self, descriptor: int) -> None:
        self._connection: Connection[Any, Any] = Connection(descriptor)
        self._poller = select.poll()
        self._poller.register(descriptor, select.POLLIN)
        self._examiner = Examiner(self._connection.recv(), self._send)
        self._waiting: deque[SomeCoins | Verify | Hurry | Run] = deque()
        self._bytes_taken = 0

    def turn(self) -> None:
        """Parsing goes first, because blocks in other workers wait for its effects."""
        if self._poller.poll(0):
            self._receive()
        elif not self._waiting:
            self._examiner.rest()
            self._receive()
        elif isinstance(order := self._waiting.popleft(), Run):
            if all(isinstance(other, Run) for other in self._waiting):
                self._examiner.rest()  # so that a stream of these never holds back a block's findings
            self._send(order.outcome())
        else:
            self._examiner.obey(order)

    def tidy(self) -> None:
        if self._bytes_taken > COLLECT_AFTER_BYTES or gc.get_count()[0] > COLLECT_AFTER_OBJECTS:
            self._bytes_taken = 0
            gc.collect()

    def _receive(self) -> None:
        message = self._connection.recv_bytes()
        self._bytes_taken += len(message)
        order = pickle.loads(message)
        if isinstance(order, Parse):
            self._examiner.obey(order)
        else:
            self._waiting.append(order)

    def _send(self, reply: object) -> None:
        self._connection.send_bytes(encode(reply))


def serve(descriptor: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()
    gc.freeze()  # the modules stay, so no collection need walk them
    try:
        service = _Service(descriptor)
        while True:
            service.turn()
            service.tidy()
    except (EOFError, OSError):  # the connection is our only I/O
        os._exit(0)


def _exit_with_parent() -> None:
    """Only the parent holds the other end of standard input, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
