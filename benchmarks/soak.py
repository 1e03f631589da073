"""A soak on Linux: `python -m benchmarks.soak [--minutes 30]`.

Two bitcoinds on loopback are given a seeded regtest chain that forks at random, and are restarted at random.
Two of our nodes follow them. One runs throughout, and shows memory and delay. The other has a tiny cache, and
is stopped or killed at random. Both must end on Core's tip and UTXO hash.
"""

import json
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from benchmarks.measure import T4NODE
from p2p import messages
from p2p.messages import Message, Version
from p2p.transport import V1Transport
from script.hashes import to_hex
from tests.support.bitcoind import HOST, free_ports, running_bitcoind
from validator.chain.status import read_status
from validator.consensus.networks import REGTEST
from validator.evidence.artifact import checks_artifact, write_artifact
from validator.synthetic.chains import SyntheticChain, build_chain

EVENTS = {"block": 80, "fork": 14, "peer_restart": 2, "our_stop": 2, "our_kill": 2}  # by weight
FORK_DEPTHS = {1: 60, 2: 20, 3: 10, 6: 7, 30: 3}
FIRST_HEIGHT = 120
MEMORY_SAMPLES = 10
CATCH_UP_SECONDS = 120
COMPARED = ("height", "bestblock", "txouts", "hash_serialized_3")


def listen_for_tips(port: int, heard: dict[bytes, float]) -> None:
    """Be a peer of the node at `port` until it stops, and note when each tip was first announced."""
    transport = V1Transport(REGTEST.magic)
    version = messages.version(Version(messages.PROTOCOL_VERSION, 0, 0, random.getrandbits(64), "/soak/", 0))

    def listen(line: socket.socket) -> None:
        with line, suppress(OSError):
            line.sendall(transport.frame(version))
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

    threading.Thread(target=listen, args=(socket.create_connection((HOST, port)),), daemon=True).start()


class Core:
    """A bitcoind that keeps its ports across restarts."""

    def __init__(self, datadir: Path, announced: dict[bytes, float], *extra: str) -> None:
        self._datadir, self._announced, self._ports = datadir, announced, free_ports(2)
        self._extra = (*extra, "-maxtipage=2000000000")  # or it would announce none of these old blocks
        self._running = ExitStack()
        self.restart()

    def restart(self) -> None:
        self.close()
        self.node = self._running.enter_context(
            running_bitcoind(self._datadir, *self._extra, ports=self._ports)
        )
        listen_for_tips(self.node.port, self._announced)

    def close(self) -> None:
        self._running.close()


class Ours:
    def __init__(self, datadir: Path, *extra: str) -> None:
        self._datadir, self._extra = datadir, extra
        self._where = ("--network=regtest", f"--datadir={datadir}")
        self.start()

    def start(self) -> None:
        with self._datadir.with_suffix(".log").open("a") as log:
            line = [str(T4NODE), "run", *self._where, *self._extra]
            self._process = subprocess.Popen(line, stdout=log, stderr=log)

    def check_running(self) -> None:
        if self._process.poll() is not None:
            log = self._datadir.with_suffix(".log").read_text()[-2000:]
            raise click.ClickException(f"{self._datadir.name} ended by itself:\n{log}")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self._process.send_signal(how)
        self._process.wait()

    def wait_for_tip(self, tip: bytes) -> None:
        deadline, log = time.monotonic() + CATCH_UP_SECONDS, self._datadir.with_suffix(".log")
        while f"at the tip: block {to_hex(tip)}" not in log.read_text():
            self.check_running()
            if time.monotonic() > deadline:
                raise click.ClickException(f"behind: {read_status(self._datadir, REGTEST.name)}")
            time.sleep(0.1)

    def resident_mib(self) -> list[float]:
        """The main process, then each worker."""
        main = self._process.pid
        family = [main, *Path(f"/proc/{main}/task/{main}/children").read_text().split()]
        rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family]
        return [round(int(text.partition("Rss:")[2].split()[0]) / 1024, 1) for text in rollups]

    def utxo_stats(self) -> dict[str, Any]:
        return dict(json.loads(subprocess.check_output([str(T4NODE), "utxo-stats", "--json", *self._where])))


def _pick(rng: random.Random, weights: dict[Any, int]) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]


def _extend(chain: SyntheticChain, depth: int, cores: list[Core]) -> SyntheticChain:
    """Replace the last `depth` blocks with one more than that."""
    chain = (chain.fork(chain.tip.height - depth) if depth else chain).grow(depth + 1)
    for core in cores:
        core.node.submit(block.raw for block in chain.mined[-depth - 1 :])
    return chain


def soak(folder: Path, seconds: float, pause: float, seed: int) -> dict[str, Any]:
    rng, chain = random.Random(seed), build_chain(FIRST_HEIGHT, seed)
    announced: dict[bytes, float] = {}
    validated: dict[bytes, float] = {}  # a node announces only what it has validated
    events: Counter[str] = Counter()
    memory: list[list[float]] = []
    with ExitStack() as stack:
        cores = []
        for name, v2 in (("core-v1", 0), ("core-v2", 1)):
            cores.append(Core(folder / name, announced, f"-v2transport={v2}"))
            stack.callback(cores[-1].close)
            cores[-1].node.submit(chain.blocks[1:])
        peers, (port,) = [f"--connect={core.node.address}" for core in cores], free_ports(1)
        steady = Ours(folder / "steady", *peers, "--workers=2", f"--listen={HOST}:{port}")
        stack.callback(steady.stop)
        restless = Ours(folder / "restless", *peers, "--workers=1", "--dbcache=1")
        stack.callback(restless.stop)
        steady.wait_for_tip(chain.tip.hash)
        listen_for_tips(port, validated)

        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds:
            steady.check_running()
            restless.check_running()
            if elapsed >= len(memory) * seconds / MEMORY_SAMPLES:
                memory.append(steady.resident_mib())
                click.echo(f"{elapsed:5.0f} s: height {chain.tip.height}, {memory[-1]} MiB", err=True)
            events[event := _pick(rng, EVENTS)] += 1
            depth = _pick(rng, FORK_DEPTHS) if event == "fork" else 0
            chain = _extend(chain, depth, rng.sample(cores, len(cores)))
            if event == "peer_restart":
                rng.choice(cores).restart()
            elif event in ("our_stop", "our_kill"):
                restless.stop(signal.SIGKILL if event == "our_kill" else signal.SIGTERM)
                restless.start()
            time.sleep(pause)

        chain = _extend(chain, 0, cores)
        for node in (steady, restless):
            node.wait_for_tip(chain.tip.hash)
        memory.append(steady.resident_mib())
        expected = cores[0].node.rpc("gettxoutsetinfo")

    ends = [expected, steady.utxo_stats(), restless.utxo_stats()]
    delays = sorted(1000 * (at - announced[tip]) for tip, at in validated.items() if tip in announced)
    if chain.tip.hash not in validated:
        raise click.ClickException("the node stopped announcing its tips to us")
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    return {
        "agrees_with_core": all(end[name] == expected[name] for end in ends for name in COMPARED),
        **{name: expected[name] for name in COMPARED},
        "events": events,
        "resident_mib": memory,
        "tips_timed": len(delays),
        "delay_ms": {"median": round(cuts[49], 1), "p99": round(cuts[98], 1), "max": round(delays[-1], 1)},
    }


@click.command(help=__doc__)
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--pause", default=1.0, show_default=True, help="Seconds between events.")
@click.option("--seed", default=0, show_default=True)
@click.option("--out", type=click.Path(exists=True, file_okay=False, path_type=Path), help="For an artifact.")
def main(minutes: float, pause: float, seed: int, out: Path | None) -> None:
    with tempfile.TemporaryDirectory(prefix="t4node-soak-") as folder:
        result = soak(Path(folder), minutes * 60, pause, seed)
    click.echo(json.dumps(result, indent=2))
    if out:
        restarts = result["events"]["our_stop"] + result["events"]["our_kill"]
        name = (
            f"{restarts} stops and kills in {minutes:g} minutes on synthetic regtest end at Core's UTXO hash"
        )
        row = {"name": name, "capability": "restart soak", "passed": restarts and result["agrees_with_core"]}
        command = f"python -m benchmarks.soak --minutes {minutes:g} --pause {pause:g} --seed {seed}"
        write_artifact(checks_artifact("soak", command, [row | result], "Days of running."), out, "soak")
    sys.exit(0 if result["agrees_with_core"] else 1)


if __name__ == "__main__":
    main()
