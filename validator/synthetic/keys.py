"""Seeded keys and signatures that are cheap to make. Never use them for anything of value.

A fresh key is the last one plus a fixed point, and nonces come round again from a pool, so making either
needs no curve multiplication. That gives every secret away, but changes no verifier's cost: the keys are
distinct points, and no verifier looks for a nonce that it has seen before.
"""

import random
from typing import Any, NamedTuple

from script.curve import ORDER
from script.hashes import tagged_hash
from script.secp256k1 import EC_COMPRESSED, ffi, lib, secret_context

NONCE_POOL = 16_381  # a prime, so that no rhythm in a chain pairs a key with the same nonce

_CONTEXT = secret_context()
_HALF_ORDER = ORDER // 2
_challenge = tagged_hash("BIP0340/challenge")


class Key(NamedTuple):
    secret: int
    public: bytes  # compressed

    @property
    def xonly(self) -> bytes:
        return self.public[1:]

    @property
    def even_secret(self) -> int:
        """The secret of the point that `xonly` stands for."""
        return self.secret if self.public[0] == 2 else ORDER - self.secret


class _Nonce(NamedTuple):
    even_secret: int
    x: bytes
    r: int
    der_r: bytes
    inverse: int


class Signer:
    """Makes keys and signs. The same seed and the same calls give the same bytes."""

    def __init__(self, seed: int | str = 0) -> None:
        self._random = random.Random(f"keys {seed}")
        self._secret, self._step = self._scalar(), self._scalar()
        self._step_point = _times_generator(self._step)
        self._point, self._spare = _times_generator(self._secret), ffi.new("secp256k1_pubkey *")
        self._terms = ffi.new("secp256k1_pubkey *[2]", [self._point, self._step_point])
        self._text, self._text_size = ffi.new("unsigned char[33]"), ffi.new("size_t *", 33)
        self._buffer = ffi.buffer(self._text)
        self._nonces: list[_Nonce] = []
        self._signed = 0

    def fresh_key(self) -> Key:
        self._terms[0] = self._point
        lib.secp256k1_ec_pubkey_combine(_CONTEXT, self._spare, self._terms, 2)
        self._point, self._spare = self._spare, self._point
        self._secret = (self._secret + self._step) % ORDER
        return Key(self._secret, self._compress(self._point))

    def key(self, secret: int) -> Key:
        return Key(secret, self._compress(_times_generator(secret)))

    def tweaked(self, internal: Key, tweak: bytes) -> Key:
        """BIP341's output key."""
        return self.key((internal.even_secret + int.from_bytes(tweak)) % ORDER)

    def ecdsa(self, key: Key, digest: bytes) -> bytes:
        """Strict DER with a low S, without a hash type."""
        _, _, r, der_r, inverse = self._nonce()
        s = (int.from_bytes(digest) + r * key.secret) * inverse % ORDER
        body = der_r + _der_integer(s if s <= _HALF_ORDER else ORDER - s)
        return b"\x30%c%b" % (len(body), body)

    def schnorr(self, key: Key, message: bytes) -> bytes:
        """BIP340, without a hash type."""
        nonce = self._nonce()
        challenge = int.from_bytes(_challenge(nonce.x + key.xonly + message))
        return nonce.x + ((nonce.even_secret + challenge * key.even_secret) % ORDER).to_bytes(32)

    def _nonce(self) -> _Nonce:
        index = self._signed % NONCE_POOL
        self._signed += 1
        if index == len(self._nonces):
            key = self.key(self._scalar())
            secret, r = key.even_secret, int.from_bytes(key.xonly) % ORDER
            self._nonces.append(_Nonce(secret, key.xonly, r, _der_integer(r), pow(secret, -1, ORDER)))
        return self._nonces[index]

    def _scalar(self) -> int:
        return self._random.randrange(1, ORDER)

    def _compress(self, point: Any) -> bytes:
        lib.secp256k1_ec_pubkey_serialize(_CONTEXT, self._text, self._text_size, point, EC_COMPRESSED)
        compressed: bytes = self._buffer[:]
        return compressed


def _times_generator(secret: int) -> Any:
    point = ffi.new("secp256k1_pubkey *")
    if not lib.secp256k1_ec_pubkey_create(_CONTEXT, point, secret.to_bytes(32)):
        raise ValueError("a secret lies between 1 and the group's order")
    return point


def _der_integer(n: int) -> bytes:
    size = n.bit_length() // 8 + 1
    return b"\x02%c%b" % (size, n.to_bytes(size))
