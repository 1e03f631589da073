"""The nodes of the soak: ours and Core's, each of which keeps its ports and folder across restarts."""

import random
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks.measure import MIB, T4NODE
from p2p import messages
from p2p.messages import Message, Version
from p2p.transport import V1Transport
from script.hashes import to_hex
from tests.support.bitcoind import HOST, Bitcoind, command_line, free_ports
from validator.consensus.networks import REGTEST

WAIT_SECONDS = 120
# What Core logs when it drops a peer or cannot read its message.
_COMPLAINT = re.compile(r"Misbehaving|[Dd]isconnecting|Header error|transport error|Exception '")
# The peer went away, Core is stopping, or a v2 key reached a node without v2, as it would from Core.
_BLAMELESS = re.compile(
    r"socket (closed|recv error|send error)|Stopping node|Wrong MessageStart|message bytes failed"
)


class SoakNode:
    """Both programs take bitcoind's arguments and answer its calls."""

    def __init__(self, datadir: Path, *extra: str, core: bool) -> None:
        self.name, self.is_core, self.datadir = datadir.name, core, datadir
        self.port, self._rpc_port = free_ports(2)
        self.address = f"{HOST}:{self.port}"
        self.v2 = "-v2transport=0" not in extra
        places = (
            f"-bind={self.address}",
            f"-rpcbind={HOST}",
            f"-rpcallowip={HOST}",
            f"-rpcport={self._rpc_port}",
        )
        if core:
            self._command = command_line(datadir, "-listen=1", "-debug=net", *places, *extra)
        else:
            datadir.mkdir()
            alone = [] if any(option.startswith("-connect=") for option in extra) else ["-connect=0"]
            program = str(T4NODE.with_name("t4noded"))
            self._command = [
                program,
                "-regtest",
                f"-datadir={datadir}",
                "-printtoconsole=0",
                *alone,
                *places,
                *extra,
            ]
        self.start()

    def start(self) -> None:
        with (self.datadir / "stderr.log").open("ab") as errors:
            process = subprocess.Popen(self._command, stderr=errors)
        self._running = Bitcoind(process, self.datadir / REGTEST.name, self.port, self._rpc_port)
        self.wait_until(self._answers, "an answer to RPC")

    def _answers(self) -> bool:
        with suppress(ValueError):  # the cookie may still be that of a run that was killed
            return self._running.is_ready()
        return False

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self._running.process.send_signal(how)
        self._running.process.wait()

    def rpc(self, method: str, *params: Any) -> Any:
        return self._running.rpc(method, *params)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while self._running.process.poll() is None and time.monotonic() < deadline:
            if condition():
                return
            time.sleep(0.05)
        fate = "waited in vain" if self._running.process.poll() is None else "ended by itself while waiting"
        errors = (self.datadir / "stderr.log").read_text()
        raise click.ClickException(f"{self.name} {fate} for {what}:\n{self.log[-3000:]}{errors}")

    def wait_for_tip(self, tip: bytes) -> None:
        self.wait_until(lambda: self.rpc("getbestblockhash") == to_hex(tip), f"block {to_hex(tip)}")

    def wait_for_relaying_peers(self, count: int) -> None:
        self.wait_until(lambda: sum(peer["relaytxes"] for peer in self.rpc("getpeerinfo")) >= count, "peers")

    def wait_for_transactions(self, txids: set[str]) -> None:
        self.wait_until(lambda: txids <= set(self.rpc("getrawmempool")), f"{len(txids)} transactions")

    @property
    def log(self) -> str:
        with suppress(FileNotFoundError):
            return (self.datadir / REGTEST.name / "debug.log").read_text()
        return ""

    def complaints(self) -> list[str]:
        """Core's lines about peers that it dropped or did not understand. All its peers are ours."""
        lines = self.log.splitlines()
        return [
            f"{self.name}: {line}"
            for line in lines
            if _COMPLAINT.search(line) and not _BLAMELESS.search(line)
        ]

    def resident_mib(self) -> list[float]:
        """The main process, then each worker."""
        main = psutil.Process(self._running.process.pid)
        return [round(each.memory_info().rss / MIB, 1) for each in (main, *main.children())]

    def listen_for_tips(self, heard: dict[bytes, float]) -> None:
        """Be a peer of this node until it stops, and note when each tip was first announced."""
        transport = V1Transport(REGTEST.magic)
        facts = Version(messages.PROTOCOL_VERSION, 0, 0, random.getrandbits(64), "/soak/", 0)

        def listen(line: socket.socket) -> None:
            with line, suppress(OSError):
                line.sendall(transport.frame(messages.version(facts)))
                while data := line.recv(1 << 16):
                    transport.feed(data)
                    for command, payload in iter(transport.next_message, None):
                        if command == "version":
                            line.sendall(transport.frame(Message("verack")))
                        elif command == "ping":
                            line.sendall(transport.frame(Message("pong", payload)))
                        elif command == "inv":
                            for _, tip in messages.parse_inventory(payload):
                                heard.setdefault(tip, time.monotonic())

        threading.Thread(
            target=listen, args=(socket.create_connection((HOST, self.port)),), daemon=True
        ).start()
