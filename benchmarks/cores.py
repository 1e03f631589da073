"""Whether more cores keep helping: `python -m benchmarks.cores [SHAPE]`, on a quiet machine.

Two tables are measured. The third is a projection from ours and from Core's own `-debug=bench` totals.
Neither side's waits for the disk are counted, nor any loss from sharing caches and memory.
"""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.measure import Run, measure, t4node
from benchmarks.report import heading, row
from benchmarks.shapes import SHAPES, block_file
from benchmarks.speed import core_import
from tests.support.bitcoind import NO_BITCOIND, find_bitcoind

COUNTS = (2, 4, 8, 16)


class CoreStages(NamedTuple):
    """Core connects one block at a time, and its scripts overlap only the loop over that block's coins."""

    inputs: int
    alone: float  # CPU seconds in which it starts, and reads, checks and stores blocks
    loop: float  # seconds of that loop
    scripts: float

    def projected(self, cores: int) -> float:
        return self.alone + max(self.loop, (self.loop + self.scripts) / cores)


def core_stages(blocks: Path) -> CoreStages:
    """With one thread, the loop runs the scripts too; with two, it only queues them."""
    cpu, with_scripts, inputs = _core_bench(blocks, threads=1)
    _, loop, _ = _core_bench(blocks, threads=2)
    if not loop < with_scripts < cpu:  # Core's totals are wall times
        raise click.ClickException("Core's stages do not add up; the machine is busy, or the chain too short")
    return CoreStages(inputs, cpu - with_scripts, loop, with_scripts - loop)


def _core_bench(blocks: Path, threads: int) -> tuple[float, float, int]:
    """Its CPU seconds, the seconds of its loop, and the inputs."""
    with tempfile.TemporaryDirectory() as folder:
        run = core_import(blocks, Path(folder), "-debug=bench", f"-par={threads}")
        log = Path(folder, "regtest/debug.log").read_text()
    loop = float(re.findall(r"- Connect \d+ transactions: .* \[([\d.]+)s", log)[-1])
    return run.cpu, loop, sum(map(int, re.findall(r"- Verify (\d+) txins", log)))


def projected(run: Run, cores: int) -> float:
    """Our stages all overlap, so the limit is the main process or else the sum of the work."""
    return max(run.own_cpu, run.cpu / cores)


@click.command()
@click.argument("shape", type=click.Choice(list(SHAPES)), default="mix-reused")
@click.option("--chains", type=Path, default="build/chains", help="Where the chain is kept.")
def main(shape: str, chains: Path) -> None:
    if find_bitcoind() is None:
        raise click.ClickException(NO_BITCOIND)
    blocks = block_file(chains.resolve(), shape)
    core, runs = core_stages(blocks), {}

    def each(*seconds: float) -> list[str]:
        return [f"{part * 1e6 / core.inputs:.1f} µs" for part in seconds]

    click.echo(heading("Workers", "Main process's CPU an input", "Workers' CPU an input"))
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            runs[count] = run = measure(t4node("import", Path(folder), blocks, f"--workers={count}"))
        click.echo(row(str(count), *each(run.own_cpu, run.cpu - run.own_cpu)))
    click.echo(heading("Core, an input", "One thread alone", "Its loop over coins", "Scripts"))
    click.echo(row("Measured", *each(core.alone, core.loop, core.scripts)))
    click.echo(heading("Cores (a projection, not a measurement)", "t4node", "Core", "Ratio"))
    for count, run in runs.items():
        ours, theirs = projected(run, count), core.projected(count)
        click.echo(row(str(count), f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}x"))


if __name__ == "__main__":
    main()
