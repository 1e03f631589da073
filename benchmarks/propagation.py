"""A full block of known transactions passing through one node: `python -m benchmarks.propagation`.

One scripted peer sends a compact block, and a second, which has asked for such blocks, waits for it. The
node in the middle is ours, and then bitcoind.
"""

from collections.abc import Sequence
from contextlib import closing
from statistics import median
from time import perf_counter, sleep

import click

from benchmarks.pool import Start, by_p2p, cores, on_chain, ours, payments
from benchmarks.report import heading, row
from benchmarks.wire import Wire
from p2p import messages
from p2p.compact import encoding
from p2p.compact.short_ids import short_ids
from p2p.messages import Message
from script.block import Block, header_of
from script.transaction import Transaction
from validator.synthetic.mining import Mined, mine
from validator.synthetic.payments import Payment

FULL_WEIGHT = 3_990_000
BLOCKS = 5


def full_blocks(parent: Mined, waiting: Sequence[Payment]) -> list[Mined]:
    blocks, taken, weight = [parent], list[Payment](), 0
    for payment in waiting:
        if weight + (more := Transaction.parse(payment.raw).weight) > FULL_WEIGHT:
            blocks.append(mine(blocks[-1], taken))
            taken, weight = [], 0
        taken.append(payment)
        weight += more
    return blocks[1 : 1 + BLOCKS]


def compact(raw: bytes) -> Message:
    salt, (coinbase, *others) = header_of(raw) + bytes(8), Block.parse(raw).transactions
    return encoding.cmpctblock(salt, short_ids(salt, [tx.wtxid for tx in others]), coinbase.serialize())


def figures(
    start: Start, chain: Sequence[Mined], waiting: Sequence[Payment], blocks: Sequence[Mined]
) -> dict[str, float]:
    passed_on, connected, shares = [], [], []
    with on_chain(start, chain) as side, closing(Wire(side.port)) as source, closing(Wire(side.port)) as sink:
        by_p2p(side, [payment.raw for payment in waiting])
        for peer in (source, sink):
            peer.send(encoding.sendcmpct(peer is sink), messages.headers([header_of(chain[-1].raw)]))
            peer.ping()
        for block in blocks:
            message, before = compact(block.raw), source.traffic + sink.traffic
            sleep(0.5)  # for the work that the last block left
            started = perf_counter()
            source.send(message)
            assert header_of(sink.wait_for("cmpctblock").payload) == header_of(block.raw)
            passed_on.append(perf_counter() - started)
            source.ping()
            connected.append(perf_counter() - started)
            shares.append((source.traffic + sink.traffic - before) / 2 / len(block.raw))
        assert side.client.call("getblockcount") == len(chain) - 1 + len(blocks)
    return {
        "Until the block is passed on (ms)": 1000 * median(passed_on),
        "Until it is also validated and connected (ms)": 1000 * median(connected),
        "Bytes on each link, in % of the block": 100 * median(shares),
    }


@click.command()
@click.option("--seed", default=1, show_default=True)
def main(seed: int) -> None:
    chain, waiting = payments(28_000, seed)
    blocks = full_blocks(chain[-1], waiting)
    found = [figures(side, chain, waiting, blocks) for side in (ours, cores)]
    click.echo(heading(f"The median of {len(blocks)} full blocks", "t4node", "Core", "Ratio"))
    for name in found[0]:
        our, core = (side[name] for side in found)
        click.echo(row(name, f"{our:.2f}", f"{core:.2f}", f"{our / core:.2f}x"))


if __name__ == "__main__":
    main()
