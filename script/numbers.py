"""Stack items as numbers and as truth values: little-endian, with the sign in the top bit."""

from typing import Final

from script.errors import ScriptError, ScriptErrorCode

FALSE: Final = b""
TRUE: Final = b"\x01"
_SMALL: Final = [FALSE, *(bytes([n]) for n in range(1, 0x80))]
_from_bytes: Final = int.from_bytes  # a class method is bound afresh at each use


def encode_number(n: int) -> bytes:
    if 0 <= n < 0x80:
        return _SMALL[n]
    size = n.bit_length() // 8 + 1
    return (-n | 1 << (8 * size - 1) if n < 0 else n).to_bytes(size, "little")


def decode_number(item: bytes, minimal: int = 0, max_size: int = 4) -> int:
    if not item:
        return 0
    size, last = len(item), item[-1]
    if size > max_size:
        raise ScriptError(ScriptErrorCode.SCRIPTNUM)
    if 0 < last < 0x80:  # positive and minimal
        return last if size == 1 else _from_bytes(item, "little")
    if minimal and not last & 0x7F and (size == 1 or not item[-2] & 0x80):
        raise ScriptError(ScriptErrorCode.SCRIPTNUM)
    n = _from_bytes(item, "little")
    return (1 << (8 * size - 1)) - n if last & 0x80 else n


def is_true(item: bytes) -> bool:
    """Every spelling of zero is false, negative zero included."""
    return item == TRUE or item.lstrip(b"\x00") not in (b"", b"\x80")


# The commonest numbers, which take in every depth of a stack. Looking one up is quicker than a call, so
# opcodes write `ITEM_OF.get(n) or encode_number(n)`. Each item is minimal, and so is legal under any flags.
ITEM_OF: Final = {n: encode_number(n) for n in range(-16, 1000)}
NUMBER_OF: Final = {item: n for n, item in ITEM_OF.items()}
