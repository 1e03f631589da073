"""Moving bytes between one stream and the engine."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

import trio

from p2p import limits
from p2p.budget import BufferBudget, TimeBudget
from p2p.engine import END_OF_INPUT, Engine
from p2p.errors import Disconnect, Stopping
from p2p.messages import COMMANDS, Message
from p2p.peer import Peer
from p2p.transport import Transport

T = TypeVar("T")

_CHUNK = 1 << 18


class Signal:
    """Wakes a task that waits for something to do. A signal given while it works is not lost."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        self._event = trio.Event()


class Connection:
    """Reads and writes at once, so that two nodes that both have much to send cannot block each other."""

    def __init__(
        self,
        engine: Engine,
        peer: Peer,
        stream: trio.abc.Stream,
        transport: Transport,
        buffers: BufferBudget,
        time: TimeBudget,
        on_activity: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._peer = peer
        self._stream = stream
        self._transport = transport
        self._buffers = buffers
        self._time = time
        self._on_activity = on_activity
        self._sendable = Signal()
        self._released = Signal()
        self._scope = trio.CancelScope()
        self._sending = 0  # bytes that the stream has yet to take
        peer.wake, peer.transport = self._wake, transport.name

    async def run(self) -> None:
        """Returns when the peer is gone. Errors that are not the peer's or the line's propagate."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    await self._read()
        finally:
            self._peer.drop(Stopping("we are stopping"))
            self._transport.close()
            self._buffers.report(self._peer, 0)
            self._engine.disconnect(self._peer)
            self._on_activity()
            await trio.aclose_forcefully(self._stream)

    def _wake(self) -> None:
        if self._peer.ended:
            self._scope.cancel()
            return
        self._sendable.set()
        if self._peer.waiting:
            self._released.set()

    async def _read(self) -> None:
        peer = self._peer
        try:
            while self._take(await self._stream.receive_some(_CHUNK)):
                await self._deliver_all()
            # What it sent last is still to have its effect: some clients send a transaction and hang up.
            peer.waiting = END_OF_INPUT
            await self._deliver_all()
            peer.drop(Disconnect("it closed the connection"))
        except trio.BrokenResourceError:
            peer.drop(Disconnect("the connection broke"))
        except Disconnect as reason:
            peer.drop(reason)

    async def _deliver_all(self) -> None:
        while await self._in_turn(self._deliver):
            if self._peer.waiting:
                await self._released.wait()
            else:
                await trio.lowlevel.checkpoint()

    async def _in_turn(self, work: Callable[[], T]) -> T:
        await self._time.wait_for_turn(self._peer)
        started = trio.current_time()
        result = work()
        now = trio.current_time()
        self._peer.work.spend(now - started, now)
        return result

    def _take(self, data: bytes | bytearray) -> bool:
        if data:
            engine, peer = self._engine, self._peer
            peer.bytes_received += len(data)
            peer.received_at, peer.last_receive_time = engine.now(), engine.clock()
            engine.stats.count_received(len(data))
            self._transport.feed(bytes(data))
        return bool(data)

    def _deliver(self) -> bool:
        """Hand messages on for a slice of time, so that others get a turn. Returns whether more may wait."""
        engine, peer = self._engine, self._peer
        deadline, more, delivered = trio.current_time() + limits.TIME_SLICE, False, False
        while not more and not peer.ended and (message := peer.waiting or self._next_message()):
            taken = engine.receive(peer, message)
            delivered |= taken
            more = not taken or trio.current_time() > deadline
        if not peer.ready:
            self._sendable.set()  # the transport may have a handshake to answer
        if delivered:
            engine.turn(peer)
            self._on_activity()
        self._report()
        return more

    def _next_message(self) -> Message | None:
        peer, transport = self._peer, self._transport
        message = transport.next_message()
        if not peer.ready:
            peer.transport, peer.session_id = transport.name, transport.session_id
        if message and (size := transport.received_size):
            peer.received_by_command[message.command if message.command in COMMANDS else "*other*"] += size
        elif message:
            peer.bytes_of_decoys = peer.bytes_received - transport.buffered - peer.received_by_command.total()
        return message

    async def _write(self) -> None:
        # If the line breaks, the reader finds the same, once it has handed on what came before.
        with contextlib.suppress(trio.BrokenResourceError):
            while True:
                if not (self._has_output() and await self._send_some()):
                    await self._sendable.wait()

    async def _send_some(self) -> bool:
        engine, peer = self._engine, self._peer
        if data := await self._in_turn(self._gather):
            self._sending = len(data)
            self._report()
            await self._stream.send_all(data)
            peer.bytes_sent += len(data)
            peer.sent_at, peer.last_send_time = engine.now(), engine.clock()
            engine.stats.bytes_sent += len(data)
            self._sending = 0
            self._report()
        return bool(data)

    def _has_output(self) -> bool:
        return self._peer.has_output or not self._peer.ready  # or the transport may have a handshake

    def _gather(self) -> bytearray:
        """Many small messages go out in one system call, unless they are slow to make."""
        data, deadline = bytearray(self._transport.take_handshake()), trio.current_time() + limits.TIME_SLICE
        while self._transport.can_send and len(data) < _CHUNK:
            if (message := self._engine.next_outgoing(self._peer)) is None:
                break
            frame = self._transport.frame(message)
            self._peer.sent_by_command[message.command] += len(frame)
            data += frame
            if trio.current_time() > deadline:
                break
        return data

    def _report(self) -> None:
        self._buffers.report(self._peer, self._transport.buffered + self._peer.buffered + self._sending)
