"""`python -m benchmarks.commands [CHAIN...]`: each command as a user runs it, beside Core's nearest one.

A figure is the least of several runs, in which the two sides take turns. CPU time is that of all processes.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from time import perf_counter

import click

from benchmarks.measure import T4NODE, t4node
from benchmarks.mining import Start, cores, ours
from benchmarks.report import heading, row
from benchmarks.running import running_t4node
from benchmarks.shapes import block_file
from benchmarks.speed import CHAINS, CORE_CACHE
from pytest_t4node import RegtestNode
from pytest_t4node.node import FUNDED_HEIGHT
from tests.support.bitcoind import NO_BITCOIND, command_line, find_bitcoind, running_bitcoind

ROOT = Path(__file__).parents[1]
SPENDS = ROOT / "fixtures/example-spends.jsonl"
DEFAULT_CHAINS = ("like-71267", "5k", "empty")  # little of anything, many inputs, many headers
ENOUGH_SECONDS = 2.0  # a slow command is not repeated beyond this

Job = Callable[[], object]
Case = tuple[str, Job, Job | None]  # its name, our side and Core's


def job(*words: object, status: int = 0) -> Job:
    def run() -> None:
        done = subprocess.run(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if done.returncode != status:
            raise click.ClickException(f"{words} exited with {done.returncode}: {done.stderr[-2000:]!r}")

    return run


def afresh(folder: Path, then: Job) -> Job:
    def run() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        then()

    return run


def seconds(work: Job) -> tuple[float, float]:
    """Of wall time, and of the CPU time of the processes that ended in it."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), perf_counter()
    work()
    wall, after = perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(name: str, sides: Sequence[Job], runs: int) -> str:
    turns = [[seconds(side) for side in sides]]
    while len(turns) < runs and sum(turn[0][0] for turn in turns) < ENOUGH_SECONDS:
        turns.append([seconds(side) for side in sides])
    best = [list(map(min, zip(*side, strict=True))) for side in zip(*turns, strict=True)]
    cells = [f"{1e3 * wall:,.0f} ({1e3 * cpu:,.0f})" for wall, cpu in best]
    return row(name, *cells, *([f"**{best[0][0] / best[1][0]:.2f}x**"] if best[1:] else ["", ""]))


def without_chain(scratch: Path) -> Iterator[Case]:
    def mine(start: Start, count: int) -> None:
        with start() as client:
            client.call("generatetodescriptor", count, "raw(51)")

    new, bitcoind = scratch / "new", find_bitcoind()
    for libraries in ("sys", "click", "click, trio"):
        yield (
            f"The floor: `python -c 'import {libraries}'`",
            job(sys.executable, "-c", f"import {libraries}"),
            None,
        )
    yield "`--version`", job(T4NODE, "--version"), job(bitcoind, "-version", f"-datadir={scratch}")
    yield "`--help`", job(T4NODE, "--help"), job(bitcoind, "-help", f"-datadir={scratch}")
    yield "`run`: start, mine 101 blocks, stop", lambda: mine(ours, 101), lambda: mine(cores, 101)
    yield (
        "The pytest fixture's `t4noded`: start, fund, stop",
        afresh(new, lambda: RegtestNode(new).stop()),
        lambda: mine(cores, FUNDED_HEIGHT),
    )
    many = scratch / "spends.jsonl"
    many.write_text(f"{SPENDS.read_text().splitlines()[0]}\n" * 10_000)
    yield "`verify-tx`, 3 spends", job(T4NODE, "verify-tx", "--no-chain", SPENDS, status=1), None
    yield "`verify-tx`, 10,000 spends", job(T4NODE, "verify-tx", "--no-chain", many), None
    yield "`trace`", job(T4NODE, "trace", "--no-chain", SPENDS), None
    yield "`trace --html`", job(T4NODE, "trace", "--no-chain", SPENDS, "--html"), None
    yield "`blocker ledger`", job(T4NODE, "blocker", "ledger", ROOT / "fixtures/blockers"), None
    artifacts = sorted((ROOT / "benchmarks/evidence").glob("t4node_synthetic_*.json"))
    yield "`evidence check`", job(T4NODE, "evidence", "check", *artifacts), None
    yield "`demo`", afresh(new, job(T4NODE, "demo", "--out", new)), None


def with_chain(scratch: Path, blocks: Path) -> Iterator[Case]:
    """The first case makes the data directories that the others use."""
    our_dir, core_dir = scratch / "ours", scratch / "core"

    def command(name: str, *more: object) -> Job:
        return job(*t4node(name, our_dir, *more))

    def core_import(source: str) -> Job:
        return job(
            *command_line(core_dir, source, "-stopafterblockimport", CORE_CACHE, "-listen=0", "-server=0")
        )

    def restart() -> None:
        with running_t4node(our_dir) as node, closing(node.client()) as client:
            client.call("getbestblockhash")

    def restart_core() -> None:
        with running_bitcoind(core_dir, CORE_CACHE) as core:
            core.rpc("getbestblockhash")

    loading = core_import(f"-loadblock={blocks}")
    yield "`import`", afresh(our_dir, command("import", blocks)), afresh(core_dir, loading)
    yield "`run`: start, answer RPC, stop", restart, restart_core
    yield "`rebuild`; `-reindex`", command("rebuild"), core_import("-reindex")
    with running_bitcoind(core_dir, CORE_CACHE) as core:
        program = Path(str(find_bitcoind())).with_name("bitcoin-cli")

        def cli(*words: object) -> Job:
            return job(program, "-regtest", f"-datadir={core_dir}", f"-rpcport={core.rpc_port}", *words)

        yield "`sync`, with nothing new", command("sync", "--connect", core.address), None
        yield "`status`, stopped", command("status"), None
        yield "`export`", command("export", scratch / "export.blk"), None
        yield "`figures`", command("figures"), None
        yield "`replay`; `verifychain 4 0`", command("replay"), cli("verifychain", 4, 0)
        yield "`utxo-stats`; `gettxoutsetinfo`", command("utxo-stats"), cli("gettxoutsetinfo")
        tip = core.rpc("getbestblockhash")
        with running_t4node(our_dir):
            yield "`status`; `getblockchaininfo`", command("status"), cli("getblockchaininfo")
            yield "`rpc getblockcount`", command("rpc", "getblockcount"), cli("getblockcount")
            yield "`rpc getblock TIP 2`", command("rpc", "getblock", tip, 2), cli("getblock", tip, 2)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CHAINS)))
@click.option("--chains", type=Path, default="build/chains", help="Where chains are built and kept.")
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
def main(names: Sequence[str], chains: Path, runs: int) -> None:
    """Time the commands that need no chain, and then the others on the chains with these NAMES."""
    if find_bitcoind() is None:
        raise click.ClickException(NO_BITCOIND)
    with tempfile.TemporaryDirectory() as scratch:
        tables = {"Without a chain": without_chain(Path(scratch))}
        for name in names or DEFAULT_CHAINS:
            tables[CHAINS[name]] = with_chain(Path(scratch), block_file(chains.resolve(), name))
        for title, cases in tables.items():
            click.echo(heading(title, "t4node, ms (CPU)", "Core, ms (CPU)", "Ratio"))
            for label, *sides in cases:
                click.echo(compare(label, list(filter(None, sides)), runs))


if __name__ == "__main__":
    main()
