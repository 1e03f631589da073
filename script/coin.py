"""An unspent output as bytes: four bytes of origin, then the output as its transaction serialised it.

The origin is twice the height, plus one for a coinbase. Core hashes the UTXO set in this very form.
"""

import struct
from typing import Final, NamedTuple

from script.encoding import read_compact_size
from script.transaction import pack_u32, serialize_output

_read_origin: Final = struct.Struct("<I").unpack_from
_read_amount: Final = struct.Struct("<4xq").unpack_from
_OUTPUT: Final = 4
_SCRIPT: Final = 12


class Coin(NamedTuple):
    """A coin in its parts. Hot paths keep the bytes, and read one part with the functions below."""

    height: int
    is_coinbase: bool
    amount: int
    script_pubkey: bytes

    @staticmethod
    def parse(coin: bytes) -> "Coin":
        return Coin(height_of(coin), is_from_coinbase(coin), amount_of(coin), script_of(coin))

    def serialize(self) -> bytes:
        return pack_origin(self.height, self.is_coinbase) + serialize_output(self.amount, self.script_pubkey)


def pack_origin(height: int, is_coinbase: bool) -> bytes:
    return pack_u32(2 * height + is_coinbase)


def height_of(coin: bytes) -> int:
    origin: int = _read_origin(coin)[0]
    return origin >> 1


def is_from_coinbase(coin: bytes) -> bool:
    return coin[0] & 1 == 1


def amount_of(coin: bytes) -> int:
    amount: int = _read_amount(coin)[0]
    return amount


def output_of(coin: bytes) -> bytes:
    """The output as its transaction serialised it."""
    return coin[_OUTPUT:]


def script_of(coin: bytes) -> bytes:
    return coin[_SCRIPT + 1 :] if coin[_SCRIPT] < 253 else coin[read_compact_size(coin, _SCRIPT)[1] :]


def split_coins(data: bytes) -> list[bytes]:
    """The inverse of joining coins end to end."""
    coins, start = [], 0
    while start < len(data):
        size, script = read_compact_size(data, start + _SCRIPT)
        coins.append(data[start : (start := script + size)])
    return coins
