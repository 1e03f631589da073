"""Transactions, blocks and PSBTs as bytes, and as the hex or base64 of those bytes."""

import binascii
import reprlib
from contextlib import suppress

from script.block import HEADER_SIZE, Block, merkle_root
from script.encoding import DecodeError
from script.transaction import Transaction
from validator.spends import psbt
from validator.spends.records import BadLine, Line, Malformed, Record

BASE64_PSBT = "cHNidP"
TXID_SIZE = 32


class Undecodable(Malformed):
    """It may be only the first part of something whose lines were wrapped."""


def hex_bytes(value: object, name: str) -> bytes:
    if isinstance(value, str):
        try:  # this runs for every prevout, and `suppress` costs more than the work
            return bytes.fromhex(value.strip().removeprefix("0x").removeprefix("0X"))
        except ValueError:
            pass
    elif value is None:
        raise Malformed(f"{name} is missing")
    raise Undecodable(f"{name} is not an even number of hex digits: {reprlib.repr(value)}")


def transaction(raw: bytes, name: str) -> Transaction:
    try:
        return Transaction.parse(raw)
    except DecodeError as error:
        raise Undecodable(f"{name} is not a transaction: {error}") from None


def from_text(text: str, number: int) -> list[Record]:
    if text.startswith(BASE64_PSBT):
        text = "".join(text.split()).rstrip("=")
        try:
            data = binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)
        except ValueError as error:
            raise Undecodable(f"this is a PSBT whose base64 is damaged: {error}") from None
        return from_bytes(data, number)
    data = hex_bytes(text, "tx")
    if len(data) == TXID_SIZE:
        return [BadLine(number, "this is only a txid", {}, txid=data[::-1])]
    return from_bytes(data, number)


def from_bytes(data: bytes, number: int) -> list[Record]:
    if data.startswith(psbt.MAGIC):
        try:
            return [psbt.read_psbt(data, number)]
        except DecodeError as error:
            raise Undecodable(f"this is a damaged PSBT: {error}") from None
    try:
        return [Line(number, transaction(data, "tx"), data, None, {})]
    except Undecodable as error:
        with suppress(DecodeError):
            block = Block.parse(data)
            if block.size == len(data) and block.transactions:
                return _of_block(block, number)
        size = " (80 bytes is the size of a block's header, which holds no transaction)"
        raise Undecodable(
            f"{error}; nor is it a block or a PSBT{size * (len(data) == HEADER_SIZE)}"
        ) from None


def _of_block(block: Block, number: int) -> list[Record]:
    is_whole = merkle_root([tx.txid for tx in block.transactions]) == (block.header.merkle_root, False)
    warning = "" if is_whole else "the block's transactions are not those of its header (bad-txnmrklroot)"
    return [
        Line(number, tx, tx.serialize(), None, {}, item, block.hash, warning=warning)
        for item, tx in enumerate(block.transactions)
    ]
