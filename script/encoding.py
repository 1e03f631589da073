"""The length prefixes of Bitcoin's serialisation."""

from typing import Final

MAX_COMPACT_SIZE: Final = 0x0200_0000

# First byte -> (bytes that follow, least value that needs them)
_LONG_FORMS: Final = {253: (2, 253), 254: (4, 1 << 16), 255: (8, 1 << 32)}
_SHORT_FORMS: Final = [bytes([n]) for n in range(253)]


class DecodeError(ValueError):
    """The bytes are not a serialisation of what was asked for."""


def compact_size(n: int) -> bytes:
    if n < 253:
        return _SHORT_FORMS[n]
    marker = 253 if n < 1 << 16 else 254 if n < 1 << 32 else 255
    return bytes([marker]) + n.to_bytes(_LONG_FORMS[marker][0], "little")


def with_length(data: bytes) -> bytes:
    size = len(data)
    return (_SHORT_FORMS[size] if size < 253 else compact_size(size)) + data


def read_compact_size(data: bytes, pos: int) -> tuple[int, int]:
    """The number at `pos`, and the position after it."""
    if pos >= len(data):
        raise DecodeError("data ends early")
    first = data[pos]
    if first < 253:
        return first, pos + 1
    width, least = _LONG_FORMS[first]
    end = pos + 1 + width
    if end > len(data):
        raise DecodeError("data ends early")
    n = int.from_bytes(data[pos + 1 : end], "little")
    if n < least:
        raise DecodeError("length is not minimally encoded")
    if n > MAX_COMPACT_SIZE:
        raise DecodeError("length is too large")
    return n, end
