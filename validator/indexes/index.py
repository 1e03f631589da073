"""What all indexes share: a cursor that follows the chain, through reorganisations and crashes."""

from abc import ABC, abstractmethod
from typing import ClassVar

from validator.chain.chain import Chain
from validator.chain.contents import Contents, Need
from validator.chain.inspection import INDEXES
from validator.chain.tree import Entry
from validator.indexes.rows import Rows, RowStore


class Index(ABC):
    """The rows of every block from genesis to `cursor`.

    No row is ever deleted. A reorganisation moves the cursor back, and the new branch's rows overwrite any
    with the same keys. So a row may name a stale block, or after a crash one that the node has forgotten, and
    whoever reads it must check. As in Core, the cursor leaves a branch only when another block is connected.
    """

    name: ClassVar[str]  # as Core's `getindexinfo` has it
    folder: ClassVar[str]
    needs: ClassVar[Need]

    def __init__(self, chain: Chain) -> None:
        self._view, self._store = chain.view, chain.store
        self.rows = RowStore(chain.store.datadir.path / INDEXES / self.folder)
        mark = self.rows.mark or b""
        known = self._view.lookup(mark[:32]) or self._view.lookup(mark[32:])
        self.cursor: Entry | None = known and self._view.fork(known, self._view.tip)

    @staticmethod
    @abstractmethod
    def rows_of(height: int, block_hash: bytes, contents: Contents) -> Rows:
        """A pure function, so that a worker can run it."""

    @property
    def reach(self) -> int:
        """The height up to which the active chain is indexed; -1 if none of it is."""
        cursor, view = self.cursor, self._view
        if cursor is None:
            return -1
        return cursor.height if view.is_active(cursor) else view.fork(cursor, view.tip).height

    @property
    def synced(self) -> bool:
        """Once true it stays so, because each block is then indexed as it is connected."""
        return self.reach == self._view.tip.height

    def covers(self, entry: Entry) -> bool:
        cursor = self.cursor
        return cursor is entry or (cursor is not None and self._view.ancestor(cursor, entry.height) is entry)

    def append(self, entry: Entry, rows: Rows) -> None:
        """The block's parent must be covered."""
        self._add(entry, rows)
        self.cursor = entry
        if self.rows.is_full:
            self.flush()

    def _add(self, entry: Entry, rows: Rows) -> None:
        self.rows.add(rows)

    def flush(self) -> None:
        self.rows.flush(self._mark())

    def close(self) -> None:
        self.rows.close(self._mark())

    def _mark(self) -> bytes:
        """The cursor; and in case a crash loses its header, the last block before it that is committed."""
        if self.cursor is None:
            return b""
        return self.cursor.hash + self._view.fork(self.cursor, self._store.committed_tip).hash
