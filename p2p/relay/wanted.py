"""Which transactions we want from which peers: announced ones that are new to us, and orphans' parents."""

from collections.abc import Iterable, Sequence
from random import Random

from p2p import messages
from p2p.clock import Now
from p2p.messages import INV_TX, INV_WITNESS_TX, INV_WTX, Item, Service
from p2p.peer import Peer
from p2p.permissions import Permission
from p2p.relay.orphans import Orphan, Orphanage
from p2p.relay.pool import Answer, Pool
from p2p.relay.recent import RecentHashes
from p2p.relay.requests import Requests
from script.hashes import hash256, sha256
from script.transaction import Transaction

MAX_ANNOUNCEMENTS = 5_000  # open ones from one peer; more are ignored
# Each costs some 800 bytes. With this many transactions on offer, an inbound peer may have only a tenth.
CROWDED = 50_000
BUSY_REQUESTS = 100  # a peer with this many unanswered is asked later than others
DELAY = 2.0  # seconds, for each reason to ask somebody else first
GETDATA_ITEMS = 1_000
REFUSED_HASHES, CONFIRMED_HASHES = 120_000, 48_000


class Wanted:
    """Remembers what was refused or confirmed lately, so that nothing is fetched or judged twice.

    A refusal is remembered by wtxid. Were it by txid, anyone could keep a transaction from us by sending a
    copy with a bad witness first. Refusals are forgotten at each new tip, which may have cured them.
    """

    def __init__(self, pool: Pool, now: Now, random: Random) -> None:
        self.orphanage = Orphanage(random)
        self._pool, self._now = pool, now
        self._requests = Requests(random)
        self._peers: dict[int, Peer] = {}
        self._wtxid_peers = 0
        self._refused = RecentHashes(REFUSED_HASHES)
        self._too_cheap = RecentHashes(REFUSED_HASHES)  # transactions alone, and pairs that failed together
        self._confirmed = RecentHashes(CONFIRMED_HASHES)

    def add_peer(self, peer: Peer) -> None:
        self._peers[peer.id] = peer
        self._wtxid_peers += peer.wtxid_relay

    def remove_peer(self, peer: Peer) -> None:
        if self._peers.pop(peer.id, None):
            self._wtxid_peers -= peer.wtxid_relay
            self.orphanage.remove_peer(peer.id)
            self._requests.remove_peer(peer.id)

    # What we have seen

    def have_seen(self, tx_hash: bytes, is_wtxid: bool = True) -> bool:
        """Orphans are looked up by wtxid alone, which finds by txid only those that have no witness."""
        return (
            tx_hash in (self._pool.by_wtxid if is_wtxid else self._pool.by_txid)
            or tx_hash in self.orphanage.orphans
            or tx_hash in self._refused
            or tx_hash in self._confirmed
        )

    def is_too_cheap(self, wtxid: bytes) -> bool:
        return wtxid in self._too_cheap

    def on_new_tip(self) -> None:
        self._refused.clear()
        self._too_cheap.clear()

    def on_connected(self, hashes: set[bytes], spent: Iterable[bytes]) -> None:
        """`hashes` are the txids and wtxids of a block, and `spent` its outpoints."""
        self.orphanage.remove_spenders(spent)
        for tx_hash in hashes:
            self._confirmed.add(tx_hash)
        self._forget(*self._requests.on_offer(hashes))

    def on_disconnected(self) -> None:
        self._confirmed.clear()

    # Asking

    def on_announcement(self, peer: Peer, item: Item) -> None:
        is_wtxid, tx_hash = item[0] == INV_WTX, item[1]
        if is_wtxid and (orphan := self.orphanage.orphans.get(tx_hash)):
            # Whoever has the orphan has its parents too.
            parents = self._unseen(orphan.outpoints)
            if parents and peer.id not in orphan.announcers and self._want(peer, parents, are_wtxids=False):
                self.orphanage.add_announcer(orphan, peer.id)
        elif not self.have_seen(tx_hash, is_wtxid) and tx_hash not in self._too_cheap:
            self._want(peer, [tx_hash], is_wtxid)

    def on_answer(self, peer: Peer, hashes: Iterable[bytes]) -> None:
        for tx_hash in hashes:
            self._requests.answered(peer.id, tx_hash)

    def send_requests(self) -> None:
        asked: dict[Peer, list[Item]] = {}
        for offer in self._requests.take_due(self._now()):
            if self.have_seen(offer.hash, offer.is_wtxid):
                self._requests.forget(offer.hash)
            else:
                peer = self._peers[offer.peer]
                by_txid = INV_WITNESS_TX if peer.services & Service.WITNESS.value else INV_TX
                asked.setdefault(peer, []).append((INV_WTX if offer.is_wtxid else by_txid, offer.hash))
        for peer, items in asked.items():
            for start in range(0, len(items), GETDATA_ITEMS):
                peer.send(messages.items_message("getdata", items[start : start + GETDATA_ITEMS]))

    def _want(self, peer: Peer, hashes: Sequence[bytes], are_wtxids: bool) -> bool:
        """False if the peer has too many announcements open to take these."""
        limited, requests = Permission.RELAY not in peer.permissions, self._requests
        share = MAX_ANNOUNCEMENTS if peer.preferred or len(requests) < CROWDED else MAX_ANNOUNCEMENTS // 10
        if limited and requests.offered_by(peer.id) + len(hashes) > share:
            return False
        reasons_to_wait = (
            not peer.preferred,
            not are_wtxids and self._wtxid_peers > 0,
            limited and requests.in_flight_from(peer.id) >= BUSY_REQUESTS,
        )
        not_before = self._now() + DELAY * sum(reasons_to_wait)
        for tx_hash in hashes:
            requests.add(peer.id, tx_hash, are_wtxids, peer.preferred, not_before)
        return True

    def _unseen(self, outpoints: Iterable[bytes]) -> list[bytes]:
        return [txid for txid in _parents(outpoints) if not self.have_seen(txid, is_wtxid=False)]

    # What the pool said

    def note(self, tx: Transaction, answer: Answer) -> None:
        """For any answer. A first MISSING_INPUTS is also to be followed by `adopt`."""
        if answer is Answer.MISSING_INPUTS:
            return
        if answer is Answer.ACCEPTED:
            self._forget(tx.txid, tx.wtxid)
            self.orphanage.parent_arrived(tx)
        elif answer is Answer.FEE_TOO_LOW:
            self._too_cheap.add(tx.wtxid)
            self._forget(tx.wtxid)
        elif answer is Answer.REFUSED:
            self._refuse(tx.wtxid)
        elif answer is Answer.REFUSED_WITH_ANY_WITNESS:
            self._refuse(tx.txid, tx.wtxid)
        self.orphanage.remove(tx.wtxid)

    def note_oversize(self, peer: Peer, raw: bytes) -> None:
        """Unparsed, it has no known txid, so it counts as the answer to each request by txid."""
        self.on_answer(peer, self._requests.txids_asked_of(peer.id))
        self._refuse(hash256(raw))

    def adopt(self, tx: Transaction, raw: bytes, sender: Peer) -> list[bytes]:
        """Keep an orphan, and ask all who have it for the parents that we lack. Returns those."""
        parents = _parents(tx.outpoints)
        cheap = sum(txid in self._too_cheap and txid not in self._pool.by_txid for txid in parents)
        # A child can pay for one parent, and for no more.
        if cheap > 1 or any(txid in self._refused for txid in parents):
            self._refuse(tx.txid, tx.wtxid)
            return []
        missing = self._unseen(tx.outpoints)
        for holder in dict.fromkeys(
            [sender.id, *self._requests.sources(tx.txid), *self._requests.sources(tx.wtxid)]
        ):
            if self._want(self._peers[holder], missing, are_wtxids=False):
                self.orphanage.add(tx, raw, holder)
        self._forget(tx.txid, tx.wtxid)
        return missing

    def child_to_pay_for(self, parent: Transaction, peer: Peer) -> Orphan | None:
        """Only the same peer's children count, or anyone could hide the real one among fakes."""
        for child in self.orphanage.children(parent.txid, peer.id):
            if _pair(parent.wtxid, child.wtxid) not in self._too_cheap and child.txid not in self._refused:
                return child
        return None

    def note_failed_pair(self, parent: Transaction, child: Transaction) -> None:
        self._too_cheap.add(_pair(parent.wtxid, child.wtxid))

    def _refuse(self, *hashes: bytes) -> None:
        for tx_hash in hashes:
            self._refused.add(tx_hash)
        self._forget(*hashes)

    def _forget(self, *hashes: bytes) -> None:
        for tx_hash in hashes:
            self._requests.forget(tx_hash)


def _parents(outpoints: Iterable[bytes]) -> list[bytes]:
    return sorted({point[:32] for point in outpoints})


def _pair(parent: bytes, child: bytes) -> bytes:
    return sha256(parent + child)
