"""The entry points, against what bitcoinfuzz's modules for Core and the kernel return."""

import pbk
import pytest

from script.block import Block
from script.encoding import with_length
from script.hashes import hash256, to_hex
from script.transaction import TxIn, TxOut, serialize
from tests.support.scripts import asm
from validator.interop import bitcoinfuzz
from validator.synthetic.chains import build_chain

RAW = build_chain(101).tip.raw
TX = serialize([TxIn(b"\x01" * 32 + b"\x07\x00\x00\x00", witness=[b"w"])], [TxOut(5, b"\x51"), TxOut(6, b"")])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (with_length(asm("CHECKSIG 1 CHECKMULTISIG")) + b"ignored", "2100"),
        (with_length(asm(0, bytes(20))), "011"),
        (with_length(asm("1 0x4c")), "000"),
        (with_length(b""), "001"),
        (with_length(bytes(10_000)), "001"),
        (with_length(bytes(10_001)), "0"),
        (with_length(asm("RETURN")), "0"),
        (b"\x02\x51", "0"),
        (b"", "0"),
    ],
    ids=range(9),
)
def test_script(data, expected):
    assert bitcoinfuzz.script(data) == expected


@pytest.mark.parametrize(
    ("text", "runs", "verifies"),
    [
        ("", None, None),
        ("0", True, False),
        ("RETURN", False, False),
        ("2 IF 1 ENDIF CHECKSEQUENCEVERIFY", True, True),
        ("0 0 CHECKSIG VERIFY 1", True, True),
        ("7 7 CHECKSIGVERIFY 1", True, True),
        ("5 0 1 0 1 CHECKMULTISIG", True, True),
        ("0 0 0 1 0 1 CHECKMULTISIGVERIFY", True, False),
        ("0 1 2 3 2 0 1 CHECKMULTISIG", False, False),
        ("0 0 IF CHECKSIG ENDIF", True, False),
    ],
)
def test_every_signature_passes_and_no_flag_is_set(text, runs, verifies):
    assert bitcoinfuzz.script_eval(asm(text), 0xFFFF_FFFF, 0) is runs
    assert bitcoinfuzz.script_eval(asm(text), 0, 1) is runs
    assert bitcoinfuzz.verify_script(asm("NOP"), asm(text)) is verifies


def test_transaction_eval():
    assert bitcoinfuzz.transaction_eval(TX + b"ignored") == f"{to_hex(hash256(TX))}{len(TX)}"
    assert bitcoinfuzz.transaction_eval(TX[:-1]) == "0"
    assert bitcoinfuzz.transaction_eval(serialize([TxIn(bytes(36))], [TxOut(-1, b"")])) == "0"


def test_deserialize_block():
    unsolved = RAW[:72] + bytes(8) + RAW[80:]
    assert bitcoinfuzz.deserialize_block(unsolved) == to_hex(hash256(unsolved[:80]))
    assert bitcoinfuzz.deserialize_block(RAW[:-1]) is None
    assert bitcoinfuzz.deserialize_block(RAW[:-1] + b"\x01") == "0"
    assert bitcoinfuzz.deserialize_block(Block.parse(RAW).serialize(with_witness=False)) == "0"


def test_kernel_targets():
    parts = f"index=7txid={'01' * 32};amount=5script_pubkey=51;amount=6script_pubkey=;"
    assert bitcoinfuzz.kernel_transaction(TX) == f"txid={pbk.Transaction(TX).txid};{parts}"
    block = pbk.Block(RAW)
    txids = "".join(f"txid={tx.txid};" for tx in block.transactions)
    assert bitcoinfuzz.kernel_block(RAW) == f"{block.block_hash}{txids}"
    assert bitcoinfuzz.kernel_transaction(TX[:-1]) == bitcoinfuzz.kernel_block(RAW[:-1]) == "0"
