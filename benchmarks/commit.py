"""How long a commit of a full cache pauses the node: `python -m benchmarks.commit`."""

import os
import tempfile
from itertools import pairwise
from time import perf_counter, sleep

import click

from benchmarks.report import heading, row
from validator.chain.chain import Chain
from validator.chain.committer import FULL_SHARE
from validator.chain.defaults import MOST_CACHE
from validator.chain.events import Event
from validator.consensus.networks import REGTEST


@click.command()
@click.option("--dbcache", type=click.IntRange(1), default=MOST_CACHE, show_default=True, help="In MiB.")
def main(dbcache: int) -> None:
    """The coins are random bytes of the usual size. A loop polls the chain as the node's does."""
    with tempfile.TemporaryDirectory() as folder, Chain(folder, REGTEST, dbcache=dbcache) as chain:
        coins, events = chain.store.coins, list[Event]()
        while coins.cache_bytes <= FULL_SHARE * coins.cache_limit:
            coins.add({os.urandom(36): os.urandom(47) for _ in range(10_000)})
        chain.subscribe(events.append)
        times = [perf_counter()]
        while not events:
            chain.poll()
            sleep(0.001)
            times.append(perf_counter())
        pause = max(after - before for before, after in pairwise(times))
        click.echo(heading("Coins", "The commit", "Longest pause"))
        click.echo(row(f"{coins.count:,}", f"{times[-1] - times[0]:.1f} s", f"{pause:.2f} s"))


if __name__ == "__main__":
    main()
