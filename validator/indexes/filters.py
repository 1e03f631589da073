"""BIP158's basic filter for each block, and BIP157's chain of filter headers."""

import logging
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from script.coin import script_of
from script.hashes import hash256
from storage.errors import StorageError
from validator.chain.contents import Contents, Need
from validator.chain.tree import Entry
from validator.indexes import golomb
from validator.indexes.index import Index
from validator.indexes.rows import Rows

log = logging.getLogger(__name__)

Row = TypeVar("Row")

_FILTER, _SIGNPOSTS, _LINK = b"f", b"s", b"h"
_LEFT_OUT = (b"", b"\x6a")  # by their first byte: empty scripts, and those that begin with OP_RETURN


class FilterLink(NamedTuple):
    """A block's place in the chain of filters."""

    filter_hash: bytes
    header: bytes


def scripts_in(contents: Contents) -> set[bytes]:
    """Every script that a block pays to or spends from."""
    scripts = set(chain.from_iterable(contents.output_scripts))
    scripts.update(map(script_of, chain.from_iterable(contents.spent_coins())))
    return scripts


class FilterIndex(Index):
    """Filters are kept by block, so those of stale blocks stay. Any thread may read them."""

    name, folder = "basic block filter index", "blockfilter"
    needs = Need.OUTPUT_SCRIPTS | Need.SPENT_COINS

    @staticmethod
    def rows_of(height: int, block_hash: bytes, contents: Contents) -> Rows:
        # BIP158 keeps spent scripts that begin with OP_RETURN, but no valid block has one.
        scripts = [script for script in scripts_in(contents) if script[:1] not in _LEFT_OUT]
        encoded, signposts = golomb.encode(block_hash, scripts)
        return {_key(_FILTER, height, block_hash): encoded, _key(_SIGNPOSTS, height, block_hash): signposts}

    def _add(self, entry: Entry, rows: Rows) -> None:
        encoded = rows[_key(_FILTER, entry.height, entry.hash)]
        before = self.link(entry.parent) if entry.parent else FilterLink(b"", bytes(32))
        assert before
        filter_hash = hash256(encoded)
        rows[_key(_LINK, entry.height, entry.hash)] = filter_hash + hash256(filter_hash + before.header)
        self.rows.add(rows, len(encoded))

    def filter(self, entry: Entry) -> bytes | None:
        return self.rows.get(_key(_FILTER, entry.height, entry.hash))

    def coded_set(self, entry: Entry) -> golomb.CodedSet | None:
        """The filter, ready to be searched."""
        encoded = self.filter(entry)
        signposts = self.rows.get(_key(_SIGNPOSTS, entry.height, entry.hash))
        return golomb.CodedSet(encoded, signposts or b"") if encoded else None

    def link(self, entry: Entry) -> FilterLink | None:
        row = self.rows.get(_key(_LINK, entry.height, entry.hash))
        return FilterLink(row[:32], row[32:]) if row else None

    def headers(self, entries: Sequence[Entry]) -> list[bytes]:
        """The filter headers of consecutive blocks, without those that have not been indexed."""
        rows = self.rows.get_run([_key(_LINK, entry.height, entry.hash) for entry in entries])
        return [row[32:] for row in rows if row]


class PeerFilters:
    """The index as peers read it. As in Core, damage costs a peer its answer, and does not stop the node."""

    def __init__(self, index: FilterIndex) -> None:
        self._index, self._has_failed = index, False

    def filter(self, entry: Entry) -> bytes | None:
        return self._read(self._index.filter, entry)

    def link(self, entry: Entry) -> FilterLink | None:
        return self._read(self._index.link, entry)

    def _read(self, read: Callable[[Entry], Row | None], entry: Entry) -> Row | None:
        try:
            return read(entry)
        except StorageError as error:
            if not self._has_failed:  # or a peer could fill the log
                log.error("a peer's request for filters cannot be answered: %s", error)
            self._has_failed = True
            return None


def _key(kind: bytes, height: int, block_hash: bytes) -> bytes:
    """The height keeps neighbours together on disk."""
    return kind + height.to_bytes(4) + block_hash
