"""What the checks of real clients share. Each runs in its client's own environment, by `make clients`."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from pytest_t4node import RegtestNode

STRANGER = "bcrt1qjqmxmkpmxt80xz4y3746zgt0q3u3ferr34acd5"


@contextmanager
def node_and_folder(*options):
    """The node runs under the interpreter that the first argument names, which has t4node's dependencies."""
    with tempfile.TemporaryDirectory() as folder:
        with patch("sys.executable", sys.argv[1]):
            node = RegtestNode(Path(folder, "node"), *options)
        with node:
            yield node, Path(folder)


def wait_until(what, condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    print(f"ok: {what}")


def check(what, holds):
    wait_until(what, lambda: holds, seconds=0)


def signed_payment(node, wif, txid, btc):
    """Spends output 0 of this transaction to a stranger."""
    bare = node.rpc("createrawtransaction", [{"txid": txid, "vout": 0}], {STRANGER: btc})
    return node.rpc("signrawtransactionwithkey", bare, [wif])["hex"]


def key_and_address(node):
    wif = "cMahea7zqjxrtgAbB7LSGbcQUr1uX1ojuat9jZodMN87JcbXMTcA"  # the number 1
    descriptor = node.rpc("getdescriptorinfo", f"wpkh({wif})")["descriptor"]
    return wif, node.rpc("deriveaddresses", descriptor)[0]
