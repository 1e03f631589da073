"""Which request goes where, and who may make it."""

import logging
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

import trio

from p2p.address import Address
from validator.node.rpc.context import Context
from validator.node.rpc.protocol import HungUp, answer
from validator.node.web.access import Access
from validator.node.web.framing import MAX_BODY_BYTES
from validator.node.web.messages import Request, Response

if TYPE_CHECKING:
    from validator.node.web.explorer import Explorer
    from validator.node.web.metrics import Metrics
    from validator.node.web.page import StatusPage

STRANGERS_BODY_BYTES = 1 << 16  # the most that is kept of a request without a password
WRONG_PASSWORD_SECONDS = 0.25

_UNAUTHORIZED = Response(HTTPStatus.UNAUTHORIZED, headers={"WWW-Authenticate": 'Basic realm="jsonrpc"'})
_NOT_LOOPBACK = Response(
    HTTPStatus.FORBIDDEN, b"This is served only on loopback, as localhost or 127.0.0.1\n"
)

log = logging.getLogger(__name__)


class App:
    """The routes. The page and the metrics load their libraries when they are first asked for."""

    def __init__(self, context: Context, access: Access) -> None:
        self._context, self._access = context, access

    def allowance(self, request: Request) -> int:
        """Notes who the caller is, and returns the size of the largest body that is kept for that caller."""
        if self._access.admits(request.client):
            request.user = self._access.user(request.headers.get(b"authorization", b""))
        return STRANGERS_BODY_BYTES if request.user is None else MAX_BODY_BYTES

    async def answer(self, request: Request, hung_up: HungUp) -> Response:
        if request.user is None and not self._access.admits(request.client):
            return Response(HTTPStatus.FORBIDDEN)
        try:
            return await self._route(request, hung_up)
        except Exception:  # a bug in one route is no reason to stop the node
            log.exception("the request for %r failed", request.target[:100])
            return Response(HTTPStatus.INTERNAL_SERVER_ERROR, b"Internal error; see the node's log\n")

    async def _route(self, request: Request, hung_up: HungUp) -> Response:
        path = request.path
        if path == "/" and request.method == "POST":
            return await self._call(request, hung_up)
        if not request.is_whole:
            message = b"Without a password, a request may be %d bytes at most\n" % STRANGERS_BODY_BYTES
            return Response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        if path.startswith("/rest/") and self._context.settings.rpc.rest:
            from validator.node.web.rest import answer_rest

            return await answer_rest(request, self._context)
        if path not in ("/", "/metrics") and not path.startswith("/block/"):
            return Response(HTTPStatus.NOT_FOUND)
        if request.method not in ("GET", "HEAD"):
            return Response(HTTPStatus.METHOD_NOT_ALLOWED, b"JSONRPC server handles only POST requests")
        over_loopback = _is_loopback(request.client.host)
        if path != "/metrics":
            if not (over_loopback and _names_loopback(request)):
                return _NOT_LOOPBACK
            return self._page.render() if path == "/" else await self._explorer.answer(request)
        # Metrics are only numbers, so other hosts get them too if they are allowed to connect.
        if over_loopback and not _names_loopback(request):
            return _NOT_LOOPBACK
        return self._metrics.render(request.header("accept"))

    async def _call(self, request: Request, hung_up: HungUp) -> Response:
        if request.user is None:
            if request.header("authorization") and self._access.has_chosen_passwords:
                log.warning("a wrong RPC password came from %s", request.client)
                await trio.sleep(WRONG_PASSWORD_SECONDS)
            return _UNAUTHORIZED
        reply = await answer(request.body, self._context, hung_up, self._access.calls_of(request.user))
        if reply.status is HTTPStatus.FORBIDDEN:
            log.warning("the RPC user %r made a call that no -rpcwhitelist allows it", request.user)
        return Response(reply.status, reply.body, "application/json")

    @cached_property
    def _page(self) -> "StatusPage":
        from validator.node.web.page import StatusPage

        return StatusPage(self._context.node)

    @cached_property
    def _explorer(self) -> "Explorer":
        from validator.node.web.explorer import Explorer

        return Explorer(self._context)

    @cached_property
    def _metrics(self) -> "Metrics":
        from validator.node.web.metrics import Metrics

        return Metrics(self._context.node)


def _is_loopback(host: str) -> bool:
    ip = Address(host, 0).ip
    return ip.is_loopback if ip else host.lower() == "localhost"


def _names_loopback(request: Request) -> bool:
    """A web site can point its own name at 127.0.0.1, but the browser then sends that name as the Host."""
    try:
        return _is_loopback(Address.parse(request.header("host"), 0).host)
    except ValueError:
        return False
