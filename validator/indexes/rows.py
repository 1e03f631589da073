"""One index's database, behind a buffer that a thread writes out."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from operator import itemgetter
from pathlib import Path

from storage.datadir import sync_directory
from storage.errors import REBUILD_ADVICE, StateDamaged, StorageError
from storage.leveldb import Database
from storage.survey import Survey
from storage.watch import Watch

Rows = dict[bytes, bytes]

BUFFER_BYTES = 12 << 20
_ROW_COST = 200  # bytes of memory, with a usual key and value
_MARK = b"\x00"
_first_byte = itemgetter(0)


class RowStore:
    """Any thread can read a row as soon as it is added. Rows reach the disk together with a mark."""

    def __init__(self, path: Path) -> None:
        try:
            survey = Survey(path, _MARK)
            path.mkdir(parents=True, exist_ok=True)
            self._database = Database(survey, max_file_size=32 << 20, write_buffer_size=16 << 20)
        except StateDamaged as error:
            raise _with_cure(error, path) from None
        sync_directory(path.parent)
        self._watch = Watch(path)
        self.mark = survey.mark  # the last that was given
        self._buffer: Rows = {}
        self._buffer_bytes = 0
        self._leaving: Rows = {}  # with the thread
        self._thread = ThreadPoolExecutor(1)
        self._write: Future[None] | None = None

    def get(self, key: bytes) -> bytes | None:
        try:
            row = self._buffer.get(key) or self._leaving.get(key) or self._database.get(key)
            if row is None:
                self._watch.check_absence(key)
        except StateDamaged as error:
            raise _with_cure(error, self._database.path) from None
        return row

    def get_run(self, keys: list[bytes]) -> list[bytes | None]:
        """For keys in order, with few others between them, whose rows are never written differently."""
        found: Rows = {}
        with suppress(StorageError), self._database.reporting_errors():  # `get` will meet the damage again
            if keys:
                handle = self._database.handle
                found = dict(handle.iterator(start=keys[0], stop=keys[-1], verify_checksums=True))
        return [found.get(key) or self.get(key) for key in keys]

    def add(self, rows: Rows, large_bytes: int = 0) -> None:
        self._buffer |= rows
        self._buffer_bytes += _ROW_COST * len(rows) + large_bytes

    @property
    def is_full(self) -> bool:
        return self._buffer_bytes >= BUFFER_BYTES

    @property
    def is_writing(self) -> bool:
        return self._write is not None and not self._write.done()

    def flush(self, mark: bytes) -> None:
        """Start writing the buffer, once the write before has ended. If that one failed, raise its error."""
        self._wait()
        if self._buffer or mark != self.mark:
            rows = self._leaving = self._buffer
            self._buffer, self._buffer_bytes, self.mark = {}, 0, mark
            # The batch is filled here, since another thread would wait for the interpreter after each row.
            with ExitStack() as batch:
                put, _ = batch.enter_context(self._database.writing(len(rows), mark))
                for key in sorted(rows, key=_first_byte):  # LevelDB is faster when neighbours come together
                    put(key, rows[key])
                self._write = self._thread.submit(self._write_out, batch.pop_all())

    def _write_out(self, batch: ExitStack) -> None:
        batch.close()
        self._leaving = {}

    def _wait(self) -> None:
        try:
            if self._write:
                self._write.result()
        except StateDamaged as error:
            raise _with_cure(error, self._database.path) from None

    def close(self, mark: bytes) -> None:
        try:
            self.flush(mark)
            self._wait()
        finally:
            self._thread.shutdown()
            self._database.close()


def _with_cure(error: StateDamaged, path: Path) -> StorageError:
    """A rebuild validates the whole chain again, which one damaged index does not call for."""
    cure = f"with the node stopped, delete {path}, which is then built again, or {REBUILD_ADVICE}"
    return StorageError(f"{error.args[0]}; {cure}")
