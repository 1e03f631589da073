"""Mining timed beside bitcoind on regtest: `python -m benchmarks.mining`. Each figure is a best."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from time import perf_counter, sleep

import click

from benchmarks.report import heading, row
from benchmarks.rpc import request
from benchmarks.running import running_t4node
from p2p.address import Address
from script.transaction import outpoint
from tests.support.bitcoind import HOST, running_bitcoind
from validator.node.rpc.client import RpcClient
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock
from validator.synthetic.mining import Mined, genesis, mine
from validator.synthetic.payments import OwnCoin, Payment, sign

Start = Callable[[], AbstractContextManager[RpcClient]]
IN_A_BLOCK = 6000
COINS_A_FUNDING = 2000


@contextmanager
def ours() -> Iterator[RpcClient]:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_t4node(Path(folder)) as node,
        closing(node.client()) as client,
    ):
        yield client


@contextmanager
def cores() -> Iterator[RpcClient]:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_bitcoind(Path(folder)) as core,
        closing(RpcClient(Address(HOST, core.rpc_port), core.folder)) as client,
    ):
        yield client


def traffic(count: int) -> tuple[list[Mined], list[Payment]]:
    """A chain, and payments with fresh keys and many fee rates that it can take next."""
    signer, blocks, coins = Signer("mining"), [genesis()], []
    miner = new_lock(signer, ScriptType.P2WPKH)
    for _ in range(100 + count // COINS_A_FUNDING):
        blocks.append(mine(blocks[-1], pay_to=miner.script_pubkey))
    for block in blocks[1 : 1 + count // COINS_A_FUNDING]:
        locks = [
            new_lock(signer, (ScriptType.P2WPKH, ScriptType.KEY_PATH)[n % 2]) for n in range(COINS_A_FUNDING)
        ]
        reward = OwnCoin(outpoint(block.coinbase.txid, 0), block.coinbase.amounts[0], miner)
        funding = sign(signer, [reward], [(100_000, lock.script_pubkey) for lock in locks])
        coins += [OwnCoin(outpoint(funding.txid, n), 100_000, lock) for n, lock in enumerate(locks)]
        blocks.append(mine(blocks[-1], [funding]))
    return blocks, [
        sign(signer, [coin], [(50_000, miner.script_pubkey), (49_800 - n % 5000, coin.lock.script_pubkey)])
        for n, coin in enumerate(coins)
    ]


def timed(client: RpcClient, method: str, *params: object) -> float:
    body, started = request(method, *params), perf_counter()
    status, reply = client.post(body)
    assert status == 200 and (method != "submitblock" or b'"result":null' in reply), reply[:200]
    return perf_counter() - started


def times(start: Start, blocks: Sequence[Mined], payments: Sequence[Payment]) -> dict[str, float]:
    started = perf_counter()
    with start() as client:
        client.call("generatetodescriptor", 101, "raw(51)")
        found = {"Start and mine 101 blocks": perf_counter() - started}
        singles = [timed(client, "generatetodescriptor", 1, "raw(51)") for _ in range(500)]
        found["Mine 500 blocks, one call each"] = sum(singles)
        found["Mine 500 blocks in one call"] = timed(client, "generatetodescriptor", 500, "raw(51)")
        singles = [timed(client, "generateblock", "raw(51)", []) for _ in range(200)]
        found["Mine 200 blocks with generateblock"] = sum(singles)
        tip, changes = client.call("getbestblockhash"), ["invalidateblock", "reconsiderblock"] * 100
        found["Invalidate and reconsider the tip 100 times"] = sum(timed(client, c, tip) for c in changes)
    with start() as client:
        singles = [timed(client, "submitblock", block.raw.hex()) for block in blocks[1:]]
        found["Submit 100 empty blocks"] = sum(singles[:100])
        found["Send 200 payments, and mine each"] = sum(
            timed(client, "sendrawtransaction", tx.raw.hex())
            + timed(client, "generatetodescriptor", 1, "raw(51)")
            for tx in payments[:200]
        )
    full = mine(blocks[-1], payments[:IN_A_BLOCK]).raw.hex()
    proposal = {"mode": "proposal", "data": mine(blocks[-1], payments[-IN_A_BLOCK:]).raw.hex()}
    for is_pooled in (False, True):
        with start() as client:
            client.call_each("submitblock", [(block.raw.hex(),) for block in blocks[1:]])
            if is_pooled:
                for first in range(0, len(payments), 1000):
                    client.call_each(
                        "sendrawtransaction", [(tx.raw.hex(),) for tx in payments[first:][:1000]]
                    )
                name = f"A template from {len(payments):,} transactions"
                found[name] = timed(client, "getblocktemplate", {"rules": ["segwit"]})
                sleep(2)  # for our own check of that template to end
            what = f"{IN_A_BLOCK:,} transactions that are {'in' if is_pooled else 'not in'} the pool"
            found[f"Propose {what}"] = timed(client, "getblocktemplate", proposal)
            found[f"Connect {what}"] = timed(client, "submitblock", full)
            if is_pooled:
                found["Mine a full block from the pool"] = timed(client, "generatetodescriptor", 1, "raw(51)")
    return found


@click.command()
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True)
@click.option("--pooled", type=click.IntRange(2 * IN_A_BLOCK), default=20_000, show_default=True)
def main(runs: int, pooled: int) -> None:
    blocks, payments = traffic(pooled)
    turns = [[times(side, blocks, payments) for side in (ours, cores)] for _ in range(runs)]
    click.echo(heading("Task", "t4node", "Core", "Ratio"))
    for name in turns[0][0]:
        our_time, core_time = (min(turn[side][name] for turn in turns) for side in (0, 1))
        click.echo(row(name, f"{our_time:.3f} s", f"{core_time:.3f} s", f"{our_time / core_time:.2f}x"))


if __name__ == "__main__":
    main()
