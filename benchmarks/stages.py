"""Where a worker's time goes, for each input of a benchmark chain: python -m benchmarks.stages [NAME...]"""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import click

from benchmarks.report import heading, row
from benchmarks.shapes import block_file, blocks_of
from script.batch import BatchVerifier
from script.block import Block
from script.curve import Verifier
from validator.chain.examiner import MAX_DEFERRED_CHECKS
from validator.consensus.blocks import Position
from validator.consensus.examination import ExaminedBlock
from validator.consensus.networks import REGTEST

STAGES = ("Parsing", "Rules without coins", "Other rules and scripts", "ECDSA", "The batch", "All")

Stored = tuple[bytes, Position, list[bytes | None]]  # a block, with the coins that it takes from earlier ones


class _WithoutEcdsa(BatchVerifier):
    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        return True


def _stored(path: Path, inputs: int) -> Iterator[Stored]:
    coins: dict[bytes, bytes] = {}
    for height, raw in islice(enumerate(blocks_of(path)), 1, None):
        examined = ExaminedBlock(Block.parse(raw), Position(height, 0), REGTEST)
        yield raw, examined.position, [coins.pop(point) for point in examined.effects.spends]
        coins |= examined.effects.created
        if (inputs := inputs - len(examined.own_coins)) <= 0:
            return


def _one_pass(blocks: list[Stored], clock: Callable[[], float] = time.process_time) -> list[float]:
    """Seconds for each stage. ECDSA's are the difference between a run with it and one without."""
    seconds, real, other = [0.0] * 5, BatchVerifier(), _WithoutEcdsa()
    for number, (raw, position, coins) in enumerate(blocks, 1):
        times = [clock()]
        block = Block.parse(raw)
        times.append(clock())
        examined = ExaminedBlock(block, position, REGTEST)
        verifier: Verifier
        for verifier in (other, real):
            times.append(clock())
            examined.check_spending(coins, {}, verifier)
        times.append(clock())
        if real.pending >= MAX_DEFERRED_CHECKS or number == len(blocks):
            other = _WithoutEcdsa()
            if not real.settle():
                raise click.ClickException("a batch failed")
        times.append(clock())
        seconds = [total + end - start for total, start, end in zip(seconds, times, times[1:], strict=False)]
    seconds[3] -= seconds[2]
    return seconds


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--chains", type=Path, default="build/chains", help="Where chains are built and kept.")
@click.option("--inputs", default=100_000, show_default=True, help="How far into each chain to go.")
@click.option("--runs", default=3, show_default=True, help="The least time of each stage is shown.")
def main(names: Sequence[str], chains: Path, inputs: int, runs: int) -> None:
    gc.disable()  # as in a worker
    click.echo(heading("CPU µs an input", *STAGES))
    for name in names or ("mix-reused", "mix-fresh", "5k"):
        blocks = list(_stored(block_file(chains, name), inputs))
        count = sum(len(tx.outpoints) for raw, *_ in blocks for tx in Block.parse(raw).transactions[1:])
        best = [min(stage) for stage in zip(*(_one_pass(blocks) for _ in range(runs)), strict=True)]
        click.echo(row(name, *(f"{1e6 * seconds / count:.2f}" for seconds in (*best, sum(best)))))


if __name__ == "__main__":
    main()
