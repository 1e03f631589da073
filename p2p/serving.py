"""Answering requests for headers and blocks. Only blocks that have passed every rule are shown."""

from collections.abc import Callable, Sequence

from p2p import limits, messages
from p2p.clock import Now
from p2p.errors import Disconnect
from p2p.messages import Item, Message, Service
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.permissions import Permission
from p2p.view import Entry, ServedChain, descends

# Makes the cmpctblock message of a stored block. None has the caller fall back on what it would do without.
CompactMaker = Callable[[Entry], Message | None]

_STALE_AGE = 30 * 86_400  # who has an older side block could be told by it
_BLOCK_TYPES = (messages.INV_BLOCK, messages.INV_WITNESS_BLOCK, messages.INV_COMPACT_BLOCK)


def blocks_behind(chain: ServedChain, now: float) -> float:
    """How many blocks the network has probably made since our tip."""
    return (now - chain.tip.time) / chain.spacing


class NoServer(Part):
    """Stands in for `Server` in a node that serves nothing, so that no peer waits for our headers."""

    def routes(self) -> Routes:
        return Routes({"getheaders": lambda peer, payload: peer.send(messages.headers([]))})


class NoBloomFilters(Part):
    """We do not offer BIP37, and as Core does by default, we hang up on a peer that tries it anyway."""

    def routes(self) -> Routes:
        return Routes(dict.fromkeys(("filterload", "filteradd", "filterclear"), self._refuse))

    def _refuse(self, peer: Peer, payload: bytes) -> None:
        raise Disconnect("it uses bloom filters, which we do not offer")


class Server(Part):
    """Answers getheaders, getblocks, and getdata for blocks."""

    services = int(Service.NETWORK | Service.NETWORK_LIMITED)

    def __init__(self, chain: ServedChain, clock: Now) -> None:
        self.compact: CompactMaker = lambda entry: None
        self._chain = chain
        self._clock = clock
        self._last_listed: dict[Peer, Entry] = {}  # where an answer to getblocks was cut short

    def routes(self) -> Routes:
        return Routes(
            {"getheaders": self._on_getheaders, "getblocks": self._on_getblocks},
            getdata=dict.fromkeys(_BLOCK_TYPES, self.supply),
        )

    def on_gone(self, peer: Peer) -> None:
        self._last_listed.pop(peer, None)

    def may_serve(self, entry: Entry) -> bool:
        chain, best = self._chain, self._chain.best_header
        if descends(chain, chain.tip, entry):
            return True
        if not chain.validated(entry) or best.parent is None:
            return False
        age_by_work = (best.work - entry.work) * chain.spacing // (best.work - best.parent.work)
        return max(best.time - entry.time, age_by_work) < _STALE_AGE

    def supply(self, peer: Peer, item: Item) -> list[Message]:
        """A block that we will not serve gets silence, as from Core."""
        item_type, block_hash = item
        chain, entry = self._chain, self._chain.lookup(block_hash)
        if entry is None or not self.may_serve(entry):
            return []
        answer = (
            self.compact(entry) if item_type == messages.INV_COMPACT_BLOCK and self._is_new(entry) else None
        )
        if answer is None:
            if (block := chain.read_block(entry, witness=item_type != messages.INV_BLOCK)) is None:
                raise Disconnect(f"it waits for block {entry.height}, which we cannot read")
            answer = Message("block", block)
        if self._last_listed.get(peer) is not entry:
            return [answer]
        del self._last_listed[peer]  # news of our tip prompts its next getblocks
        return [answer, messages.inventory("inv", messages.INV_BLOCK, [chain.tip.hash])]

    def _is_new(self, entry: Entry) -> bool:
        """Only then may the peer's pool hold the block's transactions."""
        near_tip = entry.height >= self._chain.tip.height - limits.COMPACT_DEPTH
        return near_tip and blocks_behind(self._chain, self._clock()) < limits.NEARLY_CURRENT

    def _on_getheaders(self, peer: Peer, payload: bytes) -> None:
        locator, stop_hash = messages.parse_getheaders(payload)
        chain, stop = self._chain, self._chain.lookup(stop_hash)
        if chain.tip.work < chain.minimum_work and Permission.DOWNLOAD not in peer.permissions:
            peer.send(messages.headers([]))  # the peer would only throw so weak a chain away
            return
        if locator:
            entries = self._following(locator, stop, limits.MAX_HEADERS)
        elif stop and self.may_serve(stop):
            entries = [stop]
        else:
            return
        peer.shown = entries[-1] if entries else chain.tip
        peer.surcharge = len(entries) // 100
        peer.send(messages.headers([entry.header for entry in entries]))

    def _on_getblocks(self, peer: Peer, payload: bytes) -> None:
        locator, stop_hash = messages.parse_getheaders(payload)
        entries = self._following(locator, self._chain.lookup(stop_hash), limits.MAX_LISTED_BLOCKS)
        peer.surcharge = len(entries) // 100
        if hashes := [entry.hash for entry in entries if entry.hash != stop_hash]:
            peer.send(messages.inventory("inv", messages.INV_BLOCK, hashes))
        if len(hashes) == limits.MAX_LISTED_BLOCKS:
            self._last_listed[peer] = entries[-1]

    def _following(self, locator: Sequence[bytes], stop: Entry | None, count: int) -> Sequence[Entry]:
        """The blocks of our chain after the last one that the locator shares, as far as `stop`."""
        chain, start = self._chain, self._last_shared(locator)
        last = stop if stop and stop.height > start.height and descends(chain, chain.tip, stop) else chain.tip
        return chain.path(start, chain.ancestor(last, min(last.height, start.height + count)))

    def _last_shared(self, locator: Sequence[bytes]) -> Entry:
        chain, tip = self._chain, self._chain.tip
        for entry in filter(None, map(chain.lookup, locator)):
            if descends(chain, tip, entry):
                return entry
            if descends(chain, entry, tip):
                return tip
        return chain.ancestor(tip, 0)
