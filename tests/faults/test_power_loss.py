"""Power cuts, simulated by copying from a running node only what it has synced."""

import os
import random
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from storage.leveldb import plyvel
from tests.support.forge import BASE, assert_at, churn, feed
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST


class Disk:
    """Follows what is durable under `root`, and writes out what a cut would leave at each sync.

    A file's bytes are durable once it is synced, and its name once its directory is. LevelDB is trusted with
    the files in its own directory, as of the last write that asked it to sync.
    """

    def __init__(self, root, images):
        self.root, self._images = root, images
        self.cuts = []
        self._names = {}  # directory: {name: inode}
        self._contents = {}  # inode: bytes
        self._random = random.Random(0)

    def synced(self, inode):
        for path in (self.root, *self.root.rglob("*")):
            if path.stat().st_ino == inode:
                self._keep(path)
        self._cut()

    def database_synced(self, folder):
        before = dict(self._contents)
        for path in (folder, *folder.iterdir()):
            self._keep(path)
        log = max(folder.glob("*.log")).stat().st_ino
        whole = self._contents[log]
        self._contents[log] = whole[: self._random.randrange(len(before.get(log, b"")), len(whole))]
        self._cut()  # in the middle of the write
        self._contents[log] = whole
        self._cut()

    def _keep(self, path):
        if path.is_dir():
            self._names[path] = {child: child.stat().st_ino for child in path.iterdir()}
        else:
            self._contents[path.stat().st_ino] = path.read_bytes()

    def _cut(self):
        self.cuts.append(self._images / str(len(self.cuts)))
        self._write(self.root, self.cuts[-1])

    def _write(self, folder, image):
        image.mkdir(parents=True)
        for path, inode in self._names.get(folder, {}).items():
            if path.is_dir():
                self._write(path, image / path.name)
            else:
                (image / path.name).write_bytes(self._contents.get(inode, b""))


@contextmanager
def watching(disk):
    real_fsync, real_database = os.fsync, plyvel.DB

    def fsync(descriptor):
        real_fsync(descriptor)
        disk.synced(os.fstat(descriptor).st_ino)

    class Database:
        def __init__(self, name, **options):
            self._real, self._folder = real_database(name, **options), Path(name)

        def __getattr__(self, name):
            assert name not in ("put", "delete"), "a write that this simulation would not see"
            return getattr(self._real, name)

        @contextmanager
        def write_batch(self, **options):
            with self._real.write_batch(**options) as batch:
                yield batch
            if options.get("sync"):
                disk.database_synced(self._folder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr(plyvel, "DB", Database)
        patch.setattr("storage.flatfiles.MAX_FILE_SIZE", 30_000)  # so that new files are begun too
        yield


def test_a_cut_at_any_sync_loses_nothing_that_was_committed(tmp_path):
    old = churn(BASE, 6, width=200)
    new = churn(old.line()[-6], 6, width=200)
    blocks = {block.hash: block for block in old.line() + new.line()}
    disk = Disk(tmp_path / "node", tmp_path / "cuts")
    promised = {}  # the cut just after a commit: its tip
    with watching(disk), Chain(disk.root, REGTEST, dbcache=0.1) as chain:
        for goal in (BASE, old.parent, old, new):
            feed(chain, goal.line())
            chain.commit()
            promised[disk.cuts[-1]] = goal

    tips = set()
    for cut in disk.cuts:
        with Chain(cut, REGTEST) as chain:
            tips.add(tip := blocks[chain.tip.hash])
            assert tip is promised.get(cut, tip)
            assert dict(chain.store.coins.snapshot()) == tip.coins()
            for entry in chain.tree.entries.values():  # whatever the index names is there
                assert not entry.stored or chain.is_intact(entry)
                assert not entry.undo or chain.store.read_undo(entry) is not None
            feed(chain, new.line())
            assert_at(chain, new)
        shutil.rmtree(cut)
    assert len(disk.cuts) > 40 and tips - set(promised.values()) - {BASE.line()[0]}  # some fell mid-way
