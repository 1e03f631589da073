"""The pool timed beside bitcoind on regtest: `python -m benchmarks.pool`.

`benchmarks.mining` times blocks that the pool has seen, and `benchmarks.rpc` each call on a small pool.
"""

import json
import random
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import NamedTuple

import click
import psutil

from benchmarks.mining import timed
from benchmarks.report import heading, row
from benchmarks.running import running_t4node
from benchmarks.wire import Wire
from p2p.address import Address
from p2p.messages import Message
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.bitcoind import HOST, free_ports, running_bitcoind
from validator.node.rpc.client import RpcClient
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock, wrap_in_p2wsh
from validator.synthetic.mining import Mined, genesis, mine
from validator.synthetic.payments import OwnCoin, Payment, sign

MIX = {
    ScriptType.P2WPKH: 50,
    ScriptType.KEY_PATH: 25,
    ScriptType.P2PKH: 8,
    ScriptType.NESTED_P2WPKH: 7,
    ScriptType.P2WSH_MULTISIG: 5,
    ScriptType.TAPSCRIPT: 5,
}
UNCONFIRMED = 0.25  # of transactions, those that spend from the pool
COINS_A_FUNDING = 2000
FULL_POOL_SHARE = 1000  # bytes of -maxmempool for each transaction, so that about a third are evicted
HELD_BACK = 100  # transactions, to be offered once the pool is full
TRUE = b"\x51"
KEYLESS = wrap_in_p2wsh(TRUE)


class Side(NamedTuple):
    client: RpcClient
    port: int
    process: psutil.Process


Start = Callable[..., AbstractContextManager[Side]]  # given bitcoind's options


@contextmanager
def ours(*options: str) -> Iterator[Side]:
    (port,) = free_ports(1)
    more = [f"--listen={HOST}:{port}", *(f"-{option}" for option in options)]
    with (
        tempfile.TemporaryDirectory() as folder,
        running_t4node(Path(folder), *more) as node,
        closing(node.client()) as client,
    ):
        yield Side(client, port, psutil.Process(node.process.pid))


@contextmanager
def cores(*options: str) -> Iterator[Side]:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_bitcoind(Path(folder), *options) as core,
        closing(RpcClient(Address(HOST, core.rpc_port), core.folder)) as client,
    ):
        yield Side(client, core.port, psutil.Process(core.process.pid))


def payments(count: int, seed: int) -> tuple[list[Mined], list[Payment]]:
    """A chain, and payments on top of it, with fresh keys, one to three inputs and many fee rates."""
    rng, signer = random.Random(seed), Signer(seed)
    fundings, miner = count * 3 // 2 // COINS_A_FUNDING + 1, new_lock(signer, ScriptType.P2WPKH)

    def pay(coins: list[OwnCoin], outputs: int, fee: int) -> tuple[Payment, list[OwnCoin]]:
        locks = [new_lock(signer, kind) for kind in rng.choices(list(MIX), list(MIX.values()), k=outputs)]
        share = (sum(coin.amount for coin in coins) - fee) // outputs
        tx = sign(signer, coins, [(share, lock.script_pubkey) for lock in locks])
        return tx, [OwnCoin(outpoint(tx.txid, n), share, lock) for n, lock in enumerate(locks)]

    blocks, confirmed = [genesis()], []
    for _ in range(100 + fundings):
        blocks.append(mine(blocks[-1], pay_to=miner.script_pubkey))
    for block in blocks[1 : 1 + fundings]:
        reward = OwnCoin(outpoint(block.coinbase.txid, 0), block.coinbase.amounts[0], miner)
        funding, made = pay([reward], COINS_A_FUNDING, 0)
        confirmed += made
        blocks.append(mine(blocks[-1], [funding]))
    rng.shuffle(confirmed)
    txs: list[Payment] = []
    change: list[OwnCoin] = []
    for _ in range(count):
        coins = [confirmed.pop() for _ in range(rng.choice([1, 1, 1, 1, 1, 1, 2, 3]))]
        if change and rng.random() < UNCONFIRMED and change[-1].amount > 100_000:
            coins[0] = change.pop(-rng.randint(1, min(len(change), 200)))
        tx, made = pay(coins, rng.choice([1, 2, 2, 2, 3]), len(coins) * int(200 * 50 ** rng.random()))
        txs.append(tx)
        change.append(made[-1])
    return blocks, txs


@contextmanager
def on_chain(start: Start, blocks: Sequence[Mined], *options: str) -> Iterator[Side]:
    with start(f"-mocktime={blocks[-1].link.time}", "-persistmempool=0", *options) as side:
        side.client.call_each("submitblock", [(block.raw.hex(),) for block in blocks[1:]])
        yield side


def by_rpc(side: Side, raws: Sequence[bytes], batch: int) -> float:
    calls = [{"method": "sendrawtransaction", "params": [raw.hex()]} for raw in raws]
    groups = [calls[first : first + batch] for first in range(0, len(calls), batch)]
    bodies = [json.dumps(group if batch > 1 else group[0]).encode() for group in groups]
    started = perf_counter()
    for body in bodies:
        side.client.post(body)
    return perf_counter() - started


def by_p2p(side: Side, raws: Sequence[bytes]) -> float:
    """One peer sends them all, unasked. The answer to a ping after the last shows that all are judged."""
    with closing(Wire(side.port)) as peer:
        stream = peer.framed(*(Message("tx", raw) for raw in raws), Message("ping", bytes(8)))
        started = perf_counter()
        threading.Thread(target=peer.socket.sendall, args=(stream,), daemon=True).start()
        peer.wait_for("pong")
        return perf_counter() - started


def _parents(rng: random.Random, shape: str, number: int) -> list[int]:
    if shape == "a chain":
        return [number - 1]
    if shape == "two layers":
        return [0] if number < 32 else rng.sample(range(1, 32), 10)
    return rng.sample(range(number), min(number, 1 if shape == "a tree" else 3))


def tangle(
    rng: random.Random, source: Transaction, shape: str
) -> tuple[list[Transaction], list[Transaction]]:
    """A cluster of 64 that spends `source`, and ever dearer replacements for its last."""
    parents = [[], *(_parents(rng, shape, number) for number in range(1, 64))]
    children = [[child for child in range(64) if number in parents[child]] for number in range(64)]
    fees = [rng.randrange(500, 20_000) for _ in range(64)]
    needs = [0] * 64  # what each must get from each parent
    for number in reversed(range(64)):
        total = fees[number] + 1_000_000 * (number == 63) + 5000 + sum(needs[c] for c in children[number])
        needs[number] = total // max(len(parents[number]), 1) + 1
    txs: list[Transaction] = []

    def build(number: int, fee: int) -> Transaction:
        spent = [(txs[p], children[p].index(number)) for p in parents[number]] or [(source, 0)]
        amounts = [needs[child] for child in children[number]]
        amounts.append(sum(tx.amounts[index] for tx, index in spent) - sum(amounts) - fee)
        inputs = [TxIn(outpoint(tx.txid, index), witness=[TRUE]) for tx, index in spent]
        return Transaction.build(inputs, [TxOut(amount, KEYLESS) for amount in amounts])

    for number in range(64):
        txs.append(build(number, fees[number]))
    return txs, [build(63, fees[63] + 1000 * step) for step in range(1, 16)]


def worst_replacement(start: Start, seed: int) -> float:
    """The median for the slowest of twenty clusters, of four shapes."""
    rng, blocks, medians = random.Random(seed), [genesis()], []
    for _ in range(120):
        blocks.append(mine(blocks[-1], pay_to=KEYLESS))
    with on_chain(start, blocks) as side:
        for block, shape in zip(blocks[1:], ["a chain", "a tree", "two layers", "a web"] * 5, strict=False):
            cluster, replacements = tangle(rng, block.coinbase, shape)
            side.client.call_each("sendrawtransaction", [(tx.serialize().hex(),) for tx in cluster])
            hexes = [tx.serialize().hex() for tx in replacements]
            medians.append(median(timed(side.client, "sendrawtransaction", text, 0) for text in hexes))
    return max(medians)


def private_bytes(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - memory.shared)


def calls_on_a_full_pool(client: RpcClient, left: Sequence[bytes], saved: Path) -> dict[str, float]:
    """In milliseconds. `left` have not been offered yet. The pool is copied to `saved`."""
    texts = [raw.hex() for raw in left]
    found = {
        "getrawmempool": timed(client, "getrawmempool"),
        "getrawmempool, verbose": timed(client, "getrawmempool", True),
        "getmempoolfeeratediagram": timed(client, "getmempoolfeeratediagram"),
        "getblocktemplate": timed(client, "getblocktemplate", {"rules": ["segwit"]}),
    }
    sleep(1)  # for our own check of that template to end
    txids = client.call("getrawmempool")[:: len(left)]
    for method in ("getmempoolentry", "getmempoolancestors", "getmempooldescendants", "getmempoolcluster"):
        found[method] = median(timed(client, method, txid) for txid in txids)
    found["prioritisetransaction"] = median(timed(client, "prioritisetransaction", t, 0, 1) for t in txids)
    found["getmempoolinfo"] = median(timed(client, "getmempoolinfo") for _ in txids)
    found["testmempoolaccept"] = median(timed(client, "testmempoolaccept", [text]) for text in texts[::2])
    found["submitpackage"] = median(timed(client, "submitpackage", [text]) for text in texts[1::2])
    found["savemempool"] = timed(client, "savemempool")
    shutil.copy(client.call("savemempool")["filename"], saved)
    found["generatetodescriptor"] = timed(client, "generatetodescriptor", 1, "raw(51)")
    return {f"On that full pool: {name} (ms)": 1000 * seconds for name, seconds in found.items()}


def figures(start: Start, blocks: Sequence[Mined], raws: Sequence[bytes], seed: int) -> dict[str, float]:
    found = {}
    ways: dict[str, Callable[[Side], float]] = {
        "P2P": lambda side: by_p2p(side, raws),
        "RPC, one call each": lambda side: by_rpc(side, raws, 1),
        "RPC, in batches of 100": lambda side: by_rpc(side, raws, 100),
    }
    for way, send in ways.items():
        with on_chain(start, blocks) as side:
            found[f"Accept {len(raws):,} transactions by {way} (s)"] = send(side)
            assert side.client.call("getmempoolinfo")["size"] == len(raws)
    limit = max(len(raws) * FULL_POOL_SHARE // 1_000_000, 5)
    with tempfile.NamedTemporaryFile() as saved:
        with on_chain(start, blocks, f"-maxmempool={limit}") as side:
            before = private_bytes(side.process)
            found[f"The same by P2P, overflowing -maxmempool={limit} (s)"] = by_p2p(side, raws[:-HELD_BACK])
            grown = private_bytes(side.process) - before
            found["Memory that this took, over -maxmempool"] = grown / limit / 1e6
            found["Transactions that stayed (thousands)"] = side.client.call("getmempoolinfo")["size"] / 1000
            found |= calls_on_a_full_pool(side.client, raws[-HELD_BACK:], Path(saved.name))
        with on_chain(start, blocks) as side:
            found["importmempool of that pool into an empty one (s)"] = timed(
                side.client, "importmempool", saved.name
            )
    found["The worst replacement in a cluster of 64 (ms)"] = 1000 * worst_replacement(start, seed)
    return found


@click.command()
@click.option("--count", type=click.IntRange(1000), default=25_000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=1, show_default=True, help="Each figure is a median.")
@click.option("--seed", default=0, show_default=True)
def main(count: int, runs: int, seed: int) -> None:
    blocks, txs = payments(count, seed)
    raws = [tx.raw for tx in txs]
    turns = [[figures(side, blocks, raws, seed) for side in (ours, cores)] for _ in range(runs)]
    click.echo(heading("Task", "t4node", "Core", "Ratio"))
    for name in turns[0][0]:
        our, core = (median(turn[side][name] for turn in turns) for side in (0, 1))
        click.echo(row(name, f"{our:.2f}", f"{core:.2f}", f"{our / core:.2f}x"))


if __name__ == "__main__":
    main()
