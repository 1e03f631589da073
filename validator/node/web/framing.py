"""HTTP/1.0 and 1.1 as bytes: requests in and responses out, with no I/O.

It is as lenient as Core's server, where the common parsers are not: Host may be missing, a line may end with
a bare line feed, and an offer to upgrade is ignored. A body whose length is ambiguous is refused.
"""

import re
from collections import deque
from collections.abc import Callable, Generator
from http import HTTPStatus
from typing import NamedTuple

from p2p.address import Address
from validator.node.web.messages import Request, Response

MAX_HEAD_BYTES = 8192  # without its line ends, as Core counts it
MAX_BODY_BYTES = 32 << 20
MAX_READY = 16  # a parsed request is dozens of times as large as the shortest that can be sent

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_BEFORE_LINE_END = re.compile(rb"(?=\n)")
_REQUEST_LINE = re.compile(rb"([A-Z]+) ([!-~\x80-\xff]+) HTTP/(1\.[01])\r?")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(?:;.*)?\r?")
_FRAMING_HEADERS = (b"content-length", b"transfer-encoding")

_STATUS_TEXT = {status: f"{status.value} {status.phrase}" for status in HTTPStatus}
_MALFORMED = Response(HTTPStatus.BAD_REQUEST, b"This is no HTTP request\n")
_HEAD_TOO_LARGE = Response(HTTPStatus.BAD_REQUEST, b"A request's head may be %d bytes\n" % MAX_HEAD_BYTES)
_BODY_TOO_LARGE = Response(
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"A request may be %d MiB at most\n" % (MAX_BODY_BYTES >> 20)
)

Waiting = Generator[None, None, None]  # it yields whenever it needs more bytes


class Received(NamedTuple):
    request: Request
    version: str
    keep_alive: bool


class _Refused(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


class RequestReader:
    """Parses one connection's bytes into `ready`. After a fault it parses no more, and `refusal` is set.

    `allowance` is given each request once its head is known, and says how large a body is worth keeping.
    Parsing pauses while `ready` is full, and goes on at the next `feed`, which may be empty.
    """

    def __init__(self, client: Address, allowance: Callable[[Request], int]) -> None:
        self.ready: deque[Received] = deque()
        self.refusal: Response | None = None
        self.owes_continue = False  # the client awaits leave to send its body
        self._client, self._allowance = client, allowance
        self._buffer = bytearray()
        self._reading = self._read_requests()

    def feed(self, data: bytes) -> None:
        if not self.refusal:
            self._buffer += data
            try:
                next(self._reading)
            except _Refused as refused:
                self.refusal = refused.response

    def close(self) -> None:
        """A half-read body should not wait for the cycle collector."""
        self._reading.close()

    def _read_requests(self) -> Waiting:
        while True:
            while not self._buffer or len(self.ready) >= MAX_READY:
                yield
            if self._buffer[0] in b"\r\n":  # some clients end a body with a line end of their own
                self._buffer = self._buffer.lstrip(b"\r\n")
            else:
                yield from self._read_request()

    def _read_request(self) -> Waiting:
        if not (start := _REQUEST_LINE.fullmatch((yield from self._take_until(_BEFORE_LINE_END)))):
            raise _Refused(_MALFORMED)
        received = self._parse_head(start, (yield from self._take_until(_BLANK_LINE)))
        request = received.request
        length, coding = map(request.headers.get, _FRAMING_HEADERS)
        room = self._allowance(request)
        self.owes_continue = request.headers.get(b"expect", b"").lower() == b"100-continue"
        if coding is not None:
            if length is not None or coding.lower() != b"chunked":
                raise _Refused(_MALFORMED)
            yield from self._read_chunks(request, room)
        elif length is not None:
            if not length.isdigit():
                raise _Refused(_MALFORMED)
            if len(length) > 20 or int(length) > MAX_BODY_BYTES:
                raise _Refused(_BODY_TOO_LARGE)
            request.is_whole = int(length) <= room
            yield from self._read_body(request, int(length))
        self.owes_continue = False
        self.ready.append(received)

    def _parse_head(self, start: re.Match[bytes], rest: bytes) -> Received:
        if start.end() + len(rest.translate(None, b"\r\n")) > MAX_HEAD_BYTES:
            raise _Refused(_HEAD_TOO_LARGE)
        headers: dict[bytes, bytes] = {}
        for line in rest.split(b"\n")[1:]:
            name, colon, value = line.partition(b":")
            name, value = name.lower(), value.strip()
            contradicts = headers.setdefault(name, value) != value and name in _FRAMING_HEADERS
            if contradicts or not colon or name.strip() != name:
                raise _Refused(_MALFORMED)
        version, wish = start[3].decode(), headers.get(b"connection", b"").lower()
        request = Request(start[1].decode(), start[2].decode("latin-1"), headers, self._client)
        return Received(request, version, b"keep-alive" in wish if version == "1.0" else b"close" not in wish)

    def _read_chunks(self, request: Request, room: int) -> Waiting:
        total = 0
        while True:
            if not (line := _CHUNK_SIZE.fullmatch((yield from self._take_until(_LINE_END)))):
                raise _Refused(_MALFORMED)
            if not (size := int(line[1], 16)):
                break
            if (total := total + size) > MAX_BODY_BYTES:
                raise _Refused(_BODY_TOO_LARGE)
            request.is_whole = total <= room
            yield from self._read_body(request, size)
            if (yield from self._take_until(_LINE_END)).strip(b"\r"):
                raise _Refused(_MALFORMED)
        trailers = 0
        while trailer := (yield from self._take_until(_LINE_END)).strip(b"\r"):
            if (trailers := trailers + len(trailer)) > MAX_HEAD_BYTES:
                raise _Refused(_HEAD_TOO_LARGE)

    def _read_body(self, request: Request, size: int) -> Waiting:
        while True:
            piece = self._buffer[:size]
            del self._buffer[:size]
            if request.is_whole:
                request.body += piece
            if not (size := size - len(piece)):
                return
            yield

    def _take_until(self, end: re.Pattern[bytes]) -> Generator[None, None, bytes]:
        searched = 0
        while not (found := end.search(self._buffer, searched)):
            if len(self._buffer) > 2 * MAX_HEAD_BYTES:
                raise _Refused(_HEAD_TOO_LARGE)
            searched = max(len(self._buffer) - 2, 0)
            yield
        taken = bytes(self._buffer[: found.start()])
        del self._buffer[: found.end()]
        return taken


def response_head(response: Response, version: str, keep_alive: bool) -> bytes:
    old = version == "1.0"
    head = f"HTTP/{'1.0' if old else '1.1'} {_STATUS_TEXT[response.status]}\r\n"
    if response.body:
        head += f"Content-Type: {response.content_type}\r\n"
    if response.status is not HTTPStatus.NO_CONTENT:
        head += f"Content-Length: {len(response.body)}\r\n"
    for name, value in response.headers.items():
        head += f"{name}: {value}\r\n"
    if old or not keep_alive:
        head += f"Connection: {'keep-alive' if keep_alive else 'close'}\r\n"
    return (head + "\r\n").encode("latin-1")
