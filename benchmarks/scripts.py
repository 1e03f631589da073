"""Shows that a tapscript's time follows its size, beside the kernel: python -m benchmarks.scripts"""

import timeit
from time import process_time

import click

from benchmarks.kernel import time_both
from script.hashes import sha256
from tests.support.costly import TAPSCRIPTS, tapscript_spend

SIZES = (250_000, 1_000_000, 3_990_000)
_FLOOR_SIZE = 250_000


def _floor(step: str) -> float:
    """Nanoseconds an opcode for a loop that checks nothing, and only takes this step for each instruction."""
    names = {"table": [lambda m, stack: None] * 256, "sha256": sha256, "item": bytes(32)}
    loop = f"for instruction in [b'a'] * {_FLOOR_SIZE}: {step}"
    return 1e9 * min(timeit.repeat(loop, timer=process_time, number=1, globals=names)) / _FLOOR_SIZE


@click.command()
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    sizes = sizes or SIZES
    click.echo("CPU nanoseconds a byte: ours (the kernel's)")
    click.echo(f"{'':<18}" + "".join(f"{size:>14,}" for size in sizes))
    for shape in TAPSCRIPTS:
        cells = []
        for size in sizes:
            if not (timing := time_both(tapscript_spend(shape, size))):
                raise click.ClickException(f"{shape} was rejected")
            cells.append(f"{1e9 * timing.ours / size:.0f} ({1e9 * timing.kernel / size:.0f})")
        click.echo(f"{shape:<18}" + "".join(f"{cell:>14}" for cell in cells))
    click.echo(f"Python's floor, one empty call an opcode: {_floor('table[instruction[0]](None, None)'):.0f}")
    click.echo(f"Python's floor, one SHA-256 an opcode: {_floor('sha256(item)'):.0f}")


if __name__ == "__main__":
    main()
