"""Calling a running node."""

import json
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from p2p.address import Address
from validator.node.rpc.cookie import authorization
from validator.node.rpc.errors import RpcError

_REFUSALS = {401: "does not accept the password or cookie", 403: "does not allow this call or this caller"}


class NoAnswer(Exception):
    """The node could not be reached, or did not let us in."""


class RpcClient:
    """Keeps one connection open. Amounts come back as Decimal."""

    def __init__(self, address: Address, folder: Path, credentials: str | None = None) -> None:
        """It gives the cookie in `folder`, unless `credentials` holds another Authorization header."""
        self._address = address
        self._connection = HTTPConnection(address.host, address.port)
        self._headers = {"Authorization": credentials or authorization(folder)}

    def call(self, method: str, *params: object) -> Any:
        return self.call_encoded(json.dumps({"method": method, "params": params}).encode())

    def call_encoded(self, request: bytes, read_number: Callable[[str], object] = Decimal) -> Any:
        """`read_number` is given the text of each number that is not whole."""
        return _result(self._ask(request, read_number))

    def call_each(self, method: str, each_params: Iterable[Sequence[object]]) -> list[Any]:
        """One batch."""
        replies = self._ask(
            json.dumps([{"method": method, "params": params} for params in each_params]).encode()
        )
        return list(map(_result, replies if isinstance(replies, list) else [replies]))

    def post(self, body: bytes) -> tuple[int, bytes]:
        """The HTTP status and body. A connection that the node closed for being idle is opened again."""
        was_open = self._connection.sock is not None
        try:
            self._connection.request("POST", "/", body, self._headers)
            response = self._connection.getresponse()
            return response.status, response.read()
        except (OSError, HTTPException) as error:
            self.close()
            if was_open:
                return self.post(body)
            raise NoAnswer(f"the node at {self._address} does not answer: {error}") from None

    def _ask(self, request: bytes, read_number: Callable[[str], object] = Decimal) -> Any:
        status, body = self.post(request)
        if status in _REFUSALS:
            raise NoAnswer(f"the node at {self._address} {_REFUSALS[status]}")
        try:
            return json.loads(body, parse_float=read_number)
        except ValueError:
            raise NoAnswer(f"the node at {self._address} answered with HTTP status {status}") from None

    def close(self) -> None:
        self._connection.close()


def _result(reply: dict[str, Any]) -> Any:
    if error := reply["error"]:
        raise RpcError(error["code"], error["message"])
    return reply["result"]
