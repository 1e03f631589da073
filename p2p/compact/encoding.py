"""The payloads of BIP152's four messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import construct as c

from p2p.compact.short_ids import SHORT_ID_SIZE
from p2p.errors import Malformed
from p2p.messages import Message
from script.block import HEADER_SIZE
from script.encoding import DecodeError, compact_size, read_compact_size
from script.piece import BarePiece, Piece
from script.transaction import read_transaction

VERSION = 2
MAX_INDEX = 0xFFFF  # of a transaction in its block
NONCE_SIZE = 8
_HASH_SIZE = 32
_SENDCMPCT = c.Struct("high_bandwidth" / c.Flag, "version" / c.Int64ul)


class CompactBlock(NamedTuple):
    salt: bytes  # the header and a nonce
    short_ids: bytes
    prefilled: list[tuple[int, Piece | None]]  # by place in the block; None has neither inputs nor outputs


def sendcmpct(high_bandwidth: bool) -> Message:
    return Message("sendcmpct", _SENDCMPCT.build({"high_bandwidth": high_bandwidth, "version": VERSION}))


def parse_sendcmpct(payload: bytes) -> tuple[bool, int]:
    with _decoding("sendcmpct"):
        fields = _SENDCMPCT.parse(payload)
    return fields.high_bandwidth, fields.version


def cmpctblock(salt: bytes, short_ids: bytes, coinbase: bytes) -> Message:
    """Only the coinbase is sent in full, since no peer can have it."""
    count = compact_size(len(short_ids) // SHORT_ID_SIZE)
    return Message("cmpctblock", salt + count + short_ids + compact_size(1) + compact_size(0) + coinbase)


def parse_cmpctblock(payload: bytes) -> CompactBlock:
    with _decoding("cmpctblock"):
        id_count, start = read_compact_size(payload, HEADER_SIZE + NONCE_SIZE)
        end = start + id_count * SHORT_ID_SIZE
        count, position = read_compact_size(payload, end)
        if id_count + count > MAX_INDEX:
            raise DecodeError("too many transactions")
        prefilled: list[tuple[int, Piece | None]] = []
        index = -1
        for _ in range(count):
            gap, position = read_compact_size(payload, position)
            if gap > MAX_INDEX:
                raise DecodeError("an index is too large")
            tx = read_transaction(payload, position)
            piece = BarePiece(payload[position : position + tx.size], tx.txid, tx.wtxid)
            index, position = index + gap + 1, position + tx.size
            prefilled.append((index, piece if tx.outpoints or tx.outputs else None))
    return CompactBlock(payload[: HEADER_SIZE + NONCE_SIZE], payload[start:end], prefilled)


def getblocktxn(block_hash: bytes, indexes: Sequence[int]) -> Message:
    gaps = (compact_size(index - before - 1) for before, index in pairwise((-1, *indexes)))
    return Message("getblocktxn", block_hash + compact_size(len(indexes)) + b"".join(gaps))


def parse_getblocktxn(payload: bytes) -> tuple[bytes, list[int]]:
    with _decoding("getblocktxn"):
        count, position = read_compact_size(payload, _HASH_SIZE)
        indexes, index = [], -1
        for _ in range(count):
            gap, position = read_compact_size(payload, position)
            if (index := index + gap + 1) > MAX_INDEX:
                raise DecodeError("an index is too large")
            indexes.append(index)
    return payload[:_HASH_SIZE], indexes


def blocktxn(block_hash: bytes, transactions: Sequence[bytes]) -> Message:
    return Message("blocktxn", b"".join([block_hash, compact_size(len(transactions)), *transactions]))


def blocktxn_block(payload: bytes) -> bytes:
    """The block that a blocktxn message is for. One that we did not ask for need be read no further."""
    return payload[:_HASH_SIZE]


def parse_blocktxn(payload: bytes) -> list[Piece]:
    with _decoding("blocktxn"):
        count, position = read_compact_size(payload, _HASH_SIZE)
        pieces: list[Piece] = []
        for _ in range(count):
            tx = read_transaction(payload, position)
            pieces.append(BarePiece(payload[position : position + tx.size], tx.txid, tx.wtxid))
            position += tx.size
    return pieces


@contextmanager
def _decoding(command: str) -> Iterator[None]:
    try:
        yield
    except (DecodeError, c.ConstructError) as error:
        raise Malformed(f"a {command} message that does not decode: {error}") from None
