"""Correct signatures for any program, however it moves them about.

A program is written with blanks for signatures. Our interpreter runs it, and the digest that it asks about
for each blank is the one signed. If that is the wrong digest, we accept a spend that the kernel rejects.
"""

from dataclasses import dataclass

from script.curve import ORDER, Verifier
from script.hashes import sha256
from tests.differential.tape import Tape
from tests.support.scripts import KEYS, Key, der

_ECDSA_TYPES = [1, 2, 3, 0x81, 0x82, 0x83]
_SCHNORR_TYPES = [b"", *(bytes([hash_type]) for hash_type in _ECDSA_TYPES)]


def _long_lengths(r, s, hash_type):
    sig = der(r, s, hash_type)
    return b"\x30\x81\x00\x02\x82\x00" + sig[3:]


def _unpadded(r, s, hash_type):
    """A top bit that DER reads as a minus sign."""
    return b"\x30\x44\x02\x20%b\x02\x20%b%c" % (r.to_bytes(32), (ORDER - s).to_bytes(32), hash_type)


def padded_to(size):
    """Before BIP66, anything may stand between the two numbers and the hash type."""
    return lambda r, s, hash_type: der(r, s, 0).ljust(size - 1, b"\x00") + bytes([hash_type])


# Each is valid before BIP66, and the first two after it.
_ENCODINGS = [
    der,
    lambda r, s, hash_type: der(r, ORDER - s, hash_type),
    lambda r, s, hash_type: der(r, s, hash_type, padding=1),
    lambda r, s, hash_type: der(r, s, 0) + bytes([hash_type]),
    _long_lengths,
    _unpadded,
]
_FORGERIES = [
    lambda r, s, hash_type: der(r, s ^ 1, hash_type),
    lambda r, s, hash_type: der(r + ORDER, s, hash_type),
    lambda r, s, hash_type: der(r, s + ORDER, hash_type),
    lambda r, s, hash_type: der(r, 0, hash_type),
    lambda r, s, hash_type: der(0, s, hash_type),
    # So short that the damage, which R chooses, mostly hits a tag or a length
    lambda r, s, hash_type: Tape(r.to_bytes(32)).damage(der(r & 0xFFFF, s & 0xFFFF, hash_type)),
    lambda r, s, hash_type: der(r, s, hash_type)[:3] + b"\x48" + der(r, s, hash_type)[4:],
]


@dataclass
class _Blank:
    key: Key
    honest: bool
    encode: object = None  # for ECDSA
    digest: bytes | None = None


class Blanks(Verifier):
    """Hands out blanks, answers for them as the real signatures will, and then fills them in."""

    def __init__(self, tape):
        super().__init__()
        self._tape, self._blanks = tape, {}

    def new_ecdsa(self, key, encode=None):
        tape, honest = self._tape, bool(encode) or not self._tape.one_in(12)
        hash_type = tape.byte() if tape.one_in(4) else tape.pick(_ECDSA_TYPES)
        encodings = _FORGERIES if not honest else _ENCODINGS if tape.one_in(8) else _ENCODINGS[:2]
        blank = der(0x7EEE_EEEE, len(self._blanks) + 1, hash_type)
        self._blanks[blank] = _Blank(key, honest, encode or tape.pick(encodings))
        return blank

    def new_schnorr(self, key):
        tape, blank = self._tape, len(self._blanks).to_bytes(2) + b"\xee" * 62
        self._blanks[blank] = _Blank(key, honest=not tape.one_in(16))
        if tape.one_in(16):
            return blank + tape.pick([b"\x00", b"\x04", b"\x80", b"\x01\x01", tape.take(1)])
        return blank + tape.pick(_SCHNORR_TYPES)

    def __contains__(self, item):
        return item[:64] in self._blanks

    def forget_digests(self):
        for blank in self._blanks.values():
            blank.digest = None

    def ecdsa(self, sig, key, digest):
        blank = self._blanks.get(sig)
        if not blank or key not in (blank.key.public, blank.key.uncompressed, blank.key.hybrid):
            return False
        blank.digest = blank.digest or digest
        return blank.honest and blank.digest == digest

    def schnorr(self, sig, key, message):
        """Always true, so that the rest of the script is built to pass and only this check can fail it."""
        if blank := self._blanks.get(sig):
            blank.digest = blank.digest or message
        return True

    def tweak(self, output_key, parity, internal_key, tweak):
        return True

    def fill(self, item):
        blank = self._blanks.get(item[:64])
        if not blank or not blank.digest:
            return item
        if blank.encode:
            return blank.encode(*blank.key.numbers(blank.digest), item[-1])
        return blank.key.schnorr(blank.digest if blank.honest else sha256(blank.digest)) + item[64:]


def ecdsa_key(tape, key):
    if not tape.one_in(4):
        return key.public
    wrong_parity = bytes([key.hybrid[0] ^ 1]) + key.hybrid[1:]
    malformed = [wrong_parity, key.public + b"\x00", key.xonly, b"", b"\x02" + bytes(32), KEYS[3].public]
    return tape.pick([key.uncompressed, key.hybrid] * 3 + malformed)


def schnorr_key(tape, key):
    if not tape.one_in(8):
        return key.xonly
    return tape.pick([key.public, key.xonly[1:], b"\x01", b"", bytes(32), b"\xff" * 32, KEYS[3].xonly])
