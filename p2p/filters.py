"""Serving compact block filters to light clients (BIP157)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import construct as c

from p2p.errors import Disconnect
from p2p.messages import Message, Service, parse_with
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.view import Entry, ServedChain
from script.encoding import compact_size

BASIC = 0  # the only type of filter
MAX_FILTERS, MAX_FILTER_HASHES = 1000, 2000  # in answer to one request
CHECKPOINT_INTERVAL = 1000

_RANGE_REQUEST = c.Struct("type" / c.Byte, "start" / c.Int32ul, "stop" / c.Bytes(32))
_CHECKPOINT_REQUEST = c.Struct("type" / c.Byte, "start" / c.Computed(0), "stop" / c.Bytes(32))


class Filters(Protocol):
    """Each gives None for a block that has not been indexed, or cannot be read."""

    def filter(self, entry: Any) -> bytes | None: ...

    def link(self, entry: Any) -> tuple[bytes, bytes] | None:
        """The filter's hash, and its header."""


class FilterServer(Part):
    """Answers from `filters`. Without them it offers nothing, and as in Core, a peer that asks is dropped.

    A request that reaches past what has been indexed gets silence.
    """

    def __init__(
        self, chain: ServedChain, may_serve: Callable[[Entry], bool], filters: Filters | None
    ) -> None:
        self._chain, self._may_serve, self._filters = chain, may_serve, filters
        self.services = int(Service.COMPACT_FILTERS) if filters else 0

    def routes(self) -> Routes:
        return Routes(
            {
                "getcfilters": self._on_getcfilters,
                "getcfheaders": self._on_getcfheaders,
                "getcfcheckpt": self._on_getcfcheckpt,
            }
        )

    def _on_getcfilters(self, peer: Peer, payload: bytes) -> None:
        peer.answer(self._cfilters(*self._request(_RANGE_REQUEST, payload, MAX_FILTERS)))

    def _on_getcfheaders(self, peer: Peer, payload: bytes) -> None:
        peer.answer(self._cfheaders(*self._request(_RANGE_REQUEST, payload, MAX_FILTER_HASHES)))

    def _on_getcfcheckpt(self, peer: Peer, payload: bytes) -> None:
        filters, _, stop = self._request(_CHECKPOINT_REQUEST, payload, 2**32)
        peer.answer(self._cfcheckpt(filters, stop))

    def _request(self, layout: Any, payload: bytes, limit: int) -> tuple[Filters, int, Entry]:
        request = parse_with(layout, payload, "filter request")
        if request.type != BASIC or self._filters is None:
            raise Disconnect(f"it asked for filters of type {request.type}, which we do not offer")
        stop = self._chain.lookup(request.stop)
        if stop is None or not self._may_serve(stop):
            raise Disconnect("it asked for filters up to a block that we do not serve")
        if not 0 <= stop.height - request.start < limit:
            raise Disconnect(f"it asked for the filters from height {request.start} to {stop.height}")
        return self._filters, request.start, stop

    def _span(self, start: int, stop: Entry) -> list[Entry]:
        first = self._chain.ancestor(stop, start)
        return [first, *self._chain.path(first, stop)]

    def _cfilters(self, filters: Filters, start: int, stop: Entry) -> Iterator[Message]:
        # A block is indexed only after its ancestors, so the last of a range vouches for the rest.
        for entry in self._span(start, stop) if filters.link(stop) else ():
            if not (encoded := filters.filter(entry)):
                return
            yield _message("cfilter", entry, compact_size(len(encoded)) + encoded)

    def _cfheaders(self, filters: Filters, start: int, stop: Entry) -> Iterator[Message]:
        entries = self._span(max(start - 1, 0), stop)
        if len(links := _links(filters, entries)) == len(entries):
            previous = links.pop(0)[1] if start else bytes(32)
            yield _message("cfheaders", stop, previous + _listed([filter_hash for filter_hash, _ in links]))

    def _cfcheckpt(self, filters: Filters, stop: Entry) -> Iterator[Message]:
        heights = range(CHECKPOINT_INTERVAL, stop.height + 1, CHECKPOINT_INTERVAL)
        links = _links(filters, [self._chain.ancestor(stop, height) for height in heights])
        if len(links) == len(heights):
            yield _message("cfcheckpt", stop, _listed([header for _, header in links]))


def _links(filters: Filters, entries: Sequence[Entry]) -> list[tuple[bytes, bytes]]:
    return [link for link in map(filters.link, entries) if link]


def _listed(hashes: list[bytes]) -> bytes:
    return compact_size(len(hashes)) + b"".join(hashes)


def _message(command: str, entry: Entry, rest: bytes) -> Message:
    return Message(command, bytes([BASIC]) + entry.hash + rest)
