"""`t4node run` in the background, ready for RPC."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import CommandFailed, t4node
from p2p.address import Address
from validator.node.rpc.client import RpcClient


class Running(NamedTuple):
    process: subprocess.Popen[bytes]
    address: Address  # of RPC
    folder: Path  # the network's folder in the datadir

    def client(self) -> RpcClient:
        return RpcClient(self.address, self.folder)


@contextmanager
def running_t4node(datadir: Path, *more: object) -> Iterator[Running]:
    """It looks often, so that the time until it yields is the node's time to start."""
    command, folder = t4node("run", datadir, "--rpcport=0", *more), datadir / "regtest"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            status: dict[str, Any] = {}
            while status.get("active_writer_pid") != process.pid or not status.get("rpc_address"):
                if process.poll() is not None:
                    raise CommandFailed(f"{command} exited with {process.returncode}")
                time.sleep(0.02)
                with suppress(FileNotFoundError):
                    status = json.loads((folder / "status.json").read_text())
            yield Running(process, Address.parse(status["rpc_address"], 0), folder)
        finally:
            process.terminate()
