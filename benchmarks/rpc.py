"""RPC calls timed beside bitcoind, on the same synthetic regtest chain: `python -m benchmarks.rpc FOLDER`.

Each figure is the best of several turns that the two take alternately, over one open connection.
"""

import json
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

from benchmarks.running import running_t4node
from benchmarks.shapes import block_file, blocks_of
from p2p.address import Address
from script.block import Block
from script.hashes import to_hex
from tests.support.bitcoind import HOST, running_bitcoind
from validator.node.rpc.client import RpcClient

SHAPE = "like-85634"  # its last block has 6,414 transactions, and no script appears twice
SECONDS_A_CALL = 1.0


def request(method: str, *params: object) -> bytes:
    return json.dumps({"method": method, "params": params}).encode()


def seconds(client: RpcClient, body: bytes) -> float:
    started = perf_counter()
    status, reply = client.post(body)
    if status != 200:
        sys.exit(f"{body[:80]!r} failed: {reply!r}")
    return perf_counter() - started


def best_seconds(
    clients: list[RpcClient], body: bytes, before: bytes, budget: float = SECONDS_A_CALL
) -> list[float]:
    turns: list[list[float]] = []
    while len(turns) < 5 or sum(map(sum, turns)) < budget:
        turns.append([(seconds(client, before), seconds(client, body))[1] for client in clients])
    return [min(times) for times in zip(*turns, strict=True)]


def seconds_beside(client: RpcClient, other: RpcClient, slow_call: bytes) -> float:
    """The median time of `getblockcount` while another connection makes a slow call."""
    thread, times = threading.Thread(target=other.post, args=(slow_call,)), []
    thread.start()
    while thread.is_alive():
        times.append(seconds(client, request("getblockcount")))
        sleep(0.001)
    return median(times)


def show(name: str, ours: float, cores: float) -> None:
    print(f"| {name} | {1000 * ours:,.2f} | {1000 * cores:,.2f} | {ours / cores:.2f} |", flush=True)


def main(folder: Path) -> None:
    blocks = list(blocks_of(block_file(folder, SHAPE)))
    small, large = Block.parse(blocks[100]), Block.parse(blocks[-1])
    txid = to_hex(large.transactions[-1].txid)
    calls = {
        "`getblockcount`": request("getblockcount"),
        "`getblockchaininfo`": request("getblockchaininfo"),
        "`getblockheader`": request("getblockheader", to_hex(large.hash)),
        "`gettxout`": request("gettxout", txid, 0),
        "1,000 `getblockhash` in a batch": b"[%b]" % b",".join([request("getblockhash", 5)] * 1000),
        "`getblock` 2, small": request("getblock", to_hex(small.hash), 2),
        **{f"`getblock` {n}, large": request("getblock", to_hex(large.hash), n) for n in range(4)},
        "`getrawtransaction` 2, large": request("getrawtransaction", txid, 2, to_hex(large.hash)),
        "`gettxoutsetinfo`": request("gettxoutsetinfo"),
    }
    with TemporaryDirectory(dir=folder) as scratch, ExitStack() as stack:
        node = stack.enter_context(running_t4node(Path(scratch, "ours")))
        core = stack.enter_context(running_bitcoind(Path(scratch, "core"), "-rpcdoccheck=0"))
        places = (node.address, node.folder), (Address(HOST, core.rpc_port), core.folder)
        clients, others = ([stack.enter_context(closing(RpcClient(*p))) for p in places] for _ in range(2))

        print("| Call | t4node, ms | bitcoind, ms | Ratio |\n|---|--:|--:|--:|")
        submitted = [[seconds(c, request("submitblock", raw.hex())) for c in clients] for raw in blocks[1:]]
        if {client.call("getbestblockhash") for client in clients} != {to_hex(large.hash)}:
            sys.exit("a block was not accepted")
        show("`submitblock`, small", *map(median, zip(*submitted[:100], strict=True)))
        show("`submitblock`, large", *submitted[-1])
        forget = request("getblock", to_hex(Block.parse(blocks[1]).hash), 0)  # we keep the last block parsed
        for name, body in calls.items():
            show(name, *best_seconds(clients, body, forget))
        again = calls["`getrawtransaction` 2, large"]
        show("`getrawtransaction` 2, same block again", *best_seconds(clients, again, again))
        slow = calls["`getblock` 3, large"]
        show("`getblockcount` during `getblock` 3", *map(seconds_beside, clients, others, [slow] * 2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
