from contextlib import asynccontextmanager

import pytest

from script.hashes import to_hex
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.mempool.traffic import MINER, START_TIME
from tests.mempool.wallet import PLAIN
from tests.support.pool import local_node
from tests.support.scripts import asm


class Desk:
    """A node with 20 mature coinbases, each of which is spent without a key."""

    def __init__(self, local):
        self.ask, self.node, self.pool, self.view = local.ask, local.node, local.pool, local.view
        self.admission = local.node.admission

    def reward(self, number):
        return Transaction.parse(self.view.contents(self.view.active[number + 1]).transaction(0))

    def spend(self, *sources, fee=1000, outputs=1, padding=0, version=2, locktime=0, **txin):
        """A source is the number of a coinbase, a transaction, or one with the index of an output."""
        sources = [self.reward(source) if isinstance(source, int) else source for source in sources]
        sources = [source if isinstance(source, tuple) else (source, 0) for source in sources]
        share, rest = divmod(sum(tx.amounts[index] for tx, index in sources) - fee, outputs)
        paid = [TxOut(share + rest * (n == 0), PLAIN[0]) for n in range(outputs)]
        paid += [TxOut(0, asm("RETURN", bytes(padding)))] if padding else []
        inputs = [TxIn(outpoint(tx.txid, n), **{"witness": PLAIN[2]} | txin) for tx, n in sources]
        return Transaction.build(inputs, paid, version, locktime)

    def add(self, *sources, **options):
        tx = self.spend(*sources, **options)
        assert self.admission.accept(tx).refusal is None
        return tx

    def why_not(self, tx):
        refusal = self.admission.accept(tx).refusal
        return refusal and refusal.reason

    def holds(self, *txs):
        """Exactly these, in this mining order?"""
        return [entry.txid for entry in self.pool.in_mining_order()] == [tx.txid for tx in txs]

    async def mine(self, *txs):
        return (await self.ask("generateblock", MINER, [tx.serialize().hex() for tx in txs]))["hash"]

    @staticmethod
    def name(tx):
        return to_hex(tx.txid)


@pytest.fixture
def desk(tmp_path):
    """Opens a node in the test's folder, again and again if need be, with these options for its pool."""

    @asynccontextmanager
    async def opened(**options):
        async with local_node(tmp_path, START_TIME, **options) as local:
            await local.ask("generatetodescriptor", max(120 - local.view.tip.height, 0), MINER)
            await local.node.until(lambda: local.pool.loaded)
            yield Desk(local)

    return opened
