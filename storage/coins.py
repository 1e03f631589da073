"""The UTXO set: a cache of changes over LevelDB. Keys are outpoints, values are coins, both as bytes."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from storage.errors import StateDamaged
from storage.leveldb import Database
from storage.survey import Survey, check_absence

if TYPE_CHECKING:
    from storage.packed import PackedCoins

# What an entry costs as objects in a hash table, and while it is flushed, as copies in the write batch and
# LevelDB's memory table
_ADDED_COST, _ADDED_COPIES = 240, 210
_SPENT_COST, _SPENT_COPIES = 170, 130
_USUAL_COIN_SIZE = 47  # a taproot output; each byte beyond this is held once, and copied twice

# Shares of the cache. Packing begins once the added coins have outgrown the first, and then takes the second.
_UNPACKED_SHARE, _PACKED_SHARE = 0.05, 0.32
_FEWEST_PACKED = 64  # for fewer coins at once, a dictionary is quicker

_LARGE_FLUSH = 64 << 20  # of copies
_RUN = 256  # coins that a snapshot reads at once

_TIP_KEY = b"\x00"  # the mark, which sorts before every outpoint
_FIRST_OUTPOINT = bytes(36)
_TIP = struct.Struct("<32sIQ")


class CommittedTip(NamedTuple):
    hash: bytes
    height: int
    coin_count: int


class CoinSurvey(Survey):
    """The coins' database, checked and read without being opened."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, _TIP_KEY)
        self.tip = CommittedTip(*_TIP.unpack(self.mark)) if self.mark else None


@dataclass(slots=True)
class _Changes:
    """What one flush writes. It deletes before it puts, so a coin may be spent and then restored."""

    added: dict[bytes, bytes] = field(default_factory=dict)
    spent: set[bytes] = field(default_factory=set)  # of coins that earlier flushes put
    long_script_bytes: int = 0
    # Once it is sealed: the added coins that were packed, how many they are, and the size of the whole set
    packed: Iterable[tuple[bytes, bytes]] = ()
    packed_count: int = 0
    coin_count: int = 0

    @property
    def held_bytes(self) -> int:
        return len(self.added) * _ADDED_COST + len(self.spent) * _SPENT_COST + self.long_script_bytes

    @property
    def copied_bytes(self) -> int:
        added = len(self.added) + self.packed_count
        return added * _ADDED_COPIES + len(self.spent) * _SPENT_COPIES + 2 * self.long_script_bytes


class Coins:
    """The open UTXO set. A coin that is made and spent between two flushes never reaches the disk.

    A coin is sought in four places, in this order:

    1. The packed coins. During a long sync most coins go here, and stay after a flush while there is room.
       A coin leaves when it is spent, so any that is found here is in the set.
    2. The open changes, which hold the other new coins, and say which of those below have been spent.
    3. The sealed changes, which a thread may be flushing. For no other outpoint does the disk then change.
    4. The disk.

    Invariant: an outpoint that is sealed or on disk, and has been added again, is also in the open `spent`.
    """

    def __init__(self, source: Path | CoinSurvey) -> None:
        survey = CoinSurvey(source) if isinstance(source, Path) else source
        self._database = Database(
            survey, bloom_filter_bits=10, max_file_size=32 << 20, write_buffer_size=16 << 20
        )
        self._open, self._sealed = _Changes(), _Changes()
        self._packed: PackedCoins | None = None
        self.cache_limit = float("inf")  # in bytes; the caller keeps to it by flushing
        self.committed = survey.tip
        self.count = self.committed.coin_count if self.committed else 0

    @property
    def cache_bytes(self) -> int:
        """At the peak of the flush that is under way, or of the next. One ends before another begins."""
        sealed = self._sealed
        held = self._open.held_bytes + sealed.held_bytes + (self._packed.size if self._packed else 0)
        return held + max(self.unsealed_bytes, sealed.copied_bytes)

    @property
    def unsealed_bytes(self) -> int:
        """The memory that the next flush will need for its copies."""
        return self._open.copied_bytes + (self._packed.open_count * _ADDED_COPIES if self._packed else 0)

    def get(self, outpoint: bytes) -> bytes | None:
        if self._packed and (coin := self._packed.get(outpoint)):
            return coin
        with self._database.reporting_errors():
            return self._open.added.get(outpoint) or self._stored(outpoint)

    def take(self, outpoints: Sequence[bytes]) -> list[bytes | None]:
        """Remove coins and return them, with None for each that is absent or is asked for a second time."""
        added, spent, absent = self._open.added, self._open.spent, []
        if self._packed and outpoints:
            coins, sealed = self._packed.take(outpoints)
            spent.update(sealed)
        else:
            coins = list(map(added.pop, outpoints, repeat(None)))
        self.count -= len(coins)
        if places := [place for place, coin in enumerate(coins) if coin is None]:
            with self._database.reporting_errors():
                for place in places:
                    point = outpoints[place]
                    coin = added.pop(point, None)
                    if coin is None and (coin := self._stored(point)):
                        spent.add(point)
                    elif coin is None:
                        absent.append(point)
                    coins[place] = coin
        if absent:  # one missing coin condemns a block, so the disk must not be the cause
            self.count += len(absent)
            check_absence(self._database.path, absent[0])
        return coins

    def _stored(self, outpoint: bytes) -> bytes | None:
        """The coin that is sealed or on disk, unless it has been spent since."""
        if outpoint in self._open.spent:
            return None
        sealed = self._sealed
        coin = sealed.added.get(outpoint)
        if coin is None and outpoint not in sealed.spent:
            coin = self._database.handle.get(outpoint, verify_checksums=True)
        return coin

    def add(self, coins: dict[bytes, bytes]) -> None:
        """None of them may be in the set already."""
        changes = self._open
        self.count += len(coins)
        if len(coins) >= _FEWEST_PACKED and (packed := self._packed or self._begin_packing()):
            coins = packed.add(coins)
        changes.added.update(coins)
        changes.long_script_bytes += max(sum(map(len, coins.values())) - _USUAL_COIN_SIZE * len(coins), 0)

    def _begin_packing(self) -> "PackedCoins | None":
        """The table takes all its memory at once, so it waits for many coins, and until there is room."""
        limit = self.cache_limit
        is_large = len(self._open.added) * _ADDED_COST > _UNPACKED_SHARE * limit
        if is_large and self.cache_bytes + _PACKED_SHARE * limit < limit:
            from storage.packed import PackedCoins  # a short run never needs numpy

            self._packed = PackedCoins(_PACKED_SHARE * limit)
        return self._packed

    def seal(self) -> None:
        """Fix what the next flush will write. The last flush must have ended."""
        changes = self._open
        changes.coin_count = self.count
        if self._packed:
            changes.packed_count, changes.packed = self._packed.open_count, self._packed.seal()
        self._sealed, self._open = changes, _Changes()

    def flush(self, tip_hash: bytes, height: int) -> None:
        """Write the sealed changes, and the tip that they lead to, in one atomic batch.

        Another thread may do this while coins are taken and added.
        """
        sealed = self._sealed
        tip, added = CommittedTip(tip_hash, height, sealed.coin_count), sealed.added
        operations = len(sealed.spent) + len(added) + sealed.packed_count
        with self._database.writing(operations, _TIP.pack(*tip)) as (put, delete):
            # LevelDB takes keys twice as fast when neighbours come together, and a full sort costs more.
            for point in _by_first_byte(sealed.spent):
                delete(point)
            for point in _by_first_byte(added):
                put(point, added[point])
            for point, coin in sealed.packed:
                put(point, coin)
        self.committed = tip
        if sealed.copied_bytes > _LARGE_FLUSH:
            self._database.write_out_memory_table()
        # In this order: a restored coin is in `sealed.spent`, so till then its packed copy must stay.
        self._sealed = _Changes()
        if self._packed:
            self._packed.note_written()

    def snapshot(self) -> "CoinSnapshot":
        """The set as last flushed. It stays fixed, and may be read from another thread."""
        return CoinSnapshot(self._database)

    def close(self) -> None:
        self._database.close()


def _by_first_byte(outpoints: Iterable[bytes]) -> Iterator[bytes]:
    """A loop and not a sort, which would hold the interpreter from other threads until it had ended."""
    buckets: list[list[bytes]] = [[] for _ in range(256)]
    for point in outpoints:
        buckets[point[0]].append(point)
    return chain.from_iterable(buckets)


class CoinSnapshot:
    """The coins on disk as they were at `tip`."""

    def __init__(self, database: Database) -> None:
        self._database, self._snapshot = database, database.handle.snapshot()
        with database.reporting_errors():  # from the snapshot itself, since a flush may be ending just now
            mark = self._snapshot.get(_TIP_KEY, verify_checksums=True)
        if mark is None:
            raise StateDamaged(f"{database.path} has lost its tip")
        self.tip = CommittedTip(*_TIP.unpack(mark))

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        """Outpoints and their coins, in the byte order of the outpoints."""
        return chain.from_iterable(self._runs())

    def _runs(self) -> Iterator[list[tuple[bytes, bytes]]]:
        count = 0
        with self._database.reporting_errors():
            coins = self._snapshot.iterator(start=_FIRST_OUTPOINT, verify_checksums=True, fill_cache=False)
            while run := list(islice(coins, _RUN)):
                count += len(run)
                yield run
        if count != self.tip.coin_count:  # plyvel reports a bad block only on reaching a key after it
            raise StateDamaged(
                f"{self._database.path} gave {count} coins and should hold {self.tip.coin_count}"
            )
