"""A full disk, a dead worker or a damaged file is our failure: it is named, and no block is blamed."""

import os
import resource
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest

from p2p.address import Address
from script.block import block_hash
from script.hashes import to_hex
from storage.errors import Damaged, StorageError
from tests.support.bitcoind import free_port
from tests.support.cli import command_line, t4node, t4node_json
from tests.support.forge import BASE, assert_at, churn, feed, framed, raws
from tests.support.running import running, wait_until
from validator.chain.chain import Chain
from validator.chain.workers import WorkerDied
from validator.consensus.networks import REGTEST
from validator.node.blockserver import serve_blocks
from validator.node.node import PeerSettings
from validator.node.rpc.errors import RpcError
from validator.node.sync import Ending, sync_chain

OLD = churn(BASE, 8, width=400)
NEW = churn(OLD.line()[-5], 5, width=400)


@contextmanager
def files_limited_to(size):
    """Writes past this size fail part-way, as on a full disk.

    Python would store the cut bytecode of a module first imported meanwhile, and fail on it ever after.
    """
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.dont_write_bytecode", True)
            patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_recovers(datadir):
    with Chain(datadir, REGTEST) as chain:
        assert not any(entry.failed for entry in chain.tree.entries.values())
        feed(chain, NEW.line())
        assert_at(chain, NEW)


@pytest.mark.parametrize("freed_at_once", [False, True])
@pytest.mark.parametrize("written", ["blocks/blk*", "blocks/rev*", "index/*.log", "coins/*.log"])
def test_a_write_that_fails_part_way_loses_nothing(tmp_path, written, freed_at_once):
    """Space may come back before the node has stopped, and then its last attempt to save goes through."""
    chain = Chain(tmp_path, REGTEST)
    feed(chain, OLD.line())
    chain.commit()
    (file,) = tmp_path.glob(f"regtest/{written}")
    part, name = {
        "blocks/blk*": (chain.store.blocks, "append"),
        "blocks/rev*": (chain.store.undo, "append_joined"),
        "index/*.log": (chain.store.index, "write"),
        "coins/*.log": (chain.store.coins, "flush"),
    }[written]
    write, limit = getattr(part, name), file.stat().st_size + 100

    def failing(*arguments):
        if freed_at_once:
            setattr(part, name, write)
        with files_limited_to(limit):
            return write(*arguments)

    setattr(part, name, failing)
    with pytest.raises((OSError, StorageError), match="File too large"), chain:
        feed(chain, NEW.line())
        chain.commit()
    assert_recovers(tmp_path)


def test_nothing_is_committed_after_a_full_block_file_has_failed_to_sync(tmp_path, monkeypatch):
    """The system reports lost data only once, so the commit's own sync would pass."""

    def fail_once(_):
        monkeypatch.undo()
        raise OSError("Input/output error")

    with pytest.raises(OSError, match="Input/output error"), Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line()[:3])
        monkeypatch.setattr("storage.flatfiles.MAX_FILE_SIZE", 1)
        monkeypatch.setattr(os, "fsync", fail_once)
        feed(chain, BASE.line()[:4])
    with Chain(tmp_path, REGTEST) as chain:
        assert chain.tree.best_stored.height == 0


@pytest.mark.parametrize("room", [100, 50_000, 130_000])
def test_the_command_exits_3_on_a_full_disk_and_goes_on_later(tmp_path, room):
    (source := tmp_path / "chain.blk").write_bytes(framed(OLD.line() + NEW.line()[-5:]))
    arguments = "import", source, "--network=regtest", "--workers=0", "--datadir", tmp_path / "node"
    with files_limited_to(room):
        done = t4node(*arguments, status=3)
    assert "File too large" in done.stderr and "rejected" not in done.stderr
    assert_recovers(tmp_path / "node")


def test_a_worker_that_dies_holding_blocks_condemns_none(tmp_path):
    with pytest.raises(WorkerDied, match="killed by signal 9"), Chain(tmp_path, REGTEST, workers=2) as chain:
        feed(chain, BASE.line())
        for block in OLD.line()[BASE.height + 1 :]:
            chain.offer(chain.accept_header(block.raw), block.raw)
        chain.listeners.append(lambda event: [worker.process.kill() for worker in chain.workers])
        chain.settle()
        feed(chain, NEW.line())
    assert_recovers(tmp_path)


def test_run_exits_3_when_its_worker_dies(tmp_path):
    where = "--network=regtest", "--datadir", tmp_path
    with serve_blocks(REGTEST, raws(OLD)) as server:
        line = command_line("run", *where, "--workers=1", f"--connect={server.address}")
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as node:
            try:
                assert any("at the tip" in line for line in node.stderr)
                with open(f"/proc/{node.pid}/task/{node.pid}/children") as children:
                    os.kill(worker := int(children.read()), signal.SIGKILL)
                _, log = node.communicate(timeout=120)
            finally:
                node.kill()
    assert node.returncode == 3 and f"worker {worker} was killed by signal 9" in log
    status = t4node_json("status", *where)
    assert (status["validated_height"], status["sync_status"]) == (OLD.height, "error")
    assert_recovers(tmp_path)


def damage(datadir, pattern, content):
    (file,) = datadir.glob(f"regtest/blocks/{pattern}")
    data = bytearray(file.read_bytes())
    data[data.rindex(content) + len(content) - 1] ^= 1
    file.write_bytes(data)


def test_a_damaged_block_that_a_reorganisation_must_undo_is_fetched_again(tmp_path):
    """The peer has left that branch too, but still has its blocks."""
    address = f"127.0.0.1:{free_port()}"
    for name, tips in (("peer", (OLD, NEW)), ("node", (OLD,))):
        with Chain(tmp_path / name, REGTEST) as chain:
            for tip in tips:
                feed(chain, tip.line())
    damage(tmp_path / "node", "blk*", OLD.parent.raw)
    with running(tmp_path / "peer", "--workers=0", "--listen", address) as peer:
        peer.wait_for_log("listening for peers")
        with Chain(tmp_path / "node", REGTEST) as chain:
            result = sync_chain(chain, PeerSettings([Address.parse(address, 0)]))
            assert (result.outcome, result.stats.blocks_fetched) == (Ending.DONE, 6), result.problem
            assert_at(chain, NEW)


def test_a_call_that_damage_keeps_from_moving_the_tip_says_so_and_its_advice_works(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
    damage(tmp_path, "blk*", OLD.parent.raw)
    target = to_hex(block_hash(OLD.parent.raw))
    with running(tmp_path, "--workers=0") as node, closing(node.client()) as client:
        with pytest.raises(RpcError, match=f"{target}.* is damaged.*reconsiderblock"):
            client.call("invalidateblock", target)
        wait_until(lambda: "is damaged" in (client.call("getsyncinfo")["sync_cause"] or ""))
        client.call("reconsiderblock", target)
        with serve_blocks(REGTEST, raws(OLD)) as server:
            client.call("addnode", str(server.address), "onetry")
            wait_until(lambda: client.call("getsyncinfo")["sync_state"] == "current")
        client.call("invalidateblock", target)
        assert client.call("getblockcount") == OLD.height - 2


def test_a_lost_block_file_is_fetched_again(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
    (tmp_path / "regtest/blocks/blk00000.dat").unlink()
    where = "--network=regtest", "--workers=0", "--datadir", tmp_path
    assert "is damaged" in t4node("export", tmp_path / "out.blk", *where, status=3).stderr
    with serve_blocks(REGTEST, raws(OLD)) as server:
        warning = "blk00000.dat is missing or cut short; run `t4node sync --repair`"
        assert warning in t4node("sync", "--repair", f"--connect={server.address}", *where).stderr
        assert "cut short" not in t4node("sync", f"--connect={server.address}", *where).stderr
    t4node("export", tmp_path / "out.blk", *where)
    assert (tmp_path / "out.blk").read_bytes() == framed(OLD.line())


@pytest.mark.parametrize(("name", "cure"), [("blk00000.dat", "--repair"), ("rev00000.dat", "t4node rebuild")])
def test_a_file_that_is_cut_short_is_named_before_anything_reads_it(tmp_path, name, cure):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
        assert not list(chain.store.losses(chain.active))
        file = tmp_path / "regtest/blocks" / name
        os.truncate(file, file.stat().st_size - 1)
        (loss,) = chain.store.losses(chain.active)
    assert name in loss and cure in loss


def test_damaged_undo_data_stops_a_reorganisation_and_blames_no_block(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
        undo = b"".join(chain.store.read_undo(chain.tip))
    damage(tmp_path, "rev*", undo)
    with pytest.raises(Damaged, match="the undo data of block"), Chain(tmp_path, REGTEST) as chain:
        feed(chain, NEW.line())
    damage(tmp_path, "rev*", undo[:-1] + bytes([undo[-1] ^ 1]))  # and back again
    assert_recovers(tmp_path)
