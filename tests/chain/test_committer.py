"""While a large commit is written, the chain goes on until its cache overflows."""

import shutil
import threading

import pytest

from storage.errors import StorageError
from tests.support.forge import BASE, assert_at, churn, feed
from validator.chain import committer
from validator.chain.chain import Chain
from validator.chain.events import Committed
from validator.consensus.networks import REGTEST

OLD, NEW = churn(BASE, 3, width=10), churn(BASE, 5, width=10)


@pytest.fixture(autouse=True)
def every_commit_is_large(monkeypatch):
    monkeypatch.setattr(committer, "LARGE_CACHE", -1)


def test_polling_goes_on_while_the_coins_are_written(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
        gate, flush, events = threading.Event(), chain.store.coins.flush, []
        chain.store.coins.flush = lambda *tip: gate.wait(120) and flush(*tip)
        chain.subscribe(events.append)
        chain.request_commit()
        chain.poll()
        chain.store.coins.cache_limit = 0
        for block in NEW.line()[-5:]:
            chain.offer(chain.accept_header(block.raw), block.raw)
        chain.invalidate(chain.tip)
        assert [chain.poll() for _ in range(5)] == [False] * 5 and not events
        assert all(chain.coin(point) == coin for point, coin in OLD.coins().items())
        gate.set()
        chain.settle()
        assert chain.longest_commit_pause > 0
        assert isinstance(events[0], Committed) and events[0].entry.hash == OLD.hash
    with Chain(tmp_path, REGTEST) as chain:
        assert chain.tree.get(OLD.hash).failed
        assert_at(chain, NEW)


def test_blocks_go_on_while_a_commit_is_written_and_do_not_enter_it(tmp_path):
    with Chain(tmp_path / "node", REGTEST) as chain:
        feed(chain, OLD.line())
        gate, write, events = threading.Event(), chain.store.index.write, []
        chain.store.index.write = lambda *rows: gate.wait(120) and write(*rows)
        is_first_done = chain.request_commit()
        chain.poll()
        feed(chain, NEW.line())  # a reorganisation, which restores coins that the commit deletes
        assert chain.tip.hash == NEW.hash and not is_first_done()
        assert all(chain.coin(point) == NEW.coins().get(point) for point in OLD.coins() | NEW.coins())

        def crash(event):
            if isinstance(event, Committed):
                events.append((event.entry.hash, is_second_done()))
                shutil.copytree(tmp_path / "node", tmp_path / str(len(events)))

        is_second_done = chain.request_commit()
        with chain.subscribe(crash):
            gate.set()
            while not is_second_done():
                chain.step()
        assert events == [(OLD.hash, False), (NEW.hash, True)] and chain.is_committed
    for number, block in enumerate([OLD, NEW], 1):
        with Chain(tmp_path / str(number), REGTEST) as chain:
            assert_at(chain, block)


def test_a_reorganisation_with_a_commit_after_each_block(tmp_path):
    with Chain(tmp_path, REGTEST, dbcache=0) as chain:
        feed(chain, OLD.line())
        feed(chain, NEW.line())
        assert_at(chain, NEW)


def test_ctrl_c_while_closing_does_not_close_the_store_under_the_writer(tmp_path):
    chain = Chain(tmp_path, REGTEST)
    feed(chain, OLD.line())
    gate, flush, wait = threading.Event(), chain.store.coins.flush, chain._committer.wait
    chain.store.coins.flush = lambda *tip: gate.wait(120) and flush(*tip)
    chain.request_commit()
    chain.poll()

    def interrupted():
        chain._committer.wait = lambda: gate.set() or wait()
        raise KeyboardInterrupt

    chain._committer.wait = interrupted
    with pytest.raises(KeyboardInterrupt):
        chain.close()
    with Chain(tmp_path, REGTEST) as chain:
        assert_at(chain, OLD)


def test_the_writers_error_stops_the_chain_and_loses_nothing(tmp_path):
    def fail(*_):
        raise StorageError("the disk is full")

    with pytest.raises(StorageError, match="the disk is full"), Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
        chain.store.coins.flush = fail
        chain.commit()
    with Chain(tmp_path, REGTEST) as chain:
        chain.settle()
        assert_at(chain, OLD)
