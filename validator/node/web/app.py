"""Which request goes where, and who may make it."""

import hmac
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import trio
from prometheus_client.exposition import choose_encoder
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from p2p.address import Address
from validator.node.rpc.context import Context
from validator.node.rpc.protocol import answer
from validator.node.web.metrics import metrics_registry
from validator.node.web.page import StatusPage

MAX_REQUEST_BYTES = 32 << 20
LINGER_SECONDS = 5.0


class App:
    def __init__(self, context: Context, authorization: str) -> None:
        self._context, self._authorization = context, authorization.encode()
        self._status_page = StatusPage(context.node, context.activity)
        self._registry = metrics_registry(context.node, context.activity)
        self._router = Router(
            [
                Route("/", self._rpc, methods=["POST"]),
                Route("/", self._page),
                Route("/metrics", self._metrics),
            ],
            redirect_slashes=False,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hanging up on a caller that is still sending would lose it our refusal, so the reply is sent, and
        then the rest of the request is read and dropped."""
        unread = scope["type"] == "http"

        async def receive_more() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_and_linger(message: Message) -> None:
            if unread and message["type"] == "http.response.body":
                await send({**message, "more_body": True})
                with trio.move_on_after(LINGER_SECONDS):
                    while unread:
                        await receive_more()
                message = {"type": "http.response.body"}
            await send(message)

        # hypercorn ends a connection without its send lock, so a reply at that moment finds the socket busy.
        with suppress(ClientDisconnect, trio.BusyResourceError):
            await self._router(scope, receive_more, send_and_linger)

    async def _rpc(self, request: Request) -> Response:
        # The secret has 256 bits, so guesses need no delay.
        given = request.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, self._authorization):
            return Response(None, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": 'Basic realm="jsonrpc"'})
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return _too_large()
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_REQUEST_BYTES:
                return _too_large()
        reply = await answer(body, self._context, partial(_hang_up, request))
        return Response(reply.body, reply.status, media_type="application/json" if reply.body else None)

    async def _page(self, request: Request) -> Response:
        if not _comes_over_loopback(request) or not _names_loopback(request):
            return _forbidden()
        page, headers = self._status_page.render()
        return HTMLResponse(page, headers=headers)

    async def _metrics(self, request: Request) -> Response:
        """They are only numbers, and are also given to other hosts if `--rpcbind` lets those connect."""
        if _comes_over_loopback(request) and not _names_loopback(request):
            return _forbidden()
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=content_type)


async def _hang_up(request: Request) -> None:
    """Once the body is read, the only message left is that the caller has gone. It comes just once."""
    if not request.scope.get("hung_up"):
        await request.receive()
        request.scope["hung_up"] = True


def _is_loopback(host: str) -> bool:
    ip = Address(host, 0).ip
    return ip.is_loopback if ip else host.lower() == "localhost"


def _comes_over_loopback(request: Request) -> bool:
    return request.client is not None and _is_loopback(request.client.host)


def _names_loopback(request: Request) -> bool:
    """A web site can point its own name at 127.0.0.1, but the browser then sends that name as the Host."""
    try:
        return _is_loopback(Address.parse(request.headers.get("host", ""), 0).host)
    except ValueError:
        return False


def _forbidden() -> Response:
    return PlainTextResponse(
        "This is served only on loopback, as localhost or 127.0.0.1\n", HTTPStatus.FORBIDDEN
    )


def _too_large() -> Response:
    message = f"A request may be {MAX_REQUEST_BYTES >> 20} MiB at most\n"
    return PlainTextResponse(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
