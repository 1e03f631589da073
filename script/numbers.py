"""Stack items as numbers and as truth values: little-endian, with the sign in the top bit."""

from typing import Final

from script.errors import ScriptError, ScriptErrorCode

FALSE: Final = b""
TRUE: Final = b"\x01"
_SMALL: Final = [FALSE, *(bytes([n]) for n in range(1, 0x80))]


def encode_number(n: int) -> bytes:
    if 0 <= n < 0x80:
        return _SMALL[n]
    size = n.bit_length() // 8 + 1
    return (-n | 1 << (8 * size - 1) if n < 0 else n).to_bytes(size, "little")


def decode_number(item: bytes, minimal: int = 0, max_size: int = 4) -> int:
    if not item:
        return 0
    size, last = len(item), item[-1]
    if size == 1 and 0 < last < 0x80:
        return last
    if size > max_size:
        raise ScriptError(ScriptErrorCode.SCRIPTNUM)
    if minimal and not last & 0x7F and (size == 1 or not item[-2] & 0x80):
        raise ScriptError(ScriptErrorCode.SCRIPTNUM)
    n = int.from_bytes(item, "little")
    return (1 << (8 * size - 1)) - n if last & 0x80 else n


def is_true(item: bytes) -> bool:
    """Every spelling of zero is false, negative zero included."""
    return item.lstrip(b"\x00") not in (b"", b"\x80")
