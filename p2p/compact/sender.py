"""Sending recent blocks in compact form, and the transactions that a peer then finds it lacks."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from p2p import messages
from p2p.announcing import Announcer, peer_has_header
from p2p.compact import encoding
from p2p.compact.short_ids import short_ids
from p2p.errors import Misbehaviour
from p2p.messages import Message
from p2p.part import Part, Routes
from p2p.peer import Peer
from p2p.serving import Server
from p2p.view import ChainView, Entry

TRANSACTIONS_DEPTH = 10  # how far below the tip a block's transactions are still sent singly
KEPT_BLOCKS = 16
_TOLERANT_VERSION = 70015  # from here on, a peer does not punish a compact block that proves invalid


class Listed(Protocol):
    """A block whose transactions have been told apart already."""

    @property
    def wtxids(self) -> Sequence[bytes]: ...

    def transaction(self, index: int) -> bytes: ...


@dataclass
class _Kept:
    block: Listed
    compact: Message | None = None


class CompactSender(Part):
    """Knows the blocks that it is shown through `keep`. For any other, it sends the whole block."""

    def __init__(self, chain: ChainView, server: Server, announcer: Announcer) -> None:
        self._chain, self._server = chain, server
        server.compact = announcer.compact = self.compact
        self._kept: dict[Entry, _Kept] = {}
        self._eager: set[Peer] = set()  # those that want new blocks pushed
        self._pushed_height = 0

    def routes(self) -> Routes:
        negotiation = {"sendcmpct": self._on_sendcmpct}
        return Routes(
            messages=negotiation | {"getblocktxn": self._on_getblocktxn},
            before_verack=negotiation,
        )

    def on_ready(self, peer: Peer) -> None:
        if peer.protocol >= messages.COMPACT_BLOCKS_VERSION:
            peer.send(encoding.sendcmpct(high_bandwidth=False))

    def on_gone(self, peer: Peer) -> None:
        self._eager.discard(peer)

    def keep(self, entry: Entry, block: Listed) -> None:
        self._kept[entry] = self._kept.pop(entry, _Kept(block))
        if len(self._kept) > KEPT_BLOCKS:
            del self._kept[next(iter(self._kept))]

    def compact(self, entry: Entry) -> Message | None:
        if (kept := self._kept.get(entry)) is None:
            return None
        if kept.compact is None:
            salt = entry.header + secrets.token_bytes(encoding.NONCE_SIZE)
            ids = short_ids(salt, kept.block.wtxids[1:])
            kept.compact = encoding.cmpctblock(salt, ids, kept.block.transaction(0))
        return kept.compact

    def push_early(self, entry: Entry, block: Listed) -> None:
        """Pass a block on before its verdict. BIP152 allows that once it is known to match its header."""
        chain, parent = self._chain, self._chain.tip
        if entry.parent is not parent or chain.initial_download or entry.height <= self._pushed_height:
            return
        self._pushed_height = entry.height
        self.keep(entry, block)
        for peer in self._eager:
            follows = peer_has_header(chain, peer, parent) and not peer_has_header(chain, peer, entry)
            if (
                follows
                and peer.ready
                and peer.protocol >= _TOLERANT_VERSION
                and (message := self.compact(entry))
            ):
                peer.send(message)
                peer.shown = entry
                # If it asks for the whole block, we can answer only after the verdict.
                peer.hold("a pushed block", lambda: chain.has_settled(entry), letting=("getblocktxn",))

    def _on_sendcmpct(self, peer: Peer, payload: bytes) -> None:
        high_bandwidth, version = encoding.parse_sendcmpct(payload)
        if version == encoding.VERSION:
            peer.provides_compact, peer.high_bandwidth_from = True, high_bandwidth
            (self._eager.add if high_bandwidth else self._eager.discard)(peer)

    def _on_getblocktxn(self, peer: Peer, payload: bytes) -> None:
        block_hash, indexes = encoding.parse_getblocktxn(payload)
        if (entry := self._chain.lookup(block_hash)) is None:
            return
        kept = self._kept.get(entry)
        if kept is None or self._chain.tip.height - entry.height > TRANSACTIONS_DEPTH:
            # It must then take the whole block, so that a small request cannot make us read a large one.
            peer.answer(self._whole(peer, block_hash))
        elif indexes and indexes[-1] >= len(kept.block.wtxids):
            raise Misbehaviour("it asked for a transaction beyond the end of a block")
        else:
            peer.reply(encoding.blocktxn(block_hash, list(map(kept.block.transaction, indexes))))

    def _whole(self, peer: Peer, block_hash: bytes) -> Iterator[Message]:
        yield from self._server.supply(peer, (messages.INV_WITNESS_BLOCK, block_hash))
