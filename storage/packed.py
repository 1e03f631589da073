"""Coins in memory at a third of what a dictionary needs, added and taken a block's worth at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_POINT = np.dtype("S36")
_COIN = np.dtype("S48")  # which covers every usual script
_ROW = np.dtype([("point", _POINT), ("coin", _COIN)])
_SLOT_BYTES = _ROW.itemsize + 8  # with its label
_WAYS = 16  # slots in a bucket
_RUN = 4096  # coins that become objects at once for a flush

# A slot's label holds, from the top: the generation, the coin's size, and a tag from the outpoint's hash.
_GENERATION_SHIFT, _SIZE_SHIFT, _SIZE, _TAG = 24, 16, 0xFF, 0xFFFF
_PLACE_BITS = 24  # no block has nearly so many inputs or outputs

Numbers = NDArray[np.int64]
_OneOrMany = TypeVar("_OneOrMany", int, Numbers)


class PackedCoins:
    """A hash table of fixed size, in which a new coin replaces the oldest of its bucket that is on disk.

    The coins that come between two seals are a *generation*. None of them is replaced before it is written.
    From the seal until then, even a taken coin keeps its slot, and loses only its tag. So a thread may read
    the generation while other coins come and go.

    The hash only says where to look. A coin is found by its whole outpoint, and no tag matches an empty slot.
    """

    def __init__(self, most_bytes: float) -> None:
        self._buckets = np.zeros((int(most_bytes // (_WAYS * _SLOT_BYTES)) or 1, _WAYS), np.int64)
        self._labels = self._buckets.reshape(-1)
        self._rows = np.zeros(len(self._labels), _ROW)
        self.size = len(self._labels) * _SLOT_BYTES
        self._open = self._unwritten = 1  # the generation of new coins, and the first that is not on disk
        self.open_count = 0

    def add(self, coins: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """None of them may be here already. Returns those that are too long or find no room."""
        points, values = list(coins), list(coins.values())
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        buckets, tags = self._hashes(points)
        oldest = buckets * _WAYS + self._buckets.take(buckets, axis=0).argmin(axis=1)
        has_room = self._labels[oldest] >> _GENERATION_SHIFT < self._unwritten
        slots, places = _first_claims(oldest, np.flatnonzero(has_room & (sizes <= _COIN.itemsize)))
        self._labels[slots] = (self._open << _GENERATION_SHIFT | sizes << _SIZE_SHIFT | tags)[places]
        rows = np.empty(len(points), _ROW)
        rows["point"], rows["coin"] = _array(points, _POINT), _array(values, _COIN)
        self._rows.put(slots, rows.take(places))
        self.open_count += len(slots)
        is_left = np.ones(len(points), bool)
        is_left[places] = False
        return {points[place]: values[place] for place in is_left.nonzero()[0].tolist()}

    def get(self, outpoint: bytes) -> bytes | None:
        """Ten times as quick as `_find` for one. A block that lacks a coin asks this of each output."""
        bucket, tag = self._home(hash(outpoint))
        for slot, label in enumerate(self._buckets[bucket].tolist(), bucket * _WAYS):
            if label & _TAG == tag and (row := self._rows[slot].tobytes())[: _POINT.itemsize] == outpoint:
                return bytes(row[_POINT.itemsize :][: label >> _SIZE_SHIFT & _SIZE])
        return None

    def take(self, outpoints: Sequence[bytes]) -> tuple[list[bytes | None], list[bytes]]:
        """Remove coins and return them, with None for each that is absent or is asked for a second time.

        Also returns the outpoints of those that had been sealed, and so must be deleted from the disk.
        """
        slots, places = self._find(outpoints)
        labels = self._labels[slots]
        coins = np.full(len(outpoints), None)
        coins[places] = np.fromiter(self._coins_in(slots), object, len(slots))
        generations = labels >> _GENERATION_SHIFT
        was_sealed = generations < self._open
        self._labels[slots] = np.where(was_sealed & (generations >= self._unwritten), labels & ~_TAG, 0)
        sealed = [outpoints[place] for place in places[was_sealed].tolist()]
        self.open_count -= len(slots) - len(sealed)
        return coins.tolist(), sealed

    def seal(self) -> Iterator[tuple[bytes, bytes]]:
        """End the open generation, and return its outpoints and coins. Read them before `note_written`."""
        if not self.open_count:
            return iter(())
        slots = np.flatnonzero(self._labels >= self._open << _GENERATION_SHIFT)
        self._open, self.open_count = self._open + 1, 0
        return chain.from_iterable(self._in_order(slots))

    def note_written(self) -> None:
        self._unwritten = self._open

    def _in_order(self, slots: Numbers) -> Iterator[Iterator[tuple[bytes, bytes]]]:
        """Sorted by their first bytes, because LevelDB takes them faster so."""
        first_bytes = np.ndarray(len(self._rows), ">u4", self._rows.data, strides=self._rows.strides)
        slots = slots[first_bytes[slots].astype(np.uint32).argsort()]
        for start in range(0, len(slots), _RUN):
            run = slots[start : start + _RUN]
            points = _with_zeros(self._rows.take(run)["point"], repeat(_POINT.itemsize))
            yield zip(points, self._coins_in(run), strict=True)

    def _hashes(self, outpoints: Sequence[bytes]) -> tuple[Numbers, Numbers]:
        return self._home(np.fromiter(map(hash, outpoints), np.int64, len(outpoints)))

    def _home(self, hashes: _OneOrMany) -> tuple[_OneOrMany, _OneOrMany]:
        """Each one's bucket, and its tag, which is never 0."""
        return (hashes >> 32 & 0xFFFFFFFF) * len(self._buckets) >> 32, hashes & _TAG | 1

    def _find(self, outpoints: Sequence[bytes]) -> tuple[Numbers, Numbers]:
        """The slots of those that are here, and the first place of each in the list."""
        buckets, tags = self._hashes(outpoints)
        matches = np.flatnonzero(self._buckets.take(buckets, axis=0) & _TAG == tags[:, None])
        places = matches // _WAYS
        slots = buckets[places] * _WAYS + matches % _WAYS
        is_same = self._rows.take(slots)["point"] == _array(outpoints, _POINT).take(places)
        slots, hits = _first_claims(slots, np.flatnonzero(is_same))
        return slots, places[hits]

    def _coins_in(self, slots: Numbers) -> Iterator[bytes]:
        sizes = self._labels[slots] >> _SIZE_SHIFT & _SIZE
        return _with_zeros(self._rows.take(slots)["coin"], sizes.tolist())


def _first_claims(slots: Numbers, places: Numbers) -> tuple[Numbers, Numbers]:
    """The different slots that stand at these places, and the first place of each. `np.unique` is slower."""
    claims = np.sort(slots[places] << _PLACE_BITS | places)
    slots, is_first = claims >> _PLACE_BITS, np.ones(len(claims), bool)
    is_first[1:] = slots[1:] != slots[:-1]
    return slots[is_first], claims[is_first] & (1 << _PLACE_BITS) - 1


def _array(items: Sequence[bytes], kind: np.dtype[np.bytes_]) -> NDArray[np.bytes_]:
    return np.fromiter(items, kind, len(items))


def _with_zeros(strings: NDArray[np.bytes_], sizes: Iterable[int]) -> Iterator[bytes]:
    """numpy drops the zeros at the end of a string."""
    return map(bytes.ljust, strings.tolist(), sizes, repeat(b"\x00"))
