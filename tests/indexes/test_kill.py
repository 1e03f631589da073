"""kill -9 while the indexes are being written. `make crash` does it many times."""

import os
import random
import shutil
import subprocess
import sys

from tests.indexes.test_indexes import NEW, OLD, assert_holds, opened
from tests.support.cli import ROOT
from tests.support.forge import feed, framed

KILLS = max(int(os.environ.get("T4NODE_KILLS", "0")) // 4, 2)
# With tiny buffers and cache, an index is now ahead of the chain's last commit, and now behind it.
VICTIM = """
import os, sys
from pathlib import Path
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.consensus.networks import REGTEST
from validator.indexes import indexes, options, rows

folder, events = Path(sys.argv[1]), iter(range(int(sys.argv[2]), -1, -1))
rows.BUFFER_BYTES = 1000
chain = Chain(folder / "node", REGTEST, dbcache=0.002)
indexes.Indexes(chain, options.IndexOptions(True, True, True))
chain.subscribe(lambda event: next(events) or os.kill(os.getpid(), 9))
for name in ("old.blk", "new.blk"):
    import_blocks(chain, [folder / name])
os.kill(os.getpid(), 9)
"""


def test_they_end_right_wherever_the_node_was_killed(tmp_path):
    (tmp_path / "old.blk").write_bytes(framed(OLD.line()))
    (tmp_path / "new.blk").write_bytes(framed(NEW.line()))
    rng = random.Random(1)
    for _ in range(KILLS):
        events = OLD.height + rng.randrange(-5, 20)
        assert (
            subprocess.run([sys.executable, "-c", VICTIM, tmp_path, str(events)], cwd=ROOT).returncode == -9
        )
        with opened(tmp_path / "node") as (chain, indexes):
            feed(chain, OLD.line() + NEW.line())
            indexes.catch_up()
            assert_holds(chain, indexes, NEW)
        shutil.rmtree(tmp_path / "node")
