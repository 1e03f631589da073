"""A sum of many multiples of curve points, by Pippenger's bucket method.

Every addition is libsecp256k1's own `ec_pubkey_combine`, which adds a list of points, equal and opposite ones
included, and fails only when the total is the point at infinity. numpy does nothing but order the pointers.

Write each scalar in base 256. For one digit position, points with the same digit share a bucket, so each
point is added once a position. The buckets whose digit has a given bit set make up that bit's total, and
doubling and adding those totals from the top bit down gives the sum.
"""

from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from script.curve import CONTEXT
from script.secp256k1 import ffi, lib

_POINT_SIZE = ffi.sizeof("secp256k1_pubkey")
_HAS_BIT = [np.arange(256) >> bit & 1 == 1 for bit in range(7, -1, -1)]

Addresses = NDArray[np.uintp]


class _Points:
    """An array of the library's points. It must outlive any use of its addresses."""

    def __init__(self, count: int) -> None:
        self._array = ffi.new("secp256k1_pubkey[]", count)
        self.pointers: list[Any] = list(map(self._array.__add__, range(count)))
        first = int(ffi.cast("uintptr_t", self._array))
        self.addresses: Addresses = np.arange(first, first + count * _POINT_SIZE, _POINT_SIZE, dtype=np.uintp)


def sum_is_zero(*groups: tuple[list[bytes], bytes]) -> bool:
    """Is every point on the curve, and the sum of their multiples the point at infinity?

    A group is a list of compressed points and their big-endian scalars, of one width, end to end.
    """
    keys = [key for group, _ in groups for key in group]
    points = _Points(len(keys))
    if not all(map(lib.secp256k1_ec_pubkey_parse, repeat(CONTEXT), points.pointers, keys, map(len, keys))):
        return False

    digits = np.zeros((32, len(keys)), dtype=np.uint8)  # a row for each position, most significant first
    start = 0
    for group, scalars in groups:
        if group:
            columns = np.frombuffer(scalars, dtype=np.uint8).reshape(len(group), -1).T
            digits[32 - len(columns) :, start : start + len(group)] = columns
            start += len(group)

    buckets, totals = _Points(256), _Points(2)
    current, is_zero = 0, True
    for row in digits:
        filled = _fill(buckets, points.addresses, row)
        for has_bit in _HAS_BIT:
            doubled = totals.addresses[[] if is_zero else [current, current]]
            terms = np.concatenate([doubled, buckets.addresses[filled & has_bit]])
            current = 1 - current  # the library clears its output before it reads its inputs
            is_zero = not (len(terms) and _add(CONTEXT, totals.pointers[current], _list(terms), len(terms)))
    return is_zero


def _fill(buckets: _Points, addresses: Addresses, digits: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Add each point to the bucket of its digit, and say which buckets are not zero."""
    ordered = _list(addresses[np.argsort(digits, kind="stable")])
    filled = np.zeros(256, dtype=np.bool_)
    start = 0
    for digit, count in enumerate(np.bincount(digits).tolist()):
        if digit and count:
            filled[digit] = _add(CONTEXT, buckets.pointers[digit], ordered + start, count)
        start += count
    return filled


_add = lib.secp256k1_ec_pubkey_combine


def _list(addresses: Addresses) -> Any:
    return ffi.from_buffer("secp256k1_pubkey *[]", addresses)
