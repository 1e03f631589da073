"""BIP158's Golomb-coded sets, with the basic filter's parameters. The key is the start of a block's hash."""

import re
import struct
from collections.abc import Collection, Sequence
from itertools import accumulate, chain, repeat
from operator import sub
from typing import TYPE_CHECKING, NamedTuple

from siphashc import siphash

from script.encoding import compact_size, read_compact_size

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

P, M = 19, 784931  # bits in a remainder; and one in M items matches by chance
RUN = 32  # codes from one signpost to the next

_REMAINDER = (1 << P) - 1
_CODE = re.compile(f"(1*)0(.{{{P}}})")
_LONGEST_QUOTIENT = 57 - 1 - P  # a window of eight bytes holds at least 57 bits from any bit on


class CodedSet(NamedTuple):
    encoded: bytes  # the filter, as BIP158 has it
    # Our own addition: the bit at which each run of codes starts, so that all runs can be read in step
    signposts: bytes


def encode(block_hash: bytes, items: Collection[bytes]) -> CodedSet:
    """The items must differ from each other."""
    values = sorted(_hashed([block_hash], items, [len(items)])[0].tolist())
    # Each gap is its quotient in ones, a zero, and its remainder. The high bit makes `bin` keep the zeros.
    high, count = 2 << P, compact_size(len(items))
    codes = ["1" * (gap >> P) + bin(high | gap & _REMAINDER)[3:] for gap in map(sub, values, [0, *values])]
    runs = ["".join(codes[start : start + RUN]) for start in range(0, len(codes), RUN)]
    starts = list(accumulate(map(len, runs), initial=8 * len(count)))[:-1]
    bits = "".join(runs)
    padded = (int(bits or "0", 2) << -len(bits) % 8).to_bytes((len(bits) + 7) // 8)
    return CodedSet(count + padded, struct.pack(f"<{len(starts)}I", *starts))


def matching(filters: Sequence[tuple[bytes, CodedSet]], items: Collection[bytes]) -> list[int]:
    """The places of those filters, each with its block's hash, that may hold one of the items."""
    counts = [read_compact_size(coded.encoded, 0)[0] for _, coded in filters]
    if not items or not any(counts):
        return []
    # Each filter's values are raised above those of the one before, so that one search serves them all.
    values, floors = _raised_values([coded for _, coded in filters], counts)
    places = [place for place, count in enumerate(counts) if count]
    wanted = _hashed([filters[place][0] for place in places], items, [counts[place] for place in places])
    wanted += floors[places, None]
    is_found = values.take(values.searchsorted(wanted), mode="clip") == wanted
    return [place for place, found in zip(places, is_found.any(axis=1).tolist(), strict=True) if found]


def _hashed(block_hashes: list[bytes], items: Collection[bytes], counts: list[int]) -> "NDArray[np.int64]":
    """A row for each block: the items' values in a filter of that block with that count."""
    import numpy as np

    each = chain.from_iterable(map(siphash, repeat(key[:16]), items) for key in block_hashes)
    numbers = np.fromiter(each, np.uint64, len(counts) * len(items)).reshape(len(counts), len(items))
    # The top 64 bits of number * count * M, in pieces small enough that no product overflows
    limits = M * np.array(counts, np.uint64)[:, None]
    carry = (numbers & 0xFFFFF) * limits >> 20
    carry = ((numbers >> 20 & 0x3FFFFF) * limits + carry) >> 22
    values: NDArray[np.int64] = (((numbers >> 42) * limits + carry) >> 22).astype(np.int64)
    return values


def _raised_values(
    filters: list[CodedSet], counts: list[int]
) -> "tuple[NDArray[np.int64], NDArray[np.int64]]":
    """The values of all filters in order, and what has been added to those of each."""
    import numpy as np

    sizes = np.array(counts, np.int64)
    firsts, floors = sizes.cumsum() - sizes, M * (sizes.cumsum() - sizes)
    gaps = _gaps_in_step(filters, sizes)
    for place in set(firsts.searchsorted(np.flatnonzero(gaps >> P > _LONGEST_QUOTIENT), "right") - 1):
        gaps[firsts[place] : firsts[place] + sizes[place]] = _gaps(filters[place].encoded)
    sums = gaps.cumsum()
    before = np.where(firsts > 0, sums[firsts - 1], 0)
    return sums + (floors - before).repeat(sizes), floors


def _gaps(encoded: bytes) -> list[int]:
    count, start = read_compact_size(encoded, 0)
    bits = bin(int.from_bytes(b"\x01" + encoded[start:]))[3:]
    return [len(ones) << P | int(rest, 2) for ones, rest in _CODE.findall(bits)[:count]]


def _gaps_in_step(filters: list[CodedSet], sizes: "NDArray[np.int64]") -> "NDArray[np.int64]":
    """As `_gaps` for each filter, but far faster: each step reads the next code of every run.

    It is wrong from a code that is too long for a window onward, which shows in that code's quotient.
    """
    import numpy as np

    data = b"".join(coded.encoded for coded in filters) + bytes(8 + RUN * 10)
    windows = np.ndarray(len(data) - 7, ">i8", data, strides=(1,))
    lengths, run_counts = np.array([len(coded.encoded) for coded in filters]), -(-sizes // RUN)
    position = (8 * (lengths.cumsum() - lengths)).repeat(run_counts)
    position += np.frombuffer(b"".join(coded.signposts for coded in filters), "<u4")
    gaps = np.empty((RUN, len(position)), np.int64)
    for step in range(min(RUN, sizes.max())):
        window = windows[position >> 3].astype(np.int64) << (position & 7)
        quotient = 52 - np.frexp(~window >> 12 & (1 << 52) - 1)[1].astype(np.int64)  # its leading ones
        gaps[step] = quotient << P | window >> (63 - P - quotient) & _REMAINDER
        position += quotient + (1 + P)
    # A filter's last run may be short, and what was read past its end is dropped.
    held = np.full(len(position), RUN)
    held[run_counts.cumsum()[sizes > 0] - 1] = (sizes[sizes > 0] - 1) % RUN + 1
    return gaps.T[np.arange(RUN) < held[:, None]]
