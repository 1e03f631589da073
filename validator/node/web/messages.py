"""An HTTP request and its response, as the routes see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from p2p.address import Address


@dataclass(slots=True)
class Request:
    method: str
    target: str  # as it was sent, with its query and its escapes
    headers: Mapping[bytes, bytes]  # by lower-case name
    client: Address
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = True  # false if the body was more than its sender may have us keep
    user: str | None = None  # whose password came with it

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    def header(self, name: str) -> str:
        """Empty if there is none."""
        return self.headers.get(name.lower().encode(), b"").decode("latin-1")


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}
