"""The REST interface: known answers, and the same bytes as bitcoind's where that is present."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from p2p.address import Address
from script.hashes import to_hex
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.bitcoind import HOST, needs_bitcoind, running_bitcoind
from tests.support.forge import BASE, MATURE, feed, mine, raws, spend
from tests.support.running import running
from tests.support.tool_requests import P2WPKH, TXID, p2wsh
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.rpc.context import Context
from validator.node.settings import NodeSettings
from validator.node.web.messages import Request
from validator.node.web.rest import answer_rest

OPEN = p2wsh(b"\x51")
MINED = spend(MATURE[0], TxOut(10**8, OPEN), TxOut(10**8, P2WPKH))
WAITING = spend(MINED, TxOut(10**8 - 1000, P2WPKH), witness=[b"\x51"])
TIP = mine(BASE, MINED)
HEADED = mine(TIP)
BLOCK, FIRST = to_hex(TIP.hash), to_hex(BASE.line()[1].hash)
POINTS = f"{to_hex(MINED.txid)}-0/{to_hex(MINED.txid)}-1/{to_hex(WAITING.txid)}-0"


def fill(call):
    for raw in raws(TIP)[1:]:
        assert call("submitblock", raw.hex()) is None
    call("submitheader", HEADED.raw[:80].hex())
    call("sendrawtransaction", WAITING.serialize().hex())


def get(port, path, body=None):
    with closing(HTTPConnection(HOST, port)) as connection:
        connection.request("POST" if body else "GET", f"/rest/{path}", body)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("rest") / "node", "--workers", 0, "--rest", "--txindex", "--blockfilterindex"
    ) as node:
        node.wait_for_indexes()
        with closing(node.client()) as client:
            fill(client.call)
        yield node.address.port


def test_it_is_off_by_default(node):
    assert get(node.address.port, "chaininfo.json")[0] == 404


def test_blocks_headers_and_transactions(port):
    assert get(port, f"block/{BLOCK}.bin") == (200, TIP.raw)
    assert get(port, f"blockpart/{BLOCK}.bin?offset=4&size=32") == (200, BASE.hash)
    assert get(port, f"headers/{to_hex(BASE.hash)}.bin?count=9") == (200, BASE.raw[:80] + TIP.raw[:80])
    assert get(port, f"blockhashbyheight/{TIP.height}.hex") == (200, f"{BLOCK}\n".encode())
    assert get(port, f"tx/{to_hex(WAITING.txid)}.bin") == (200, WAITING.serialize())
    assert json.loads(get(port, f"tx/{to_hex(MINED.txid)}.json")[1])["blockhash"] == BLOCK
    assert get(port, f"blockfilter/basic/{BLOCK}.bin")[1][:33] == b"\x00" + TIP.hash
    assert len(get(port, f"blockfilterheaders/basic/{FIRST}.bin")[1]) == 5 * 32
    assert get(port, f"spenttxouts/{BLOCK}.bin") == (200, b"\x02\x00\x01" + MATURE[0].outputs[0])
    assert get(port, f"block/{TXID}.json") == (404, f"{TXID} not found\r\n".encode())


async def test_spent_outputs_are_listed_by_transaction_with_those_of_the_same_block(tmp_path):
    inputs = [TxIn(outpoint(MINED.txid, 0), witness=[b"\x51"]), TxIn(outpoint(MATURE[1].txid, 0))]
    block = mine(BASE, MINED, Transaction.build(inputs, [TxOut(1, OPEN)]))
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, block.line())
        async with open_full_node(chain, NodeSettings(REGTEST, tmp_path)) as node:

            async def body(name, form):
                request = Request("GET", f"/rest/spenttxouts/{to_hex(name)}.{form}", {}, Address(HOST, 0))
                return (await answer_rest(request, Context(node, {}))).body

            spent = [MATURE[0].outputs[0], b"\x02", MINED.outputs[0], MATURE[1].outputs[0]]
            assert await body(block.hash, "bin") == b"\x03\x00\x01" + b"".join(spent)
            listed = json.loads(await body(block.hash, "json"))
            assert [[each["value"] for each in coins] for coins in listed] == [[], [50], [1, 50]]
            assert await body(BASE.hash, "bin") == b"\x01\x00" and await body(BASE.hash, "json") == b"[[]]\n"


def test_unspent_outputs_with_and_without_the_mempool(port):
    assert json.loads(get(port, f"getutxos/{POINTS}.json")[1])["bitmap"] == "110"
    assert json.loads(get(port, f"getutxos/checkmempool/{POINTS}.json")[1])["bitmap"] == "011"
    body = b"\x01\x03" + outpoint(MINED.txid, 0) + outpoint(MINED.txid, 1) + outpoint(WAITING.txid, 0)
    assert get(port, "getutxos.bin", body) == get(port, f"getutxos/checkmempool/{POINTS}.bin")
    assert get(port, "getutxos.hex", body.hex().upper() + "\r\n") == get(
        port, f"getutxos/checkmempool/{POINTS}.hex"
    )
    assert get(port, "getutxos.bin", body[:-1]) == (400, b"Parse error\r\n")


@needs_bitcoind
def test_every_route_gives_bitcoinds_bytes(port, tmp_path):
    by_hash = [
        "block",
        "block/notxdetails",
        "spenttxouts",
        "headers",
        "headers/2",
        "headers/0",
        "headers/1/1",
    ]
    by_hash += [
        "blockfilter",
        "blockfilter/basic",
        "blockfilter/other",
        "blockfilterheaders/basic",
        "blockfilterheaders/basic/2",
    ]
    paths = [
        f"{route}/{text}"
        for route in by_hash
        for text in (BLOCK, FIRST.upper(), to_hex(HEADED.hash), TXID, "ab")
    ]
    paths += [f"tx/{text}" for text in (to_hex(WAITING.txid), to_hex(MINED.txid), TXID, "")]
    paths += [f"blockhashbyheight/{text}" for text in ("0", "110", "111", "-1", "+1", "x", "", 2**31)]
    points = [POINTS, f"checkmempool/{POINTS}", "checkmempool", "", "/".join([POINTS] * 6), f"{TXID}-x", TXID]
    paths += [f"getutxos/{text}" for text in points] + ["mempool/other", f"deploymentinfo/{TXID}", "other"]
    targets = [path + form for path in paths for form in (".bin", ".hex", ".json", ".xml")]
    targets += [f"headers/{FIRST}.json?count={count}" for count in ("1", "2000", "2001", "", "%32", "%")]
    parts = [
        "offset=0&size=80",
        "offset=1&size=0",
        f"offset=1&size={len(TIP.raw)}",
        "size=1",
        "offset=1&size=-1",
    ]
    targets += [f"blockpart/{BLOCK}.{form}?{part}" for part in parts for form in ("hex", "json")]
    queries = ["verbose=false", "verbose=false&mempool_sequence=true", "mempool_sequence=true", "verbose=1"]
    targets += [f"mempool/contents.json?{query}" for query in queries] + [
        "chaininfo.bin",
        "deploymentinfo.json",
    ]
    with running_bitcoind(tmp_path, "-rest", "-txindex", "-blockfilterindex") as core:
        fill(core.rpc)
        core.wait_until(lambda: all(index["synced"] for index in core.rpc("getindexinfo").values()))
        for target in targets:
            assert get(port, target) == get(core.rpc_port, target), target
