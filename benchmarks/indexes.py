"""`python -m benchmarks.indexes`: building the indexes, and the calls that read them, beside Bitcoin Core."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks.measure import Run, measure, t4node
from benchmarks.report import heading, row
from benchmarks.running import running_t4node
from benchmarks.shapes import block_file
from benchmarks.speed import BUSY_CHAINS, CHAINS, CORE_CACHE, in_turns, ratio, wall
from p2p.address import Address
from tests.support.bitcoind import HOST, NO_BITCOIND, Bitcoind, find_bitcoind, running_bitcoind
from validator.node.rpc.client import RpcClient

BUILT = ("txindex", "blockfilterindex")
ALL = (*BUILT, "txospenderindex")
CALL_SECONDS = 0.3


def wait_for_indexes(core: Bitcoind, height: int) -> None:
    core.wait_for_height(height, timeout=3600)
    reached = {"synced": True, "best_block_height": height}
    core.wait_until(lambda: all(index == reached for index in core.rpc("getindexinfo").values()), 3600)


def core_import(blocks: Path, height: int, names: Sequence[str], folder: Path) -> Run:
    """From its start, through the import and until its indexes have caught up, to its exit."""
    started = time.perf_counter()
    with running_bitcoind(
        folder, f"-loadblock={blocks}", CORE_CACHE, *(f"-{name}" for name in names)
    ) as core:
        wait_for_indexes(core, height)
    return Run(time.perf_counter() - started, 0, 0, 0, 0, "")


def our_import(blocks: Path, names: Sequence[str], folder: Path) -> Run:
    return measure(t4node("import", folder, blocks, *(f"--{name}" for name in names)))


def requests(call: Callable[..., Any]) -> dict[str, tuple[Any, ...]]:
    tip = call("getbestblockhash")
    spender = call("getblock", tip, 2)["tx"][-1]
    outputs = [{"txid": spent["txid"], "vout": spent["vout"]} for spent in spender["vin"]]
    scripts = [f"raw(0014{number:040x})" for number in range(1000)]
    paid = f"raw({spender['vout'][0]['scriptPubKey']['hex']})"
    return {
        "`getindexinfo`": ("getindexinfo",),
        "`getrawtransaction`": ("getrawtransaction", spender["txid"]),
        "`gettxspendingprevout`": ("gettxspendingprevout", outputs[:1]),
        "`getblockfilter`": ("getblockfilter", tip),
        "`scanblocks`, one script": ("scanblocks", "start", [paid]),
        "`scanblocks`, 1,000 scripts": ("scanblocks", "start", scripts),
    }


def seconds_for(client: RpcClient, request: tuple[Any, ...]) -> float:
    times: list[float] = []
    while sum(times) < CALL_SECONDS or len(times) < 3:
        started = time.perf_counter()
        client.call(*request)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def calls(blocks: Path, ours: Path, cores: Path, height: int) -> Iterator[str]:
    options = [f"-{name}" for name in ALL]
    with (
        running_bitcoind(cores, f"-loadblock={blocks}", *options) as core,
        running_t4node(ours, "--connect=127.0.0.1:0", *(f"-{option}" for option in options)) as node,
        closing(node.client()) as our_client,
        closing(RpcClient(Address(HOST, core.rpc_port), core.folder)) as core_client,
    ):
        wait_for_indexes(core, height)
        for label, request in requests(core_client.call).items():
            if our_client.call(*request) != core_client.call(*request):
                raise click.ClickException(f"Core and t4node differ on {label}")
            us, them = (seconds_for(client, request) for client in (our_client, core_client))
            yield row(label, f"{1000 * us:.2f} ms", f"{1000 * them:.2f} ms", f"**{us / them:.1f}x**")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(BUSY_CHAINS))
@click.option("--chains", type=Path, default="build/chains", help="Where chains are built and kept.")
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True)
def main(names: Sequence[str], chains: Path, runs: int) -> None:
    """Time the chains with these NAMES, or all of them."""
    if find_bitcoind() is None:
        raise click.ClickException(NO_BITCOIND)
    for name in names or BUSY_CHAINS:
        blocks = block_file(chains.resolve(), name)
        with tempfile.TemporaryDirectory() as folder:
            height = our_import(blocks, ALL, stored := Path(folder, "ours")).json()["height"]
            sides = partial(our_import, blocks, BUILT), partial(core_import, blocks, height, BUILT)
            ours, cores = in_turns(runs, *sides)
            click.echo(heading(CHAINS[name], "t4node", "Core", "Ratio"))
            click.echo(
                row("Import with the txid and filter indexes", wall(ours), wall(cores), ratio(ours, cores))
            )
            for line in calls(blocks, stored, Path(folder, "core"), height):
                click.echo(line)


if __name__ == "__main__":
    main()
