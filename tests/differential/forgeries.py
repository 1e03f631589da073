"""Signatures crafted against the batch, in transactions beside enough honest ones to fill it.

Each set is signed by a key of its own, so that its ECDSA signatures form one group (script/nonces.py).
"""

from itertools import cycle, islice

from script.batch import MIN_BATCH
from script.curve import ORDER
from tests.support.scripts import der
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock
from validator.synthetic.payments import pay

DEFERRED_ECDSA = [ScriptType.P2WPKH, ScriptType.NESTED_P2WPKH, ScriptType.P2PKH]
_SIGNER = Signer("forgeries")
A, B, C, D, E, F, G = (pow(3, 1000 + 77 * n, ORDER) for n in range(7))  # nonces with no small relation


def ecdsa(nonce, error=0, change=lambda r, s: (r, s)):
    """A verifier works out this nonce plus `error`. Half of these have a high s."""

    def signature(key, digest):
        r = int.from_bytes(_SIGNER.key(nonce % ORDER).xonly)
        s = (int.from_bytes(digest) + r * key.secret) * pow(nonce + error, -1, ORDER) % ORDER
        return der(*change(r, s))[:-1]

    return None, signature


def schnorr(error=0, r=None):
    """A verifier works out its nonce plus `error`."""

    def signature(key, digest):
        sig = _SIGNER.schnorr(key, digest)
        return (r or sig[:32]) + ((int.from_bytes(sig[32:]) + error) % ORDER).to_bytes(32)

    return ScriptType.KEY_PATH, signature


def _among_good(*crafted):
    return [ecdsa(D), ecdsa(E), *crafted, ecdsa(F), ecdsa(G)]


# The errors of each set add up to zero, so only the batch's multipliers can find them.
CANCELLING = {
    "two that cancel": _among_good(ecdsa(A, 1), ecdsa(B, -1)),
    "three that cancel": _among_good(ecdsa(A, 2**128), ecdsa(B, 2**128), ecdsa(C, -(2**129))),
    "swapped nonces": _among_good(ecdsa(A, B - A), ecdsa(B, A - B)),
    "rotated nonces": _among_good(ecdsa(A, B - A), ecdsa(B, C - B), ecdsa(C, A - C)),
    "Schnorr pair that cancels": [schnorr(), schnorr(1), schnorr(-1)],
    "pairs of both kinds": [*_among_good(ecdsa(A, 1), ecdsa(B, -1)), schnorr(1), schnorr(-1)],
}
FORGED = CANCELLING | {
    "one nonce twice": _among_good(ecdsa(A, 1), ecdsa(A, -1)),
    "one among good": _among_good(ecdsa(A, 1)),
    "one of too few for a group": [ecdsa(A), ecdsa(B, 1)],
    "one in a group without a guess": _among_good(ecdsa(A), ecdsa(B, 1), ecdsa(-A)),
    "r is no x": _among_good(ecdsa(A, change=lambda r, s: (5, s))),
    "r is zero": _among_good(ecdsa(A, change=lambda r, s: (0, s))),
    "s is zero": _among_good(ecdsa(A, change=lambda r, s: (r, 0))),
    "r plus the order": _among_good(ecdsa(A, change=lambda r, s: (r + ORDER, s))),
    "s plus the order": _among_good(ecdsa(A, change=lambda r, s: (r, s + ORDER))),
    "Schnorr r is no x": [schnorr(r=(5).to_bytes(32))],
    "Schnorr r is above the field": [schnorr(r=b"\xff" * 32)],
}
ODD_BUT_VALID = [
    [ecdsa(A)] * 7,
    _among_good(ecdsa(A), ecdsa(-A)),
    _among_good(ecdsa(A), ecdsa(B), ecdsa(A + B)),
    [ecdsa(nonce) for nonce in (A, B, C, D, -A - B - C - D)],
    [ecdsa(2**n) for n in range(7)],
    _among_good(ecdsa(A, -2 * A), ecdsa(B, change=lambda r, s: (r, ORDER - s))),
]


class _Scripted:
    """A signer that gives these signatures in turn."""

    def __init__(self, signatures):
        self._signatures = iter(signatures)

    def ecdsa(self, key, digest):
        return next(self._signatures)(key, digest)

    schnorr = ecdsa


def crafted_payments(coin, sets):
    locks, signatures, types = [], [], cycle(DEFERRED_ECDSA)
    for crafted in sets:
        key = _SIGNER.fresh_key()
        # A key's first signature is checked at once, and P2PKH inputs run before the others.
        for script_type, signature in [(ScriptType.P2PKH, ecdsa(1)[1]), *crafted]:
            locks.append(new_lock(_SIGNER, script_type or next(types), key))
            signatures.append(signature)
    spread, coins = pay(_SIGNER, [coin], locks)
    return [spread, pay(_Scripted(signatures), coins, locks[:1])[0]]


def honest_payments(coin):
    """A batch's worth of deferred checks of every kind, by keys that sign from 1 to 30 times."""
    types, locks = cycle([*DEFERRED_ECDSA[:2] * 3, ScriptType.KEY_PATH, ScriptType.TAPSCRIPT]), []
    for count in islice(cycle(range(1, 31)), MIN_BATCH // 14):
        key = _SIGNER.fresh_key()
        locks += [new_lock(_SIGNER, next(types), key) for _ in range(count)]
    spread, coins = pay(_SIGNER, [coin], locks)
    return [spread, pay(_SIGNER, coins, locks[:1])[0]]
