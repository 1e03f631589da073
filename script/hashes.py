"""The hash functions Bitcoin uses."""

import hashlib
from collections.abc import Callable
from typing import Final, Protocol, Self


class Hasher(Protocol):
    def update(self, data: bytes | memoryview, /) -> None: ...
    def digest(self) -> bytes: ...
    def copy(self) -> Self: ...


# Copying a prepared hasher is faster than asking OpenSSL for a new one.
new_sha256: Final[Callable[[], Hasher]] = hashlib.sha256().copy


def sha256(data: bytes) -> bytes:
    hasher = new_sha256()
    hasher.update(data)
    return hasher.digest()


def hash256(data: bytes) -> bytes:
    """SHA-256 twice: the hash of blocks, transactions and merkle nodes."""
    inner, outer = new_sha256(), new_sha256()
    inner.update(data)
    outer.update(inner.digest())
    return outer.digest()


def _hash_after(prefix: Hasher) -> Callable[[bytes], bytes]:
    resume = prefix.copy

    def finish(data: bytes) -> bytes:
        hasher = resume()
        hasher.update(data)
        return hasher.digest()

    return finish


def find_ripemd160() -> Callable[[bytes], bytes]:
    try:
        return _hash_after(hashlib.new("ripemd160"))
    except ValueError:  # OpenSSL 3.0.0 to 3.0.6 leave it out
        return _bundled_ripemd160()


def _bundled_ripemd160() -> Callable[[bytes], bytes]:
    """cryptography's wheels bring their own OpenSSL, in which it looks an algorithm up by name."""
    from cryptography.hazmat.primitives.hashes import Hash, HashAlgorithm

    facts = {"name": "ripemd160", "digest_size": 20, "block_size": 64}
    start = Hash(type("RIPEMD160", (HashAlgorithm,), facts)())

    def finish(data: bytes) -> bytes:
        hasher = start.copy()
        hasher.update(data)
        return hasher.finalize()

    return finish


ripemd160: Final = find_ripemd160()
sha1: Final = _hash_after(hashlib.sha1())


def hash160(data: bytes) -> bytes:
    return ripemd160(sha256(data))


def tagged_hash(tag: str) -> Callable[[bytes], bytes]:
    """The BIP340 hash function for a tag."""
    return _hash_after(hashlib.sha256(sha256(tag.encode()) * 2))


def to_hex(digest: bytes) -> str:
    """A block hash or txid as people write it: byte-reversed."""
    return digest[::-1].hex()


def from_hex(text: str) -> bytes:
    """The inverse of `to_hex`."""
    digest = bytes.fromhex(text)
    if len(digest) != 32:
        raise ValueError(f"a hash has 64 hex digits, not {2 * len(digest)}")
    return digest[::-1]
