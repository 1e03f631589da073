"""The rows about peers. The peers are scripted here, and neither node dials anything else."""

import socket
from contextlib import ExitStack, closing

from benchmarks.rpc import request
from benchmarks.rpc.timing import Bench
from benchmarks.wire import Wire
from tests.support.bitcoind import HOST

PEERS = 50
MANY = 1000


def peers(bench: Bench) -> None:
    with ExitStack() as stack:
        for count, size in ((1, "1 peer"), (PEERS - 1, f"{PEERS} peers")):
            for side in bench.sides * count:
                stack.enter_context(closing(Wire(side.port))).ping()
            for method in ("getconnectioncount", "getnettotals", "getnetworkinfo", "getpeerinfo", "ping"):
                bench.call(method, size=size)
        bench.time(f"The status page, {PEERS} peers", "/", alone=True)
        ids = [{peer["id"] for peer in side.client.call("getpeerinfo")} for side in bench.sides]
        shared = sorted(ids[0] & ids[1])
        bench.call("sendmsgtopeer", shared[0], "pong", "00" * 8)
        header = bench.core("generateblock", "raw(51)", [], False)
        bench.both("submitheader", header["hex"][:160])
        bench.once_each("getblockfrompeer", [(header["hash"], each) for each in shared[:20]])
        bench.once_each("disconnectnode", [("", each) for each in shared[20:]])

        listener = stack.enter_context(socket.create_server((HOST, 0)))
        address = f"{HOST}:{listener.getsockname()[1]}"
        bench.once_each("addconnection", [(address, "outbound-full-relay", False)])
        bench.call("setnetworkactive", False)
        bench.both("setnetworkactive", False)  # it stays so, since the lists below name other hosts
        bench.call("addnode", address, "add", before=request("addnode", address, "remove"))
        bench.call("getaddednodeinfo")


def lists(bench: Bench) -> None:
    assert not any(side.client.call("getnetworkinfo")["networkactive"] for side in bench.sides)
    for numbers, size in ((range(1), "1 address"), (range(1, MANY), f"{MANY:,} addresses")):
        hosts = [f"{11 + n // 250}.{n % 250}.0.1" for n in numbers]
        bench.once_each("addpeeraddress", [(host, 18444) for host in hosts], size)
        bench.call("getnodeaddresses", 0, size=size)
        bench.call("getaddrmaninfo", size=size)
    for numbers, size in ((range(1), "1 ban"), (range(1, 200), "200 bans")):
        bench.once_each("setban", [(f"192.0.2.{n}", "add") for n in numbers], size)
        bench.call("listbanned", size=size)
    bench.call("clearbanned", before=request("setban", "192.0.2.1", "add"))
