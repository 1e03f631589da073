"""Keeps each test independent of those before it, and skips the modules whose library is missing."""

import logging
import sys

import pytest

from tests.support.chance import start_from


def pytest_collectstart(collector):
    start_from(collector.nodeid)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    start_from(f"{request.node.nodeid} {fixturedef.argname}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    start_from(item.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """A command that is run in this process sets up logging. If that stayed, pytest would keep each later
    test's INFO records, and with them the objects that such a test expects to be freed."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    try:
        return (yield)
    finally:
        logging.root.setLevel(level)
        logging.root.handlers[:] = handlers


class ModuleWithoutKernel(pytest.Module):
    """py-bitcoinkernel has no wheel for Python 3.14."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "pbk":
                pytest.skip("py-bitcoinkernel has no wheel for this Python")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleWithoutKernel.from_parent(parent, path=module_path) if sys.version_info >= (3, 14) else None
