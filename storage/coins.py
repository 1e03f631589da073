"""The UTXO set: a cache of changes over LevelDB. Keys are outpoints, values are coins, both as bytes."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from storage.errors import StateDamaged
from storage.leveldb import Database
from storage.survey import Survey, check_absence

# What an entry costs at the peak of a flush: its objects, its hash table slot, and its copies in the write
# batch and LevelDB's memory table.
_ADDED_COST = 440
_SPENT_COST = 300
_USUAL_COIN_SIZE = 47  # a taproot output; each byte beyond this is held three times

_LARGE_FLUSH = 128 << 20  # of cache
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


class Coins:
    """The open UTXO set. A coin that is made and spent between two flushes never reaches the disk.

    Invariant: an outpoint that is both on disk and in `_added` is also in `_spent`. A flush deletes before it
    puts, so a coin may be spent, restored by a reorganisation and spent again.
    """

    def __init__(self, source: Path | CoinSurvey) -> None:
        survey = CoinSurvey(source) if isinstance(source, Path) else source
        self._database = Database(
            survey, bloom_filter_bits=10, block_size=1024, max_file_size=32 << 20, write_buffer_size=16 << 20
        )
        self._added: dict[bytes, bytes] = {}
        self._spent: set[bytes] = set()  # on disk, but gone
        self._long_script_bytes = 0
        self.committed = survey.tip
        self.count = self.committed.coin_count if self.committed else 0

    @property
    def cache_bytes(self) -> int:
        return len(self._added) * _ADDED_COST + len(self._spent) * _SPENT_COST + 3 * self._long_script_bytes

    def get(self, outpoint: bytes) -> bytes | None:
        coin = self._added.get(outpoint)
        if coin is None and outpoint not in self._spent:
            coin = self._database.get(outpoint)
        return coin

    def take(self, outpoints: Sequence[bytes]) -> list[bytes | None]:
        """Remove coins and return them, with None for each that is absent or is asked for a second time."""
        coins: list[bytes | None] = list(map(self._added.pop, outpoints, repeat(None)))
        self.count -= len(coins)
        if not all(coins):
            read, spent, absent = self._database.handle.get, self._spent, []
            with self._database.reporting_errors():
                for index in [index for index, coin in enumerate(coins) if coin is None]:
                    point = outpoints[index]
                    if point not in spent and (coin := read(point, verify_checksums=True)):
                        spent.add(point)
                        coins[index] = coin
                    else:
                        absent.append(point)
            if absent:  # one missing coin condemns a block, so the disk must not be the cause
                self.count += len(absent)
                check_absence(self._database.path, absent[0])
        return coins

    def add(self, coins: dict[bytes, bytes]) -> None:
        """None of them may be in the set already."""
        self._added.update(coins)
        self.count += len(coins)
        self._long_script_bytes += max(sum(map(len, coins.values())) - _USUAL_COIN_SIZE * len(coins), 0)

    def flush(self, tip_hash: bytes, height: int) -> None:
        """Write every change, and the tip that they lead to, in one atomic batch."""
        tip, added = CommittedTip(tip_hash, height, self.count), self._added
        with self._database.writing(len(self._spent) + len(added), _TIP.pack(*tip)) as (put, delete):
            # LevelDB takes keys twice as fast when neighbours come together, and a full sort costs more.
            for point in _by_first_byte(self._spent):
                delete(point)
            for point in _by_first_byte(added):
                put(point, added[point])
        self.committed, was_large = tip, self.cache_bytes > _LARGE_FLUSH
        # In this order, `get` is right at each moment even if another thread is flushing.
        self._spent, self._added, self._long_script_bytes = set(), {}, 0
        if was_large:
            self._database.write_out_memory_table()

    def snapshot(self) -> "CoinSnapshot":
        """The set as last flushed. It stays fixed, and may be read from another thread."""
        assert self.committed
        return CoinSnapshot(self._database, self.committed)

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

    def __init__(self, database: Database, tip: CommittedTip) -> None:
        self._database, self._snapshot, self.tip = database, database.handle.snapshot(), tip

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
