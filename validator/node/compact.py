"""Joins the pool and the chain to the parts of the protocol that send and receive compact blocks."""

from collections.abc import Collection
from typing import cast

from p2p import limits
from p2p import view as peer_view
from p2p.compact.rebuilding import Rebuilt
from p2p.compact.receiver import CompactReceiver
from p2p.compact.sender import CompactSender
from p2p.compact.spares import Spares
from script.block import Header
from script.transaction import Transaction
from validator.chain.contents import Need
from validator.chain.events import Connected, Event
from validator.consensus.blocks import is_mutated
from validator.mempool.entry import PoolEntry
from validator.mempool.pool import Mempool, Removal
from validator.node.node import Node
from validator.node.tip import subscribe_at_the_tip


class CompactBlocks:
    """Compact blocks for one node."""

    def __init__(self, node: Node, pool: Mempool) -> None:
        self.spares = Spares()
        self._node = node
        engine, networking, chain = node.engine, node.networking, cast(peer_view.ChainView, node.peer_view)
        self._sender = engine.add(CompactSender(chain, networking.server, networking.announcer))
        stocks, has_pool = (pool.by_wtxid, self.spares.by_wtxid), engine.options.relay_transactions
        engine.add(
            CompactReceiver(
                chain, node.headers, node.downloader, self._sender, stocks, self._is_intact, has_pool
            )
        )
        pool.on_removed.append(self._keep_if_replaced)
        self.subscription = subscribe_at_the_tip(node, self._hear, Need.WTXIDS | Need.OFFSETS)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._sender.keep(event.entry, event.contents)

    def _keep_if_replaced(self, entries: Collection[PoolEntry], why: Removal) -> None:
        for entry in entries if why is Removal.REPLACED else ():
            self.spares.add(entry.txid, entry.wtxid, entry.raw)

    def _is_intact(self, entry: peer_view.Entry, block: Rebuilt) -> bool:
        # A few bytes of short ids can name far more of the pool than any block holds.
        if sum(len(tx.raw) for tx in block.transactions) > limits.MAX_PAYLOAD:
            return False
        header, coinbase = Header.parse(block.header), Transaction.parse(block.transaction(0))
        txids = [tx.txid for tx in block.transactions]
        return not is_mutated(header, coinbase, txids, block.wtxids, entry.height, self._node.chain.network)
