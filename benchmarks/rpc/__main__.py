"""Starts both nodes, times every row, and prints one list."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.rpc import chain, floors, offline, peers, pool
from benchmarks.rpc.timing import Bench, Side
from benchmarks.running import running_t4node
from benchmarks.shapes import block_file, blocks_of
from p2p.address import Address
from tests.support.bitcoind import HOST, free_ports, running_bitcoind
from validator.node.rpc.table import SECTIONS
from validator.node.web.rest import ROUTES

OPTIONS = ("-rest", "-txindex", "-txospenderindex", "-blockfilterindex", "-connect=0")


def time_all(bench: Bench, raws: list[bytes]) -> None:
    by_size = chain.submit(bench, raws)
    funding = pool.fund(bench)
    offline.addresses(bench)
    offline.transactions(bench)
    chain.whole_chain(bench)
    chain.blocks(bench, by_size)
    pool.pool(bench, funding)
    peers.peers(bench)
    peers.lists(bench)
    pool.mining(bench)
    bench.call("setmocktime", 0)
    bench.once_each("mockscheduler", [(1,)] * 5)
    bench.once_each("stop", [()])


def untimed(bench: Bench) -> list[str]:
    """The calls and REST routes that have no row."""
    calls = {call.name for section in SECTIONS.values() for call in section}
    routes = {next((r for r in ROUTES if path.startswith(f"/rest/{r}")), None) for path in bench.paths}
    return sorted(calls - bench.methods) + sorted(ROUTES.keys() - routes)


@click.command()
@click.argument("folder", type=Path, default="build/chains")
@click.option("--only", default="", help="Time just the rows whose names match this pattern.")
def main(folder: Path, only: str) -> None:
    """The synthetic chain is built in FOLDER, and kept."""
    raws, (port,) = list(blocks_of(block_file(folder, "calls"))), free_ports(1)
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        options = [f"--listen={HOST}:{port}", *(f"-{option}" for option in OPTIONS)]
        node = stack.enter_context(running_t4node(Path(scratch, "ours"), *options))
        core = stack.enter_context(running_bitcoind(Path(scratch, "core"), "-rpcdoccheck=0", *OPTIONS))
        ours = stack.enter_context(closing(Side(node.address, node.folder, port)))
        cores = stack.enter_context(closing(Side(Address(HOST, core.rpc_port), core.folder, core.port)))
        bench = Bench(ours, cores, only)
        stack.callback(bench.show)
        time_all(bench, raws)
    floors.show({size: raws[chain.PLACES[size]] for size in ("mixed", "large")})
    if missing := untimed(bench):
        raise click.ClickException(f"no row times {', '.join(missing)}")


if __name__ == "__main__":
    main()
