"""Running one command and measuring the whole of it: start-up, every child process and the final flush."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

T4NODE = Path(sys.executable).with_name("t4node")
SAMPLE_SECONDS = 0.1
MIB = 1 << 20


class Run(NamedTuple):
    wall: float
    cpu: float  # of all processes
    own_cpu: float  # of the first process alone
    # The largest sums over all processes. Resident memory also counts the files that LevelDB has mapped.
    private_mib: float
    resident_mib: float
    output: str

    def json(self) -> Any:
        return json.loads(self.output)


class CommandFailed(Exception):
    pass


def t4node(command: str, datadir: Path, *more: object) -> list[str]:
    """Default options, but for the network and JSON output."""
    return [
        str(word) for word in (T4NODE, command, "--network=regtest", "--datadir", datadir, "--json", *more)
    ]


def measure(command: Sequence[str | Path]) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=errors) as child:
            process, ended, sizes = psutil.Process(child.pid), threading.Event(), [(0, 0)]
            sampler = threading.Thread(target=_sample, args=(process, ended, sizes))
            sampler.start()
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # leaves its times to be read
            wall = time.perf_counter() - started
            times = process.cpu_times()
            ended.set()
            sampler.join()
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise CommandFailed(f"{command} exited with {child.returncode}:\n{errors.read()[-2000:]}")
        own, children = times.user + times.system, times.children_user + times.children_system
        private, resident = map(max, zip(*sizes, strict=True))
        return Run(wall, own + children, own, private / MIB, resident / MIB, output.read())


def _sample(process: psutil.Process, ended: threading.Event, sizes: list[tuple[int, int]]) -> None:
    family, samples = [process], 0
    while not ended.wait(SAMPLE_SECONDS):
        with suppress(psutil.NoSuchProcess):
            samples += 1
            if samples.bit_count() == 1:  # finding children is costly, and they start early
                family = [process, *process.children()]
            memory = [each.memory_info() for each in family]
            sizes.append((sum(m.rss - m.shared for m in memory), sum(m.rss for m in memory)))


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))
