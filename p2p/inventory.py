"""Routing the items of inv, getdata and notfound messages by their type."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from p2p import limits, messages
from p2p.messages import Item, Message
from p2p.part import ItemsHandler, Part, Routes, Supplier
from p2p.peer import Peer

_USUAL_ITEMS = 1_000  # Core sends no more at once, except in answer to `mempool`


class InventoryRouter(Part):
    """Items of a type that no part has asked for are ignored, as Core ignores types that it does not know."""

    def __init__(self) -> None:
        self._inv: list[Mapping[int, ItemsHandler]] = []
        self._notfound: list[Mapping[int, ItemsHandler]] = []
        self._suppliers: dict[int, Supplier] = {}

    def include(self, routes: Routes) -> None:
        self._inv.append(routes.inv)
        self._notfound.append(routes.notfound)
        self._suppliers.update(routes.getdata)

    def routes(self) -> Routes:
        return Routes({"inv": self._on_inv, "notfound": self._on_notfound, "getdata": self._on_getdata})

    def _on_inv(self, peer: Peer, payload: bytes) -> bool:
        return _share_out(peer, list(_items(peer, payload)), self._inv)

    def _on_notfound(self, peer: Peer, payload: bytes) -> bool:
        if len(payload) > limits.MAX_INVENTORY * messages.ITEM_SIZE:
            return False  # it cannot be an answer, but Core does not mind it
        return _share_out(peer, list(_items(peer, payload)), self._notfound)

    def _on_getdata(self, peer: Peer, payload: bytes) -> None:
        items = _items(peer, payload)
        peer.answer(self._answers(peer, items), requests=1 + len(payload) // messages.ITEM_SIZE)

    def _answers(self, peer: Peer, items: Iterable[Item]) -> Iterator[Message]:
        missing: list[Item] = []
        for item in items:
            if supplier := self._suppliers.get(item[0]):
                replies = _queued(supplier(peer, item))
                if replies is None:
                    missing.append(item)
                while replies:  # so that no block stays here while the peer is slow to take its copy
                    yield replies.popleft()
        if missing:
            yield messages.items_message("notfound", missing)


def _queued(replies: Sequence[Message] | None) -> deque[Message] | None:
    return None if replies is None else deque(replies)


def _items(peer: Peer, payload: bytes) -> Iterator[Item]:
    items, count = messages.parse_inventory(payload), len(payload) // messages.ITEM_SIZE
    if count > _USUAL_ITEMS:
        peer.surcharge = count // 4
    return items


def _share_out(peer: Peer, items: list[Item], tables: list[Mapping[int, ItemsHandler]]) -> bool:
    wanted = False
    for table in tables:
        for handler in dict.fromkeys(table.values()):
            types = {item_type for item_type, other in table.items() if other == handler}
            if share := [item for item in items if item[0] in types]:
                wanted |= bool(handler(peer, share))
    return wanted
