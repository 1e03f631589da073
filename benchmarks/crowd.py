"""Memory and service with every inbound slot taken: `python -m benchmarks.crowd`.

It starts a node on loopback and connects 125 peers to it, most of which flood it, and come back when they are
dropped. An honest node then syncs from it, as it did before the crowd came.
"""

import itertools
import random
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

import click
import psutil
import trio

from benchmarks.measure import MIB, measure, t4node
from benchmarks.report import heading, row
from benchmarks.running import Running, running_t4node
from p2p import limits, messages
from p2p.address import Address
from p2p.messages import Gossip, Message, Version
from p2p.transport import V1Transport
from script.transaction import TxOut
from tests.support.bitcoind import HOST, free_ports
from validator.consensus.networks import REGTEST
from validator.synthetic.chains import SyntheticChain, build_chain
from validator.synthetic.mining import write_blocks

LARGE_BLOCKS = 10
MEMORY_BOUND = 512 * MIB  # as docs/protocol.md states
Habit = Callable[[trio.SocketStream], Awaitable[None]]
frame = V1Transport(REGTEST.magic).frame


def _chain() -> SyntheticChain:
    chain, ballast = build_chain(150), TxOut(0, b"\x6a" + bytes(990_000))
    for _ in range(LARGE_BLOCKS):
        chain.add(edit_coinbase=lambda txin, outputs: (txin, [*outputs, ballast]))
    return chain


async def _idle(stream: trio.SocketStream) -> None:
    async for _ in stream:
        pass


def _flooding(data: bytes, reading: bool = True) -> Habit:
    async def flood(stream: trio.SocketStream) -> None:
        async with trio.open_nursery() as nursery:
            if reading:
                nursery.start_soon(_idle, stream)
            while True:
                await stream.send_all(data)

    return flood


def _stalling(data: bytes) -> Habit:
    async def stall(stream: trio.SocketStream) -> None:
        await stream.send_all(data)
        await _idle(stream)

    return stall


def _habits(chain: SyntheticChain) -> list[Habit]:
    rng, large = random.Random(0), [block.hash for block in chain.mined[-LARGE_BLOCKS:]]
    unknown = [rng.randbytes(32) for _ in range(limits.MAX_INVENTORY)]
    gossip = [Gossip(Address(f"12.{n // 250}.{n % 250}.1", 1), 9, int(time.time())) for n in range(1_000)]
    counts: list[tuple[int, Habit]] = [
        (20, _idle),
        (40, _stalling(frame(Message("block", bytes(limits.MAX_PAYLOAD)))[:-1])),
        (20, _flooding(frame(messages.inventory("getdata", messages.INV_WITNESS_BLOCK, large * 500)), False)),
        (10, _flooding(frame(messages.getheaders([REGTEST.genesis_hash])) * 100, False)),
        (10, _flooding(frame(Message("ping", bytes(8))) * 1_000)),
        (10, _flooding(frame(messages.inventory("inv", messages.INV_TX, unknown)))),
        (5, _flooding(frame(messages.addrv2(gossip)))),
        (10, _flooding(frame(Message("noise", bytes(limits.MAX_PAYLOAD))))),
    ]
    habits = [habit for count, habit in counts for _ in range(count)]
    return rng.sample(habits, len(habits))


async def _member(number: int, habit: Habit, port: int, tally: Counter[str]) -> None:
    rng = random.Random(number)  # whatever its habit, it also fills its share of our transaction requests
    news = frame(messages.inventory("inv", messages.INV_TX, [rng.randbytes(32) for _ in range(5_000)]))
    for nonce in itertools.count():
        hello = Version(messages.PROTOCOL_VERSION, 9, int(time.time()), nonce, "/crowd/", 0, True)
        try:
            # One network group, and not the honest peer's.
            async with await trio.open_tcp_stream(
                HOST, port, local_address=f"127.1.0.{number + 1}"
            ) as stream:
                tally["connections"] += 1
                await stream.send_all(frame(messages.version(hello)) + frame(Message("verack")) + news)
                await habit(stream)
        except* (OSError, trio.BrokenResourceError):
            pass
        await trio.sleep(2)


def _observe(node: Running, port: int, folder: Path, seconds: float, tip: int) -> list[str]:
    """Wait, then have an honest node sync."""
    process, rpc_seconds = psutil.Process(node.process.pid), [0.0]
    started, cpu = time.monotonic(), sum(process.cpu_times()[:2])
    with closing(node.client()) as client:
        while time.monotonic() - started < seconds:
            asked = time.monotonic()
            peers = client.call("getconnectioncount")
            rpc_seconds.append(time.monotonic() - asked)
            time.sleep(0.2)
    busy = (sum(process.cpu_times()[:2]) - cpu) / (time.monotonic() - started)
    run = measure(t4node("sync", folder, f"--connect={HOST}:{port}", "--workers=1"))
    if run.json()["height"] != tip:
        raise click.ClickException(f"the honest node did not reach the tip: {run.output}")
    peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1_024
    if peak > MEMORY_BOUND:
        raise click.ClickException(f"the node took {peak / MIB:.0f} MiB, which is past its bound")
    return [
        str(peers),
        f"{peak / MIB:.0f}",
        f"{busy:.0%}",
        f"{1_000 * max(rpc_seconds):.0f}",
        f"{run.wall:.1f}",
    ]


@click.command(help=__doc__)
@click.option("--seconds", default=20.0, show_default=True, help="Of flooding, before the honest node comes.")
def main(seconds: float) -> None:
    chain, (port,), tally = _chain(), free_ports(1), Counter[str]()
    with tempfile.TemporaryDirectory(prefix="t4node-crowd-") as name:
        folder = Path(name)
        measure(t4node("import", folder / "node", write_blocks(folder / "chain.blk", chain.blocks)))
        options = (f"--listen={HOST}:{port}", "--workers=1", "--maxtipage=2000000000", "--maxconnections=136")

        async def crowded() -> list[str]:
            async with trio.open_nursery() as nursery:
                for number, habit in enumerate(_habits(chain)):
                    nursery.start_soon(_member, number, habit, port, tally)
                cells = await trio.to_thread.run_sync(
                    _observe, node, port, folder / "late", seconds, chain.tip.height
                )
                nursery.cancel_scope.cancel()
            return cells

        with running_t4node(folder / "node", *options) as node:
            click.echo(heading("", "Peers", "Peak resident MiB", "CPU", "Slowest call, ms", "Honest sync, s"))
            click.echo(row("Alone", *_observe(node, port, folder / "early", 1, chain.tip.height)))
            click.echo(row("In the crowd", *trio.run(crowded)))
    click.echo(f"\nThe crowd connected {tally['connections']} times.")


if __name__ == "__main__":
    main()
