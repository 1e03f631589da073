"""A block's transactions as flat lists, which a call can total or search without a loop in Python."""

from itertools import accumulate, repeat

from script.block import HEADER_SIZE, read_transactions
from script.encoding import read_compact_size
from script.transaction import txid_at


class Columns:
    """The inputs and outputs of all the transactions, each in one list.

    `starts`, `first_inputs` and `first_outputs` have an item for each transaction, and one for the end.
    """

    def __init__(self, raw: bytes) -> None:
        sizes, base_sizes, first_inputs, first_outputs = [], [], [0], [0]
        outpoints, outputs, amounts, scripts = [], [], [], []
        # No transaction is kept, since the collector would go through them all, again and again.
        for tx in read_transactions(raw, with_ids=False):
            sizes.append(tx.size)
            base_sizes.append(tx.base_size)
            outpoints += tx.outpoints
            outputs += tx.outputs
            amounts += tx.amounts
            scripts += tx.script_pubkeys
            first_inputs.append(len(outpoints))
            first_outputs.append(len(outputs))
        self.sizes, self.base_sizes = sizes, base_sizes  # with witnesses, and without
        self.starts = list(accumulate(sizes, initial=read_compact_size(raw, HEADER_SIZE)[1]))  # in the block
        self.first_inputs, self.outpoints = first_inputs, outpoints
        self.first_outputs, self.outputs = first_outputs, outputs  # serialised
        self.amounts, self.scripts = amounts, scripts  # of the outputs
        self._raw, self._txids = raw, list[bytes]()

    @property
    def txids(self) -> list[bytes]:
        """They are hashed when first needed."""
        if not self._txids:
            self._txids = list(map(txid_at, repeat(self._raw), self.starts, self.sizes, self.base_sizes))
        return self._txids
