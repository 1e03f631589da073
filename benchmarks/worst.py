"""`make worst`: the inputs that are built to cost most, beside bitcoind.

Each costly spend ends a chain that both import as whole processes, so start-up counts. The cases that burden
the chain and not the scripts are in `worst_chain`.
"""

import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click

from benchmarks import worst_chain
from benchmarks.kernel import time_both
from benchmarks.measure import measure, t4node
from benchmarks.report import heading, row
from benchmarks.speed import core_import, in_turns, ratio, wall
from script.sighash import SignatureHasher
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.bitcoind import NO_BITCOIND, find_bitcoind
from tests.support.costly import COSTLY, TAPSCRIPTS, tapscript_spend
from validator.consensus.inputs import COINBASE_MATURITY
from validator.synthetic.mining import genesis, mine, write_blocks

FUNDED_A_BLOCK = 50  # outputs. A hundred of the largest would break the limits of size and of sigops.
TAPSCRIPT_SIZE = 3_990_000

Build = Callable[[list[bytes] | None], SignatureHasher]  # given the outpoints to spend, if they matter

SPENDS: dict[str, Build] = {
    **{name: recipe.spend for name, recipe in COSTLY.items()},
    **{f"tapscript: {shape}": partial(tapscript_spend, shape, TAPSCRIPT_SIZE) for shape in TAPSCRIPTS},
}


def chain_ending_in(build: Build) -> list[bytes]:
    """Blocks that make the spend's coins, and then one that holds the spend."""
    scripts, blocks, outpoints = build(None).scripts, [genesis()], []
    for _ in range(COINBASE_MATURITY):
        blocks.append(mine(blocks[-1]))
    for number, start in enumerate(range(0, len(scripts), FUNDED_A_BLOCK), 1):
        outputs = [TxOut(0, script) for script in scripts[start : start + FUNDED_A_BLOCK]]
        funding = Transaction.build([TxIn(outpoint(blocks[number].coinbase.txid, 0))], outputs)
        outpoints += [outpoint(funding.txid, index) for index in range(len(outputs))]
        blocks.append(mine(blocks[-1], [funding]))
    return [block.raw for block in (*blocks, mine(blocks[-1], [build(outpoints).tx]))]


def spend_row(name: str, runs: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        blocks = write_blocks(Path(folder, "chain.blk"), chain_ending_in(SPENDS[name]))
        ours, cores = in_turns(
            runs, lambda to: measure(t4node("import", to, blocks)), lambda to: core_import(blocks, to)
        )
    if ours[0].json()["bestblock"] != cores[0].output or not (alone := time_both(SPENDS[name](None))):
        raise click.ClickException(f"{name} is not valid on both sides")
    memory = [f"{statistics.median(run.private_mib for run in side):.0f} MiB" for side in (ours, cores)]
    return row(name, wall(ours), wall(cores), ratio(ours, cores), f"{alone.ratio:.1f}x", *memory)


def report(texts: Sequence[str], runs: int) -> Iterator[str]:
    def chosen(names: Iterable[str]) -> list[str]:
        return [name for name in names if not texts or any(text in name for text in texts)]

    if names := chosen(SPENDS):
        yield heading("Block", "`import`", "Core", "Ratio (range)", "Script CPU", "Memory", "Core's")
        yield from (spend_row(name, runs) for name in names)
    if names := chosen(worst_chain.CASES):
        yield worst_chain.HEADING
        yield from (worst_chain.CASES[name]() for name in names)


@click.command()
@click.argument("texts", nargs=-1)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True)
def main(texts: Sequence[str], runs: int) -> None:
    """Time the cases whose names hold one of these TEXTS, or all of them."""
    if find_bitcoind() is None:
        raise click.ClickException(NO_BITCOIND)
    for line in report(texts, runs):
        click.echo(line)


if __name__ == "__main__":
    main()
