"""Transactions and blocks from bytes. The kernel reads each of these the same way."""

from dataclasses import replace

import pytest

from script.block import Block, Header, read_transactions, serialize_block
from script.encoding import DecodeError, compact_size, read_compact_size
from script.hashes import hash256
from script.transaction import Transaction, TxIn, TxOut, serialize, txid_at
from tests.differential.harness import compare
from tests.differential.targets import BlockBytes, TransactionBytes

TXIN, TXOUT = TxIn(b"\x01" * 36, b"\x51"), TxOut(5, b"\x52")
PLAIN = serialize([TXIN], [TXOUT])
WITH_WITNESS = serialize([TXIN._replace(witness=[b"item"])], [TXOUT])


def parse(raw):
    compare(TransactionBytes(raw))
    return Transaction.parse(raw)


@pytest.mark.parametrize("witness", [[bytes(600_000)], [b""] * 600_000], ids=["size", "count"])
def test_a_witness_has_no_cap(witness):
    raw = serialize([TXIN._replace(witness=witness)], [TXOUT])
    tx = parse(raw)
    assert (tx.witnesses, tx.serialize(), tx.txid) == ([witness], raw, parse(PLAIN).txid)


@pytest.mark.parametrize("script", [b"", b"\x4c", b"\x4e\xff\xff\xff\xff", b"\xff" * 10_001])
def test_any_bytes_are_an_output_script(script):
    assert parse(serialize([TXIN], [TxOut(0, script)])).script_pubkeys == [script]


def test_signs():
    tx = parse(serialize([TXIN], [TxOut(-1, b"")], version=2**32 - 1, locktime=2**32 - 1))
    assert (tx.version, tx.locktime, tx.amounts) == (2**32 - 1, 2**32 - 1, [-1])
    assert Header.parse(b"\xff" * 80).version == -1


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        (PLAIN[:4] + b"\x00\x01" + PLAIN[4:-4] + b"\x00" + PLAIN[-4:], "every witness is empty"),
        (WITH_WITNESS[:5] + b"\x02" + WITH_WITNESS[6:], "unknown optional"),
        (WITH_WITNESS[:5] + b"\x03" + WITH_WITNESS[6:], "unknown optional"),
        (PLAIN[:4] + b"\xfe\x01\x00\x00\x02", "too large"),
        (PLAIN[:4] + b"\xfe\x00\x00\x00\x02", "ends early"),
        (PLAIN + b"\x00", "bytes follow"),
    ],
)
def test_refused(raw, problem):
    with pytest.raises(DecodeError, match=problem):
        parse(raw)


@pytest.mark.parametrize("position", [6, 43, 49, 58, 60, 61])  # each count and length
def test_a_length_must_be_minimal(position):
    longer = b"\xfd" + WITH_WITNESS[position : position + 1] + b"\x00"
    with pytest.raises(DecodeError, match="not minimally"):
        parse(WITH_WITNESS[:position] + longer + WITH_WITNESS[position + 1 :])


@pytest.mark.parametrize(("n", "size"), [(252, 1), (253, 3), (0xFFFF, 3), (0x1_0000, 5), (0x0200_0000, 5)])
def test_compact_sizes_at_their_edges(n, size):
    assert read_compact_size(compact_size(n), 0) == (n, size)


@pytest.mark.parametrize("text", ["fdfc00", "feffff0000", "ff0100000000000000", "ff0000000001000000", "fd00"])
def test_bad_compact_sizes(text):
    with pytest.raises(DecodeError):
        read_compact_size(bytes.fromhex(text), 0)


def test_no_shorter_piece_parses():
    """Python's slices are silently short, so every cut is tried."""
    raw = serialize_block(Header.parse(bytes(80)), [PLAIN, WITH_WITNESS])
    for size in range(len(raw)):
        assert compare(BlockBytes(raw[:size])) == {"parses": False}
    assert Block.parse(raw + b"ignored").serialize() == raw


def test_ids_can_be_left_for_later():
    raw = serialize_block(Header.parse(bytes(80)), [PLAIN, WITH_WITNESS])
    start = 81
    for whole, tx in zip(Block.parse(raw).transactions, read_transactions(raw, False), strict=True):
        assert tx == replace(whole, txid=b"", wtxid=b"")
        assert txid_at(raw, start, tx.size, tx.base_size) == whole.txid == hash256(PLAIN)
        start += tx.size


def test_a_transaction_without_inputs_or_outputs_parses():
    tx = parse(serialize([], []))
    assert (tx.outpoints, tx.amounts, tx.size) == ([], [], 10)
