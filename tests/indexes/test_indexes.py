"""The indexes hold what the blocks say, however they got there."""

import os
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from script.hashes import hash256
from script.transaction import TxOut
from storage.errors import Damaged, StorageError
from tests.faults.test_own_failures import damage
from tests.support.cli import t4node
from tests.support.forge import BASE, churn, feed, framed, mine, spend
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.indexes import golomb, rows
from validator.indexes import indexes as module
from validator.indexes.indexes import Indexes
from validator.indexes.options import IndexOptions

ALL = IndexOptions(txindex=True, txospenderindex=True, blockfilterindex=True)

FORK = churn(BASE, 2, width=6)
SHARED = spend(FORK.transactions[1], b"\x52", b"", b"\x6a\x01", TxOut(0, bytes(10_001)), index=1)
OLD = churn(mine(FORK, spend(FORK.transactions[1], b"\x53", index=3)), 2, width=4)
OLD = mine(OLD, SHARED, spend(SHARED, b"\x54"))
NEW = churn(mine(mine(FORK, SHARED), spend(FORK.transactions[1], b"\x55", index=5)), 4, width=4)


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(module, "JOB_BYTES", 20_000)
    monkeypatch.setattr(rows, "BUFFER_BYTES", 20_000)


@contextmanager
def opened(folder, workers=0):
    with Chain(folder, REGTEST, workers) as chain, closing(Indexes(chain, ALL)) as indexes:
        yield chain, indexes


def assert_holds(chain, indexes, tip):
    """Against the plainest reading of the blocks."""
    assert indexes.synced and all(index.cursor.hash == tip.hash for index in indexes.all)
    header, scripts, spent = bytes(32), {}, set()
    for block in tip.line():
        entry, items = chain.tree.get(block.hash), set()
        for tx in block.transactions:
            expected = (tx.serialize(), tx.wtxid, entry)
            assert indexes.txids.find(tx.txid) == (expected if block.height else None)
            for index, script in enumerate(tx.script_pubkeys):
                scripts[tx.txid + index.to_bytes(4, "little")] = script
                items |= {script} if script and script[0] != 0x6A else set()
            for point in () if tx.is_coinbase else tx.outpoints:
                assert indexes.spenders.find(point) == expected
                spent.add(point)
                items.add(scripts[point])
        encoded = golomb.encode(block.hash, items).encoded
        header = hash256(hash256(encoded) + header)
        assert indexes.filters.filter(entry) == encoded and indexes.filters.link(entry).header == header
    assert not any(map(indexes.spenders.find, scripts.keys() - spent))


def test_they_follow_a_reorganisation_and_last(tmp_path):
    with opened(tmp_path) as (chain, indexes):
        feed(chain, OLD.line())
        assert_holds(chain, indexes, OLD)
        feed(chain, NEW.line())
        assert_holds(chain, indexes, NEW)
    with opened(tmp_path) as (chain, indexes):
        assert_holds(chain, indexes, NEW)
        stale = chain.tree.get(OLD.hash)
        assert indexes.txids.find(OLD.coinbase.txid).block is stale and indexes.filters.filter(stale)


@pytest.mark.parametrize("workers", [0, 2])
def test_they_catch_up_from_different_places_while_the_chain_reorganises(tmp_path, workers):
    with Chain(tmp_path, REGTEST) as chain:
        with closing(Indexes(chain, IndexOptions(txindex=True))):
            feed(chain, OLD.parent.line())
        feed(chain, OLD.line())
    with opened(tmp_path, workers) as (chain, indexes):
        assert [index.reach for index in indexes.all] == [OLD.height - 1, 0, 0]
        indexes.catch_up(lambda: indexes.filters.reach < 100)  # so the old branch is with a worker
        assert not indexes.synced
        feed(chain, NEW.line())
        indexes.catch_up()
        assert_holds(chain, indexes, NEW)


def test_an_index_that_a_crash_left_ahead_of_the_chain(tmp_path):
    with Chain(tmp_path / "node", REGTEST) as chain:
        feed(chain, OLD.line())
    shutil.copytree(tmp_path / "node", tmp_path / "committed")
    with opened(tmp_path / "node") as (chain, indexes):
        indexes.catch_up()
        feed(chain, NEW.line())
        indexes.close()  # on disk before the chain commits
        shutil.copytree(tmp_path / "node/regtest/indexes", tmp_path / "committed/regtest/indexes")
    with opened(tmp_path / "committed") as (chain, indexes):
        assert indexes.txids.reach == FORK.height
        indexes.catch_up()
        assert_holds(chain, indexes, OLD)
        assert indexes.txids.find(NEW.coinbase.txid) is None


def test_a_damaged_block_is_never_served_and_holds_them_back_until_it_comes_again(tmp_path):
    with Chain(tmp_path, REGTEST) as chain, closing(Indexes(chain, IndexOptions(txindex=True))):
        feed(chain, OLD.line())
    damage(tmp_path, "blk*", SHARED.serialize())
    with opened(tmp_path) as (chain, indexes):
        with pytest.raises(Damaged):
            indexes.txids.find(SHARED.txid)
        with pytest.raises(Damaged):
            indexes.catch_up()
        assert indexes.filters.reach == OLD.height - 1 and not indexes.can_advance()
        feed(chain, [OLD])
        indexes.catch_up()
        assert_holds(chain, indexes, OLD)


def test_import_builds_them_and_a_damaged_one_can_be_deleted(tmp_path):
    (file := tmp_path / "chain.blk").write_bytes(framed(OLD.line()))
    flags = "--txindex", "--txospenderindex", "--blockfilterindex"
    t4node("import", file, *flags, "--network=regtest", "--workers=1", "--datadir", tmp_path)
    with opened(tmp_path) as (chain, indexes):
        assert_holds(chain, indexes, OLD)
    (tmp_path / "regtest/indexes/txindex/CURRENT").unlink()
    with pytest.raises(StorageError, match=r"delete .*txindex, which is then built again"), opened(tmp_path):
        pass
    shutil.rmtree(tmp_path / "regtest/indexes/txindex")
    with opened(tmp_path) as (chain, indexes):
        indexes.catch_up()
        assert_holds(chain, indexes, OLD)


def test_damage_that_is_met_in_use_names_the_same_cure(tmp_path):
    written = {hash256(bytes([n])): bytes(100) for n in range(200)}
    store = rows.RowStore(tmp_path)
    store.add(written)
    store.close(b"mark")
    rows.RowStore(tmp_path).close(b"mark")  # opening turns the log into a table
    (table,) = tmp_path.glob("*.ldb")
    data = bytearray(table.read_bytes())
    data[len(data) // 2] ^= 1
    table.write_bytes(data)
    store = rows.RowStore(tmp_path)
    with pytest.raises(StorageError, match=r"delete .*, which is then built again"):
        list(map(store.get, written))
    with pytest.raises(StorageError, match=r"delete .*, which is then built again"):
        store.get_run(sorted(written))
    store.close(b"mark")


@pytest.mark.parametrize("harm", [Path.unlink, lambda table: table.write_bytes(bytes(table.stat().st_size))])
def test_a_table_that_is_harmed_while_in_use_does_not_pass_for_a_miss(tmp_path, harm):
    store = rows.RowStore(tmp_path)
    store.add({b"a": b"first", b"z": b"last"})
    store.close(b"mark")
    store = rows.RowStore(tmp_path)  # opening turns the log into a table
    (table,) = tmp_path.glob("*.ldb")
    os.utime(table, (0, 0))  # as if written long ago
    assert (store.get(b"a"), store.get(b"m"), store.get(b"m")) == (b"first", None, None)
    harm(table)
    with pytest.raises(StorageError, match=r"delete .*, which is then built again"):
        store.get(b"m")
    store.close(b"mark")


def test_a_run_of_rows_comes_from_the_disk_and_the_buffer_alike(tmp_path):
    store = rows.RowStore(tmp_path)
    store.add({b"a": b"1", b"b": b"not asked for", b"e": b"5"})
    store.close(b"mark")
    store = rows.RowStore(tmp_path)
    store.add({b"c": b"3"})
    assert store.get_run([b"a", b"c", b"d", b"e"]) == [b"1", b"3", None, b"5"]
    assert store.get_run([]) == []
    store.close(b"mark")


def test_an_index_that_is_deleted_while_in_use_does_not_pass_for_an_empty_one(tmp_path):
    store = rows.RowStore(tmp_path / "index")
    assert store.get(b"key") is None
    shutil.rmtree(tmp_path / "index")
    with pytest.raises(
        StorageError, match=r"CURRENT is missing; .* delete .*index, which is then built again"
    ):
        store.get(b"key")
    store.close(store.mark)
