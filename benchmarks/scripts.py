"""Shows that a tapscript's time follows its size, beside the kernel: python -m benchmarks.scripts"""

import click

from benchmarks.kernel import time_both
from tests.support.costly import TAPSCRIPTS, tapscript_spend

SIZES = (250_000, 1_000_000, 3_990_000)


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


if __name__ == "__main__":
    main()
