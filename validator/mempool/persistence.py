"""Carries the pool across restarts. Whatever a file holds is judged anew, as if a peer had sent it."""

import logging
from collections import Counter
from pathlib import Path
from typing import BinaryIO

import trio

from script.encoding import DecodeError
from validator.mempool import poolfile
from validator.mempool.admission import Admission
from validator.mempool.pool import Mempool, saturated
from validator.mempool.turns import Turns

log = logging.getLogger(__name__)

FILE_NAME = "mempool.dat"


def set_aside(path: Path, cause: Exception) -> None:
    """Keep a damaged file under another name, so that the next save does not destroy it."""
    kept = path.with_name(path.name + ".damaged")
    log.warning("%s is damaged (%s). It is set aside as %s, and the node goes on.", path, cause, kept.name)
    path.replace(kept)


def snapshot_of(pool: Mempool) -> poolfile.Snapshot:
    saved = [poolfile.Saved(e.raw, e.time, saturated(e.modified_fee - e.fee)) for e in pool.in_mining_order()]
    others = {txid: delta for txid, delta in pool.deltas.items() if txid not in pool.by_txid}
    return poolfile.Snapshot(saved, others, pool.unbroadcast.copy())


def _open(path: Path) -> BinaryIO:
    if not path.is_file():  # a pipe or a device might never end
        raise OSError(f"{path} is not a file")
    return path.open("rb")


async def import_file(
    admission: Admission, path: Path, times: bool = True, deltas: bool = True, unbroadcast: bool = True
) -> None:
    """The flags say which facts to believe besides the transactions. Raises DecodeError or OSError."""
    pool, turns = admission.pool, Turns()
    now = int(pool.clock())
    counts: Counter[str] = Counter()
    with await trio.to_thread.run_sync(_open, path) as file:
        reader = await trio.to_thread.run_sync(poolfile.Reader, file)
        for tx, (raw, time, delta) in reader.transactions():
            await admission.prepare([tx])
            await pool.until_in_step()
            if deltas and delta:
                pool.prioritise(tx.txid, delta)
            if times and time <= now - pool.options.expiry_seconds:
                counts["expired"] += 1
            elif admission.accept(tx, raw=raw, time=time if times else now).refusal:
                counts["were here already" if tx.txid in pool.by_txid else "refused"] += 1
            else:
                counts["accepted"] += 1
            await turns.share()
        other_deltas, unannounced = reader.rest()
    for txid, delta in other_deltas.items() if deltas else ():
        pool.prioritise(txid, delta)
    if unbroadcast:
        pool.unbroadcast.update(txid for txid in unannounced if txid in pool.by_txid)
    summary = ", ".join(f"{count} {fate}" for fate, count in counts.items())
    log.info("Transactions in %s: %s", path, summary or "none")


class Persistence:
    """The node's own pool file. Nothing is saved until it has been read, or a short run would empty it."""

    def __init__(self, admission: Admission, folder: Path) -> None:
        self._admission, self._pool = admission, admission.pool
        self.path = folder / FILE_NAME
        self._writing = trio.Lock()
        self._pool.loaded = not (self._pool.options.persist and self.path.exists())

    async def load(self) -> None:
        if self._pool.loaded:
            return
        try:
            try:
                await import_file(self._admission, self.path)
            except DecodeError as error:
                set_aside(self.path, error)
        except OSError as error:
            log.warning("The saved pool cannot be read: %s", error)
        self._pool.loaded = True

    async def save(self) -> None:
        """Raises OSError."""
        async with self._writing:
            await self._pool.until_in_step()
            snapshot, plain = snapshot_of(self._pool), self._pool.options.persist_v1
            await trio.to_thread.run_sync(poolfile.write, self.path, snapshot, plain)

    def save_at_exit(self) -> None:
        if self._pool.loaded and self._pool.options.persist:
            try:
                poolfile.write(self.path, snapshot_of(self._pool), self._pool.options.persist_v1)
            except OSError as error:
                log.warning("The pool cannot be saved: %s", error)
