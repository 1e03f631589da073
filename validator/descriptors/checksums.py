"""The checksums of Bech32 addresses (BIP173, BIP350) and of descriptors (BIP380): one kind of code."""

from functools import cached_property, reduce
from operator import getitem, xor

LETTERS = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l"
TO_LETTERS = bytes.maketrans(bytes(range(32)), LETTERS)

# A descriptor's character is a place in one of three groups.
DESCRIPTOR_CHARACTERS = (
    b"0123456789()[],'/*abcdefgh@:$%{}IJKLMNOPQRSTUVWXYZ&+-.;<=>?!^_|~ijklmnopqrstuvwxyzABCDEFGH`#\"\\ "
)
_PLACE = bytes.maketrans(DESCRIPTOR_CHARACTERS, bytes(n % 32 for n in range(len(DESCRIPTOR_CHARACTERS))))
_GROUP = bytes.maketrans(DESCRIPTOR_CHARACTERS, bytes(n // 32 for n in range(len(DESCRIPTOR_CHARACTERS))))

_SPAN = 256


class Checksum:
    """The remainder of a polynomial of five-bit symbols.

    It is linear, so each symbol's share depends only on its distance from the end. Looking the shares up is
    several times faster in Python than the usual shift register.
    """

    def __init__(self, *generator: int, length: int) -> None:
        self._generator, self._length = generator, length
        self._shifts = range(5 * length - 5, -1, -5)

    @cached_property
    def _shares(self) -> list[list[int]]:
        top = self._shifts[0]
        carry = [
            reduce(xor, (g for bit, g in enumerate(self._generator) if n >> bit & 1), 0) for n in range(32)
        ]
        shares = [list(range(32))]
        while len(shares) < _SPAN + self._length:
            shares.append([(n % (1 << top)) << 5 ^ carry[n >> top] for n in shares[-1]])
        return shares

    def remainder(self, message: bytes) -> int:
        value = 1
        for start in range(0, len(message), _SPAN):
            piece = (self._symbols(value) if start else b"\x01") + message[start : start + _SPAN]
            value = reduce(xor, map(getitem, self._shares, piece[::-1]))
        return value

    def of(self, symbols: bytes, constant: int) -> bytes:
        """The symbols to append so that the remainder becomes `constant`."""
        return self._symbols(self.remainder(symbols + bytes(self._length)) ^ constant)

    def typos(self, difference: int, count: int) -> list[int]:
        """The one or two of the last `count` symbols that put a remainder off by this much, or none.

        Each is given as its distance from the end, the furthest first. The code tells any two typos from any
        other two, so the first explanation is the only one.
        """
        places = {share: place for place in range(count) for share in self._shares[place][1:]}
        if difference in places:
            return [places[difference]]
        for share, place in places.items():
            if (other := places.get(difference ^ share)) is not None:
                return sorted((place, other), reverse=True)
        return []

    def _symbols(self, value: int) -> bytes:
        return bytes([value >> shift & 31 for shift in self._shifts])


BECH32 = Checksum(0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3, length=6)
_DESCRIPTOR = Checksum(0xF5DEE51989, 0xA9FDCA3312, 0x1BAB10E32D, 0x3706B1677A, 0x644D626FFD, length=8)


def descriptor_checksum(descriptor: str) -> str:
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
    return _DESCRIPTOR.of(bytes(symbols), 1).translate(TO_LETTERS).decode()


def with_checksum(descriptor: str) -> str:
    return f"{descriptor}#{descriptor_checksum(descriptor)}"
