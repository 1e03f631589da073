"""Many signatures and taproot tweaks, checked as one equation.

Why deferring is sound. A script that ran on the assumption "true" has the right result if the assumptions
hold. No verdict, pass or fail, stands until `settle` has confirmed them; if it does not, the caller runs the
scripts again with single checks. Only checks whose failure fails the script are deferred, so that valid
blocks need no second run: Schnorr signatures, tweaks, and the ECDSA checks that the caller calls decisive.

Why one equation is enough. With lift(x) the point with that x and an even y, each check says that a point is
zero, the point at infinity:

    signature (r, s) by key p with challenge e:  lift(r) + e*lift(p) - s*G
    output key q, internal key p, tweak t:       lift(p) + t*G - (lift(q), negated if its parity is odd)
    ECDSA signature (r, s) by key Q of digest z: (lift(r) or its negation) - (z/s)*G - (r/s)*Q

given that every x lifts, that s and t are below the group order, and that ECDSA's r and s are too and are not
zero, which is checked for each. Either sign makes an ECDSA signature valid, so script/nonces.py may guess it.
We multiply each point by its own 128-bit number from the operating system, drawn after the inputs and guesses
are fixed, and test the sum. The group has prime order, so if one point is not zero, then whatever the other
multipliers are, at most one value of its own makes the sum zero. A forgery passes with probability 2**-128 at
most (BIP340, "Batch Verification").
"""

import os
from collections.abc import Iterable
from itertools import chain

from script.curve import CONTEXT, ORDER, Ecdsa, Verifier
from script.hashes import tagged_hash
from script.secp256k1 import ffi, lib

# With fewer checks than this, the fixed cost of the sum outweighs what it saves.
MIN_BATCH = 2000

_GENERATOR = bytes.fromhex("0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798")
_EVEN, _ODD = b"\x02", b"\x03"
_challenge = tagged_hash("BIP0340/challenge")


class BatchVerifier(Verifier):
    """Answers true to each check that it can defer, and keeps it for `settle`."""

    def __init__(self, min_batch: int = MIN_BATCH) -> None:
        super().__init__()
        self._min_batch = min_batch
        self._signatures: list[tuple[bytes, bytes, bytes]] = []
        # A script that is spent many times is checked once.
        self._tweaks: set[tuple[bytes, int, bytes, bytes]] = set()
        self._ecdsa: dict[bytes, list[Ecdsa]] = {}  # by key
        self._ecdsa_count = 0
        self._compact = ffi.new("unsigned char[64]")
        self._compact_bytes = ffi.buffer(self._compact)

    @property
    def pending(self) -> int:
        return len(self._signatures) + len(self._tweaks) + self._ecdsa_count

    def decisive_ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        """Only a key that signs several times gains, so one that has not been seen lately is checked now."""
        if (
            key in self._keys
            and len(key) == 33
            and lib.secp256k1_ecdsa_signature_parse_der(CONTEXT, self._signature, sig, len(sig) - 1)
        ):
            lib.secp256k1_ecdsa_signature_serialize_compact(CONTEXT, self._compact, self._signature)
            r, s = int.from_bytes(self._compact_bytes[:32]), int.from_bytes(self._compact_bytes[32:])
            if r and s:  # the library reads a number that is out of range as zero
                self._ecdsa.setdefault(key, []).append((sig, key, digest, r, s))
                self._ecdsa_count += 1
                return True
        return self.ecdsa(sig, key, digest)

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        if len(sig) != 64 or len(key) != 32:
            return False
        self._signatures.append((sig, key, message))
        return True

    def tweak(self, output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
        if len(output_key) != 32 or len(internal_key) != 32 or len(tweak) != 32:
            return False
        self._tweaks.add((output_key, parity, internal_key, tweak))
        return True

    def settle(self) -> bool:
        """Are the deferred answers all confirmed? Either way, they are forgotten."""
        try:
            if self.pending >= self._min_batch:
                return self._sum_is_zero()
            return (
                self._pass_singly(chain.from_iterable(self._ecdsa.values()))
                and all(Verifier.schnorr(self, *check) for check in self._signatures)
                and all(Verifier.tweak(self, *check) for check in self._tweaks)
            )
        finally:
            self._signatures.clear()
            self._tweaks.clear()
            self._ecdsa.clear()
            self._ecdsa_count = 0

    def _pass_singly(self, checks: Iterable[Ecdsa]) -> bool:
        return all(self.ecdsa(sig, key, digest) for sig, key, digest, _, _ in checks)

    def _sum_is_zero(self) -> bool:
        # These bring in numpy, which small jobs never need.
        from script.multiply import sum_is_zero
        from script.nonces import guess_nonces
        from script.points import parse

        nonces, claims, rest = guess_nonces(self._ecdsa.values())
        if not self._pass_singly(rest):
            return False

        number = int.from_bytes
        random = os.urandom(16 * (self.pending - len(rest)))
        multipliers = iter([number(random[pos : pos + 16]) for pos in range(0, len(random), 16)])
        own: list[bytes] = []  # the points that take a check's own multiplier, in the same order
        shared: dict[bytes, int] = {}  # a key that is used many times is one term
        generator = 0

        for (sig, key, message), a in zip(self._signatures, multipliers, strict=False):
            r, s = sig[:32], number(sig[32:])
            if s >= ORDER:
                return False
            own.append(_EVEN + r)
            point = _EVEN + key
            shared[point] = shared.get(point, 0) + a * number(_challenge(r + key + message))
            generator -= a * s

        for (output_key, parity, internal_key, tweak), a in zip(self._tweaks, multipliers, strict=False):
            t = number(tweak)
            if t >= ORDER:
                return False
            own.append((_EVEN if parity else _ODD) + output_key)
            point = _EVEN + internal_key
            shared[point] = shared.get(point, 0) + a
            generator += a * t

        for (point, u, v), a in zip(claims, multipliers, strict=True):
            shared[point] = shared.get(point, 0) - a * v
            generator -= a * u

        shared[_GENERATOR] = shared.get(_GENERATOR, 0) + generator
        scalars = b"".join([(scalar % ORDER).to_bytes(32) for scalar in shared.values()])
        points, on_curve = parse([*own, *shared])
        count = len(own)
        del own, shared, claims, multipliers  # the sum needs as much memory again
        return bool(on_curve.all()) and sum_is_zero(
            (points[:count], random[: 16 * count]), (nonces, random[16 * count :]), (points[count:], scalars)
        )
