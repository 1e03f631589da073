"""Ways to count the work that a spend causes."""

import sys

import pytest

from script.build import build_name
from script.curve import Verifier
from script.flags import CONSENSUS
from script.machine import Machine
from tests.support.scripts import outcome


def need_source():
    """Compiled code has no lines to count, and its names are bound for good."""
    if build_name() != "pure":
        pytest.skip("this test reaches into code that is compiled here")


class Digests(Verifier):
    """Spares the curve: every ECDSA signature is false, and every Schnorr signature true."""

    def __init__(self):
        super().__init__()
        self.ecdsa_checks = []

    def ecdsa(self, sig, key, digest):
        self.ecdsa_checks.append((sig, digest))
        return False

    def schnorr(self, sig, key, message):
        return True


def lines_run(hasher, verifier=None):
    """Of Python, to verify the first input, which must be valid."""
    need_source()
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1
        return note

    machine, before = Machine(CONSENSUS, verifier), sys.gettrace()
    sys.settrace(note)
    try:
        result = outcome(hasher, machine=machine)
    finally:
        sys.settrace(before)
    assert result == "OK"
    return count
