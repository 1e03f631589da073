"""secp256k1 in plain Python, as a second opinion on coincurve. For diagnosis: the node never uses it."""

import csv
from hashlib import sha256
from pathlib import Path

from script.curve import Verifier
from script.der import parse_lax_der
from validator.evidence.artifact import checks_artifact
from validator.evidence.corpus import Found, run_corpus
from validator.evidence.documents import Document
from validator.evidence.rejects import run_rejects

Point = tuple[int, int] | None  # None is the point at infinity

P = 2**256 - 2**32 - 977
N = 2**256 - 0x14551231950B75FC4402DA1732FC9BEBF
_CHALLENGE_TAG = 2 * sha256(b"BIP0340/challenge").digest()


def lift(x: int, parity: int = 0) -> Point:
    y = pow(x**3 + 7, (P + 1) // 4, P)
    return (x, y if y % 2 == parity else P - y) if x < P and (y * y - x**3 - 7) % P == 0 else None


G = lift(0x79BE667EF9DCBBAC55A06295CE870B07029BFCDB2DCE28D959F2815B16F81798)


def add(a: Point, b: Point) -> Point:
    if a is None or b is None:
        return a or b
    if a[0] == b[0] and a != b:
        return None
    slope = 3 * a[0] ** 2 * pow(2 * a[1], -1, P) if a == b else (b[1] - a[1]) * pow(b[0] - a[0], -1, P)
    x = (slope * slope - a[0] - b[0]) % P
    return x, (slope * (a[0] - x) - a[1]) % P


def combine(g: int, k: int, point: Point) -> Point:
    """g times the generator, plus k times the point."""
    total, steps = None, (None, G, point, add(G, point))
    for bit in reversed(range(256)):
        total = add(add(total, total), steps[(g >> bit & 1) + 2 * (k >> bit & 1)])
    return total


def parse_key(key: bytes) -> Point:
    x, y = int.from_bytes(key[1:33]), int.from_bytes(key[33:])
    if len(key) == 33 and key[0] in (2, 3):
        return lift(x, key[0] & 1)
    whole = len(key) == 65 and key[0] in (4, 6 + y % 2)
    return (x, y) if whole and lift(x, y % 2) == (x, y) else None


def ecdsa(sig: bytes, key: bytes, digest: bytes) -> bool:
    point, (r, s) = parse_key(key), parse_lax_der(sig) or (0, 0)
    if point is None or not (0 < r < N and 0 < s < N):
        return False
    inverse = pow(s, -1, N)
    nonce = combine(int.from_bytes(digest) * inverse % N, r * inverse % N, point)
    return nonce is not None and nonce[0] % N == r


def schnorr(sig: bytes, key: bytes, message: bytes) -> bool:
    point, r, s = parse_key(b"\x02" + key), int.from_bytes(sig[:32]), int.from_bytes(sig[32:])
    if point is None or len(sig) != 64 or s >= N:
        return False
    challenge = int.from_bytes(sha256(_CHALLENGE_TAG + sig[:32] + key + message).digest())
    nonce = combine(s, -challenge % N, point)
    return nonce is not None and (nonce[0], nonce[1] % 2) == (r, 0)


def is_tweaked(output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
    point, t = parse_key(b"\x02" + internal_key), int.from_bytes(tweak)
    output = combine(t, 1, point) if point and t < N else None
    return output is not None and (output[0].to_bytes(32), output[1] % 2) == (output_key, parity)


class Shadow(Verifier):
    """Gives the plain answer to every check, and notes whether coincurve's was the same."""

    def __init__(self) -> None:
        super().__init__()
        self.agreements: list[bool] = []

    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        return self._compared(ecdsa(sig, key, digest), super().ecdsa(sig, key, digest))

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        return self._compared(schnorr(sig, key, message), super().schnorr(sig, key, message))

    def tweak(self, output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
        check = (output_key, parity, internal_key, tweak)
        return self._compared(is_tweaked(*check), super().tweak(*check))

    def _compared(self, plain: bool, native: bool) -> bool:
        self.agreements.append(plain == native)
        return plain


def run_shadow(found: Found, bip340_vectors: Path) -> Document:
    def vectors_pass(shadow: Shadow) -> bool:
        with bip340_vectors.open(newline="") as file:
            return all(
                shadow.schnorr(*(bytes.fromhex(row[name]) for name in ("signature", "public key", "message")))
                == (row["verification result"] == "TRUE")
                for row in csv.DictReader(file)
            )

    subjects = {
        "the corpus": lambda shadow: run_corpus(found, shadow)["passed"] == len(found),
        "the reject corpus": lambda shadow: run_rejects(found, shadow)["result"] == "passed",
        "BIP340's vectors": vectors_pass,
    }
    rows = []
    for subject, passes in subjects.items():
        shadow = Shadow()
        passed = passes(shadow) and set(shadow.agreements) == {True}
        name = f"plain Python agrees with coincurve on {subject}"
        rows.append({"name": name, "passed": passed, "comparisons": len(shadow.agreements)})
    limit = "Anything about the node's speed or its batched checks."
    return checks_artifact("shadow_secp256k1", "make evidence", rows, limit, diagnostic_only=True)
