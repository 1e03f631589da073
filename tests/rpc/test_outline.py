"""Stepping over a block finds what parsing it does."""

from itertools import accumulate

import pytest

from script.block import Block, Header, serialize_block
from script.encoding import DecodeError
from script.transaction import TxIn, TxOut, outpoint, serialize
from validator.node.rpc.outline import Outline

HEADER = Header.parse(bytes(80))


def with_lengths(count, size, has_witness):
    """A block in which every count, and every size, is the same."""
    data = b"\xfd" * size
    witness = [data] * count if has_witness else []
    inputs = [TxIn(outpoint(bytes(32), n), data, n, witness if n == 0 else []) for n in range(count)]
    return serialize_block(HEADER, [serialize(inputs, [TxOut(n, data) for n in range(count)])] * 2)


def check(raw):
    outline, block = Outline(raw), Block.parse(raw)
    txs = block.transactions
    assert outline.txids() == [tx.txid for tx in txs]
    assert (outline.sizes(), outline.starts[-1]) == ([tx.size for tx in txs], block.size)
    assert outline.base_sizes() == [tx.base_size for tx in txs]
    assert outline.outpoints == [point for tx in txs for point in tx.outpoints]
    assert outline.outputs == [output for tx in txs for output in tx.outputs]
    assert outline.scripts == [script for tx in txs for script in tx.script_pubkeys]
    assert outline.first_inputs == list(accumulate((len(tx.outpoints) for tx in txs), initial=0))
    assert outline.first_outputs == list(accumulate((len(tx.outputs) for tx in txs), initial=0))


def test_blocks_with_every_script_type(synthetic):
    for raw in synthetic.blocks:
        check(raw)


@pytest.mark.parametrize("has_witness", [False, True])
@pytest.mark.parametrize(("count", "size"), [(0, 0), (1, 0), (252, 252), (253, 253), (2, 65535), (2, 65536)])
def test_each_width_of_length(count, size, has_witness):
    check(with_lengths(count, size, has_witness))


def test_a_block_that_is_cut_short_is_refused():
    raw = with_lengths(2, 3, has_witness=True)
    for size in range(len(raw)):
        with pytest.raises(DecodeError):
            Outline(raw[:size])
