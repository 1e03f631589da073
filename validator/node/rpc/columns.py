"""A block's transactions as flat lists, which a call can total or search without a loop in Python."""

from itertools import accumulate, chain

from script.block import Block


class Columns:
    """The inputs and outputs of all the transactions, each in one list.

    `starts`, `first_inputs` and `first_outputs` have an item for each transaction, and one for the end.
    """

    def __init__(self, block: Block) -> None:
        txs = block.transactions
        self.txids = [tx.txid for tx in txs]
        self.sizes = [tx.size for tx in txs]
        self.base_sizes = [tx.base_size for tx in txs]  # without witnesses
        self.starts = list(accumulate(self.sizes, initial=block.size - sum(self.sizes)))  # in the block
        self.first_inputs = list(accumulate([len(tx.outpoints) for tx in txs], initial=0))
        self.first_outputs = list(accumulate([len(tx.outputs) for tx in txs], initial=0))
        self.outpoints = list(chain.from_iterable([tx.outpoints for tx in txs]))
        self.outputs = list(chain.from_iterable([tx.outputs for tx in txs]))  # serialised
        self.scripts = list(chain.from_iterable([tx.script_pubkeys for tx in txs]))  # of the outputs
