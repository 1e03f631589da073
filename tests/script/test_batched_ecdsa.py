"""ECDSA signatures that join the batch, against single checks. Every secret and nonce here is known."""

import random

import numpy as np
import pytest
from btclib_secp256k1.keys import pubkey_combine, pubkey_from_prvkey, pubkey_tweak_mul

from script import nonces
from script.batch import BatchVerifier
from script.curve import CONTEXT, ORDER, Verifier
from script.points import parse, recover
from script.secp256k1 import EC_COMPRESSED, ffi, lib
from tests.script.test_batch import SIGNER, batched, commitment, signature

SOURCE = random.Random(0)
EVEN, ODD = 1, 6  # secrets, by the y of their keys


def number():
    return SOURCE.randrange(1, ORDER)


def encoded(r, s):
    parts = [value.to_bytes(value.bit_length() // 8 + 1) for value in (r, s)]
    body = b"".join(bytes([2, len(part)]) + part for part in parts)
    return bytes([0x30, len(body)]) + body + b"\x01"


def signed(secret=ODD, nonce=None, error=0, s=None):
    """(r, s, key, digest), for which a verifier works out the nonce plus `error`. Half have a high s."""
    nonce, s = nonce or number(), s or number()
    r = int.from_bytes(pubkey_from_prvkey(nonce % ORDER)[1:])
    return r, s, pubkey_from_prvkey(secret), ((s * (nonce + error) - r * secret) % ORDER).to_bytes(32)


HONEST = [signed() for _ in range(16)]


class Counting(BatchVerifier):
    singles = 0

    def ecdsa(self, sig, key, digest):
        self.singles += 1
        return super().ecdsa(sig, key, digest)


def judged(checks, min_batch=1):
    """The batch's verdict, which must be that of single checks, and how many of those it made."""
    verifier = Counting(min_batch)
    checks = [(r if s is None else encoded(r, s), key, digest) for r, s, key, digest in checks]
    for check in checks:
        Verifier.ecdsa(verifier, *check)  # so that the key has been seen
    answers = [verifier.decisive_ecdsa(*check) for check in checks]
    verdict = verifier.settle() and all(answers)
    assert verdict == all(Verifier().ecdsa(*check) for check in checks)
    assert verifier.pending == 0 and verifier.settle()
    return verdict, verifier.singles


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6, 7, 8, 16])
def test_five_or_more_by_one_key_need_no_single_check(count):
    assert judged(HONEST[:count]) == (True, count if count < 5 else 0)


def test_keys_of_both_parities_and_groups_of_every_size_share_a_batch():
    assert pubkey_from_prvkey(EVEN)[0] == 2 and pubkey_from_prvkey(ODD)[0] == 3
    secrets = [EVEN, ORDER - EVEN, ODD, ORDER - ODD, *(number() for _ in range(6))]
    checks = [signed(secret) for count, secret in enumerate(secrets[::-1], 1) for _ in range(count)]
    random.Random(1).shuffle(checks)
    assert judged(checks) == (True, 1 + 2 + 3 + 4)


def test_a_new_key_is_checked_at_once_and_a_plain_check_always():
    verifier, (r, s, key, digest) = BatchVerifier(), signed(error=1)
    assert not verifier.decisive_ecdsa(encoded(r, s), key, digest)
    assert not verifier.ecdsa(encoded(r, s), key, digest) and verifier.pending == 0
    assert verifier.decisive_ecdsa(encoded(r, s), key, digest) and verifier.pending == 1
    assert not verifier.settle()


@pytest.mark.parametrize("count", [1, 4, 5, 7, 9])
@pytest.mark.parametrize("min_batch", [1, 100])
def test_a_forgery_at_every_place(count, min_batch):
    for place in range(count):
        assert not judged([*HONEST[:place], signed(error=1), *HONEST[place + 1 : count]], min_batch)[0]


@pytest.mark.parametrize("error", [1, 2**128, ORDER // 2])
def test_forgeries_with_the_right_sum_fool_the_guess_but_not_the_batch(error):
    for errors in ([error, -error, 0, 0, 0], [0, 0, 0, 0, error, error, -2 * error]):
        assert judged([signed(error=each) for each in errors]) == (False, 0)


def test_swapped_nonces_have_the_right_sum_too():
    a, b = number(), number()
    assert judged([signed(nonce=a, error=b - a), signed(nonce=b, error=a - b), *HONEST[:3]]) == (False, 0)


def test_no_guess_can_make_a_forgery_pass(monkeypatch):
    monkeypatch.setattr(nonces, "_cancelling", lambda rows: (rows, np.arange(len(rows))))
    assert judged([*HONEST[:4], signed(error=1)]) == (False, 0)


@pytest.mark.parametrize("count", [5, 6, 7, 8])
def test_valid_signatures_whose_nonces_cancel_never_fail_a_batch(count):
    """Small nonces are equal, opposite, and sum to zero in every way, in either half or in all."""
    source, checks = random.Random(count), []
    for secret in range(1, 41):
        small = [source.choice([-1, 1]) * source.randint(1, 40) for _ in range(count)]
        checks += [signed(secret, nonce) for nonce in small]
    verdict, singles = judged(checks)
    assert verdict and 0 < singles < len(checks)
    assert judged([HONEST[0]] * count)[0]


def test_a_group_without_a_guess_leaves_the_others_theirs():
    a, b = number(), number()
    for odd_ones in ([a, b, -a - b, 1, -1], [a, 1, 2, b, -a], [a, -a, 1, 2, b]):
        checks = [*HONEST[:5], *(signed(2, nonce) for nonce in odd_ones), *(signed(3) for _ in range(5))]
        assert judged(checks) == (True, 5)


def test_the_point_at_infinity_is_no_nonce():
    nonce = number()
    assert not judged([*HONEST[:4], signed(nonce=nonce, error=-nonce)])[0]


def test_r_and_s_out_of_range():
    r, s, key, digest = signed(s=7)
    assert judged([*HONEST[:4], (r, s, key, digest)]) == (True, 0)
    for bad in [(r, 0), (r, ORDER), (r, s + ORDER), (0, s), (ORDER, s), (r + ORDER, s), (5, s)]:  # 5 is no x
        assert not judged([*HONEST[:4], (*bad, key, digest)])[0]


def test_digests_of_zero_and_above_the_order():
    nonce = number()
    r, _, key, _ = signed(nonce=nonce)
    for z in (0, ORDER, 2**256 - 1):
        s = (z + r * ODD) * pow(nonce, -1, ORDER) % ORDER
        assert judged([*HONEST[:4], (r, s, key, z.to_bytes(32))]) == (True, 0)


def is_x(x):
    return parse([b"\x02" + x.to_bytes(32)])[1][0]


def by_key_alone(key, u, v):
    """A valid signature, made without the secret by choosing the digest: its nonce is u*G + v*key."""
    r = int.from_bytes(pubkey_combine([pubkey_from_prvkey(u), pubkey_tweak_mul(key, v.to_bytes(32))])[1:])
    s = r * pow(v, -1, ORDER) % ORDER
    return r, s, key, (u * s % ORDER).to_bytes(32)


@pytest.mark.parametrize("r_is_an_x", [False, True])
def test_a_nonce_whose_x_is_above_the_order(r_is_an_x):
    r = next(r for r in range(1, 99) if is_x(r + ORDER) and is_x(r) == r_is_an_x)
    s, digest = number(), number().to_bytes(32)
    points, _ = recover([(r.to_bytes(32) + s.to_bytes(32), 2)], [digest])
    key = serialised(points)
    others = [by_key_alone(key, number(), number()) for _ in range(5)]
    assert judged(others) == (True, 0)
    assert judged([*others, (r, s, key, digest)]) == (True, 6)
    assert not judged([*others, (r + ORDER, s, key, digest)])[0]


def serialised(points):
    key, point = ffi.new("unsigned char[33]"), ffi.from_buffer("secp256k1_pubkey[]", points)
    lib.secp256k1_ec_pubkey_serialize(CONTEXT, key, ffi.new("size_t *", 33), point, EC_COMPRESSED)
    return bytes(key)


def test_a_key_whose_x_is_the_order_or_above():
    for x in filter(is_x, range(ORDER, ORDER + 4)):
        checks = [by_key_alone(b"\x02" + x.to_bytes(32), number(), number()) for _ in range(5)]
        assert judged(checks) == (True, 5)


def test_other_encodings_are_checked_at_once():
    long_key = pubkey_from_prvkey(ODD, compressed=False)
    assert judged([(r, s, long_key, digest) for r, s, _, digest in HONEST[:5]]) == (True, 5)
    r, s, key, digest = HONEST[5]
    padded = encoded(r, s)[:-1] + b"\x00\x01"
    assert judged([*HONEST[:5], (padded, None, key, digest)]) == (True, 1)
    assert judged([*HONEST[:5], (b"\x30\x01", None, key, digest)]) == (False, 1)
    assert not judged([(r, s, b"\x02" + (5).to_bytes(32), digest)] * 6)[0]


def test_only_compressed_keys_and_numbers_in_range_are_deferred():
    verifier, (r, s, key, digest) = BatchVerifier(), HONEST[0]
    for each in (key, *[pubkey_from_prvkey(ODD, compressed=False)] * 2):
        assert verifier.decisive_ecdsa(encoded(r, s), each, digest)
    assert not any(verifier.decisive_ecdsa(encoded(*bad), key, digest) for bad in [(0, s), (r, 0)])
    assert verifier.pending == 0


def test_one_key_in_all_three_kinds_of_check():
    """The generator is a key like any other, and shares its term with them."""
    one = SIGNER.key(1)
    for error in (0, 1):
        group = [signed(EVEN, error=each) for each in (0, 0, 0, 0, error, -error)]
        checks = [("decisive_ecdsa", encoded(r, s), key, digest) for r, s, key, digest in group]
        checks += [signature(one, bytes(32)), commitment(one, bytes(32))]
        assert batched(checks, BatchVerifier(min_batch=1)) == (not error)
