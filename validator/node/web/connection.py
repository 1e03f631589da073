"""One client's connection: its requests are answered one after another.

The socket is used directly, so that a small call costs a single turn of the event loop.
"""

import socket
from contextlib import suppress

import trio
from trio.lowlevel import checkpoint, wait_readable, wait_writable

from p2p.address import Address
from validator.node.web.app import App
from validator.node.web.framing import RequestReader, response_head
from validator.node.web.messages import Response

READ_BYTES = 1 << 16
LINGER_SECONDS = 5.0


class HttpConnection:
    """Cancelling `scope` ends it."""

    def __init__(self, link: socket.socket, client: Address, app: App) -> None:
        self.scope = trio.CancelScope()
        self.waiting_since: float | None = trio.current_time()  # for the client; None while we are at work
        self.is_known = False  # it has given a right password
        self.is_answering = self.is_last_request = False
        self._link, self._app = link, app
        self._reader = RequestReader(client, app.allowance)

    async def serve(self) -> None:
        with self._link, self.scope, suppress(OSError):
            try:
                self._link.setblocking(False)
                self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                await self._answer_requests()
            finally:
                self._reader.close()

    async def _answer_requests(self) -> None:
        reader = self._reader
        while True:
            if reader.ready:
                self.is_answering = True
                if not await self._answer_next():
                    return
                self.is_answering = False
                reader.feed(b"")
                if reader.ready:
                    await checkpoint()
            elif reader.refusal:
                return await self._refuse(reader.refusal)
            elif reader.owes_continue:
                reader.owes_continue = False
                await self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
            else:
                self.waiting_since = trio.current_time()
                if not (data := await self._receive()):
                    return
                reader.feed(data)

    async def _answer_next(self) -> bool:
        """Whether the connection stays open."""
        request, version, keep_alive = self._reader.ready.popleft()
        self.is_known, self.waiting_since = self.is_known or request.user is not None, None
        response = await self._app.answer(request, self._hung_up)
        keep_alive = keep_alive and not self.is_last_request
        head, body = response_head(response, version, keep_alive), response.body
        if request.method == "HEAD":
            await self._send(head)
        elif len(body) <= READ_BYTES:
            await self._send(head + body)
        else:
            await self._send(head)
            await self._send(body)
        return keep_alive and not self.is_last_request

    async def _refuse(self, response: Response) -> None:
        """Closing on a client that is still sending would lose it our reply, so the rest is read first."""
        await self._send(response_head(response, "1.1", False) + response.body)
        self._link.shutdown(socket.SHUT_WR)
        self.waiting_since = trio.current_time()
        with trio.move_on_after(LINGER_SECONDS):
            while await self._receive():
                pass

    async def _hung_up(self) -> None:
        """Returns once the client has gone. That cannot be seen behind a further request of its own."""
        with suppress(OSError):
            while data := await self._receive():
                self._reader.feed(data)
                if self._reader.ready or self._reader.refusal:
                    await trio.sleep_forever()

    async def _receive(self) -> bytes:
        while True:
            await wait_readable(self._link)
            try:
                return self._link.recv(READ_BYTES)
            except BlockingIOError:
                continue

    async def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while True:
            with suppress(BlockingIOError):
                rest = rest[self._link.send(rest) :]
            if not rest:
                return
            self.waiting_since = trio.current_time()
            await wait_writable(self._link)
