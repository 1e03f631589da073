"""`make full-size`: the three lanes on a stand-in as large as testnet4's first 100,000 blocks, beside Core.

One bitcoind validates the chain and serves it on loopback. We sync from it, and then a second bitcoind does.
"""

import json
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.measure import MIB, Run, disk_bytes, measure, t4node
from benchmarks.report import heading, row
from benchmarks.running import running_t4node
from benchmarks.shapes import SHAPES, block_file, blocks_of
from benchmarks.speed import CORE_CACHE, core_import
from tests.support.bitcoind import NO_BITCOIND, command_line, find_bitcoind, running_bitcoind
from validator.synthetic.mining import write_blocks

LABELS = ("5k", "50k", "100k")
SERIAL_STAGES = ("utxo_load", "utxo_apply", "commit")
REPLAYED, REORGANISED = 1000, 100


def lane_heights(shape: str) -> list[int]:
    """Each era but the first, in which coinbases mature, ends a lane."""
    return [int(height) for height in np.cumsum([era.blocks for era in SHAPES[shape].eras])[1:]]


def prepare(chains: Path, shape: str) -> tuple[Path, Path]:
    """The datadir of the serving bitcoind, and lanes that expect its UTXO set at each height."""
    source, lanes_file = chains / f"{shape}-source", chains / f"{shape}-lanes.json"
    if not lanes_file.exists():
        shutil.rmtree(source, ignore_errors=True)
        lanes, part, done = [], chains / f"{shape}-part.blk", -1
        blocks = blocks_of(block_file(chains, shape))
        for label, height in zip(LABELS, lane_heights(shape), strict=True):
            core_import(write_blocks(part, islice(blocks, height - done)), source)
            with running_bitcoind(source) as core:
                info = core.rpc("gettxoutsetinfo")
            known = {name: info[name] for name in ("height", "txouts", "hash_serialized_3")}
            name = f"synthetic_{label}" if shape == "full" else f"synthetic_{shape}_{label}"
            lanes.append({"gate": name, "hash": info["bestblock"], **known})
            done = height
        part.unlink()
        lanes_file.write_text(json.dumps({"network": "regtest", "lanes": lanes}))
    return source, lanes_file


def seconds(action: Callable[[], object]) -> str:
    started = time.perf_counter()
    action()
    return f"{time.perf_counter() - started:.1f} s"


def expect(found: str, wanted: str) -> None:
    if found != wanted:
        raise click.ClickException(f"found {found} where Core has {wanted}")


def microseconds_by_tenth(artifact: dict[str, Any], busy_from: int) -> list[float]:
    """An input's wall time in each tenth of the inputs above `busy_from`."""
    course = [point for point in artifact["timing_summary"]["course"] if point["height"] >= busy_from]
    inputs, times = [point["inputs"] for point in course], [point["ms"] for point in course]
    cuts = np.linspace(inputs[0], inputs[-1], 11)
    return list(np.diff(np.interp(cuts, inputs, times)) * 1000 / np.diff(cuts))


def sync_pair(
    source: Path, lanes_file: Path, ours: Path, cores: Path, out: Path, core_first: bool
) -> tuple[Run, Run, dict[str, Any]]:
    """Our run and Core's, each into a new datadir, and our artifact."""
    last = json.loads(lanes_file.read_text())["lanes"][-1]
    for datadir in (ours, cores):
        shutil.rmtree(datadir, ignore_errors=True)
    with running_bitcoind(source) as peer:
        options = "--lanes", lanes_file, "--on-the-way", "--connect", peer.address, "--out", out
        stop = f"-stopatheight={last['height']}"
        commands = [
            t4node("lane", ours, last["gate"], *options),
            command_line(cores, f"-connect={peer.address}", stop, CORE_CACHE, "-listen=0", "-server=0"),
        ]
        order = -1 if core_first else 1
        lane, core = [measure(command) for command in commands[::order]][::order]
    newest = max(out.glob(f"*{last['gate']}*.json"), key=lambda path: path.stat().st_mtime)
    return lane, core, json.loads(newest.read_text())


def syncs(source: Path, lanes_file: Path, ours: Path, cores: Path, out: Path, runs: int) -> Iterator[str]:
    """The sides take turns to go first. Only the last pair's datadirs are kept."""
    ratios = []
    for turn in range(runs):
        lane, core, artifact = sync_pair(source, lanes_file, ours, cores, out, core_first=turn % 2 == 1)
        ratios.append((lane.wall - artifact["timing_summary"]["utxo_hashing_ms"] / 1000) / core.wall)
        yield from compared(lane, core, artifact, json.loads(lanes_file.read_text())["lanes"], ours, cores)
    yield heading("Pairs", "Median ratio of wall time, without hashing", "Range")
    yield row(str(runs), f"{statistics.median(ratios):.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}")


def compared(
    lane: Run, core: Run, artifact: dict[str, Any], lanes: list[dict[str, Any]], ours: Path, cores: Path
) -> Iterator[str]:
    *_, middle, last = lanes
    timing = artifact["timing_summary"]
    hashing = timing["utxo_hashing_ms"] / 1000
    pairs = [
        ("Wall time, without hashing the UTXO set", lane.wall - hashing, core.wall, "s"),
        ("Wall time, with our three hashes of it", lane.wall, core.wall, "s"),
        ("CPU time", lane.cpu, core.cpu, "s"),
        ("Peak memory, private", lane.private_mib, core.private_mib, "MiB"),
        ("Peak memory, with mapped files", lane.resident_mib, core.resident_mib, "MiB"),
        ("Disk", disk_bytes(ours) / MIB, disk_bytes(cores) / MIB, "MiB"),
    ]
    yield heading(f"Sync to height {last['height']:,}", "t4node", "Core", "Ratio")
    for label, a, b, unit in pairs:
        yield row(label, f"{a:,.0f} {unit}", f"{b:,.0f} {unit}", f"{a / b:.2f}x")
    yield row("Serial share of CPU time, with hashing", f"{lane.own_cpu / lane.cpu:.0%}", "", "")
    inputs = timing["course"][-1]["inputs"]
    stages = [timing["stage_totals_ms"][name] * 1000 / inputs for name in SERIAL_STAGES]
    parts = " + ".join(f"{stage:.2f}" for stage in stages)
    yield row("The serial step an input: load, add, commit", f"{sum(stages):.2f} µs ({parts})", "", "")
    whole = (lane.own_cpu - hashing) * 1e6 / inputs
    yield row("CPU an input in all the main process's threads, without hashing", f"{whole:.1f} µs", "", "")
    yield row("Longest pause for a commit", f"{timing['longest_commit_pause_ms'] / 1000:.2f} s", "", "")
    gap = artifact["telemetry_summary"]["heartbeat_max_gap_ms"] / 1000
    yield row("Longest gap between heartbeats", f"{gap:.1f} s", "", "")
    first, *_, final = microseconds_by_tenth(artifact, middle["height"])
    yield row("An input in the first and last busy tenth", f"{first:.1f} and {final:.1f} µs", "", "")


def afterwards(ours: Path, cores: Path, last: dict[str, Any]) -> Iterator[str]:
    height = last["height"]

    def reorganise(call: Callable[..., Any]) -> None:
        first = call("getblockhash", height - REORGANISED + 1)
        call("invalidateblock", first)
        call("reconsiderblock", first)
        expect(call("getbestblockhash"), last["hash"])

    def restart(wanted: str = last["hash"]) -> None:
        with running_t4node(ours) as node, closing(node.client()) as client:
            client.call("reconsiderblock", wanted)
            expect(client.call("getbestblockhash"), last["hash"])

    def restart_core() -> None:
        with running_bitcoind(cores, CORE_CACHE) as core:
            expect(core.rpc("getbestblockhash"), last["hash"])

    def hash_coins() -> None:
        expect(measure(t4node("utxo-stats", ours)).json()["hash_serialized_3"], last["hash_serialized_3"])

    yield heading("On that datadir", "t4node", "Core")
    yield row("First restart: start, answer RPC, stop", seconds(restart), seconds(restart_core))
    yield row("Second restart", seconds(restart), seconds(restart_core))
    yield row("`status`", seconds(lambda: measure(t4node("status", ours))), "")
    replay = t4node("replay", ours, "--from", height - REPLAYED + 1)
    yield row(f"`replay` of the last {REPLAYED:,} blocks", seconds(lambda: measure(replay)), "")
    with running_bitcoind(cores, CORE_CACHE) as core:
        yield row(
            "`utxo-stats`; `gettxoutsetinfo`",
            seconds(hash_coins),
            seconds(lambda: core.rpc("gettxoutsetinfo")),
        )
        with running_t4node(ours) as node, closing(node.client()) as client:
            both = [seconds(partial(reorganise, call)) for call in (client.call, core.rpc)]
            yield row(f"Disconnect {REORGANISED} blocks and connect them again", *both)

    with running_t4node(ours) as node, closing(node.client()) as client:
        first = client.call("getblockhash", height - REORGANISED + 1)
        client.call("invalidateblock", first)
    with (
        running_t4node(ours) as node,
        closing(node.client()) as client,
    ):  # the shorter chain is now the committed one
        client.call("reconsiderblock", first)
        node.process.kill()
    label = f"After kill -9: restart, connect the {REORGANISED} blocks that it lost, stop"
    yield row(label, seconds(partial(restart, first)), "")
    hash_coins()


@click.command()
@click.argument("shape", type=click.Choice(["full", "tenth"]), default="full")
@click.option("--chains", type=Path, default="build/chains", help="Where the chain and its source are kept.")
@click.option("--out", type=Path, default="build/full-size", help="A new folder for artifacts and datadirs.")
@click.option("--runs", type=click.IntRange(1), default=1, show_default=True, help="Pairs of syncs.")
def main(shape: str, chains: Path, out: Path, runs: int) -> None:
    """The full chain needs 45 GB of disk."""
    if find_bitcoind() is None:
        raise click.ClickException(NO_BITCOIND)
    if out.exists():
        raise click.ClickException(f"{out} exists; remove it, or choose another --out")
    source, lanes_file = prepare(chains.resolve(), shape)
    ours, cores = out.resolve() / "t4node", out.resolve() / "core"
    for line in syncs(source, lanes_file, ours, cores, out, runs):
        click.echo(line)
    for line in afterwards(ours, cores, json.loads(lanes_file.read_text())["lanes"][-1]):
        click.echo(line)


if __name__ == "__main__":
    main()
