"""Starting a node, calling it and stopping it."""

import base64
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

HOST = "127.0.0.1"
START_SECONDS = 60
STOP_SECONDS = 15

_LAUNCHER = Path(__file__).with_name("launcher.py")
_ATTEMPTS = 3  # another process may take a free port before the node does


class NodeError(Exception):
    """The node did not start, has stopped, or cannot do what was asked."""


class RpcError(NodeError):
    """The node refused a call, with Bitcoin Core's code and message."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class NodeProcess:
    """A `t4noded` on regtest that listens on loopback alone. Its settings are in `datadir`/bitcoin.conf."""

    host = HOST
    rpc_user = "t4node"

    def __init__(self, datadir: str | os.PathLike[str], *options: str) -> None:
        self.datadir, self.rpc_password = Path(datadir).absolute(), secrets.token_hex(16)
        self.datadir.mkdir(parents=True, exist_ok=True)
        self._errors = self.datadir / "stderr.log"
        for attempt in range(1, _ATTEMPTS + 1):
            self._launch(options)
            try:
                return self._wait_until_ready()
            except BaseException as error:
                self.stop()
                if attempt == _ATTEMPTS or "in use" not in str(error):
                    raise

    def _launch(self, options: tuple[str, ...]) -> None:
        with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
            self.rpc_port: int = first.getsockname()[1]
            self.p2p_port: int = second.getsockname()[1]
        settings = [
            f"rpcuser={self.rpc_user}",
            f"rpcpassword={self.rpc_password}",
            f"rpcport={self.rpc_port}",
        ]
        settings += [f"bind={HOST}", f"port={self.p2p_port}", "txindex=1", "par=1", "printtoconsole=0"]
        configuration = self.datadir / "bitcoin.conf"
        configuration.touch(0o600)
        configuration.write_text("\n".join(["regtest=1", "[regtest]", *settings, ""]))
        # Settings that the user keeps in the environment are for another node.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("T4NODE_")}
        command = [sys.executable, "-P", str(_LAUNCHER), f"-datadir={self.datadir}", *options]
        with self._errors.open("wb") as errors:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=errors,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(NodeError):
                self._call("getblockcount", {}, seconds=5)
                return
            time.sleep(0.01)
        raise NodeError(f"the node did not start: {self._errors.read_text().strip() or 'it took too long'}")

    @property
    def rpc_url(self) -> str:
        """With the user and the password in it, as most client libraries take it."""
        return f"http://{self.rpc_user}:{self.rpc_password}@{HOST}:{self.rpc_port}/"

    @property
    def p2p_address(self) -> str:
        return f"{HOST}:{self.p2p_port}"

    def rpc(self, method: str, /, *params: object, **named: object) -> Any:
        """Any call, with parameters by position or by name. Amounts come back as Decimal. Raises RpcError."""
        return self._call(method, {"args": params, **named})

    def _call(self, method: str, params: dict[str, object], seconds: float | None = None) -> Any:
        body = json.dumps({"method": method, "params": params}, default=_as_text)
        credentials = base64.b64encode(f"{self.rpc_user}:{self.rpc_password}".encode()).decode()
        try:
            with closing(http.client.HTTPConnection(HOST, self.rpc_port, seconds)) as connection:
                connection.request("POST", "/", body.encode(), {"Authorization": f"Basic {credentials}"})
                reply = json.load(connection.getresponse(), parse_float=Decimal)
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise NodeError(f"the node does not answer ({error}); its logs are in {self.datadir}") from None
        if reply["error"]:
            raise RpcError(reply["error"]["code"], reply["error"]["message"])
        return reply["result"]

    def stop(self) -> None:
        """Ends the node and its workers. The data directory stays."""
        assert self.process.stdin is not None
        if self.process.poll() is None:
            with suppress(NodeError):
                self._call("stop", {}, seconds=1)  # a signal takes longer to be noticed
        self.process.stdin.close()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _as_text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, Decimal):
        return f"{value:f}"
    raise TypeError(f"a {type(value).__name__} cannot be sent to the node")
