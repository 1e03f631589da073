"""The cases of `make worst` that aim at the chain's memory and its header tree, and not at scripts."""

import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

from benchmarks.measure import MIB, measure, t4node
from benchmarks.report import heading, row
from benchmarks.running import running_t4node
from script.hashes import to_hex
from tests.support import burdens
from tests.support.bitcoind import RpcError as CoreError
from tests.support.bitcoind import command_line, running_bitcoind
from tests.support.forge import BASE, GENESIS, MATURE, framed, mine, spend
from validator.node.rpc.errors import RpcError

HEADING = heading("Case", "t4node", "Core", "What is measured")
Rpc = Callable[..., Any]


def on_both(work: Callable[[Rpc, int], str]) -> list[str]:
    """`work` gets a fresh node's RPC and its process id."""
    with tempfile.TemporaryDirectory() as folder:
        with running_t4node(Path(folder, "ours")) as node, closing(node.client()) as client:
            ours = work(client.call, node.process.pid)
        with running_bitcoind(Path(folder, "core")) as core:
            return [ours, work(core.rpc, core.process.pid)]


def private_mib(pid: int) -> float:
    process = psutil.Process(pid)
    sizes = [each.memory_info() for each in (process, *process.children())]
    return sum(int(size.rss - size.shared) for size in sizes) / MIB


def undecodable_bodies() -> str:
    body = burdens.undecodable(mine(GENESIS), 3_990_000).hex()

    def work(rpc: Rpc, pid: int) -> str:
        sizes = []
        for _ in range(8):
            with suppress(RpcError, CoreError):
                rpc("submitblock", body)
            sizes.append(private_mib(pid))
        return f"{sizes[1]:.0f}, {sizes[-1]:.0f} MiB"

    return row("4 MB bodies that do not decode", *on_both(work), "memory after 2 and after 8")


def failed_scripts() -> str:
    funding = spend(MATURE[0], b"\x00")
    blocks = [mine(BASE, funding, spend(funding)).raw.hex() for _ in range(10_000)]

    def work(rpc: Rpc, pid: int) -> str:
        for block in BASE.line()[1:]:
            rpc("submitblock", block.raw.hex())
        sizes = []
        for start in range(0, len(blocks), 1000):
            assert all("script" in rpc("submitblock", raw) for raw in blocks[start : start + 1000])
            sizes.append(private_mib(pid))
        return f"{sizes[0]:.0f}, {sizes[-1]:.0f} MiB"

    return row("Blocks that fail a script", *on_both(work), "memory after 1,000 and after 10,000")


def fat_coins(workers: int) -> str:
    tip, points = burdens.fat_coins(24_000)
    last = mine(tip, burdens.sweep(points))
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "chain.blk")).write_bytes(framed(last.line()))
        ours = measure(t4node("import", Path(folder, "ours"), file, "--dbcache=100", f"--workers={workers}"))
        options = f"-loadblock={file}", "-stopafterblockimport", "-dbcache=100", "-listen=0", "-server=0"
        cores = measure(command_line(Path(folder, "core"), *options))
    assert ours.json()["bestblock"] == to_hex(last.hash)
    figures = [f"{run.private_mib:.0f} MiB, {run.wall:.1f} s" for run in (ours, cores)]
    return row(
        f"A block spends 24,000 coins of 10 kB, {workers} workers", *figures, "an import's peak and time"
    )


def deep_invalidation() -> str:
    blocks = burdens.bushy(GENESIS, 2000, siblings=10)

    def work(rpc: Rpc, pid: int) -> str:
        for number, block in enumerate(blocks):
            rpc("submitheader" if number % 11 else "submitblock", block.raw.hex())
        started = perf_counter()
        rpc("invalidateblock", to_hex(blocks[0].hash))
        return f"{perf_counter() - started:.2f} s"

    return row("`invalidateblock` 2,000 deep, ten stale siblings a height", *on_both(work), "the call")


CASES: dict[str, Callable[[], str]] = {
    "undecodable bodies": undecodable_bodies,
    "failed scripts": failed_scripts,
    "fat coins, 2 workers": partial(fat_coins, 2),
    "fat coins, 16 workers": partial(fat_coins, 16),
    "deep invalidation": deep_invalidation,
}
