"""Arrays of curve points. All arithmetic on them is libsecp256k1's: numpy only copies and orders them.

A point is the library's opaque `secp256k1_pubkey`, which may be copied. It cannot hold the point at infinity,
and the library aborts the process when it is given what a failed call left behind. So each function that can
fail says which of its results are points, and the others must never be used.

A pointer does not keep its array alive: here a local variable does. mypyc frees a variable after its last
use, so this module must stay out of the compiled build.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from script.curve import CONTEXT
from script.secp256k1 import ffi, lib

Points = NDArray[np.void]
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

_POINT = np.dtype((np.void, ffi.sizeof("secp256k1_pubkey")))


def parse(keys: Sequence[bytes]) -> tuple[Points, Mask]:
    """The points of these public keys, and which of the keys are valid."""
    points = np.empty(len(keys), _POINT)
    return points, _fill(points, lib.secp256k1_ec_pubkey_parse, keys, map(len, keys))


def recover(signatures: Sequence[tuple[bytes, int]], digests: Sequence[bytes]) -> tuple[Points, Mask]:
    """ECDSA's key recovery, for each 64-byte signature with its recovery id, and where it succeeded."""
    parsed = ffi.new("secp256k1_ecdsa_recoverable_signature *")

    def recover_one(context: Any, point: Any, signature: tuple[bytes, int], digest: bytes) -> bool:
        return bool(
            lib.secp256k1_ecdsa_recoverable_signature_parse_compact(context, parsed, *signature)
            and lib.secp256k1_ecdsa_recover(context, point, parsed, digest)
        )

    points = np.empty(len(digests), _POINT)
    return points, _fill(points, recover_one, signatures, digests)


def with_negations(points: Points) -> Points:
    """These points, and then the negation of each."""
    both = np.concatenate([points, points])
    _fill(both[len(points) :], lib.secp256k1_ec_pubkey_negate)
    return both


def add_runs(points: Points, members: Indexes, sizes: Indexes) -> tuple[Points, Mask]:
    """The sum of each run of members, none of them empty, and which sums are not the point at infinity.

    `ec_pubkey_combine` adds any points, equal and opposite ones included, and fails only on that sum.
    """
    # Copying costs little, whereas the library would wait on the cache for each point that it fetched itself.
    ordered = points.take(members)
    addresses = np.arange(len(ordered), dtype=np.uintp) * _POINT.itemsize + ordered.ctypes.data
    pointers = ffi.from_buffer("secp256k1_pubkey *[]", addresses)
    runs = map(pointers.__add__, (np.cumsum(sizes) - sizes).tolist())
    sums = np.empty(len(sizes), _POINT)
    return sums, _fill(sums, lib.secp256k1_ec_pubkey_combine, runs, sizes.tolist())


def _fill(points: Points, function: Callable[..., int], *arguments: Iterable[object]) -> Mask:
    """Call a function of the library on each point in turn, and say where it succeeded."""
    array = ffi.from_buffer("secp256k1_pubkey[]", points)
    each: Iterator[Any] = map(array.__add__, range(len(points)))
    return np.frombuffer(bytearray(map(function, repeat(CONTEXT), each, *arguments)), np.bool_)
