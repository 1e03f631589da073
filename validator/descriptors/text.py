"""Hex and Base58 as strictly as Core reads them. Each reader answers None for text that is not its kind."""

from binascii import unhexlify

from base58 import BITCOIN_ALPHABET, b58decode

from script.hashes import hash256

SPACE = " \f\n\r\t\v"


def read_hex(text: str) -> bytes | None:
    """At least one byte, with no spaces."""
    try:
        return unhexlify(text) or None
    except ValueError:
        return None


def read_base58(text: str, max_size: int) -> bytes | None:
    digits = text.strip(SPACE).encode()
    # Decoding is quadratic, and no byte takes two digits.
    if len(digits) > 2 * max_size or digits.translate(None, BITCOIN_ALPHABET):
        return None
    data = b58decode(digits)
    return data if len(data) <= max_size else None


def read_base58_check(text: str, max_size: int) -> bytes | None:
    data = read_base58(text, max_size + 4)
    return data[:-4] if data and hash256(data[:-4])[:4] == data[-4:] else None
