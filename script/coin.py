"""An unspent output as bytes: four bytes of origin, then the output as its transaction serialised it.

The origin is twice the height, plus one for a coinbase. Core hashes the UTXO set in this very form.
"""

import struct
from typing import NamedTuple

from script.encoding import read_compact_size
from script.transaction import pack_u32

read_origin_and_amount = struct.Struct("<Iq").unpack_from
_SCRIPT = 12


class Coin(NamedTuple):
    height: int
    is_coinbase: bool
    amount: int
    script_pubkey: bytes

    @staticmethod
    def parse(coin: bytes) -> "Coin":
        origin, amount = read_origin_and_amount(coin)
        return Coin(origin >> 1, bool(origin & 1), amount, script_of(coin))


def pack_origin(height: int, is_coinbase: bool) -> bytes:
    return pack_u32(2 * height + is_coinbase)


def script_of(coin: bytes) -> bytes:
    return coin[_SCRIPT + 1 :] if coin[_SCRIPT] < 253 else coin[read_compact_size(coin, _SCRIPT)[1] :]


def split_coins(data: bytes) -> list[bytes]:
    """The inverse of joining coins end to end."""
    coins, start = [], 0
    while start < len(data):
        size, script = read_compact_size(data, start + _SCRIPT)
        coins.append(data[start : (start := script + size)])
    return coins
