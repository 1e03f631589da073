"""Legacy and segwit v0 signatures. Each test says for itself what is signed."""

import pickle
from itertools import product

import pytest

from script import curve, flags
from script.curve import ORDER
from script.errors import ScriptError, ScriptErrorCode
from script.hashes import hash160
from tests.support.scripts import BARE, KEYS, NATIVE, NESTED, P2SH, P2WSH, Draft, Program, asm, der

KEY = KEYS[0]
PAY_TO_KEY = asm(KEY.public, "CHECKSIG")
BEFORE_BIP66 = flags.CONSENSUS & ~flags.DERSIG
ONE = b"\x01" + bytes(31)


def digest(script_code, wrapper=BARE, hash_type=1, draft=None, index=0):
    hasher = (draft or Draft()).hasher()
    return (hasher.legacy if wrapper in (BARE, P2SH) else hasher.segwit)(index, script_code, hash_type)


@pytest.mark.parametrize("wrapper", [BARE, P2SH, P2WSH])
def test_only_the_right_key_over_the_right_digest_passes(verdict, wrapper):
    right = digest(PAY_TO_KEY, wrapper)
    sigs = [KEY.ecdsa(right), KEY.ecdsa(ONE), KEYS[1].ecdsa(right), KEY.ecdsa(right, hash_type=2), b""]
    assert [verdict(Program(wrapper, PAY_TO_KEY, [sig])) for sig in sigs] == ["OK"] + ["EVAL_FALSE"] * 4


@pytest.mark.parametrize("wrapper", [NATIVE, NESTED])
def test_pay_to_witness_key_hash(verdict, wrapper):
    program, implied = (
        asm(0, hash160(KEY.public)),
        asm("DUP HASH160", hash160(KEY.public), "EQUALVERIFY CHECKSIG"),
    )
    signed = digest(implied, wrapper)
    witnesses = {
        "OK": [KEY.ecdsa(signed), KEY.public],
        "EVAL_FALSE": [KEY.ecdsa(ONE), KEY.public],
        "EQUALVERIFY": [KEYS[1].ecdsa(signed), KEYS[1].public],
        "WITNESS_PROGRAM_MISMATCH": [b"", KEY.ecdsa(signed), KEY.public],
        "PUSH_SIZE": [bytes(521), KEY.public],
        "SIG_DER": [bytes(520), KEY.public],
    }
    assert [verdict(Program(wrapper, program, witness)) for witness in witnesses.values()] == list(witnesses)


def test_script_code_keeps_pushes_as_they_were_written(verdict):
    script = b"\x4d\x21\x00" + KEY.public + asm("CHECKSIG")
    assert verdict(Program(BARE, script, [KEY.ecdsa(digest(script))])) == "OK"
    assert verdict(Program(BARE, script, [KEY.ecdsa(digest(PAY_TO_KEY))])) == "EVAL_FALSE"


def test_only_exact_pushes_of_a_signature_are_left_out_of_what_it_signs(verdict):
    rest = asm("DROP") + PAY_TO_KEY
    sig = KEY.ecdsa(digest(rest))
    assert verdict(Program(BARE, asm(sig) + rest, [sig])) == "OK"
    for lookalike in (b"\x4c" + asm(sig), asm(sig + b"\x00"), asm(asm(sig))):
        assert verdict(Program(BARE, lookalike + rest, [sig])) == "EVAL_FALSE"
    sig = KEY.ecdsa(digest(rest, P2WSH))
    assert verdict(Program(P2WSH, asm(sig) + rest, [sig])) == "EVAL_FALSE"


@pytest.mark.parametrize("wrapper", [BARE, P2WSH])
def test_each_signature_covers_the_script_from_the_last_separator_run(verdict, wrapper):
    tail = asm("0 IF CODESEPARATOR ENDIF") + PAY_TO_KEY
    script = asm(KEY.public, "CHECKSIGVERIFY CODESEPARATOR") + tail
    first, second = KEY.ecdsa(digest(script, wrapper)), KEY.ecdsa(digest(tail, wrapper))
    assert verdict(Program(wrapper, script, [second, first])) == "OK"
    assert verdict(Program(wrapper, script, [first, first])) == "EVAL_FALSE"


@pytest.mark.parametrize("hash_type", [0x03, 0x83, 0x23])
def test_single_without_its_output(verdict, hash_type):
    draft = Draft(inputs=2, outputs=1)
    assert verdict(draft.spend(Program(BARE, PAY_TO_KEY, [KEY.ecdsa(ONE, hash_type)]), 1), 1) == "OK"
    assert verdict(draft.spend(Program(P2WSH, PAY_TO_KEY, [KEY.ecdsa(ONE, hash_type)]), 1), 1) == "EVAL_FALSE"
    sig = KEY.ecdsa(digest(PAY_TO_KEY, P2WSH, hash_type, draft, 1), hash_type)
    draft.spend(Program(P2WSH, PAY_TO_KEY, [sig]), 1).tx.amounts[0] += 1  # no output is signed
    assert verdict(draft, 1) == "OK"


def test_legacy_digests_do_not_depend_on_the_order_they_are_asked_in():
    draft = Draft(inputs=4, outputs=3, sequence=7)
    hasher = draft.hasher()
    for index in (2, 2, 0, 3, 1):
        for hash_type in (1, 1, 2, 0x81, 3, 0):
            for script in (PAY_TO_KEY, b"", b""):
                assert hasher.legacy(index, script, hash_type) == digest(
                    script, BARE, hash_type, draft, index
                )


@pytest.mark.parametrize(
    ("encode", "before_bip66", "after"),
    [
        (lambda r, s: der(r, ORDER - s), "OK", "OK"),
        (lambda r, s: der(r, s, padding=1), "OK", "SIG_DER"),
        (lambda r, s: der(r, s) + b"\x01", "OK", "SIG_DER"),
        (lambda r, s: b"\x30\x00" + der(r, s)[2:], "OK", "SIG_DER"),
        (lambda r, s: b"\x30\x81\xff\x02\x83\x00\x00" + der(r, s)[3:], "OK", "SIG_DER"),
        (lambda r, s: der(r, s)[:-2] + b"\x01", "EVAL_FALSE", "SIG_DER"),
        (lambda r, s: b"\x31" + der(r, s)[1:], "EVAL_FALSE", "SIG_DER"),
        (lambda r, s: b"\x30\x03\x02\x01\x01\x01", "EVAL_FALSE", "SIG_DER"),  # no S
        (lambda r, s: b"\x01", "EVAL_FALSE", "SIG_DER"),
        (lambda r, s: der(r + ORDER, s), "EVAL_FALSE", "EVAL_FALSE"),
        (lambda r, s: der(r, s + ORDER), "EVAL_FALSE", "EVAL_FALSE"),
        (lambda r, s: der(r, s + ORDER, padding=1), "EVAL_FALSE", "SIG_DER"),
        (lambda r, s: der(r, s + 1, padding=1), "EVAL_FALSE", "SIG_DER"),
        (lambda r, s: der(0, 0), "EVAL_FALSE", "EVAL_FALSE"),
        (lambda r, s: der(2**255, 2**255), "EVAL_FALSE", "EVAL_FALSE"),  # 73 bytes
        (lambda r, s: der(2**263, 2**255), "EVAL_FALSE", "SIG_DER"),
    ],
)
def test_signature_encodings(verdict, encode, before_bip66, after):
    program = Program(BARE, PAY_TO_KEY, [encode(*KEY.numbers(digest(PAY_TO_KEY)))])
    assert (verdict(program, chosen=BEFORE_BIP66), verdict(program)) == (before_bip66, after)


def test_high_s_is_only_against_policy(verdict):
    r, s = KEY.numbers(digest(PAY_TO_KEY))
    assert verdict(Program(BARE, PAY_TO_KEY, [der(r, ORDER - s)]), chosen=flags.LOW_S) == "SIG_HIGH_S"


@pytest.mark.parametrize("wrapper", [BARE, P2WSH])
def test_key_encodings(verdict, wrapper):
    def passes(key):
        script = asm(key, "CHECKSIG")
        return verdict(Program(wrapper, script, [KEY.ecdsa(digest(script, wrapper))]))

    assert passes(KEY.uncompressed) == passes(KEY.hybrid) == "OK"
    wrong_parity = bytes([KEY.hybrid[0] ^ 1]) + KEY.hybrid[1:]
    malformed = [wrong_parity, KEY.public + b"\x00", KEY.xonly, b"\x02" + bytes(32), b"\x05" + KEY.xonly, b""]
    assert set(map(passes, malformed)) == {"EVAL_FALSE"}


@pytest.mark.parametrize("wrapper", [BARE, P2WSH])
def test_multisig(verdict, wrapper):
    """A malformed key is only a failed match, as in testnet4's block 56,447."""
    script = asm(2, KEYS[0].public, b"\x02" + bytes(32), KEYS[1].public, b"no key", "4 CHECKMULTISIG")
    a, b, stranger = (key.ecdsa(digest(script, wrapper)) for key in KEYS[:3])

    def with_signatures(*sigs):
        return verdict(Program(wrapper, script, [b"", *sigs]))

    assert with_signatures(a, b) == "OK"
    for sigs in [(b, a), (b, b), (a, stranger), (stranger, b), (a, b""), (b"", b)]:
        assert with_signatures(*sigs) == "EVAL_FALSE"
    assert with_signatures(a, b"junk") == with_signatures(b"junk", b) == "SIG_DER"
    assert with_signatures(b"junk", stranger) == "EVAL_FALSE"  # the junk is never reached


def test_a_script_error_crosses_between_processes():
    assert pickle.loads(pickle.dumps(ScriptError(ScriptErrorCode.SIG_DER))).code is ScriptErrorCode.SIG_DER


def test_the_key_cache_is_bounded_and_changes_no_answer(monkeypatch):
    monkeypatch.setattr(curve, "KEY_CACHE_SIZE", 2)
    verifier = curve.Verifier()
    for signer, key in product(KEYS, KEYS * 2):
        assert verifier.ecdsa(signer.ecdsa(ONE), key.public, ONE) == (signer is key)
        assert verifier.schnorr(signer.schnorr(ONE), key.xonly, ONE) == (signer is key)
    assert len(verifier._keys) <= 2
