"""Peers, slow calls and stopping."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from http.client import HTTPConnection
from urllib.request import ProxyHandler, build_opener

import pytest
import trio

from script.hashes import to_hex
from tests.support.cli import t4node_json
from tests.support.forge import BASE, GENESIS, churn, extend, feed, raws
from tests.support.rpc import ask
from tests.support.running import running, wait_until
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.blockserver import serve_blocks
from validator.node.rpc import blocks, queries
from validator.node.rpc.context import Context
from validator.node.rpc.cookie import authorization
from validator.node.rpc.protocol import answer
from validator.node.rpc.table import SECTIONS
from validator.node.settings import NodeSettings


def wait_for_call(node, method):
    metrics = f"http://{node.address}/metrics"
    wait_until(lambda: f'method="{method}"'.encode() in build_opener(ProxyHandler({})).open(metrics).read())


def test_addnode_and_what_is_told_of_peers(tmp_path):
    with (
        serve_blocks(REGTEST, raws(BASE)) as server,
        running(tmp_path / "node", "--workers", 0) as node,
        closing(node.client()) as client,
    ):
        address = str(server.address)
        assert client.call("addnode", address, "add") is None
        assert client.call("waitforblockheight", 109) == {"hash": to_hex(BASE.hash), "height": 109}
        (peer,) = client.call("getpeerinfo")
        expected = {"addr": address, "inbound": False, "synced_blocks": 109, "connection_type": "manual"}
        assert peer.items() >= expected.items() and peer["servicesnames"] == [
            "NETWORK",
            "WITNESS",
            "NETWORK_LIMITED",
            "P2P_V2",
        ]
        assert peer["bytesrecv"] > sum(map(len, raws(BASE))) and peer["conntime"] <= peer["lastrecv"]
        assert client.call("getnetworkinfo")["connections_out"] == 1
        refused = [(address, "add"), ("a b", "add"), (address, "keep")]
        assert [ask(client, "addnode", *params)[1]["error"]["code"] for params in refused] == [-23, -8, -1]
        client.call("addnode", address, "remove")
        wait_until(lambda: not client.call("getpeerinfo"))
        client.call("addnode", address, "onetry")
        wait_until(lambda: client.call("getpeerinfo"))
        assert 0 <= client.call("uptime") < 3600


@pytest.mark.parametrize("how", ["stop", "SIGTERM"])
def test_stopping_answers_waiting_calls_and_saves(tmp_path, how):
    tip = extend(GENESIS, 3)
    with (
        ThreadPoolExecutor() as threads,
        running(tmp_path / "node", "--workers", 1) as node,
        closing(node.client()) as client,
        closing(node.client()) as waiter,
    ):
        waiting = threads.submit(waiter.call, "waitforblockheight", 1000)
        wait_for_call(node, "waitforblockheight")
        client.call_each("submitblock", [(raw.hex(),) for raw in raws(tip)])
        if how == "stop":
            assert client.call("stop") == "t4node stopping"
        else:
            node.process.terminate()
        assert node.process.wait(120) == 0
        assert waiting.result()["height"] == 3
    assert not (node.folder / ".cookie").exists()
    assert t4node_json("utxo-stats", "--network", "regtest", "--datadir", tmp_path / "node")["height"] == 3


def test_submitting_one_block_twice_at_once(tmp_path):
    with running(tmp_path / "node", "--workers", 1) as node, ThreadPoolExecutor() as threads:
        for raw in raws(extend(GENESIS, 10))[1:]:
            with closing(node.client()) as a, closing(node.client()) as b:
                calls = [threads.submit(client.call, "submitblock", raw.hex()) for client in (a, b)]
                assert {call.result() for call in calls} == {None, "duplicate"}


@asynccontextmanager
async def in_process(folder, tip):
    with Chain(folder, REGTEST) as chain:
        feed(chain, tip.line())
        async with open_full_node(chain, NodeSettings(REGTEST, folder)) as node:
            context = Context(node, SECTIONS)

            async def call(method, *params, hung_up=trio.sleep_forever):
                reply = await answer(
                    json.dumps({"method": method, "params": params}).encode(), context, hung_up
                )
                return json.loads(reply.body)

            yield call


@pytest.mark.parametrize(
    ("method", "slow_part"), [("gettxoutsetinfo", "utxo_stats"), ("getblock", "describe_body")]
)
async def test_a_slow_call_holds_up_neither_peers_nor_other_calls(tmp_path, monkeypatch, method, slow_part):
    tip = churn(BASE, 1, 5000)
    module = blocks if method == "getblock" else queries
    later, real = extend(tip, 5), getattr(module, slow_part)
    entered, released, replies = threading.Event(), threading.Event(), []

    def held(*arguments):
        entered.set()
        assert released.wait(120)
        return real(*arguments)

    async def slow_call():
        replies.append(await call(method, *[to_hex(tip.hash), 3] * (method == "getblock")))

    monkeypatch.setattr(module, slow_part, held)
    with serve_blocks(REGTEST, raws(later)) as server:
        async with in_process(tmp_path, tip) as call, trio.open_nursery() as nursery:
            nursery.start_soon(slow_call)
            await trio.to_thread.run_sync(entered.wait)
            await call("addnode", str(server.address), "add")
            assert (await call("waitforblockheight", later.height))["result"]["height"] == later.height
            assert not replies
            released.set()
    assert replies[0]["result"]["height"] == tip.height  # as things stood when it was asked


async def test_hashing_ends_when_its_caller_hangs_up(tmp_path, monkeypatch):
    entered = threading.Event()

    def endless(snapshot, muhash, visit):
        entered.set()
        while True:
            visit([])

    monkeypatch.setattr(queries, "utxo_stats", endless)
    async with in_process(tmp_path, BASE) as call:
        reply = await call("gettxoutsetinfo", hung_up=lambda: trio.to_thread.run_sync(entered.wait))
        assert reply["error"]["message"] == "The caller hung up"


async def test_damage_and_bugs_are_errors_of_one_call(tmp_path, monkeypatch):
    async with in_process(tmp_path, BASE) as call:
        (file,) = tmp_path.glob("regtest/blocks/blk*")
        file.write_bytes(file.read_bytes().replace(BASE.raw, bytes(len(BASE.raw))))
        assert "Block not found on disk" in (await call("getblock", to_hex(BASE.hash)))["error"]["message"]
        monkeypatch.setattr(queries, "describe_header", None)
        assert (await call("getblockheader", to_hex(BASE.hash)))["error"]["code"] == -32603
        assert (await call("getblockcount"))["result"] == 109


async def test_a_change_is_answered_while_peers_keep_the_chain_busy(tmp_path, monkeypatch):
    child = extend(BASE, 1)
    with serve_blocks(REGTEST, raws(BASE)) as server:
        async with in_process(tmp_path, GENESIS) as call:
            await call("addnode", str(server.address), "add")
            await call("waitforblockheight", 109)
            monkeypatch.setattr(Chain, "idle", False)
            monkeypatch.setattr("p2p.download.Downloader.has_more", lambda *_: True)
            assert (await call("submitblock", child.raw.hex()))["result"] is None
            await call("invalidateblock", to_hex(BASE.hash))
            assert (await call("getblockcount"))["result"] == 108
            await call("reconsiderblock", to_hex(child.hash))
            assert (await call("getblockcount"))["result"] == 110


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="only Linux can time such a caller out")
def test_a_caller_that_reads_nothing_cannot_keep_the_node_from_stopping(tmp_path):
    tip = churn(BASE, 1, 1, padding=900_000)
    body = json.dumps([{"method": "getblock", "params": [to_hex(tip.hash), 0]}] * 20)
    with running(tmp_path / "node", "--workers", 0) as node, closing(node.client()) as client:
        client.call_each("submitblock", [(raw.hex(),) for raw in raws(tip)])
        with closing(HTTPConnection(*node.address)) as connection:
            connection.request("POST", "/", body, {"Authorization": authorization(node.folder)})
            response = connection.getresponse()
            node.process.terminate()
            assert node.process.wait(120) == 0
            response.close()
