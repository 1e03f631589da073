"""Bitcoin Core's bitcoind on loopback, for benchmarks and tests."""

import base64
import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from validator.consensus.networks import NETWORKS

HOST = "127.0.0.1"
WARMING_UP = -28
# It never looks for peers, and dials only what -connect or addnode names.
ISOLATED = ("-noconf", "-dnsseed=0", "-fixedseeds=0", "-discover=0", "-natpmp=0", "-listenonion=0")
# Regtest's self-checks would slow Core unfairly, and -assumevalid would let it skip scripts.
FAIR = ("-checkblockindex=0", "-checkmempool=0", "-assumevalid=0")
NO_BITCOIND = "no bitcoind: put it on PATH, or name it in BITCOIND"


class BitcoindError(Exception):
    """bitcoind is missing, stopped early or took too long."""


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{message} ({code})")
        self.code, self.message = code, message


def find_bitcoind() -> str | None:
    return shutil.which(os.environ.get("BITCOIND") or "bitcoind")


needs_bitcoind = pytest.mark.skipif(not find_bitcoind(), reason=NO_BITCOIND)


def free_port() -> int:
    """A port that refuses callers, and that a server can take by its number.

    A port that is merely closed may be handed to another process before our server binds it. The side that
    hangs up first leaves its port in TIME_WAIT, and for that minute the system hands it to nobody.
    """
    with socket.create_server((HOST, 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


def free_ports(count: int) -> list[int]:
    return [free_port() for _ in range(count)]


def command_line(datadir: Path, *extra: str, network: str = "regtest") -> list[str]:
    program = find_bitcoind()
    if program is None:
        raise BitcoindError(NO_BITCOIND)
    datadir.mkdir(parents=True, exist_ok=True)
    chain = f"-chain={NETWORKS[network].chain_name}"
    peers = [] if any(option.startswith("-connect=") for option in extra) else ["-connect=0"]
    return [program, chain, f"-datadir={datadir}", "-printtoconsole=0", *ISOLATED, *FAIR, *peers, *extra]


@dataclass
class Bitcoind:
    process: subprocess.Popen[bytes]
    folder: Path  # the network's folder in the datadir
    port: int
    rpc_port: int

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def rpc(self, method: str, *params: Any) -> Any:
        headers = {
            "Authorization": "Basic " + base64.b64encode((self.folder / ".cookie").read_bytes()).decode()
        }
        with closing(http.client.HTTPConnection(HOST, self.rpc_port)) as connection:
            connection.request("POST", "/", json.dumps({"method": method, "params": params}), headers)
            answer = json.load(connection.getresponse())
        if answer["error"]:
            raise RpcError(answer["error"]["code"], answer["error"]["message"])
        return answer["result"]

    def submit(self, blocks: Iterable[bytes]) -> list[str | None]:
        """`submitblock`'s answer for each block: None if it was accepted."""
        return [self.rpc("submitblock", raw.hex()) for raw in blocks]

    def wait_until(self, condition: Callable[[], object], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if self.process.poll() is not None:
                errors = (self.folder.parent / "stderr.log").read_text().strip()
                raise BitcoindError(f"bitcoind ended with status {self.process.returncode}: {errors}")
            if time.monotonic() > deadline:
                raise BitcoindError(f"gave up on bitcoind after {timeout} s; see {self.folder}/debug.log")
            time.sleep(0.02)

    def wait_for_height(self, height: int, timeout: float = 120) -> None:
        self.wait_until(lambda: self.rpc("waitforblockheight", height, 1000)["height"] >= height, timeout)

    def is_ready(self) -> bool:
        try:
            self.rpc("getblockcount")
        except OSError:
            return False
        except RpcError as error:
            if error.code != WARMING_UP:
                raise
            return False
        return True


@contextmanager
def running_bitcoind(
    datadir: Path, *extra: str, network: str = "regtest", ports: list[int] | None = None
) -> Iterator[Bitcoind]:
    """A bitcoind that answers RPC and listens for peers, both on loopback. It is stopped on the way out."""
    port, rpc_port = ports or free_ports(2)
    listening = ["-listen=1", f"-bind={HOST}:{port}", f"-port={port}"]
    serving = ["-server=1", f"-rpcbind={HOST}", f"-rpcallowip={HOST}", f"-rpcport={rpc_port}"]
    command = command_line(datadir, *listening, *serving, *extra, network=network)
    with (datadir / "stderr.log").open("wb") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            node = Bitcoind(process, datadir / network, port, rpc_port)
            node.wait_until(node.is_ready, timeout=600)
            yield node
        finally:
            process.terminate()
