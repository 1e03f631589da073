"""Faults that the reject corpus must notice. They live here, where no installed node can reach them."""

from script.curve import Verifier

FAULTS = {"accept_ecdsa": "ecdsa", "accept_schnorr": "schnorr", "accept_taptweak": "tweak"}


def faulty_verifier(mode: str) -> Verifier:
    """One kind of check always passes."""
    verifier: Verifier = type("Faulty", (Verifier,), {FAULTS[mode]: lambda *_: True})()
    return verifier
