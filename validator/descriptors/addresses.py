"""Addresses to scripts and back, with Core's words for each fault (its key_io.cpp and bech32.cpp)."""

from collections.abc import Iterable
from functools import lru_cache

from base58 import b58encode_check

from script.templates import (
    OutputType,
    Solution,
    pay_to_pubkey_hash,
    pay_to_script_hash,
    pay_to_witness_program,
    solve,
)
from validator.consensus.networks import Network
from validator.descriptors.checksums import BECH32, LETTERS, TO_LETTERS
from validator.descriptors.text import read_base58, read_base58_check

_MAX_BECH32_LENGTH = 90
_CHECKSUM_LENGTH = 6
_BECH32, _BECH32M = 1, BECH32.as_remainder(0x2BC830A3)  # what each kind of checksum leaves
_FROM_LETTERS = bytes.maketrans(LETTERS, bytes(range(32)))
_TO_DIGITS = bytes.maketrans(bytes(range(32)), b"0123456789abcdefghijklmnopqrstuv")
# Each step halves every run of five-bit symbols, and moves the upper half to its own bytes.
_SPREADING = [
    (sum(((1 << 5 * half) - 1) << 8 * start for start in range(0, 64, 2 * half)), 3 * half)
    for half in (32, 16, 8, 4, 2, 1)
]


class AddressError(ValueError):
    """Why text is no address of this network. `locations` are the offsets of likely typos."""

    def __init__(self, message: str, locations: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.locations = list(locations)


def address_of(script: bytes, network: Network) -> str | None:
    """None for a script that has no address, such as a bare key or a data carrier."""
    return address_of_solution(solve(script), network)


def address_of_solution(solution: Solution, network: Network) -> str | None:
    if solution.version is not None:
        return _witness_address(network.bech32_prefix, solution.version, solution.payload)
    if solution.type is OutputType.SCRIPTHASH:
        return b58encode_check(network.script_hash_prefix + solution.payload).decode()
    if solution.type is OutputType.PUBKEYHASH:
        return b58encode_check(network.pubkey_hash_prefix + solution.payload).decode()
    return None


def script_of(address: str, network: Network) -> bytes:
    """The script that an address pays to. Raises AddressError."""
    prefix = network.bech32_prefix
    if address[: len(prefix)].lower() == prefix:
        return _witness_script(address.encode(), prefix)
    return _base58_script(address, network)


def _base58_script(address: str, network: Network) -> bytes:
    data = read_base58_check(address, 21)
    if data is None:
        if read_base58(address, 100) is None:
            raise AddressError("Invalid or unsupported Segwit (Bech32) or Base58 encoding.")
        raise AddressError("Invalid checksum or length of Base58 address (P2PKH or P2SH)")
    if data[:1] not in (network.pubkey_hash_prefix, network.script_hash_prefix):
        raise AddressError("Invalid or unsupported Base58-encoded address.")
    if len(data) != 21:
        raise AddressError("Invalid length for Base58 address (P2PKH or P2SH)")
    pay_to = pay_to_pubkey_hash if data[:1] == network.pubkey_hash_prefix else pay_to_script_hash
    return pay_to(data[1:])


def _witness_address(prefix: str, version: int, program: bytes) -> str:
    symbols = bytes([version]) + _symbols_of(program)
    symbols += BECH32.of(_expanded(prefix) + symbols, _BECH32M if version else _BECH32)
    return f"{prefix}1{symbols.translate(TO_LETTERS).decode()}"


def _symbols_of(program: bytes) -> bytes:
    """Five bits in each byte, for up to 40 bytes. `base64.b32encode` takes three times as long."""
    bits = 8 * len(program)
    number = int.from_bytes(program) << -bits % 5
    for lower_halves, shift in _SPREADING:
        lower = number & lower_halves
        number = lower | (number ^ lower) << shift
    return number.to_bytes((bits + 4) // 5)


def _witness_script(address: bytes, expected: str) -> bytes:
    prefix, symbols, constant = _read_bech32(address)
    if not symbols:
        raise AddressError("Empty Bech32 data section")
    if prefix != expected:
        raise AddressError(
            f"Invalid or unsupported prefix for Segwit (Bech32) address (expected {expected}, got {prefix})."
        )
    version = symbols[0]
    if not version and constant != _BECH32:
        raise AddressError("Version 0 witness address must use Bech32 checksum")
    if version and constant != _BECH32M:
        raise AddressError("Version 1+ witness address must use Bech32m checksum")
    size, padding = divmod(5 * (len(symbols) - 1), 8)
    number = int(symbols[1:].translate(_TO_DIGITS) or b"0", 32)
    if padding > 4 or number % (1 << padding):
        raise AddressError("Invalid padding in Bech32 data section")
    size_in_words = "1 byte" if size == 1 else f"{size} bytes"
    if not version and size not in (20, 32):
        raise AddressError(f"Invalid Bech32 v0 address program size ({size_in_words}), per BIP141")
    if version > 16:
        raise AddressError("Invalid Bech32 address witness version")
    if not 2 <= size <= 40:
        raise AddressError(f"Invalid Bech32 address program size ({size_in_words})")
    return pay_to_witness_program(version, (number >> padding).to_bytes(size))


def _read_bech32(text: bytes) -> tuple[str, bytes, int]:
    """The prefix, the symbols before the checksum, and the kind of checksum."""
    if len(text) > _MAX_BECH32_LENGTH:
        raise AddressError("Bech32 string too long", range(_MAX_BECH32_LENGTH, len(text)))
    # The first letter, which is the prefix's, sets the case.
    cased = text.upper() if text[:1].isupper() else text.lower()
    if not (text == cased and text.isalnum()) and (
        strays := [at for at, byte in enumerate(text) if byte != cased[at] or not 33 <= byte <= 126]
    ):
        raise AddressError("Invalid character or mixed case", strays)
    start, separator, letters = text.lower().rpartition(b"1")
    if not separator:
        raise AddressError("Missing separator")
    if len(letters) < _CHECKSUM_LENGTH:
        raise AddressError("Invalid separator position", [len(start)])
    if foreign := letters.translate(None, LETTERS):
        raise AddressError("Invalid Base 32 character", [len(start) + 1 + letters.index(foreign[0])])
    prefix, symbols = start.decode(), letters.translate(_FROM_LETTERS)
    remainder = BECH32.remainder(_expanded(prefix) + symbols)
    if remainder not in (_BECH32, _BECH32M):
        raise _checksum_error(remainder, len(symbols), len(text))
    return prefix, symbols[:-_CHECKSUM_LENGTH], remainder


def _checksum_error(remainder: int, symbol_count: int, length: int) -> AddressError:
    """The version may be the typo, so the kind of checksum is the one that needs the fewest."""
    message, fewest = "Invalid checksum", list[int]()
    for name, constant in (("Bech32", _BECH32), ("Bech32m", _BECH32M)):
        typos = BECH32.typos(remainder ^ constant, symbol_count)
        if typos and (not fewest or len(typos) < len(fewest)):
            message, fewest = f"Invalid {name} checksum", typos
    return AddressError(message, [length - 1 - distance for distance in fewest])


@lru_cache(maxsize=8)
def _expanded(prefix: str) -> bytes:
    return bytes([*(c >> 5 for c in prefix.encode()), 0, *(c & 31 for c in prefix.encode())])
