"""Guesses at the nonce points of ECDSA signatures by one key, so that they can join a batch.

A signature (r, s) of the digest z by the key Q is valid if R = (z/s)*G + (r/s)*Q has r for its x. That leaves
two candidates for R, one the negation of the other. Take a few signatures by one key: a single double
multiplication gives the sum of their R, and a search finds the signs that make their candidates add up to it.

Nothing here is a verdict, since forgeries can be made to have the right sum. The batch decides, and for that
it trusts all but the signs: each signature is either left over or has its true claim, and the point beside a
claim has that same signature's r for its x. With the points in another order, swapped nonces would pass.

A wrong guess would fail a batch of valid signatures, and so cost the time of running its scripts again. We
therefore try every choice of signs, and guess only where exactly one fits. Any other group is left to single
checks: it may hold a forgery, nonces that cancel, or an R whose x is r plus the group order. The worst that
such a group does is to waste its search, which takes less time than its single checks.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from script.curve import ORDER, Ecdsa
from script.points import Indexes, Mask, Points, add_runs, parse, recover, with_negations

_FEWEST_BY_A_KEY = 5  # with fewer signatures, the key's own term in the batch costs what they would save
_LARGEST_GROUP = 7  # in a larger one, the search outgrows the multiplication that is shared

Claim = tuple[bytes, int, int]  # (key, u, v): a nonce is u times the generator plus v times the key


class Guesses(NamedTuple):
    """The signatures are valid if each of these points is what its claim says, and the rest pass singly."""

    nonces: Points
    claims: list[Claim]
    rest: list[Ecdsa]


def guess_nonces(by_key: Iterable[Sequence[Ecdsa]]) -> Guesses:
    """For the signatures of each compressed key, whose r and s are above zero and below the group order."""
    by_size: dict[int, list[Ecdsa]] = {}  # groups of one size, end to end
    rest: list[Ecdsa] = []
    for checks in by_key:
        if len(checks) < _FEWEST_BY_A_KEY:
            rest += checks
            continue
        count = -(-len(checks) // _LARGEST_GROUP)
        for group in (checks[first::count] for first in range(count)):
            by_size.setdefault(len(group), []).extend(group)

    nonces, claims = [parse([])[0]], list[Claim]()
    for size, checks in by_size.items():
        claimed = list(_claims(checks))
        points, groups = _guess(checks, claimed, size)
        is_guessed = np.isin(np.arange(len(checks)) // size, groups)
        nonces.append(points)
        claims += compress(claimed, is_guessed.tolist())
        rest += compress(checks, (~is_guessed).tolist())
    return Guesses(np.concatenate(nonces), claims, rest)


def _claims(checks: Sequence[Ecdsa]) -> Iterator[Claim]:
    """z/s and r/s, not reduced. By Montgomery's trick, one inversion serves for every s."""
    products = [1]  # of the later values of s
    for _, _, _, _, s in reversed(checks):
        products.append(products[-1] * s % ORDER)
    inverse = pow(products.pop(), -1, ORDER)  # of the product of this s and the later ones
    for _, key, digest, r, s in checks:
        reciprocal = inverse * products.pop() % ORDER
        inverse = inverse * s % ORDER
        yield key, int.from_bytes(digest) * reciprocal, r * reciprocal


def _guess(checks: Sequence[Ecdsa], claims: Sequence[Claim], size: int) -> tuple[Points, Indexes]:
    """The nonces of the groups for which there is a guess, and which groups those are, in order."""
    totals, has_total = _totals([claims[start : start + size] for start in range(0, len(claims), size)])
    candidates, on_curve = parse([b"\x02" + r.to_bytes(32) for _, _, _, r, _ in checks])
    groups = np.flatnonzero(has_total & on_curve.reshape(-1, size).all(axis=1))
    rows, found = _cancelling(np.column_stack([totals, candidates.reshape(-1, size)])[groups])
    return rows[:, 1:].ravel(), groups[found]


def _totals(groups: Sequence[Sequence[Claim]]) -> tuple[Points, Mask]:
    """Minus the sum of each group's nonces, and where that could be worked out.

    The library's only public double multiplication is key recovery, which gives (s*R - z*G) / r for the point
    R whose x is r. With the key for R, -v*r for s and u*r for z, that is -u*G - v*Q.
    """
    signatures, digests = [], []
    for group in groups:
        keys, us, vs = zip(*group, strict=True)
        parity, x = keys[0][0] & 1, keys[0][1:]
        r = int.from_bytes(x)
        signatures.append((x + (-sum(vs) * r % ORDER).to_bytes(32), parity))
        digests.append((sum(us) * r % ORDER).to_bytes(32))
    return recover(signatures, digests)


def _cancelling(rows: Points) -> tuple[Points, Indexes]:
    """The rows whose sum is zero for just one choice of signs that keeps the first: so signed, and which.

    The search meets in the middle, where the sum of a row's left part is the negation of that of its right.
    """
    count, width = rows.shape
    signed, places = with_negations(rows.ravel()), np.arange(rows.size).reshape(count, 1, width)
    # Indexes into `signed`, by row, choice of signs and point. To add `rows.size` to one negates its point.
    left, right = (part + rows.size * _signs(part.shape[2]) for part in np.array_split(places, 2, axis=2))
    (left_sums, left_is_whole), (right_sums, right_is_whole) = _sums(signed, left), _sums(signed, right)
    whole = np.flatnonzero(left_is_whole & right_is_whole)
    right_either_way = with_negations(right_sums[whole].ravel()).reshape(2, len(whole), right.shape[1])
    # The bytes of a point are the library's affair, but a comparison that is wrong only spoils a guess.
    fits = left_sums[whole, :, None, None] == right_either_way.transpose(1, 2, 0)[:, None]
    fits[fits.sum(axis=(1, 2, 3)) > 1] = False
    row, on_left, on_right, is_opposite = np.nonzero(fits)
    found = whole[row]
    flip = rows.size * (1 - is_opposite[:, None])  # parts whose sums are equal cancel once one is negated
    return signed[np.hstack([left[found, on_left], (right[found, on_right] + flip) % len(signed)])], found


def _signs(count: int) -> Indexes:
    """Every choice of signs for so many points that keeps the first, with 1 for a negation."""
    return np.array([(0, *others) for others in product((0, 1), repeat=count - 1)])


def _sums(signed: Points, choices: Indexes) -> tuple[Points, Mask]:
    """The sum for each row and choice, and the rows in which none is the point at infinity."""
    rows, each, size = choices.shape
    sums, is_point = add_runs(signed, choices.ravel(), np.full(rows * each, size))
    return sums.reshape(rows, each), np.all(is_point.reshape(rows, each), axis=1)
