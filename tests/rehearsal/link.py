"""One link to the internet, which all connections share, on trio's mock clock."""

import heapq
import itertools
import math
from collections import Counter, deque
from functools import partial

import trio
import trio.testing

from p2p.connection import Signal

_PACKET = 1_400
_run_trio = trio.run


class Link:
    """Connections get equal parts of its `rate`, in bytes a second, or less if their peer is slower.

    Only the way to the node is narrow. During an outage nothing moves, and afterwards each connection waits
    for its next retransmission, which comes the later the longer the outage was.
    """

    def __init__(self, rate, outages, rng):
        self.rate, self.outages, self.rng = rate, outages, rng
        self.clock = trio.testing.MockClock(autojump_threshold=0)
        self.carried = Counter()  # bytes by command, with those that were on their way when we hung up
        self.pipes = []
        self._step = min(max(125_000 / rate, 0.02), 0.5)
        self._debt = 0.0
        self._moving = False
        self._events, self._numbers, self._changed = [], itertools.count(), Signal()
        for start, end in outages:
            self.at(end, partial(self._back_off, min((end - start) / 2, 60)))

    def now(self):
        return self.clock.current_time()

    def back_at(self):
        """When the link next works, which may be now."""
        now = self.now()
        return next((end for start, end in self.outages if start <= now < end), now)

    def is_down(self):
        return self.back_at() > self.now()

    def downtime(self, until):
        return sum(max(min(end, until) - start, 0) for start, end in self.outages)

    def at(self, time, action):
        if not self._events or time < self._events[0][0]:
            self._changed.set()
        heapq.heappush(self._events, (time, next(self._numbers), action))

    def run(self, main):
        """In place of `trio.run`. The clock and the network go on from one call to the next."""

        async def with_network():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_time)
                try:
                    return await main()
                finally:
                    nursery.cancel_scope.cancel()

        return _run_trio(with_network, clock=self.clock)

    async def _keep_time(self):
        self._changed = Signal()
        while True:
            while self._events and self._events[0][0] <= self.now():
                heapq.heappop(self._events)[2]()
            with trio.move_on_at(self._events[0][0] if self._events else math.inf):
                await self._changed.wait()

    def _back_off(self, longest):
        for pipe in self.pipes:
            pipe.stuck_until = self.now() + self.rng.uniform(0, longest)

    def offer(self, pipe):
        """The pipe has something new to send. A lone packet goes at once, and is paid for afterwards."""
        while pipe.can_move() and 0 < pipe.next_size() <= _PACKET and self._debt < 10 * _PACKET:
            self._debt += pipe.move(pipe.next_size())
        if not self._moving:
            self._moving = True
            self.at(self.back_at() + self._step, self._move)

    def _move(self):
        busy = [pipe for pipe in self.pipes if pipe.next_size()]
        moving = [pipe for pipe in busy if pipe.can_move()]
        room, self._debt = self.rate * self._step - self._debt, 0.0
        allowed = {pipe: pipe.uplink * self._step for pipe in moving}
        while moving and room >= len(moving):  # what one cannot use goes to the others
            share = room / len(moving)
            for pipe in moving:
                moved = pipe.move(int(min(share, allowed[pipe])))
                room, allowed[pipe] = room - moved, allowed[pipe] - moved
            moving = [pipe for pipe in moving if allowed[pipe] >= 1 and pipe.next_size()]
        self._debt = max(-room, 0.0)
        self._moving = bool(busy)
        if busy:
            self.at(self.back_at() + self._step, self._move)


class Pipe(trio.abc.Stream):
    """The node's end of a connection. At the far end, `remote` has `receive(bytes)` and `next_frame()`."""

    def __init__(self, link, remote, uplink, round_trip):
        self.link, self.remote, self.uplink, self.round_trip = link, remote, uplink, round_trip
        self.stuck_until = 0.0
        self._command, self._frame = "", memoryview(b"")
        self._arrived, self._readable = deque(), Signal()
        self._sent = deque()
        self._ended = False
        link.pipes.append(self)

    def can_move(self):
        return self.link.now() >= self.stuck_until and not self.link.is_down()

    def next_size(self):
        if not self._frame and not self._ended and (frame := self.remote.next_frame()):
            self._command, self._frame = frame[0], memoryview(frame[1])
        return len(self._frame)

    def move(self, size):
        moved = 0
        while moved < size and self.next_size():
            part, self._frame = self._frame[: size - moved], self._frame[size - moved :]
            self.link.carried[self._command] += len(part)
            self._arrived.append(part)
            moved += len(part)
        self._readable.set()
        return moved

    def hang_up(self):
        """From the far end."""
        self._ended, self._frame = True, memoryview(b"")
        self._readable.set()

    async def send_all(self, data):
        self._sent.append((self.link.now() + self.round_trip, bytes(data)))
        self.link.at(self._sent[-1][0], self._deliver)
        await trio.lowlevel.checkpoint()

    def _deliver(self):
        if self._ended:
            return
        if not self.can_move():
            if self.stuck_until < math.inf:
                self.link.at(max(self.link.back_at(), self.stuck_until), self._deliver)
            return
        while self._sent and self._sent[0][0] <= self.link.now():
            self.remote.receive(self._sent.popleft()[1])
        self.link.offer(self)

    async def wait_send_all_might_not_block(self):
        await trio.lowlevel.checkpoint()

    async def receive_some(self, max_bytes=None):
        while not self._arrived and not self._ended:
            await self._readable.wait()
        data = b"".join(self._arrived)
        self._arrived.clear()
        return data

    async def aclose(self):
        if self in self.link.pipes:
            if self.can_move():  # what is on its way still takes up the link
                share = self.link.rate / max(sum(bool(pipe.next_size()) for pipe in self.link.pipes), 1)
                self.move(int(min(self.uplink, share) * self.round_trip))
            self.link.pipes.remove(self)
            self.hang_up()
            self.remote.closed()
        await trio.lowlevel.checkpoint()
