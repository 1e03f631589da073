"""Many Schnorr signatures and taproot tweaks, checked as one equation.

Why deferring is sound. A false answer from either check always fails its script at once, so a script that
passed on the assumption "true" is valid exactly when the assumptions hold. No verdict, pass or fail, stands
until `settle` has confirmed them; if it does not, the caller runs the scripts again with single checks.
ECDSA is never deferred, since scripts may act on a false result.

Why one equation is enough. With lift(x) the point with that x and an even y, each check says that a point is
zero, the point at infinity:

    signature (r, s) by key p with challenge e:  lift(r) + e*lift(p) - s*G
    output key q, internal key p, tweak t:       lift(p) + t*G - (lift(q), negated if its parity is odd)

given that every x lifts and that s and t are below the group order, which is checked for each. We multiply
each point by its own 128-bit number from the operating system, drawn after the inputs are fixed, and test the
sum. The group has prime order, so if one point is not zero, then whatever the other multipliers are, at most
one value of its own makes the sum zero. A forgery passes with probability 2**-128 at most (BIP340, "Batch
Verification"), and a valid batch always passes.
"""

import os

from script.curve import ORDER, Verifier
from script.hashes import tagged_hash

# With fewer checks than this, the fixed cost of the sum outweighs what it saves.
MIN_BATCH = 2000

_GENERATOR = bytes.fromhex("0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798")
_EVEN, _ODD = b"\x02", b"\x03"
_challenge = tagged_hash("BIP0340/challenge")


class BatchVerifier(Verifier):
    """Answers true to every well-sized Schnorr or tweak check, and keeps it for `settle`."""

    def __init__(self, min_batch: int = MIN_BATCH) -> None:
        super().__init__()
        self._min_batch = min_batch
        self._signatures: list[tuple[bytes, bytes, bytes]] = []
        self._tweaks: set[tuple[bytes, int, bytes, bytes]] = (
            set()
        )  # a script spent many times is checked once

    @property
    def pending(self) -> int:
        return len(self._signatures) + len(self._tweaks)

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
        """Was every deferred answer right? Either way, they are forgotten."""
        try:
            if self.pending >= self._min_batch:
                return self._sum_is_zero()
            return all(Verifier.schnorr(self, *check) for check in self._signatures) and all(
                Verifier.tweak(self, *check) for check in self._tweaks
            )
        finally:
            self._signatures.clear()
            self._tweaks.clear()

    def _sum_is_zero(self) -> bool:
        from script.multiply import sum_is_zero  # brings in numpy, which small jobs never need

        number = int.from_bytes
        random = os.urandom(16 * self.pending)
        multipliers = (number(random[pos : pos + 16]) for pos in range(0, len(random), 16))
        points: list[bytes] = []  # those that take a check's own multiplier, in the same order
        keys: dict[bytes, int] = {}  # a key that signs many times is one term
        generator = 0

        for (sig, key, message), a in zip(self._signatures, multipliers, strict=False):
            r, s = sig[:32], number(sig[32:])
            if s >= ORDER:
                return False
            points.append(_EVEN + r)
            keys[key] = keys.get(key, 0) + a * number(_challenge(r + key + message))
            generator -= a * s

        for (output_key, parity, internal_key, tweak), a in zip(self._tweaks, multipliers, strict=True):
            t = number(tweak)
            if t >= ORDER:
                return False
            points.append((_EVEN if parity else _ODD) + output_key)
            keys[internal_key] = keys.get(internal_key, 0) + a
            generator += a * t

        scalars = [(scalar % ORDER).to_bytes(32) for scalar in [*keys.values(), generator]]
        return sum_is_zero(
            (points, random), ([_EVEN + key for key in keys] + [_GENERATOR], b"".join(scalars))
        )
