"""Tests that run Bitcoin Core."""

import pytest

from benchmarks.bitcoind import find_bitcoind

needs_bitcoind = pytest.mark.skipif(not find_bitcoind(), reason="no bitcoind on PATH or in BITCOIND")
