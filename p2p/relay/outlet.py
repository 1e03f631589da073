"""Announcing the pool's transactions to peers, and serving them.

Announcements wait for a random time and go out in mining order, so that neither their timing nor their order
tells where a transaction began. For the same reason a peer may fetch only what it could have been told of.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from p2p import limits, messages
from p2p.clock import Now
from p2p.errors import Disconnect, Malformed
from p2p.messages import INV_TX, INV_WITNESS_TX, INV_WTX, Item, Message
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.permissions import Permission
from p2p.relay.pool import Pool, Pooled
from p2p.relay.recent import RecentHashes
from script.transaction import Transaction

INBOUND_INTERVAL, OUTBOUND_INTERVAL = 5.0, 2.0  # mean seconds between two announcements
USUAL_BATCH, LARGEST_BATCH = 70, 1_000  # transactions in one; a long backlog raises it
HIGHEST_FILTER = 21 * 10**14  # all the money there is; a higher rate is ignored
KNOWN_HASHES = 50_000  # that a peer is remembered to have
# Sorting a long backlog for each peer would stall the loop, so those share a ranking up to this old.
LONG_BACKLOG, RANKING_SECONDS = 2_000, 10.0


@dataclass
class _Audience:
    """A peer that wants to hear of transactions."""

    known: RecentHashes = field(default_factory=lambda: RecentHashes(KNOWN_HASHES))
    backlog: set[bytes] = field(default_factory=set)  # wtxids
    next_at: float = 0.0
    sequence: int = 1  # the pool's, at the last announcement
    fee_filter: int = 0
    asked_for_all: bool = False


class Outlet(Part):
    """Tells peers of each transaction that is passed to `announce`."""

    def __init__(self, pool: Pool, now: Now, random: Random) -> None:
        self._pool, self._now, self._random = pool, now, random
        self._audiences: dict[Peer, _Audience] = {}
        self._trusted: set[Peer] = set()  # those with a backlog that need not wait
        # One timer for all who called the same address of ours, or many connections would beat the delay.
        self._inbound_at: dict[object, float] = {}
        self._ranking: list[bytes] = []
        self._ranked_at = 0.0

    def routes(self) -> Routes:
        return Routes(
            messages={"feefilter": self._on_feefilter, "mempool": self._on_mempool},
            getdata=dict.fromkeys((INV_TX, INV_WITNESS_TX, INV_WTX), self._supply),
        )

    def announce(self, entry: Pooled) -> None:
        for peer, audience in self._audiences.items():
            if _item(peer, entry)[1] not in audience.known:
                audience.backlog.add(entry.wtxid)
                if Permission.NOBAN in peer.permissions:
                    self._trusted.add(peer)

    def note_known(self, peer: Peer, hashes: Iterable[bytes]) -> None:
        if audience := self._audiences.get(peer):
            for tx_hash in hashes:
                audience.known.add(tx_hash)

    def on_ready(self, peer: Peer) -> None:
        if peer.wants_transactions:
            self._audiences[peer] = _Audience()

    def on_gone(self, peer: Peer) -> None:
        self._audiences.pop(peer, None)
        self._trusted.discard(peer)

    def advance(self) -> None:
        while self._trusted:
            self.on_turn(self._trusted.pop())

    def tick(self) -> None:
        if abs(self._now() - self._ranked_at) > RANKING_SECONDS:
            self._ranking = []

    def on_turn(self, peer: Peer) -> None:
        if (audience := self._audiences.get(peer)) is None:
            return
        trusted = Permission.NOBAN in peer.permissions
        if audience.next_at < self._now():
            audience.next_at = self._next_time(peer)
        elif not trusted:
            return
        audience.sequence = self._pool.sequence
        if audience.asked_for_all:
            audience.asked_for_all = False
            audience.known.clear()
            audience.backlog = set(self._pool.by_wtxid)
            trusted = True
        if audience.backlog:
            batch = min(USUAL_BATCH + len(audience.backlog) // 1_000 * 5, LARGEST_BATCH)
            items = self._news(peer, audience, exact=trusted or len(audience.backlog) <= LONG_BACKLOG)
            due, most = list(islice(items, None if trusted else batch)), limits.MAX_INVENTORY
            parts = [messages.items_message("inv", due[at : at + most]) for at in range(0, len(due), most)]
            if len(parts) > 1:  # a whole pool would overflow the queue
                peer.answer(iter(parts), requests=len(due))
            elif parts:
                peer.send(parts[0])

    def describe(self, peer: Peer) -> dict[str, object]:
        audience = self._audiences.get(peer) or _Audience(sequence=0)
        return {
            "last_inv_sequence": audience.sequence,
            "inv_to_send": len(audience.backlog),
            "minfeefilter": audience.fee_filter,
        }

    def _next_time(self, peer: Peer) -> float:
        now = self._now()
        if not peer.inbound:
            return now + self._random.expovariate(1 / OUTBOUND_INTERVAL)
        door = peer.via_onion, peer.local_address
        if self._inbound_at.get(door, 0.0) < now:
            self._inbound_at[door] = now + self._random.expovariate(1 / INBOUND_INTERVAL)
        return self._inbound_at[door]

    def _news(self, peer: Peer, audience: _Audience, exact: bool) -> Iterator[Item]:
        """What to tell the peer, best first. Each item leaves the backlog as it is taken."""
        pooled, backlog = self._pool.by_wtxid, audience.backlog
        if exact or len(backlog) > len(pooled):
            backlog = audience.backlog = pooled.keys() & backlog
        if not exact and not self._ranking:
            self._ranking, self._ranked_at = self._in_mining_order(pooled), self._now()
        for wtxid in self._in_mining_order(backlog) if exact else filter(backlog.__contains__, self._ranking):
            backlog.remove(wtxid)
            if (entry := pooled.get(wtxid)) and self._pool.pays(entry, audience.fee_filter):
                item = _item(peer, entry)
                if item[1] not in audience.known:
                    audience.known.add(item[1])
                    yield item

    def _in_mining_order(self, wtxids: Iterable[bytes]) -> list[bytes]:
        entries = map(self._pool.by_wtxid.__getitem__, wtxids)
        return [entry.wtxid for entry in sorted(entries, key=self._pool.mining_key)]

    def _supply(self, peer: Peer, item: Item) -> list[Message] | None:
        if (audience := self._audiences.get(peer)) is None:
            return []
        item_type, tx_hash = item
        entry = (self._pool.by_wtxid if item_type == INV_WTX else self._pool.by_txid).get(tx_hash)
        if entry and entry.sequence < audience.sequence:
            self._pool.note_fetched(entry.txid)
            raw = entry.raw
        elif confirmed := self._pool.from_last_block(tx_hash):
            raw = confirmed
        else:
            return None
        return [Message("tx", Transaction.parse(raw).serialize(False) if item_type == INV_TX else raw)]

    def _on_feefilter(self, peer: Peer, payload: bytes) -> None:
        if len(payload) < 8:
            raise Malformed("a feefilter message without its rate")
        rate = int.from_bytes(payload[:8], "little")
        if rate <= HIGHEST_FILTER and (audience := self._audiences.get(peer)):
            audience.fee_filter = rate

    def _on_mempool(self, peer: Peer, payload: bytes) -> None:
        """BIP35. It comes with bloom filters, which we do not offer, so it takes a permission."""
        if Permission.MEMPOOL in peer.permissions:
            if audience := self._audiences.get(peer):
                audience.asked_for_all = True
                self.on_turn(peer)  # as in Core, an answer that is due comes before that to its next message
        elif Permission.NOBAN not in peer.permissions:
            raise Disconnect("it asked for our whole pool without the permission")


def _item(peer: Peer, entry: Pooled) -> Item:
    return (INV_WTX, entry.wtxid) if peer.wtxid_relay else (INV_TX, entry.txid)
