"""`make bench`: whole-process times beside Bitcoin Core, as a Markdown report and a chart.

The sides of a pair run one after the other, taking turns to go first. A ratio is the median over pairs.
"""

import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from benchmarks.chart import ratio_chart
from benchmarks.measure import T4NODE, Run, measure, t4node
from benchmarks.report import heading, row
from benchmarks.shapes import block_file
from tests.support.bitcoind import NO_BITCOIND, command_line, find_bitcoind, running_bitcoind
from validator.chain.defaults import MOST_CACHE

CHAINS = {
    "mix-reused": "100k mix, reused keys",
    "mix-fresh": "100k mix, fresh keys",
    "5k": "5k shape",
    "like-20888": "One 6,760-input legacy transaction",
    "like-51540": "Ten P2WPKH sweeps, 14,200 inputs",
    "like-73944": "16,100 key-path inputs",
    "like-85634": "6,414 small transactions",
    "like-71267": "A 251 kB tapscript",
    "like-126975": "A 769 kB tapscript",
    "empty": "150,000 empty blocks",
}
BUSY_CHAINS = ("mix-reused", "mix-fresh", "5k")
CORE_CACHE = f"-dbcache={MOST_CACHE}"

Side = Callable[[Path], Run]  # given an empty folder


def core_import(blocks: Path, datadir: Path, *more: str) -> Run:
    """Its output is the last block that it connected."""
    options = f"-loadblock={blocks}", "-stopafterblockimport", CORE_CACHE, "-listen=0", "-server=0"
    run = measure(command_line(datadir, *options, *more))
    log = (datadir / "regtest/debug.log").read_text()
    return run._replace(output=re.findall(r"UpdateTip: new best=(\w+)", log)[-1])


def in_turns(runs: int, *sides: Side) -> list[list[Run]]:
    results: list[list[Run]] = [[] for _ in sides]
    for turn in range(runs):
        for side, result in list(zip(sides, results, strict=True))[:: -1 if turn % 2 else 1]:
            with tempfile.TemporaryDirectory() as folder:
                result.append(side(Path(folder)))
    return results


def wall(runs: Sequence[Run]) -> str:
    return f"{statistics.median(run.wall for run in runs):.2f} s"


def ratios(ours: Sequence[Run], theirs: Sequence[Run]) -> list[float]:
    return [a.wall / b.wall for a, b in zip(ours, theirs, strict=True)]


def ratio(ours: Sequence[Run], theirs: Sequence[Run]) -> str:
    each = ratios(ours, theirs)
    return f"**{statistics.median(each):.2f}x** ({min(each):.2f} to {max(each):.2f})"


def beside_core(blocks: Path, runs: int, btclib: Path | None) -> tuple[list[str], float]:
    ours, cores = in_turns(
        runs,
        lambda folder: measure(t4node("import", folder, blocks)),
        lambda folder: core_import(blocks, folder),
    )
    if len({run.json()["bestblock"] for run in ours} | {run.output for run in cores}) != 1:
        raise click.ClickException(f"Core and t4node end on different blocks of {blocks}")
    serial = statistics.median(run.own_cpu / run.cpu for run in ours)
    memory = max(run.resident_mib for run in ours)
    cells = [wall(ours), wall(cores), ratio(ours, cores), f"{serial:.0%}", f"{memory:.0f} MiB"]
    if btclib:
        script = Path(__file__).with_name("btclib_import.py")
        ((once,),) = in_turns(1, lambda folder: measure([btclib, "-P", script, blocks, folder]))
        cells.append(f"{statistics.median(ratios([once] * runs, cores)):.0f}x")
    return cells, statistics.median(ratios(ours, cores))


@contextmanager
def stored_and_served(blocks: Path) -> Iterator[tuple[Path, Run, str]]:
    """Our datadir with the chain, the import that made it, and the address of a bitcoind that serves it."""
    with tempfile.TemporaryDirectory() as name:
        stored, served = Path(name, "ours"), Path(name, "core")
        imported = measure(t4node("import", stored, blocks))
        core_import(blocks, served)
        with running_bitcoind(served) as peer:
            yield stored, imported, peer.address


def beside_import(blocks: Path, runs: int) -> list[str]:
    with stored_and_served(blocks) as (stored, imported, peer):
        syncs, imports, replays = in_turns(
            runs,
            lambda folder: measure(t4node("sync", folder, "--connect", peer)),
            lambda folder: measure(t4node("import", folder, blocks)),
            lambda _: measure(t4node("replay", stored)),
        )
    if {run.json()["bestblock"] for run in syncs} != {imported.json()["bestblock"]}:
        raise click.ClickException(f"sync and import end on different blocks of {blocks}")
    return [wall(imports), ratio(syncs, imports), ratio(replays, imports)]


def long_chain(blocks: Path, runs: int) -> Iterator[str]:
    with stored_and_served(blocks) as (stored, imported, peer):
        height = imported.json()["height"]
        fetch = [sys.executable, "-m", "benchmarks.headers", peer, str(height)]
        restart = t4node("sync", stored, "--connect", peer)
        sides: dict[str, Side] = {
            f"Start, fetch and check {height:,} headers, store them, exit": lambda to: measure([*fetch, to]),
            "Restart at that height: `sync` finds nothing new and exits": lambda _: measure(restart),
            "`status`": lambda _: measure(t4node("status", stored)),
            "`--help`": lambda _: measure([T4NODE, "--help"]),
        }
        for label, side in sides.items():
            yield row(label, wall(*in_turns(runs, side)))


def report(chains: Path, names: Sequence[str], runs: int, btclib: Path | None, chart: Path) -> Iterator[str]:
    columns = ["Chain", "`import`", "Core", "Ratio (range)", "Serial share", "Memory"]
    yield heading(*columns, *["btclib-node"] * bool(btclib))
    bars = {}
    for name in names:
        cells, bars[CHAINS[name]] = beside_core(block_file(chains, name), runs, btclib)
        yield row(CHAINS[name], *cells)
    chart.write_text(ratio_chart(bars))

    if busy := [name for name in names if name in BUSY_CHAINS]:
        yield heading("Chain", "`import`", "`sync` to `import`", "`replay` to `import`")
        for name in busy:
            yield row(CHAINS[name], *beside_import(block_file(chains, name), runs))
    if "empty" in names:
        yield heading("Whole process", "Time")
        yield from long_chain(block_file(chains, "empty"), runs)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CHAINS)))
@click.option("--chains", type=Path, default="build/chains", help="Where chains are built and kept.")
@click.option("--out", type=Path, default="build/bench", help="Where speed.md and speed.svg go.")
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
@click.option(
    "--btclib", type=Path, metavar="PYTHON", help="An interpreter with btclib-node, which runs once."
)
def main(names: Sequence[str], chains: Path, out: Path, runs: int, btclib: Path | None) -> None:
    """Time the chains with these NAMES, or all of them."""
    if find_bitcoind() is None:
        raise click.ClickException(NO_BITCOIND)
    out.mkdir(parents=True, exist_ok=True)
    with (out / "speed.md").open("w") as page:
        for line in report(chains.resolve(), names or list(CHAINS), runs, btclib, out / "speed.svg"):
            click.echo(line)
            click.echo(line, page)


if __name__ == "__main__":
    main()
