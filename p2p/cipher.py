"""BIP324's key exchange and packet encryption. The primitives are libsecp256k1's and OpenSSL's."""

import os
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from p2p.errors import Misbehaviour
from script.secp256k1 import ffi, lib, secret_context

KEY_SIZE = 64
LENGTH_SIZE = 3
TERMINATOR_SIZE = 16
PACKET_OVERHEAD = 1 + 16  # the flags byte and the tag
_REKEY_INTERVAL = 224
_DECOY = 0x80
_nonce = struct.Struct("<IQ").pack


def new_key() -> tuple[bytes, bytes]:
    """A fresh secret key, and its public key in the ElligatorSwift encoding."""
    secret = os.urandom(32)  # one in 2**128 is out of range, and is refused below
    public = ffi.new("unsigned char[]", KEY_SIZE)
    if not lib.secp256k1_ellswift_create(secret_context(), public, secret, os.urandom(32)):
        raise RuntimeError("libsecp256k1 refused a secret key")
    return secret, bytes(public)


def shared_secret(secret: bytes, ours: bytes, theirs: bytes, initiating: bool) -> bytes:
    """Any 64 bytes encode a point, so the peer cannot make this fail."""
    first, second = (ours, theirs) if initiating else (theirs, ours)
    shared = ffi.new("unsigned char[32]")
    hasher = lib.secp256k1_ellswift_xdh_hash_function_bip324
    party = 0 if initiating else 1
    if not lib.secp256k1_ellswift_xdh(
        secret_context(), shared, first, second, secret, party, hasher, ffi.NULL
    ):
        raise RuntimeError("libsecp256k1 refused a secret key")
    return bytes(shared)


class _LengthCipher:
    """The BIP's FSChaCha20: one key stream for 224 lengths, whose next 32 bytes become the next key."""

    def __init__(self, key: bytes) -> None:
        self._count = 0
        self._rekey(key)

    def _rekey(self, key: bytes) -> None:
        counter_and_nonce = bytes(4) + _nonce(0, self._count // _REKEY_INTERVAL)
        self._stream = Cipher(ChaCha20(key, counter_and_nonce), mode=None).encryptor()

    def crypt(self, length: bytes) -> bytes:
        result = self._stream.update(length)
        self._count += 1
        if self._count % _REKEY_INTERVAL == 0:
            self._rekey(self._stream.update(bytes(32)))
        return result


class _ContentCipher:
    """The BIP's FSChaCha20Poly1305: a nonce for each packet, and a new key after every 224."""

    def __init__(self, key: bytes) -> None:
        self._aead = ChaCha20Poly1305(key)
        self._count = 0

    def next(self) -> tuple[ChaCha20Poly1305, bytes]:
        """The cipher and nonce for the next packet."""
        aead = self._aead
        epoch, index = divmod(self._count, _REKEY_INTERVAL)
        self._count += 1
        if index == _REKEY_INTERVAL - 1:
            self._aead = ChaCha20Poly1305(aead.encrypt(_nonce(0xFFFF_FFFF, epoch), bytes(32), b"")[:32])
        return aead, _nonce(index, epoch)


class Session:
    """Both directions of one encrypted connection."""

    def __init__(self, shared: bytes, magic: bytes, initiating: bool) -> None:
        def derive(label: str) -> bytes:
            return HKDF(SHA256(), 32, b"bitcoin_v2_shared_secret" + magic, label.encode()).derive(shared)

        us, them = ("initiator", "responder") if initiating else ("responder", "initiator")
        self._send_length = _LengthCipher(derive(f"{us}_L"))
        self._send_content = _ContentCipher(derive(f"{us}_P"))
        self._receive_length = _LengthCipher(derive(f"{them}_L"))
        self._receive_content = _ContentCipher(derive(f"{them}_P"))
        both = derive("garbage_terminators")
        terminators = {"initiator": both[:TERMINATOR_SIZE], "responder": both[TERMINATOR_SIZE:]}
        self.our_terminator, self.their_terminator = terminators[us], terminators[them]
        self.id = derive("session_id")

    def encrypt(self, contents: bytes, aad: bytes = b"", decoy: bool = False) -> bytes:
        aead, nonce = self._send_content.next()
        length = self._send_length.crypt(len(contents).to_bytes(LENGTH_SIZE, "little"))
        return length + aead.encrypt(nonce, bytes([_DECOY if decoy else 0]) + contents, aad)

    def decrypt_length(self, length: bytes) -> int:
        return int.from_bytes(self._receive_length.crypt(length), "little")

    def decrypt(self, packet: bytes, aad: bytes = b"") -> memoryview | None:
        """The contents of a packet given without its length, or None for a decoy."""
        aead, nonce = self._receive_content.next()
        try:
            plain = aead.decrypt(nonce, packet, aad)
        except InvalidTag:
            raise Misbehaviour("a v2 packet failed authentication") from None
        return None if plain[0] & _DECOY else memoryview(plain)[1:]
