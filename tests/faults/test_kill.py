"""kill -9 at random moments of syncing, flushing and reorganising. `make crash` does it 200 times."""

import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter

from tests.support.cli import command_line
from tests.support.forge import BASE, assert_at, churn, raws
from validator.chain.chain import Chain
from validator.chain.workers import ProcessWorker
from validator.consensus.networks import REGTEST
from validator.node.blockserver import serve_blocks
from validator.node.node import PeerSettings
from validator.node.sync import Ending, sync_chain

KILLS = int(os.environ.get("T4NODE_KILLS", "4"))
# Few such blocks fit in a worker or in the smallest cache, so there are many flushes.
SHAPE = {"width": 1200, "padding": 500_000}


def sync(datadir, server, kill_after=None):
    """Returns how long the command ran once it had its peer, or None if it was killed."""
    line = command_line("sync", "--network=regtest", "--dbcache=1", "--workers=1", "--datadir", datadir)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*line, f"--connect={server.address}"], text=True, **pipes) as process:
        # A slow start may show its progress through stored blocks before it has its peer.
        first = next((line for line in process.stderr if " blocks/s, " not in line), "")
        assert "connected over" in first, first
        started = time.monotonic()
        if kill_after is not None:
            time.sleep(kill_after)
            process.kill()
        _, log = process.communicate(timeout=120)  # the worker shares this pipe, so it has ended too
    assert process.returncode in (0, -signal.SIGKILL) and "Traceback" not in log, log
    return None if process.returncode else time.monotonic() - started


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target)


def test_every_restart_after_a_kill_ends_at_the_right_coins(tmp_path):
    old = churn(BASE, 16, **SHAPE)
    new = churn(old.line()[-15], 15, **SHAPE)
    blocks = {block.hash: block for block in old.line() + new.line()}
    rng, found = random.Random(0), Counter()
    (empty := tmp_path / "empty").mkdir()
    with serve_blocks(REGTEST, raws(old)) as first, serve_blocks(REGTEST, raws(new)) as second:
        at_old, victim = tmp_path / "old", tmp_path / "victim"
        syncing = "sync", empty, first, old, sync(at_old, first)
        reorganising = "reorganisation", at_old, second, new, sync(copy(at_old, victim), second)
        while found.total() < KILLS:
            name, start, server, goal, seconds = (syncing, reorganising)[found.total() % 2]
            copy(start, victim)
            for _ in range(min(rng.choice([1, 2]), KILLS - found.total())):  # the restart may be killed too
                if sync(victim, server, kill_after=rng.uniform(0, seconds)):
                    break
                with Chain(copy(victim, tmp_path / "restarted"), REGTEST) as chain:
                    tip = blocks[chain.tip.hash]
                    assert dict(chain.store.coins.snapshot()) == tip.coins()
                    found[name, tip.height, "new" if tip not in old.line() else "old"] += 1
                    assert sync_chain(chain, PeerSettings([server.address])).outcome is Ending.DONE
                    assert_at(chain, goal)
    for (name, height, branch), count in sorted(found.items()):
        print(f"{count:3} kills during the {name} left height {height} of the {branch} branch")


def test_a_worker_ends_with_its_parent_without_looking_at_its_connection():
    """So it does even in the middle of a block. The parent's end of this pipe closes however it dies."""
    worker = ProcessWorker(REGTEST)
    worker.process.stdin.close()
    assert worker.process.wait(timeout=120) == 0
    worker.process.stdin = None
    worker.close()
