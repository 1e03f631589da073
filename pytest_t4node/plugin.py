"""The fixtures. pytest finds this module through the package's entry point."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from pytest_t4node.node import RegtestNode


@pytest.fixture
def t4node_factory(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., RegtestNode]]:
    """Starts regtest nodes that last for this test. It takes bitcoind's options, such as "-rest"."""
    with ExitStack() as nodes:

        def start(*options: str, funded: bool = True) -> RegtestNode:
            return nodes.enter_context(
                RegtestNode(tmp_path_factory.mktemp("t4node"), *options, funded=funded)
            )

        yield start


@pytest.fixture
def t4node(t4node_factory: Callable[..., RegtestNode]) -> RegtestNode:
    """A private regtest node that can mine, pay any address, broadcast, set the time and reorganise."""
    return t4node_factory()
