"""What a transaction counts for against `-maxmempool`.

It is the memory that Core would spend on it, so that a pool of the same size holds the same transactions and
asks the same minimum fee. Ours is near that, and the pool's benchmark measures how near.
"""

from script.transaction import Transaction

ENTRY_BYTES = 688  # the entry, the transaction's own object, and their places in the indexes
DELTA_BYTES = 96  # one prioritisation
_CHILD_BYTES = 144  # what a cluster needs, beyond lone transactions
_INDEXED_INPUT_BYTES = 64
_INPUT_BYTES, _OUTPUT_BYTES, _WITNESS_ITEM_BYTES = 112, 48, 24
_INLINE_SCRIPT_BYTES = 36  # a script up to this size needs no allocation


def _allocated(size: int) -> int:
    return (size + 31) & -16


def usage_of(tx: Transaction, has_parents: bool) -> int:
    inputs = len(tx.outpoints)
    usage = ENTRY_BYTES + _CHILD_BYTES * has_parents + _INDEXED_INPUT_BYTES * inputs
    usage += _allocated(_INPUT_BYTES * inputs) + _allocated(_OUTPUT_BYTES * len(tx.outputs))
    for script in tx.script_sigs + tx.script_pubkeys:
        if len(script) > _INLINE_SCRIPT_BYTES:
            usage += _allocated(len(script))
    for witness in tx.witnesses:
        if witness:
            usage += _allocated(_WITNESS_ITEM_BYTES * len(witness))
            usage += sum([_allocated(len(item)) for item in witness if item])
    return usage
