"""Moving bytes between one stream and the engine."""

from collections.abc import Callable

import trio

from p2p.engine import Engine
from p2p.errors import Disconnect
from p2p.peer import Peer
from p2p.transport import Transport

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
    def __init__(
        self,
        engine: Engine,
        peer: Peer,
        stream: trio.abc.Stream,
        transport: Transport,
        on_activity: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._peer = peer
        self._stream = stream
        self._transport = transport
        self._on_activity = on_activity
        self._sendable = Signal()
        self._released = Signal()
        self._scope = trio.CancelScope()
        peer.wake = self._wake

    async def run(self) -> None:
        """Returns when the peer is gone. Errors that are not the peer's or the line's propagate."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    await self._read()
        finally:
            self._peer.drop(Disconnect("we are stopping"))
            self._transport.close()
            self._engine.disconnect(self._peer)
            self._on_activity()
            await trio.aclose_forcefully(self._stream)

    def _wake(self) -> None:
        if self._peer.ended:
            self._scope.cancel()
        else:
            self._sendable.set()
            self._released.set()

    async def _read(self) -> None:
        peer = self._peer
        try:
            while data := await self._stream.receive_some(_CHUNK):
                self._take(bytes(data))
                while peer.waiting:
                    await self._released.wait()
                    self._deliver()
            peer.drop(Disconnect("it closed the connection"))
        except trio.BrokenResourceError:
            peer.drop(Disconnect("the connection broke"))
        except Disconnect as reason:
            peer.drop(reason)

    def _take(self, data: bytes) -> None:
        engine, peer, transport = self._engine, self._peer, self._transport
        peer.bytes_received += len(data)
        peer.received_at = engine.now()
        engine.stats.count_received(len(data))
        transport.feed(data)
        self._deliver()

    def _deliver(self) -> None:
        engine, peer, transport = self._engine, self._peer, self._transport
        while not peer.ended and (message := peer.waiting or transport.next_message()):
            if not peer.ready:
                peer.transport, peer.session_id = transport.name, transport.session_id
            if not engine.receive(peer, message):
                break
        if not peer.ready:
            self._sendable.set()  # the transport may have a handshake to answer
        engine.turn(peer)
        self._on_activity()

    async def _write(self) -> None:
        peer = self._peer
        try:
            while True:
                while data := self._gather():
                    await self._stream.send_all(data)
                    peer.bytes_sent += len(data)
                    peer.sent_at = self._engine.now()
                    self._engine.stats.bytes_sent += len(data)
                await self._sendable.wait()
        except trio.BrokenResourceError:
            peer.drop(Disconnect("the connection broke"))

    def _gather(self) -> bytearray:
        """Many small messages go out in one system call."""
        data = bytearray(self._transport.take_handshake())
        while self._transport.can_send and len(data) < _CHUNK:
            if (message := self._engine.next_outgoing(self._peer)) is None:
                break
            data += self._transport.frame(message)
        return data
