"""JSON-RPC 1.0 and 2.0 as Core speaks them: a request's bytes in, a status and a reply's bytes out."""

import logging
from collections.abc import Awaitable, Callable, Container
from functools import partial
from http import HTTPStatus
from time import monotonic
from typing import Any, NamedTuple

import orjson
import trio

from storage.errors import StorageError
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError, WrongUsage
from validator.node.rpc.values import decode_json, encode_json

MAX_BATCH_CALLS = 100_000
MAX_BATCH_REPLY = 512 << 20
BATCH_TURN = 0.001  # seconds for which a batch may keep the loop to itself

_STATUS_OF_ERROR: dict[int, HTTPStatus] = {
    ErrorCode.INVALID_REQUEST: HTTPStatus.BAD_REQUEST,
    ErrorCode.METHOD_NOT_FOUND: HTTPStatus.NOT_FOUND,
}

log = logging.getLogger(__name__)

HungUp = Callable[[], Awaitable[object]]  # returns once the caller has gone


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes = b""


class _Request:
    """One request object. What has been read of it by the time of an error shapes the reply."""

    _id: orjson.Fragment | None = orjson.Fragment(b"null")  # None if the request has been seen to lack one
    _is_v2 = False
    status = HTTPStatus.OK

    async def answer(self, request: object, context: Context, hung_up: HungUp) -> bytes:
        """The reply's body, which is empty for a notification."""
        try:
            name, params = self._read(request)
        except RpcError as error:
            return self.refuse(error).body
        try:
            body = self._encode(await _execute(context, name, params, hung_up), None)
        except RpcError as error:
            body = self.refuse(error).body
            if self._is_v2:
                self.status = HTTPStatus.OK
        return b"" if self.is_notification else body

    @property
    def is_notification(self) -> bool:
        return self._is_v2 and self._id is None

    def refuse(self, error: RpcError) -> Reply:
        self.status = _STATUS_OF_ERROR.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)
        return Reply(self.status, self._encode(None, {"code": error.code, "message": error.message}))

    def _read(self, request: object) -> tuple[str, list[Any] | dict[str, Any]]:
        if not isinstance(request, dict):
            raise RpcError(ErrorCode.INVALID_REQUEST, "Invalid Request object")
        try:
            self._id = orjson.Fragment(encode_json(request["id"])) if "id" in request else None
        except orjson.JSONEncodeError:  # nested too deeply
            raise RpcError(ErrorCode.PARSE, "Parse error") from None
        version, name, params = request.get("jsonrpc"), request.get("method"), request.get("params")
        if version is not None and not isinstance(version, str):
            raise RpcError(ErrorCode.INVALID_REQUEST, "jsonrpc field must be a string")
        if version not in (None, "1.0", "2.0"):
            raise RpcError(ErrorCode.INVALID_REQUEST, "JSON-RPC version not supported")
        self._is_v2 = version == "2.0"
        if name is None:
            raise RpcError(ErrorCode.INVALID_REQUEST, "Missing method")
        if not isinstance(name, str):
            raise RpcError(ErrorCode.INVALID_REQUEST, "Method must be a string")
        if params is not None and not isinstance(params, (list, dict)):
            raise RpcError(ErrorCode.INVALID_REQUEST, "Params must be an array or object")
        return name, params or []

    def _encode(self, result: object, error: object) -> bytes:
        if self._is_v2:
            reply = {"jsonrpc": "2.0", "error": error} if error else {"jsonrpc": "2.0", "result": result}
        else:
            reply = {"result": result, "error": error}
        if self._id is not None:
            reply["id"] = self._id
        try:
            return encode_json(reply, orjson.OPT_APPEND_NEWLINE)
        except orjson.JSONEncodeError as cause:
            raise RpcError(ErrorCode.INTERNAL, f"Internal error: {cause}") from None


async def answer(
    body: bytes | bytearray, context: Context, hung_up: HungUp, allowed: Container[str] | None = None
) -> Reply:
    """A request that names any call outside `allowed` is refused as a whole."""
    try:
        request = decode_json(body)
    except RpcError as error:
        return _Request().refuse(error)
    if allowed is not None and not _is_allowed(request, allowed):
        return Reply(HTTPStatus.FORBIDDEN)
    if isinstance(request, dict):
        call = _Request()
        reply = await call.answer(request, context, hung_up)
        return Reply(call.status if reply else HTTPStatus.NO_CONTENT, reply)
    if not isinstance(request, list):
        return _Request().refuse(RpcError(ErrorCode.PARSE, "Top-level object parse error"))
    if len(request) > MAX_BATCH_CALLS:
        return _Request().refuse(
            RpcError(ErrorCode.INVALID_REQUEST, f"A batch may hold {MAX_BATCH_CALLS} calls")
        )
    return await _answer_batch(request, context, hung_up)


def _is_allowed(request: object, allowed: Container[str]) -> bool:
    requests = request if isinstance(request, list) else [request]
    names = (each.get("method") if isinstance(each, dict) else None for each in requests)
    return all(isinstance(name, str) and name in allowed for name in names)


async def _answer_batch(requests: list[object], context: Context, hung_up: HungUp) -> Reply:
    replies, size, turn_ends = [], 0, monotonic() + BATCH_TURN
    for number, request in enumerate(requests):
        call = _Request()
        if size > MAX_BATCH_REPLY:
            message = f"The replies to the first {number} calls exceed {MAX_BATCH_REPLY >> 20} MiB"
            return call.refuse(RpcError(ErrorCode.MISC, message + "; send smaller batches"))
        reply = await call.answer(request, context, hung_up)
        if not call.is_notification:
            replies.append(memoryview(reply)[:-1])
            size += len(reply)
        if monotonic() > turn_ends:
            await trio.lowlevel.checkpoint()
            turn_ends = monotonic() + BATCH_TURN
    if requests and not replies:
        return Reply(HTTPStatus.NO_CONTENT)
    return Reply(HTTPStatus.OK, b"[%b]\n" % b",".join(replies))


async def _execute(context: Context, name: str, params: list[Any] | dict[str, Any], hung_up: HungUp) -> Any:
    call = context.calls.get(name)
    if call is None:
        raise RpcError(ErrorCode.METHOD_NOT_FOUND, "Method not found")
    context.activity.rpc_calls[name] += 1
    context.in_progress[key := object()] = name, monotonic()
    try:
        if call.lasting:
            outcome = await _unless(hung_up, partial(_attempt, call, context, params))
        else:
            outcome = await _attempt(call, context, params)
    finally:
        del context.in_progress[key]
    if isinstance(outcome, RpcError):
        raise RpcError(outcome.code, outcome.message)
    return outcome


async def _attempt(call: Call, context: Context, params: list[Any] | dict[str, Any]) -> Any:
    """The result, or else the error, which is returned so that no nursery wraps it in a group."""
    try:
        if call.reads_pool:
            await context.node.pool.until_in_step()
        outcome = call.handler(context, **call.arguments(params))
        return await outcome if call.is_async else outcome
    except RpcError as error:
        return error.with_traceback(None)
    except WrongUsage:
        return RpcError(ErrorCode.MISC, call.help)
    except (StorageError, OSError) as error:
        return RpcError(ErrorCode.DATABASE, str(error))
    except Exception as error:  # a bug in one call is no reason to stop the node
        log.exception("the call %s failed", call.name)
        return RpcError(ErrorCode.INTERNAL, f"Internal error: {error!r}")


async def _unless(hung_up: HungUp, attempt: Callable[[], Awaitable[Any]]) -> Any:
    """Most attempts end without ever waiting. The watch has not begun then, and needs no cancelling."""
    outcome: Any = RpcError(ErrorCode.MISC, "The caller hung up")
    is_done = is_watching = False
    async with trio.open_nursery() as nursery:

        async def watch() -> None:
            nonlocal is_watching
            if is_watching := not is_done:
                await hung_up()
                nursery.cancel_scope.cancel()

        nursery.start_soon(watch)
        outcome, is_done = await attempt(), True
        if is_watching:
            nursery.cancel_scope.cancel()
    return outcome
