"""Spends that are built to be slow cause no more work than they do in Core. Work is counted, never timed."""

import pytest

from script import flags
from script.machine import Machine
from script.script_code import ScriptCode
from script.sighash import SignatureHasher
from tests.support.costly import SIGNING, Recipe
from tests.support.scripts import BARE, KEYS, P2WSH, Draft, Program, asm, outcome
from tests.support.work import Digests, lines_run

LARGE = 100_000
NEXT_ARGUMENT = ("checksig of the next argument",)


@pytest.mark.parametrize("key", ["bad length", "bad prefix"])
@pytest.mark.parametrize("step", SIGNING)
def test_nothing_is_hashed_for_a_malformed_key(step, key, hashed):
    spend = Recipe(steps=(step,), repeats=30, key=key, output_bytes=LARGE).spend()
    hashed.clear()
    assert outcome(spend) == "OK"
    assert not hashed


@pytest.mark.parametrize(
    ("hash_types", "whole_passes"),
    [((1, 0x41), 1), ((0, 1, 4, 0x1F, 0x21, 0x60), 1), ((1, 2, 3, 0x81, 0x82, 0x83), 4)],
)
def test_a_transaction_is_hashed_once_for_each_coverage(hash_types, whole_passes, hashed):
    spend = Recipe(steps=NEXT_ARGUMENT, repeats=100, hash_types=hash_types, output_bytes=LARGE).spend()
    hashed.clear()
    assert outcome(spend, machine=Machine(flags.CONSENSUS, Digests())) == "OK"
    assert sum(size >= LARGE for size in hashed) == whole_passes  # NONE leaves the output out


@pytest.mark.parametrize("wrapper", [BARE, P2WSH])
def test_a_long_script_is_hashed_once(wrapper, hashed):
    spend = Recipe(wrapper, NEXT_ARGUMENT, repeats=90, hash_types=(1, 0x41), padding_size=6000).spend()
    hashed.clear()
    assert outcome(spend, machine=Machine(flags.CONSENSUS, Digests())) == "OK"
    assert sum(size > 6000 for size in hashed) == (1 if wrapper == BARE else 2)  # P2WSH also commits to it


@pytest.mark.parametrize("wrapper", [BARE, P2WSH])
@pytest.mark.parametrize("steps", [("checksig",), ("CODESEPARATOR", "checksig"), ("multisig",)])
def test_a_check_costs_no_more_code_in_a_padded_script(wrapper, steps):
    def lines(repeats, padding_size):
        recipe = Recipe(wrapper, steps, repeats, numbers="varied", padding="zeros", padding_size=padding_size)
        return lines_run(recipe.spend(), Digests())

    assert lines(30, 3000) - lines(3, 3000) < 1.1 * (lines(30, 1) - lines(3, 1))


@pytest.mark.parametrize("wrapper", [BARE, P2WSH])
def test_each_hash_type_gets_its_own_digest_from_a_shared_midstate(wrapper):
    for start in range(0, 256, 64):
        hash_types = tuple(range(start, start + 64))
        recipe = Recipe(wrapper, NEXT_ARGUMENT, repeats=64, hash_types=hash_types, inputs=2)
        for index in range(2):  # the second has no output of its own
            spend, asked = recipe.spend(), Digests()
            assert outcome(spend, index, machine=Machine(flags.CONSENSUS, asked)) == "OK"
            fresh = SignatureHasher(spend.tx, spend.amounts, spend.scripts)
            digest = fresh.legacy if wrapper == BARE else fresh.segwit
            code = recipe.program().script
            assert sorted(asked.ecdsa_checks) == sorted(
                (sig, digest(index, code, sig[-1])) for sig in recipe.program().arguments[3:]
            )


def test_a_kept_midstate_serves_no_other_part_of_the_script(verdict):
    """One signature is right only before the separator. Each script expects its own answers."""
    draft, key = Draft(), KEYS[0]
    script = asm(key.public, "2DUP CHECKSIGVERIFY CODESEPARATOR CHECKSIG NOT")
    for wrapper, digest in ((BARE, draft.hasher().legacy), (P2WSH, draft.hasher().segwit)):
        assert verdict(Program(wrapper, script, [key.ecdsa(digest(0, script, 1))])) == "OK"


def test_only_a_push_within_the_signed_part_is_found():
    instructions = [b"\x01\x07", b"\xab", b"\x01\x08", b"\x02\x01\x09"]
    code = ScriptCode(Draft().hasher(), 0, instructions, b"", legacy=True)
    sigs = [b"\x07", b"\x08", b"\x09"]
    assert code.extent(0, sigs) == (0, {b"\x01\x07", b"\x01\x08"})
    assert code.extent(2, sigs) == (2, {b"\x01\x08"})
    assert code.extent(3, sigs) == (3, set())
