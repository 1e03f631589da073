"""BIP158's Golomb-coded sets, with the basic filter's parameters. The key is the start of a block's hash."""

import re
from collections.abc import Collection, Sequence
from itertools import accumulate, repeat
from operator import sub

from siphashc import siphash

from script.encoding import compact_size, read_compact_size

P, M = 19, 784931  # bits in a remainder; and one in M items matches by chance

_REMAINDER = (1 << P) - 1
_CODE = re.compile(f"(1*)0(.{{{P}}})")
_FEW = 24  # with fewer filters than this in step, numpy is the slower way
_LONGEST_QUOTIENT = 57 - 1 - P  # a window of eight bytes holds at least 57 bits from any bit on


def encode(block_hash: bytes, items: Collection[bytes]) -> bytes:
    """The items must differ from each other."""
    values = sorted(_hashed(block_hash, items, len(items)))
    # Each gap is its quotient in ones, a zero, and its remainder. The high bit makes `bin` keep the zeros.
    high = 2 << P
    bits = "".join(
        ["1" * (gap >> P) + bin(high | gap & _REMAINDER)[3:] for gap in map(sub, values, [0, *values])]
    )
    size = (len(bits) + 7) // 8
    return compact_size(len(items)) + (int(bits or "0", 2) << -len(bits) % 8).to_bytes(size)


def decode(encoded: bytes) -> list[int]:
    count, start = read_compact_size(encoded, 0)
    bits = bin(int.from_bytes(b"\x01" + encoded[start:]))[3:]
    return list(accumulate(len(ones) << P | int(rest, 2) for ones, rest in _CODE.findall(bits)[:count]))


def matching(filters: Sequence[tuple[bytes, bytes]], items: Collection[bytes]) -> list[int]:
    """The places of those (block hash, filter) pairs that may hold one of the items."""
    import numpy as np

    heads = [read_compact_size(encoded, 0) for _, encoded in filters]
    found = []
    for place, values in enumerate(_decode_in_step([encoded for _, encoded in filters], heads)):
        if len(values):
            wanted = _hashed(filters[place][0], items, heads[place][0])
            if len(values) <= len(wanted) + 16:
                is_match = not set(wanted).isdisjoint(np.asarray(values).tolist())
            else:
                values = np.asarray(values)
                is_match = bool((values.take(values.searchsorted(wanted), mode="clip") == wanted).any())
            if is_match:
                found.append(place)
    return found


def _hashed(block_hash: bytes, items: Collection[bytes], count: int) -> list[int]:
    limit = count * M
    return [number * limit >> 64 for number in map(siphash, repeat(block_hash[:16]), items)]


def _decode_in_step(filters: list[bytes], heads: list[tuple[int, int]]) -> list[Sequence[int]]:
    """As `decode` for each, but ten times as fast: each step reads the next code of all filters at once."""
    import numpy as np

    data = b"".join(filters) + bytes(8)
    windows = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))
    counts, skips = np.array(heads, np.int64).reshape(-1, 2).T
    sizes = np.fromiter(map(len, filters), np.int64, len(filters))
    ends = counts.cumsum()
    order = np.argsort(-counts)[_FEW:]  # longest first, so that those still going are always the first ones
    position, slot = 8 * (sizes.cumsum() - sizes + skips)[order], (ends - counts)[order]
    value, values = np.zeros(len(order), np.int64), np.empty(counts.sum(), np.int64)
    done = np.zeros(len(filters), bool)
    done[order] = True
    steps = np.arange(counts[order].max(initial=0))
    for step, going in enumerate(np.searchsorted(-counts[order], -steps).tolist()):
        position, value = position[:going], value[:going]
        window = windows.take(position >> 3, mode="clip").astype(np.int64) << (position & 7)
        quotient = 52 - np.frexp(~window >> 12 & (1 << 52) - 1)[1].astype(np.int64)  # its leading ones
        if quotient.max() > _LONGEST_QUOTIENT:
            done[order[:going][quotient > _LONGEST_QUOTIENT]] = False
        value += quotient << P | window >> (63 - P - quotient) & _REMAINDER
        position += quotient + (1 + P)
        values[slot[:going] + step] = value
    spans = zip(filters, done.tolist(), (ends - counts).tolist(), ends.tolist(), strict=True)
    return [values[start:end] if is_done else decode(each) for each, is_done, start, end in spans]
