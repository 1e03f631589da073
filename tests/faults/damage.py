"""Damages each file of a data directory, at several points in its life, and judges what follows.

`make damage` runs the long form. fixtures/datadir-0.1.0.tar.xz holds the directory that version 0.1.0 left
after importing old.blk in four goes, the blocks of a longer branch, and its `utxo-stats` at both tips.
"""

import json
import random
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from storage.errors import Damaged, StateDamaged
from tests.support.cli import ROOT, files_in
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.chain.rebuilding import rebuild
from validator.chain.stats import utxo_stats
from validator.chain.status import read_status
from validator.consensus.networks import REGTEST


def cut_a_byte(data, rng):
    return data[:-1]


def truncate(data, rng):
    return data[: rng.randrange(len(data))]


def empty(data, rng):
    return b""


def delete(data, rng):
    return None


def zero_all(data, rng):
    return bytes(len(data))


def zero_a_run(data, rng):
    """Disks lose whole sectors, and LevelDB's logs begin afresh every 32 KiB."""
    size = rng.choice([8, 64, 512, 32768])
    start = rng.randrange(0, len(data), size)
    return data[:start] + bytes(len(data[start : start + size])) + data[start + size :]


def flip_a_bit(data, rng):
    place = rng.randrange(len(data))
    return data[:place] + bytes([data[place] ^ 1 << rng.randrange(8)]) + data[place + 1 :]


FIXED, RANDOM = (cut_a_byte, empty, delete, zero_all), (truncate, zero_a_run, flip_a_bit)


def harm(file, how, rng=None):
    data = file.read_bytes() if file.is_file() else b""
    if how is delete:
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    elif data:
        file.write_bytes(how(data, rng))


def figures(chain):
    stats = utxo_stats(chain.store.coins.snapshot())
    return stats.bestblock, stats.hash_serialized_3


class Lives:
    """The same blocks in directories of different ages, each with the figures that it should give."""

    def __init__(self, folder):
        with tarfile.open(ROOT / "fixtures/datadir-0.1.0.tar.xz") as archive:
            for member in archive:
                if member.isfile():
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / member.name).write_bytes(archive.extractfile(member).read())
        self.folder, self.files = folder, [folder / "old.blk", folder / "new.blk"]
        recorded = (json.loads((folder / name).read_bytes()) for name in ("old.json", "new.json"))
        self.old, self.new = ((stats["bestblock"], stats["hash_serialized_3"]) for stats in recorded)
        (folder / "node").rename(folder / "released")
        self.expected = {"released": self.old}
        self._live()

    def _live(self):
        node, old = self.folder / "living", self.files[:1]

        def keep(name, expected):
            shutil.copytree(node, self.folder / name)
            self.expected[name] = expected

        with Chain(node, REGTEST) as chain:
            start = figures(chain)
        keep("new", start)
        for heights in ((111,), (112, 113), (114, 115, 116, 117)):
            with Chain(node, REGTEST) as chain:
                for chain.height_limit in heights:
                    import_blocks(chain, old)
                    chain.commit()
        keep("imported", self.old)
        Chain(node, REGTEST).close()
        keep("reopened", self.old)
        keep("killed", self.old)
        with Chain(node, REGTEST) as chain:
            import_blocks(chain, self.files)
        keep("reorganised", self.new)
        # As kill -9 leaves it: with blocks and undo data that no commit names
        shutil.copytree(node / "regtest/blocks", self.folder / "killed/regtest/blocks", dirs_exist_ok=True)
        shutil.rmtree(node)
        shutil.copytree(self.folder / "released", node)
        with Chain(node, REGTEST) as chain:
            import_blocks(chain, self.files)
        keep("upgraded", self.new)
        rebuild(node, REGTEST, 0, 0.01)
        keep("rebuilt", self.new)

    def copy(self, life, target):
        shutil.rmtree(target, ignore_errors=True)
        return shutil.copytree(self.folder / life, target)

    def trials(self, rounds):
        for life in self.expected:
            top = self.folder / life / "regtest"
            for file in sorted(top.rglob("*")):
                is_full = file.is_file() and file.stat().st_size
                for number, how in enumerate((*FIXED, *RANDOM * rounds) if is_full else (delete,)):
                    yield life, str(file.relative_to(top)), how, number

    def judge(self, life, name, how, seed):
        """Every step gives the right answer or names the cure, and the cure works. Returns what happened."""
        node = self.copy(life, self.folder / "victim")
        harm(node / "regtest" / name, how, random.Random(f"{life} {name} {seed}"))
        before, expected = files_in(node), self.expected[life]
        try:
            status = read_status(node, "regtest")
        except StateDamaged:
            pass
        else:
            if status["chainstate_status"] == "corrupted":
                assert "t4node rebuild" in status["last_error"]
            else:
                assert status["validated_hash"] == expected[0] or life == "new"
        assert files_in(node) == before

        outcome = "refused on opening"
        try:
            with Chain(node, REGTEST) as chain:
                outcome = "found in use"
                assert figures(chain) == expected
                self._finish(chain)
            return "right answer"
        except (StateDamaged, Damaged) as error:
            assert "t4node rebuild" in str(error)
        # The block index is read whole after LevelDB has opened it and moved its log into a table.
        if outcome == "refused on opening" and not (name.startswith("index") and name.endswith(".ldb")):
            assert files_in(node) == before

        blocks = {file: file.read_bytes() for file in node.glob("regtest/blocks/blk*")}
        result = rebuild(node, REGTEST, 0, 1)
        assert all(file.read_bytes() == content for file, content in blocks.items())
        if not name.startswith("blocks/blk") and name != "blocks":
            has_more_blocks = life == "killed" or outcome == "found in use"
            assert result.bestblock == expected[0] or (has_more_blocks and result.bestblock == self.new[0])
            assert not result.shortfall
        with Chain(node, REGTEST) as chain:
            self._finish(chain)
        return outcome

    def _finish(self, chain):
        result = import_blocks(chain, self.files)
        chain.commit()
        assert not result.rejections and not any(entry.failed for entry in chain.tree.entries.values())
        assert figures(chain) == self.new


def main(rounds=10):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        lives = Lives(Path(folder))
        for life, name, how, seed in lives.trials(int(rounds)):
            try:
                outcomes[lives.judge(life, name, how, seed)] += 1
            except Exception as error:
                outcomes["WRONG"] += 1
                print(f"{life}: {name}, {how.__name__} {seed}: {error!r}", flush=True)
    print(
        f"{outcomes.total()} trials:", ", ".join(f"{count} {what}" for what, count in outcomes.most_common())
    )
    return "WRONG" in outcomes


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
