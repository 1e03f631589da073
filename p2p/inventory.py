"""Routing the items of inv, getdata and notfound messages by their type."""

from collections.abc import Iterable, Iterator, Mapping

from p2p import limits, messages
from p2p.messages import Item, Message
from p2p.part import ItemsHandler, Part, Routes, Supplier
from p2p.peer import Peer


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
        return _share_out(peer, list(messages.parse_inventory(payload)), self._inv)

    def _on_notfound(self, peer: Peer, payload: bytes) -> bool:
        if len(payload) > limits.MAX_INVENTORY * messages.ITEM_SIZE:
            return False  # it cannot be an answer, but Core does not mind it
        return _share_out(peer, list(messages.parse_inventory(payload)), self._notfound)

    def _on_getdata(self, peer: Peer, payload: bytes) -> None:
        items = messages.parse_inventory(payload)
        peer.answer(self._answers(peer, items), requests=1 + len(payload) // messages.ITEM_SIZE)

    def _answers(self, peer: Peer, items: Iterable[Item]) -> Iterator[Message]:
        missing: list[Item] = []
        for item in items:
            if supplier := self._suppliers.get(item[0]):
                if (answer := supplier(peer, item)) is None:
                    missing.append(item)
                else:
                    yield from answer
        if missing:
            yield messages.items_message("notfound", missing)


def _share_out(peer: Peer, items: list[Item], tables: list[Mapping[int, ItemsHandler]]) -> bool:
    wanted = False
    for table in tables:
        for handler in dict.fromkeys(table.values()):
            types = {item_type for item_type, other in table.items() if other == handler}
            if share := [item for item in items if item[0] in types]:
                wanted |= bool(handler(peer, share))
    return wanted
