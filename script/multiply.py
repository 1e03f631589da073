"""A sum of many multiples of curve points, by Pippenger's bucket method.

Cut the scalars into windows of a few bits, and read each window as a signed digit. In one window, the points
whose digits have the same size share a bucket, negated where the digit is negative, so each point is added
once a window. The buckets whose digit has a given bit set make up that bit's total, and doubling and adding
those totals from the top bit down gives the sum.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from script.points import Points, add_runs, with_negations

_BITS = 256
_NARROWEST, _WIDEST = 5, 15  # a digit must fit in 16 bits, which numpy sorts in linear time
_MOST_IN_A_BUCKET = 90  # on average; a bucket costs ten additions, and this balances that against the windows

Digits = NDArray[np.signedinteger]
Group = tuple[Points, bytes]  # points and their big-endian scalars, of one width, end to end


def sum_is_zero(*groups: Group) -> bool:
    """Is the sum of the multiples of these points the point at infinity?"""
    signed = with_negations(np.concatenate([points for points, _ in groups]))
    windows = [(width, *_buckets(signed, digits)) for width, digits in _windows(_scalar_bytes(groups))]
    total = signed[:0]  # one point, or none for the point at infinity
    for width, buckets, digits in reversed(windows):
        for bit in reversed(range(width)):
            terms = np.concatenate([total, total, buckets[digits >> bit & 1 == 1]])
            if len(terms):
                sums, is_point = add_runs(terms, np.arange(len(terms)), np.array([len(terms)]))
                total = sums[is_point]
    return len(total) == 0


def _scalar_bytes(groups: Sequence[Group]) -> NDArray[np.uint8]:
    """A column for each scalar, lowest byte first, with zeros above it for the last window to read."""
    rows = np.zeros((_BITS // 8 + 3, sum(len(points) for points, _ in groups)), np.uint8)
    start = 0
    for points, scalars in groups:
        if len(points):
            columns = np.frombuffer(scalars, np.uint8).reshape(len(points), -1).T
            rows[: len(columns), start : start + len(points)] = columns[::-1]
            start += len(points)
    return rows


def _windows(rows: NDArray[np.uint8]) -> Iterator[tuple[int, Digits]]:
    """From the lowest up, each window's width and digits, which are at most 2**(width - 1) either way.

    A window whose top bit is set counts as 2**width less, and the next window makes up for it by adding that
    bit. The last one reaches past the scalars, so its top bit is clear.
    """
    position, carry = 0, np.zeros(rows.shape[1], np.int32)
    while position <= _BITS:
        low, middle, high = rows[position // 8 :][:3].astype(np.int32)
        count = int(np.count_nonzero(low))  # about how many scalars reach this far
        width = min(max((count // _MOST_IN_A_BUCKET).bit_length() + 1, _NARROWEST), _WIDEST)
        bits = (low | middle << 8 | high << 16) >> position % 8 & (1 << width) - 1
        top = bits >> width - 1
        yield width, bits - (top << width) + carry
        position, carry = position + width, top


def _buckets(signed: Points, digits: Digits) -> tuple[Points, Digits]:
    """The buckets of one window that are not the point at infinity, and the digit of each."""
    members = np.flatnonzero(digits)
    digits_of_members = digits[members]
    members += len(digits) * (digits_of_members < 0)
    bucket_of = np.abs(digits_of_members).astype(np.uint16)
    sizes = np.bincount(bucket_of)
    filled = np.flatnonzero(sizes)
    sums, is_point = add_runs(signed, members[np.argsort(bucket_of, kind="stable")], sizes[filled])
    return sums[is_point], filled[is_point]
