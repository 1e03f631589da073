"""A long seeded run against the kernel: `make differential`."""

import time

import click

from tests.differential.harness import Run, case_from, keep_finding, tapes

REPORT_EVERY = 250_000


@click.command()
@click.option("--comparisons", default=5_000_000, show_default=True)
@click.option("--seed", default=1, show_default=True, help="The test suite uses 0.")
def main(comparisons, seed):
    run, reported = Run(), 0
    for data in tapes(seed):
        try:
            run.add(case_from(data))
        except Exception:
            click.echo(f"finding: {keep_finding(data)}", err=True)
            raise
        done = run.comparisons.total()
        if done >= comparisons:
            break
        if done >= reported + REPORT_EVERY:
            reported += REPORT_EVERY
            click.echo(f"{done:,} after {time.process_time():.0f} s of CPU", err=True)
    run.settle()
    click.echo(run.summary())
    click.echo("  outcomes: " + ", ".join(f"{name} {count:,}" for name, count in run.outcomes.most_common()))
    click.echo(f"  {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
