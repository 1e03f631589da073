"""Addresses (BIP173, BIP350 and Base58Check) and descriptor checksums (BIP380), for the test networks."""

from base64 import b32encode
from functools import reduce
from operator import getitem, xor

from base58 import b58encode_check

PUBKEY_HASH_PREFIX, SCRIPT_HASH_PREFIX = b"\x6f", b"\xc4"

_ALPHABET = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_TO_LETTERS = bytes.maketrans(bytes(range(32)), _ALPHABET)
_FROM_BASE32 = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", bytes(range(32)))
_BECH32M = 0x2BC830A3

# A descriptor's character is a place in one of three groups.
_CHARACTERS = (
    b"0123456789()[],'/*abcdefgh@:$%{}IJKLMNOPQRSTUVWXYZ&+-.;<=>?!^_|~ijklmnopqrstuvwxyzABCDEFGH`#\"\\ "
)
_PLACE = bytes.maketrans(_CHARACTERS, bytes(n % 32 for n in range(len(_CHARACTERS))))
_GROUP = bytes.maketrans(_CHARACTERS, bytes(n // 32 for n in range(len(_CHARACTERS))))

_SPAN = 256


class _Checksum:
    """The remainder of a polynomial of five-bit symbols.

    It is linear, so each symbol's share depends only on its distance from the end. Looking the shares up is
    several times faster in Python than the usual shift register.
    """

    def __init__(self, *generator: int, length: int) -> None:
        self._length = length
        self._shifts = range(5 * length - 5, -1, -5)
        top = self._shifts[0]
        carry = [reduce(xor, (g for bit, g in enumerate(generator) if n >> bit & 1), 0) for n in range(32)]
        self._shares = [list(range(32))]
        while len(self._shares) < _SPAN + length:
            self._shares.append([(n % (1 << top)) << 5 ^ carry[n >> top] for n in self._shares[-1]])

    def __call__(self, symbols: bytes | bytearray, constant: int) -> bytes:
        message, remainder = bytes(symbols) + bytes(self._length), b"\x01"
        for start in range(0, len(message), _SPAN):
            piece = remainder + message[start : start + _SPAN]
            value: int = reduce(xor, map(getitem, self._shares, piece[::-1]))
            if start + _SPAN >= len(message):
                value ^= constant
            remainder = bytes([value >> shift & 31 for shift in self._shifts])
        return remainder


_bech32 = _Checksum(0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3, length=6)
_descriptor = _Checksum(0xF5DEE51989, 0xA9FDCA3312, 0x1BAB10E32D, 0x3706B1677A, 0x644D626FFD, length=8)
_EXPANDED = {
    prefix: bytes([*(c >> 5 for c in prefix.encode()), 0, *(c & 31 for c in prefix.encode())])
    for prefix in ("tb", "bcrt")
}


def address_prefix(network: str) -> str:
    return "bcrt" if network == "regtest" else "tb"


def base58_address(prefix: bytes, digest: bytes) -> str:
    return b58encode_check(prefix + digest).decode()


def witness_address(prefix: str, version: int, program: bytes) -> str:
    symbols = bytes([version]) + b32encode(program).translate(_FROM_BASE32, b"=")
    symbols += _bech32(_EXPANDED[prefix] + symbols, _BECH32M if version else 1)
    return f"{prefix}1{symbols.translate(_TO_LETTERS).decode()}"


def with_checksum(descriptor: str) -> str:
    """Every three characters give four symbols: their places, then their groups as one base-3 number."""
    text = descriptor.encode()
    places, groups = text.translate(_PLACE), text.translate(_GROUP)
    count = len(text) // 3
    whole = 3 * count
    # No byte of this sum exceeds 26, so one long addition does all the triples at once.
    triples = (
        9 * int.from_bytes(groups[0:whole:3])
        + 3 * int.from_bytes(groups[1:whole:3])
        + int.from_bytes(groups[2:whole:3])
    )
    symbols = bytearray(4 * count)
    symbols[0::4], symbols[1::4], symbols[2::4] = places[0:whole:3], places[1:whole:3], places[2:whole:3]
    symbols[3::4] = triples.to_bytes(count)
    if rest := groups[whole:]:
        symbols += places[whole:]
        symbols.append(rest[0] if len(rest) == 1 else 3 * rest[0] + rest[1])
    return f"{descriptor}#{_descriptor(symbols, 1).translate(_TO_LETTERS).decode()}"
