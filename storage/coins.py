"""The UTXO set: a cache of changes over LevelDB. Keys are outpoints, values are coins, both as bytes."""

import struct
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from storage.leveldb import durable_batch, open_database, reporting_errors, write_out_memory_table

# What an entry costs at the peak of a flush: its objects, its hash table slot, and its copies in the write
# batch and LevelDB's memory table.
_ADDED_COST = 440
_SPENT_COST = 300
_USUAL_COIN_SIZE = 47  # a taproot output; each byte beyond this is held three times

_LARGE_FLUSH = 128 << 20  # of cache

_first_byte = itemgetter(0)
_TIP_KEY = b"\x00"  # sorts before every outpoint
_FIRST_OUTPOINT = bytes(36)
_TIP = struct.Struct("<32sIQ")


class CommittedTip(NamedTuple):
    hash: bytes
    height: int
    coin_count: int


class Coins:
    """A coin that is made and spent between two flushes never reaches the disk.

    Invariant: an outpoint that is both on disk and in `_added` is also in `_spent`. A flush deletes before it
    puts, so a coin may be spent, restored by a reorganisation and spent again.
    """

    def __init__(self, path: Path) -> None:
        self._database = open_database(
            path, bloom_filter_bits=10, block_size=1024, max_file_size=32 << 20, write_buffer_size=16 << 20
        )
        self._added: dict[bytes, bytes] = {}
        self._spent: set[bytes] = set()  # on disk, but gone
        self._long_script_bytes = 0
        with reporting_errors():
            record = self._database.get(_TIP_KEY, verify_checksums=True)
        self.committed = CommittedTip(*_TIP.unpack(record)) if record else None
        self.count = self.committed.coin_count if self.committed else 0

    @property
    def cache_bytes(self) -> int:
        return len(self._added) * _ADDED_COST + len(self._spent) * _SPENT_COST + 3 * self._long_script_bytes

    def get(self, outpoint: bytes) -> bytes | None:
        coin = self._added.get(outpoint)
        if coin is None and outpoint not in self._spent:
            with reporting_errors():
                coin = self._database.get(outpoint, verify_checksums=True)
        return coin

    def take(self, outpoints: Sequence[bytes]) -> list[bytes | None]:
        """Remove coins and return them, with None for each that is absent or is asked for a second time."""
        coins: list[bytes | None] = list(map(self._added.pop, outpoints, repeat(None)))
        self.count -= len(coins)
        if not all(coins):
            read, spent = self._database.get, self._spent
            with reporting_errors():
                for index in [index for index, coin in enumerate(coins) if coin is None]:
                    point = outpoints[index]
                    if point not in spent and (coin := read(point, verify_checksums=True)):
                        spent.add(point)
                        coins[index] = coin
                    else:
                        self.count += 1
        return coins

    def add(self, coins: dict[bytes, bytes]) -> None:
        """None of them may be in the set already."""
        self._added.update(coins)
        self.count += len(coins)
        self._long_script_bytes += max(sum(map(len, coins.values())) - _USUAL_COIN_SIZE * len(coins), 0)

    def flush(self, tip_hash: bytes, height: int) -> None:
        """Write every change, and the tip that they lead to, in one atomic batch."""
        tip, added = CommittedTip(tip_hash, height, self.count), self._added
        with durable_batch(self._database) as batch:
            delete, put = batch.delete, batch.put
            # LevelDB takes keys twice as fast when neighbours come together, and a full sort costs more.
            for point in sorted(self._spent, key=_first_byte):
                delete(point)
            for point in sorted(added, key=_first_byte):
                put(point, added[point])
            put(_TIP_KEY, _TIP.pack(*tip))
        self.committed, was_large = tip, self.cache_bytes > _LARGE_FLUSH
        self._added, self._spent, self._long_script_bytes = {}, set(), 0
        if was_large:
            write_out_memory_table(self._database)

    def snapshot(self) -> "CoinSnapshot":
        """The set as last flushed. It stays fixed, and may be read from another thread."""
        return CoinSnapshot(self._database.snapshot())

    def close(self) -> None:
        self._database.close()


class CoinSnapshot:
    def __init__(self, snapshot: Any) -> None:
        self._snapshot = snapshot
        with reporting_errors():
            self.tip = CommittedTip(*_TIP.unpack(snapshot.get(_TIP_KEY)))

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        """Outpoints and their coins, in the byte order of the outpoints."""
        with reporting_errors():
            yield from self._snapshot.iterator(start=_FIRST_OUTPOINT, verify_checksums=True, fill_cache=False)
