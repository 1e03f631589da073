"""A rule's test is written once and run twice: on our chain, and on Bitcoin Core's where it is installed."""

from contextlib import contextmanager

import pytest

from script.hashes import from_hex, to_hex
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.forge import BASE, GENESIS, LATE_FORKS
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.consensus.networks import REGTEST

NOW = 1_800_000_000


class Judge:
    """Called with a block, gives `submitblock`'s answer to it as the next block on its parent."""

    now = NOW

    def __init__(self, submit, invalidate):
        self._submit, self._invalidate = submit, invalidate
        self._line = [GENESIS]
        assert self(BASE) is None

    def __call__(self, block):
        line = block.line()
        shared = sum(a.hash == b.hash for a, b in zip(self._line, line[:-1], strict=False))
        if self._line[shared:]:
            self._invalidate(to_hex(self._line[shared].hash))
        for ancestor in line[shared:-1]:
            assert self._submit(ancestor.raw) is None, ancestor
        answer = self._submit(block.raw)
        self._line = line[:-1] if answer else line
        return answer


@contextmanager
def _judge(implementation, folder, forks):
    if implementation == "core":
        options = [f"-testactivationheight={fork}" for fork in forks]
        with running_bitcoind(folder, "-par=1", f"-mocktime={NOW}", *options) as core:
            yield Judge(lambda raw: core.submit([raw])[0], lambda name: core.rpc("invalidateblock", name))
        return
    with Chain(folder, REGTEST.with_activations(forks), clock=lambda: NOW) as chain:

        def invalidate(name):
            chain.invalidate(chain.tree.get(from_hex(name)))
            chain.settle()

        yield Judge(lambda raw: submit_block(chain, raw), invalidate)


IMPLEMENTATIONS = ["ours", pytest.param("core", marks=needs_bitcoind)]


@pytest.fixture(scope="session", params=IMPLEMENTATIONS)
def verdict(request, tmp_path_factory):
    with _judge(request.param, tmp_path_factory.mktemp("rules"), []) as judge:
        yield judge


@pytest.fixture(scope="session", params=IMPLEMENTATIONS)
def late_verdict(request, tmp_path_factory):
    """On a chain where each soft fork starts at its height in LATE_FORKS."""
    forks = [f"{name}@{height}" for name, height in LATE_FORKS.items()]
    with _judge(request.param, tmp_path_factory.mktemp("rules"), forks) as judge:
        yield judge
