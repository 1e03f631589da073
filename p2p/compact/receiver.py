"""Taking compact blocks: rebuilding them, asking for what is missing, and falling back on the whole block."""

from collections.abc import Callable, Mapping, Sequence

from p2p import messages
from p2p.compact import encoding
from p2p.compact.encoding import CompactBlock
from p2p.compact.rebuilding import PartialBlock, Rebuilt, repeats_a_short_id
from p2p.compact.sender import CompactSender
from p2p.download import Downloader
from p2p.errors import Misbehaviour
from p2p.headers import HeaderSync
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.view import ChainView, Entry
from script.block import block_hash, header_of
from script.piece import Piece

PUSHING_PEERS = 3  # asked to send new blocks unannounced
SOURCES_PER_BLOCK = 3  # peers asked for one block's missing transactions at a time
BLOCKS_PER_PEER = 16
REACH = 2  # above the tip. Further on, the pool is unlikely to help
_USUAL_BYTES = 100_000  # a compact block of 16,000 transactions has fewer
_SURCHARGE_BYTES = 200  # of transactions to parse, count as one message of chatter


class CompactReceiver(Part):
    """The `stocks` hold our transactions by wtxid. `is_intact` says whether a rebuilt block is the one
    that its header commits to. Without `has_pool`, as in a blocks-only node, no compact block is asked for.
    """

    def __init__(
        self,
        chain: ChainView,
        headers: HeaderSync,
        downloader: Downloader,
        sender: CompactSender,
        stocks: Sequence[Mapping[bytes, Piece]],
        is_intact: Callable[[Entry, Rebuilt], bool],
        has_pool: bool,
    ) -> None:
        self._chain, self._headers, self._downloader, self._sender = chain, headers, downloader, sender
        self._stocks, self._is_intact = stocks, is_intact
        self._partial: dict[tuple[Peer, Entry], PartialBlock | None] = {}  # None: it could not be rebuilt
        self._pushing: list[Peer] = []  # the one that last brought a block comes last
        if has_pool:
            downloader.compact_wanted = lambda peer: peer.provides_compact
            downloader.on_new_tip.append(self._ask_to_push)

    def routes(self) -> Routes:
        return Routes({"cmpctblock": self._on_cmpctblock, "blocktxn": self._on_blocktxn})

    def on_gone(self, peer: Peer) -> None:
        if peer in self._pushing:
            self._pushing.remove(peer)

    def advance(self) -> None:
        """A partial block lasts as long as its request."""
        for peer, entry in list(self._partial):
            if peer not in self._downloader.flights.holders(entry):
                del self._partial[peer, entry]

    def _on_cmpctblock(self, peer: Peer, payload: bytes) -> bool:
        # Core heeds no header of a message that does not decode, but a long one is dear for us to parse.
        block = encoding.parse_cmpctblock(payload) if len(payload) <= _USUAL_BYTES else None
        entry = self._headers.take_announced(peer, header_of(payload))
        if entry is None or not self._chain.wants(entry):
            # If it was asked, it has now answered, and must not be waited for.
            if known := self._chain.lookup(block_hash(payload)):
                self._downloader.forget(peer, known)
            return False
        tip, flights = self._chain.tip, self._downloader.flights
        holders = flights.holders(entry)
        if entry.work > tip.work and not holders and not self._downloader.can_direct_fetch:
            return False
        if entry.work <= tip.work or entry.height > tip.height + REACH:
            if peer in holders:
                _ask_for_whole(peer, entry)
            elif entry.work > tip.work:
                self._headers.take(peer, [entry.header])
            return False
        if block is None:
            peer.surcharge = len(payload) // _SURCHARGE_BYTES
            block = encoding.parse_cmpctblock(payload)
        if peer in holders or (len(holders) < SOURCES_PER_BLOCK and len(flights.of(peer)) < BLOCKS_PER_PEER):
            return self._start(peer, entry, block, list(holders))
        # Others are being asked, but if we have all of it, nobody need be waited for.
        try:
            partial = PartialBlock(block, self._stocks)
        except Misbehaviour:
            return False
        return not partial.missing and self._hand_in(peer, entry, partial.filled_with([]))

    def _start(self, peer: Peer, entry: Entry, block: CompactBlock, holders: list[Peer]) -> bool:
        """`holders` were asked for the block before this message came."""
        if peer in holders and (peer, entry) in self._partial:
            return False
        try:
            partial = PartialBlock(block, self._stocks)
        except Misbehaviour:
            self._downloader.forget(peer, entry)
            raise
        self._downloader.expect(peer, entry)
        if repeats_a_short_id(block):
            self._fall_back(peer, entry)
        elif not (missing := partial.missing):
            self._finish(peer, entry, partial.filled_with([]))
        elif not holders or holders[0] is peer or _may_join(peer, holders):
            self._partial[peer, entry] = partial
            peer.send(encoding.getblocktxn(entry.hash, missing))
        else:
            self._downloader.forget(peer, entry)
            return False
        return True

    def _on_blocktxn(self, peer: Peer, payload: bytes) -> bool:
        entry = self._chain.lookup(encoding.blocktxn_block(payload))
        if entry is None or (peer, entry) not in self._partial:
            return False
        peer.surcharge = len(payload) // _SURCHARGE_BYTES  # one that does not decode could be sent again
        rest = encoding.parse_blocktxn(payload)
        peer.surcharge = 0
        try:
            if (partial := self._partial[peer, entry]) is None:
                raise Misbehaviour("it sent transactions for a compact block that could not be rebuilt")
            block = partial.filled_with(rest)
        except Misbehaviour:
            self._downloader.forget(peer, entry)
            raise
        self._finish(peer, entry, block)
        return True

    def _finish(self, peer: Peer, entry: Entry, block: Rebuilt) -> None:
        self._partial.pop((peer, entry), None)
        if not self._hand_in(peer, entry, block):
            self._fall_back(peer, entry)

    def _hand_in(self, peer: Peer, entry: Entry, block: Rebuilt) -> bool:
        if not self._is_intact(entry, block):
            return False
        self._downloader.take_rebuilt(peer, entry, block.serialize())
        self._sender.push_early(entry, block)
        return True

    def _fall_back(self, peer: Peer, entry: Entry) -> None:
        """Short ids may collide by chance, so nobody is blamed. Only the first source sends the whole."""
        if self._downloader.flights.holders(entry)[:1] == [peer]:
            self._partial[peer, entry] = None
            _ask_for_whole(peer, entry)
        else:
            self._downloader.forget(peer, entry)

    def _ask_to_push(self, peer: Peer) -> None:
        """The last three peers to bring us a new tip are asked to push the next."""
        if not peer.provides_compact or peer.ended:
            return
        if peer in self._pushing:
            self._pushing.remove(peer)
        else:
            if len(self._pushing) == PUSHING_PEERS:
                oldest, *others = self._pushing
                # Inbound peers, which anyone can be, must not displace the last outbound one.
                spared = peer.inbound and not oldest.inbound and all(other.inbound for other in others)
                _set_pushing(self._pushing.pop(1 if spared else 0), False)
            _set_pushing(peer, True)
        self._pushing.append(peer)


def _may_join(peer: Peer, holders: list[Peer]) -> bool:
    """A pushing peer is asked beside earlier sources. The last place is kept for an outbound one."""
    has_outbound = not all(source.inbound for source in (peer, *holders))
    return peer.high_bandwidth_to and (has_outbound or len(holders) < SOURCES_PER_BLOCK - 1)


def _ask_for_whole(peer: Peer, entry: Entry) -> None:
    peer.send(messages.inventory("getdata", messages.INV_WITNESS_BLOCK, [entry.hash]))


def _set_pushing(peer: Peer, wanted: bool) -> None:
    peer.high_bandwidth_to = wanted
    peer.send(encoding.sendcmpct(wanted))
