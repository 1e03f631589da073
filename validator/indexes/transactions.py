"""The two indexes that lead to a transaction: by its txid, and by an outpoint that it spends."""

import struct
from itertools import pairwise
from typing import NamedTuple

from script.hashes import hash256
from validator.chain.contents import Contents, Need
from validator.chain.tree import Entry
from validator.indexes.index import Index
from validator.indexes.rows import Rows

# A block's height and the start of its hash. Under this key, a row holds the whole hash.
_BLOCK = struct.Struct(">I8s")
# Where a transaction is: its block, its start and end there, and the start of its wtxid as a checksum
_PLACE = struct.Struct(f">{_BLOCK.size}sII4s")
_PLACE_NEEDS = Need.OFFSETS | Need.WTXIDS


class Confirmed(NamedTuple):
    raw: bytes
    wtxid: bytes
    block: Entry


class _PlaceIndex(Index):
    """Each row's value is a transaction's place."""

    def _add(self, entry: Entry, rows: Rows) -> None:
        rows[_BLOCK.pack(entry.height, entry.hash)] = entry.hash
        self.rows.add(rows)

    def _read(self, key: bytes) -> Confirmed | None:
        if not (place := self.rows.get(key)):
            return None
        block_key, start, end, checksum = _PLACE.unpack(place)
        height, hash_start = _BLOCK.unpack(block_key)
        entry = self._view.at(height)
        if not (entry and entry.hash.startswith(hash_start)):
            entry = self._view.lookup(self.rows.get(block_key) or b"")
        if entry is None or entry.body is None:
            return None
        raw = self._store.blocks.read_part(entry.body, start, end)
        if not (wtxid := hash256(raw)).startswith(checksum):
            raw = self._view.read_block(entry)[start:end]  # finds the damage, and has the block fetched again
            wtxid = hash256(raw)
        return Confirmed(raw, wtxid, entry)


class TxidIndex(_PlaceIndex):
    name = folder = "txindex"
    needs = _PLACE_NEEDS | Need.TXIDS

    @staticmethod
    def rows_of(height: int, block_hash: bytes, contents: Contents) -> Rows:
        # The genesis block's transaction can never be spent, and Core leaves it out.
        return dict(zip(contents.txids, _places(height, block_hash, contents), strict=True)) if height else {}

    def find(self, txid: bytes) -> Confirmed | None:
        """As in Core, a transaction that only a stale block holds is found there."""
        return self._read(txid)


class SpenderIndex(_PlaceIndex):
    name = folder = "txospenderindex"
    needs = _PLACE_NEEDS | Need.SPENDS

    @staticmethod
    def rows_of(height: int, block_hash: bytes, contents: Contents) -> Rows:
        places = _places(height, block_hash, contents)
        return {
            point: place for spends, place in zip(contents.spends, places, strict=True) for point in spends
        }

    def find(self, outpoint: bytes) -> Confirmed | None:
        found = self._read(outpoint)
        return found if found and self.covers(found.block) else None


def _places(height: int, block_hash: bytes, contents: Contents) -> list[bytes]:
    block_key, pack = _BLOCK.pack(height, block_hash), _PLACE.pack
    spans = zip(pairwise(contents.offsets), contents.wtxids, strict=True)
    return [pack(block_key, start, end, wtxid) for (start, end), wtxid in spans]
