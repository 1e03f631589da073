"""Batched checks against libsecp256k1's single ones, at the size from which the node really batches."""

import csv
import random
from itertools import cycle, islice

import pytest
from btclib_secp256k1.keys import pubkey_from_prvkey
from hypothesis import given, settings
from hypothesis import strategies as st

from script import multiply
from script.batch import MIN_BATCH, BatchVerifier
from script.curve import ORDER, Verifier
from script.hashes import sha256, tagged_hash
from script.multiply import sum_is_zero
from script.points import parse
from tests.support.data import data_bytes
from validator.synthetic.keys import Signer

FIELD = 2**256 - 2**32 - 977
NOT_AN_X = (5).to_bytes(32)  # no point has it
SIGNER = Signer("batch")
KEYS = [SIGNER.fresh_key() for _ in range(MIN_BATCH // 4)]
challenge = tagged_hash("BIP0340/challenge")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def signature(key, message):
    return "schnorr", SIGNER.schnorr(key, message), key.xonly, message


def commitment(key, tweak):
    output = SIGNER.tweaked(key, tweak)
    return "tweak", output.xonly, output.public[0] & 1, key.xonly, tweak


# Three signatures to one commitment, with keys that sign once and keys that sign often
HONEST = [
    (signature if n % 4 else commitment)(KEYS[n % 3 if n % 5 == 0 else n % len(KEYS)], sha256(b"%d" % n))
    for n in range(MIN_BATCH)
]


def singly(checks):
    verifier = Verifier()
    return all(getattr(verifier, kind)(*arguments) for kind, *arguments in checks)


def batched(checks, verifier=None):
    verifier = verifier or BatchVerifier()
    answers = [getattr(verifier, kind)(*arguments) for kind, *arguments in checks]
    return verifier.settle() and all(answers)


def among_honest(*checks, at=MIN_BATCH // 2):
    """The verdict of a full batch with these in it, which must be that of checking them singly."""
    result = batched([*HONEST[:at], *checks, *HONEST[at:]])
    assert result == singly(checks)
    return result


def with_s(check, change):
    kind, sig, key, message = check
    return kind, sig[:32] + ((int.from_bytes(sig[32:]) + change) % ORDER).to_bytes(32), key, message


def with_tweak(check, change):
    return *check[:4], ((int.from_bytes(check[4]) + change) % ORDER).to_bytes(32)


def test_the_sum_is_used_from_this_size_and_not_below(monkeypatch):
    sums = []
    monkeypatch.setattr(multiply, "sum_is_zero", lambda *groups: sums.append(groups) or sum_is_zero(*groups))
    assert singly(HONEST) and batched(HONEST[1:]) and not sums
    assert batched(HONEST) and batched(HONEST) and len(sums) == 2
    assert sums[0][0][1] != sums[1][0][1], "the multipliers must be fresh each time"
    assert len(sums[0][0][1]) >= 16 * MIN_BATCH


@seeded
@given(st.sampled_from([0, 1, MIN_BATCH - 4, MIN_BATCH - 1]) | st.integers(0, MIN_BATCH - 1), st.data())
def test_one_wrong_bit_anywhere_fails_the_batch(position, data):
    check = list(HONEST[position])
    field = data.draw(st.integers(1, len(check) - 1))
    if isinstance(check[field], int):
        check[field] ^= 1
    else:
        size = len(check[field])
        check[field] = (int.from_bytes(check[field]) ^ 1 << data.draw(st.integers(0, 8 * size - 1))).to_bytes(
            size
        )
    assert not singly([check])
    assert not batched([*HONEST[:position], check, *HONEST[position + 1 :]])


@pytest.mark.parametrize(
    "forged", [with_s(HONEST[1], 1), with_tweak(HONEST[0], 1)], ids=["signature", "tweak"]
)
@pytest.mark.parametrize("size", [0, 3, MIN_BATCH])
def test_a_forgery_first_or_last_fails_and_leaves_nothing_behind(forged, size):
    verifier = BatchVerifier()
    assert not batched([forged, *HONEST[:size]], verifier)
    assert not batched([*HONEST[:size], forged], verifier)
    assert verifier.pending == 0 and batched(HONEST[:size], verifier)


def test_a_forgery_at_every_position_of_a_small_sum():
    honest = HONEST[:12]
    for position, check in enumerate(honest):
        forged = (with_s if check[0] == "schnorr" else with_tweak)(check, 1)
        assert not batched([*honest[:position], forged, *honest[position + 1 :]], BatchVerifier(min_batch=1))


@pytest.mark.parametrize("error", [1, 2**128, ORDER // 2])
def test_forgeries_built_to_cancel(error):
    """Each set would sum to zero if its members shared a multiplier."""
    tweak, a, b, c, other_tweak = HONEST[:5]
    assert not among_honest(with_s(a, error), with_s(b, -error))
    assert not among_honest(with_s(a, error), with_s(a, -error))
    assert not among_honest(with_s(a, error), with_s(b, error), with_s(c, -2 * error))
    assert not among_honest(with_tweak(tweak, error), with_tweak(other_tweak, -error))
    assert not among_honest(with_s(a, error), with_tweak(tweak, error), at=0)


def test_swapped_halves_do_not_cancel():
    (_, a, *rest_a), (_, b, *rest_b) = HONEST[1:3]
    assert not among_honest(("schnorr", a[:32] + b[32:], *rest_a), ("schnorr", b[:32] + a[32:], *rest_b))
    first, second = HONEST[0], HONEST[4]
    assert not among_honest((*first[:3], *second[3:]), (*second[:3], *first[3:]))


def test_equal_and_opposite_points():
    key, one, message = KEYS[0], SIGNER.key(1), bytes(32)

    def with_nonce(signer, nonce, sign=1):
        e = int.from_bytes(challenge(nonce.xonly + signer.xonly + message))
        s = (sign * nonce.even_secret + e * signer.even_secret) % ORDER
        return "schnorr", nonce.xonly + s.to_bytes(32), signer.xonly, message

    # R is the key, the generator, or both; a tweak of zero, one that doubles, and one that negates
    assert among_honest(with_nonce(key, key), with_nonce(key, one), with_nonce(one, one))
    tweaks = [0, key.even_secret, -2 * key.even_secret % ORDER]
    assert among_honest(*(commitment(key, tweak.to_bytes(32)) for tweak in tweaks))
    assert not among_honest(with_nonce(key, KEYS[1], sign=-1))  # R with an odd y
    assert batched([HONEST[1]] * MIN_BATCH)
    assert not batched([with_s(HONEST[1], 1)] * MIN_BATCH)


@pytest.mark.parametrize("x", [bytes(32), (1).to_bytes(32), KEYS[0].xonly], ids=["0", "1", "the key"])
def test_the_point_at_infinity_is_no_nonce_and_no_output_key(x):
    key, message = KEYS[0], bytes(32)
    s = int.from_bytes(challenge(x + key.xonly + message)) * key.even_secret % ORDER
    assert not among_honest(("schnorr", x + s.to_bytes(32), key.xonly, message))
    for parity in (0, 1):
        assert not among_honest(("tweak", x, parity, key.xonly, (ORDER - key.even_secret).to_bytes(32)))


def test_values_out_of_range():
    key, (_, sig, signer, message) = KEYS[0], HONEST[1]
    small = commitment(key, (7).to_bytes(32))
    assert among_honest(small) and not among_honest((*small[:4], (ORDER + 7).to_bytes(32)))
    assert not among_honest((*commitment(key, bytes(32))[:4], ORDER.to_bytes(32)))
    # x = 1 is on the curve, so FIELD + 1 would pass if it were reduced.
    one, wrapped = (1).to_bytes(32), (FIELD + 1).to_bytes(32)
    assert among_honest(("tweak", one, 0, one, bytes(32)))
    assert not among_honest(("tweak", wrapped, 0, one, bytes(32)))
    assert not among_honest(("tweak", one, 0, wrapped, bytes(32)))
    for s in (0, ORDER, 2**256 - 1):
        assert not among_honest(("schnorr", sig[:32] + s.to_bytes(32), signer, message))
    for x in (NOT_AN_X, wrapped):
        assert not among_honest(("schnorr", x + sig[32:], signer, message))
        assert not among_honest(("schnorr", sig, x, message))


def test_s_is_not_reduced(monkeypatch):
    """Only by picking the challenge can one make a signature whose s leaves room to add the order."""
    key, nonce = KEYS[:2]
    e = (7 - nonce.even_secret) * pow(key.even_secret, -1, ORDER) % ORDER
    monkeypatch.setattr("script.batch._challenge", lambda data: e.to_bytes(32))
    for s, valid in [(7, True), (ORDER + 7, False)]:
        assert batched([("schnorr", nonce.xonly + s.to_bytes(32), key.xonly, b"")] * MIN_BATCH) == valid


def test_wrong_sizes_are_false_at_once():
    verifier, (_, sig, key, message), (_, output, parity, internal, tweak) = (
        BatchVerifier(),
        HONEST[1],
        HONEST[0],
    )
    assert not verifier.schnorr(sig + b"\x00", key, message) and not verifier.schnorr(sig, key[1:], message)
    for each in (verifier, Verifier()):
        assert not each.tweak(output + b"\x00", parity, internal, tweak)
        assert not each.tweak(output, parity, internal + b"\x00", tweak)
        assert not each.tweak(output, parity, internal, tweak + b"\x00")
    assert verifier.pending == 0


def test_bip340_vectors():
    for row in csv.DictReader(data_bytes("vectors/bip340.csv").decode().splitlines()):
        check = [
            "schnorr",
            *(bytes.fromhex(row[column]) for column in ("signature", "public key", "message")),
        ]
        assert among_honest(check) == (row["verification result"] == "TRUE"), row["index"]


# The sum by itself. Every secret is known, so plain arithmetic says what it must be.

SCALARS = st.sampled_from([0, 1, 255, 256, 2**128 - 1, 2**255, ORDER - 1, ORDER, 2**256 - 1]) | st.integers(
    0, 2**256 - 1
)
SECRETS = st.sampled_from([1, ORDER - 1, 2, ORDER - 2, 256, ORDER // 2 + 1])  # equal, opposite and doubled


def group(terms, width=32):
    points, _ = parse([pubkey_from_prvkey(secret) for secret, _ in terms])
    return points, b"".join(scalar.to_bytes(width) for _, scalar in terms)


def closing(terms, error=0):
    return 1, (error - sum(secret * scalar for secret, scalar in terms)) % ORDER


@settings(seeded, max_examples=100)
@given(st.lists(st.tuples(SECRETS, SCALARS), max_size=8), st.sampled_from([1, -1, 256, 2**255]))
def test_a_sum_is_zero_just_when_its_logarithm_is(terms, error):
    assert sum_is_zero(group(terms)) == (closing(terms)[1] == 0)
    assert sum_is_zero(group([*terms, closing(terms)]))
    assert not sum_is_zero(group([*terms, closing(terms, error)]))


def test_groups_of_two_widths_that_fill_every_bucket():
    source = random.Random(0)
    secrets = [key.secret for key in KEYS[:50]] + [ORDER - key.secret for key in KEYS[:50]]
    short = [(secret, source.getrandbits(128)) for secret in islice(cycle(secrets), 3000)]
    assert sum_is_zero(group(short, 16), group([]), group([closing(short)]))
    assert not sum_is_zero(group(short, 16), group([closing(short, 1)]))


@pytest.mark.parametrize("count", [1, 1500, 3000, 6000, 12_000, 47_000])
def test_digits_at_their_extremes_in_windows_of_several_widths(count):
    """Runs of ones carry from window to window, and a lone top bit makes the largest digit."""
    point, _ = group([(1, 0)])
    scalars = [2**256 - 1, *(2**bit for bit in range(256)), *(2**bit - 1 for bit in range(256))]
    scalars = [2**256 - 1] * count + scalars
    terms = point.repeat(len(scalars)), b"".join(scalar.to_bytes(32) for scalar in scalars)
    assert sum_is_zero(terms, group([(1, -sum(scalars) % ORDER)]))


def test_a_point_off_the_curve_fails_even_times_zero(monkeypatch):
    monkeypatch.setattr("os.urandom", bytes)
    assert batched([with_s(HONEST[1], 1)], BatchVerifier(min_batch=1)), "every multiplier is zero"
    assert not batched([("schnorr", NOT_AN_X + bytes(32), KEYS[0].xonly, b"")], BatchVerifier(min_batch=1))
