from contextlib import closing

import pytest

from tests.support.running import running
from validator.synthetic.chains import build_chain


@pytest.fixture(scope="session")
def synthetic():
    """Its last ten blocks spend every script type."""
    return build_chain(110, "rpc")


@pytest.fixture(scope="module")
def node(tmp_path_factory, synthetic):
    """Holds the synthetic chain. Tests that share it leave its tip as it is."""
    with running(tmp_path_factory.mktemp("rpc") / "node", "--workers", 0) as node:
        with closing(node.client()) as client:
            assert not any(client.call_each("submitblock", [(raw.hex(),) for raw in synthetic.blocks[1:]]))
        yield node


@pytest.fixture
def client(node):
    with closing(node.client()) as client:
        yield client
