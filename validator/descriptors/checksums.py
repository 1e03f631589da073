"""The checksums of Bech32 addresses (BIP173, BIP350) and of descriptors (BIP380): one kind of code."""

from functools import cached_property, reduce
from itertools import islice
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
_TYPO_SPAN = 89  # symbols, among which Bech32 tells typos apart


class Checksum:
    """The remainder of a polynomial of five-bit symbols.

    It is linear, so each symbol's share depends only on its distance from the end. Looking the shares up is
    several times faster in Python than the usual shift register.
    """

    def __init__(self, *generator: int, length: int) -> None:
        self._length = length
        self._generator = list(map(self.as_remainder, generator))

    def as_remainder(self, number: int) -> int:
        """A remainder has a byte for each symbol, so that `to_bytes` gives the symbols."""
        return sum((number >> 5 * place & 31) << 8 * place for place in range(self._length))

    @cached_property
    def _shares(self) -> list[list[int]]:
        top = 8 * (self._length - 1)
        carry = [
            reduce(xor, (g for bit, g in enumerate(self._generator) if n >> bit & 1), 0) for n in range(32)
        ]
        shares = [list(range(32))]
        while len(shares) < _SPAN + 2 * self._length:
            shares.append([(n % (1 << top)) << 8 ^ carry[n >> top] for n in shares[-1]])
        return shares

    @cached_property
    def _shares_before_checksum(self) -> list[list[int]]:
        return self._shares[self._length :]

    def remainder(self, message: bytes) -> int:
        return reduce(xor, map(getitem, self._shares, self._shortened(message)[::-1]))

    def of(self, symbols: bytes, remainder: int) -> bytes:
        """The symbols to append so that the whole has this remainder."""
        shares = map(getitem, self._shares_before_checksum, self._shortened(symbols)[::-1])
        return reduce(xor, shares, remainder).to_bytes(self._length)

    def _shortened(self, message: bytes) -> bytes:
        """Symbols that leave the same remainder as a 1 and then the message, and that `_shares` covers."""
        piece, start = b"\x01" + message[:_SPAN], _SPAN
        while start < len(message):
            so_far = reduce(xor, map(getitem, self._shares, piece[::-1])).to_bytes(self._length)
            piece, start = so_far + message[start : start + _SPAN], start + _SPAN
        return piece

    def typos(self, difference: int, count: int) -> list[int]:
        """The one or two of the last `count` symbols that put a remainder off by this much, or none.

        Each is given as its distance from the end, the furthest first. The code tells any two typos from any
        other two, so the first explanation is the only one.
        """
        places = self._places
        if places.get(difference, count) < count:
            return [places[difference]]
        for share, place in islice(places.items(), 31 * count):
            if (other := places.get(difference ^ share, count)) < count:
                return sorted((place, other), reverse=True)
        return []

    @cached_property
    def _places(self) -> dict[int, int]:
        return {share: place for place in range(_TYPO_SPAN) for share in self._shares[place][1:]}


BECH32 = Checksum(0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3, length=6)
_DESCRIPTOR = Checksum(0xF5DEE51989, 0xA9FDCA3312, 0x1BAB10E32D, 0x3706B1677A, 0x644D626FFD, length=8)


def descriptor_checksum(descriptor: str) -> str:
    """Every three characters give four symbols: their places, then their groups as one base-3 number."""
    text = descriptor.encode()
    count, rest = divmod(len(text), 3)
    places, groups = text.translate(_PLACE), text.translate(_GROUP)
    if rest:  # the last one or two characters count as the end of a triple
        places += bytes(3 - rest)
        groups = groups[:-rest] + bytes(3 - rest) + groups[-rest:]
    # No byte of this product exceeds 26, so one multiplication does all the triples at once.
    triples = (int.from_bytes(groups) * 0x010309).to_bytes(len(groups) + 2)[2::3]
    symbols = bytearray(4 * len(triples))
    symbols[0::4], symbols[1::4], symbols[2::4], symbols[3::4] = (
        places[::3],
        places[1::3],
        places[2::3],
        triples,
    )
    if rest:
        del symbols[4 * count + rest : -1]
    return _DESCRIPTOR.of(bytes(symbols), 1).translate(TO_LETTERS).decode()


def with_checksum(descriptor: str) -> str:
    return f"{descriptor}#{descriptor_checksum(descriptor)}"
