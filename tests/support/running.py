"""`t4node run` in the background."""

import signal
import subprocess
import time
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from p2p.address import Address
from tests.support.cli import command_line
from validator.chain.status import read_status
from validator.node.rpc.client import RpcClient


def wait_until(condition, seconds=120, step=0.05):
    """The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(step)


class Running:
    def __init__(self, process, datadir, network):
        self.process = process
        self._where = datadir, network
        self._log = datadir.with_suffix(".log")

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log, self.log

    def wait_for_tip(self, block_hash):
        self.wait_for_log(f"at the tip: block {block_hash}")

    def wait_for_indexes(self):
        """Once they have caught up, they follow each block as it is connected."""
        with closing(self.client()) as client:
            wait_until(lambda: all(index["synced"] for index in client.call("getindexinfo").values()))

    def status(self):
        return read_status(*self._where)

    @cached_property
    def address(self):
        """Of RPC, once that is served."""
        self.wait_for_log("the status page and /metrics are at")
        return Address.parse(self.status()["rpc_address"], 0)

    @property
    def folder(self):
        return Path(*self._where)

    def client(self):
        return RpcClient(self.address, self.folder)


@contextmanager
def running(datadir, *arguments, network="regtest"):
    """Ends the node with SIGTERM, and checks that it stopped cleanly."""
    line = command_line("run", "--network", network, "--datadir", datadir, "--rpcport", 0, *arguments)
    with (
        datadir.with_suffix(".log").open("w") as log,
        subprocess.Popen(line, stdout=log, stderr=log) as process,
    ):
        node = Running(process, datadir, network)
        try:
            yield node
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0 and "Traceback" not in node.log, node.log
