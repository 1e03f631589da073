"""HTTP/1.0 and 1.1 as bytes: requests in and responses out, with no I/O.

It is as lenient as Core's server. Host may be missing, and a line may end with a bare line feed.
"""

from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

import httptools

from p2p.address import Address
from validator.node.web.messages import Request, Response

MAX_HEAD_BYTES = 8192
MAX_BODY_BYTES = 32 << 20

_FRAMING_HEADERS = (b"content-length", b"transfer-encoding")
_STATUS_TEXT = {status: f"{status.value} {status.phrase}" for status in HTTPStatus}
_MALFORMED = Response(HTTPStatus.BAD_REQUEST, b"This is no HTTP request\n")
_HEAD_TOO_LARGE = Response(HTTPStatus.BAD_REQUEST, b"A request's head may be %d bytes\n" % MAX_HEAD_BYTES)
_BODY_TOO_LARGE = Response(
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"A request may be %d MiB at most\n" % (MAX_BODY_BYTES >> 20)
)


class Received(NamedTuple):
    request: Request
    version: str
    keep_alive: bool


class RequestReader:
    """Parses one connection's bytes into `ready`. After a fault it parses no more, and `refusal` is set.

    `allowance` is given each request once its head is known, and says how large a body is worth keeping.
    """

    def __init__(self, client: Address, allowance: Callable[[Request], int]) -> None:
        self.ready: deque[Received] = deque()
        self.refusal: Response | None = None
        self.owes_continue = False  # the client awaits leave to send its body
        self._client, self._allowance = client, allowance
        self._parser = self._new_parser()
        self._target = b""
        self._headers: dict[bytes, bytes] = {}
        self._current: Received | None = None  # whose body is arriving
        self._head_bytes = self._body_bytes = self._bytes_allowed = self._fruitless_bytes = 0

    def feed(self, data: bytes) -> None:
        # The parser holds back an unfinished header, so the count in `on_header` alone would set no limit.
        self._fruitless_bytes += len(data)
        while data and not self.refusal:
            try:
                self._parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self.refusal = self.refusal or _MALFORMED
        if self._fruitless_bytes > 2 * MAX_HEAD_BYTES:
            self.refusal = self.refusal or _HEAD_TOO_LARGE

    def close(self) -> None:
        """The parser refers back to this object, and a body should not wait for the cycle collector."""
        self.ready.clear()
        self._current = None

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_data_after_close=True)
        return parser

    def _decline_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 with every request, and the parser then stops short of the body.

        A new parser reads it, behind a head that says only how the body is framed.
        """
        assert self._current
        self._parser, headers = self._new_parser(), self._current.request.headers
        framing = [b"%b: %b\r\n" % (name, headers[name]) for name in _FRAMING_HEADERS if name in headers]
        return b"POST / HTTP/1.1\r\n%b\r\n" % b"".join(framing)

    # The parser calls the rest.

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_bytes += len(name) + len(value) + 2
        self._headers.setdefault(name.lower(), value.rstrip())

    def on_headers_complete(self) -> None:
        target, headers, size = self._target, self._headers, len(self._target) + self._head_bytes
        self._target, self._headers, self._head_bytes = b"", {}, 0
        if self._current or self.refusal:
            return
        if size > MAX_HEAD_BYTES:
            self.refusal = _HEAD_TOO_LARGE
        elif int(headers.get(b"content-length", b"").lstrip(b"0") or 0) > MAX_BODY_BYTES:
            self.refusal = _BODY_TOO_LARGE
        else:
            parser = self._parser
            request = Request(parser.get_method().decode(), target.decode("latin-1"), headers, self._client)
            self._current = Received(request, parser.get_http_version(), parser.should_keep_alive())
            self._body_bytes, self._bytes_allowed = 0, self._allowance(request)
            self.owes_continue = headers.get(b"expect", b"").lower() == b"100-continue"

    def on_body(self, piece: bytes) -> None:
        self._fruitless_bytes = 0
        self._body_bytes += len(piece)
        if self._body_bytes > MAX_BODY_BYTES:
            self.refusal = self.refusal or _BODY_TOO_LARGE
        elif self._current and self._body_bytes <= self._bytes_allowed:
            self._current.request.body += piece

    def on_message_complete(self) -> None:
        if self._current and not self.refusal and not self._parser.should_upgrade():
            self._current.request.is_whole = self._body_bytes <= self._bytes_allowed
            self.ready.append(self._current)
            self._current, self.owes_continue = None, False
            self._headers, self._head_bytes = {}, 0  # trailers
            self._fruitless_bytes = 0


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
