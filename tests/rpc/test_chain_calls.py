"""The calls about progress, deployments and soundness, and the manual's table of calls."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import trio

from p2p.options import PeerOptions
from script.block import Block
from script.hashes import to_hex
from script.transaction import TxOut
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.cli import t4node_json
from tests.support.forge import BASE, GENESIS, churn, extend, feed, mine, raws
from tests.support.rpc import beside_core, client_of
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.rpc.context import Context
from validator.node.rpc.protocol import answer
from validator.node.rpc.table import SECTIONS
from validator.node.settings import NodeSettings


def documented(*kinds):
    page = (Path(__file__).parents[2] / "docs/rpc.md").read_text()
    rows = re.findall(rf"^\| (.*?) \| (?:{'|'.join(kinds)}) \|", page, re.MULTILINE)
    return sorted(re.findall(r"`(\w+)`", " ".join(rows)))


def test_the_manual_names_each_call_once():
    ours = sorted(call.name for calls in SECTIONS.values() for call in calls)
    assert documented("same", "different", "ours") == ours
    assert not set(documented("absent")) & set(ours)


@needs_bitcoind
def test_the_manual_names_each_of_cores_calls(tmp_path):
    with running_bitcoind(tmp_path) as core, closing(client_of(core)) as client:
        listed = re.sub(r"== (Wallet|Zmq) ==[^=]*", "", client.call("help"))
        names = set(re.findall(r"^[a-z]+", listed, re.MULTILINE))
        named = documented("same", "different", "absent")
        helps = client.call_each("help", [[name] for name in named])
    assert names <= set(named) and len(names) > 80
    assert [text for text in helps if text.startswith("help: unknown")] in (
        [],
        ["help: unknown command: enumeratesigners"],
    )


def test_progress_and_deployments(client, synthetic):
    stats = client.call("getchaintxstats", 10)
    counts = [len(Block.parse(raw).transactions) for raw in synthetic.blocks]
    assert (stats["txcount"], stats["window_tx_count"]) == (sum(counts), sum(counts[-10:]))
    info = client.call("getdeploymentinfo", client.call("getblockhash", 0))
    assert info["script_flags"] == ["NULLDUMMY", "P2SH", "TAPROOT", "WITNESS"]
    assert info["deployments"]["bip66"] == {"type": "buried", "active": True, "height": 1}
    assert info["deployments"]["testdummy"]["bip9"]["status"] == "defined"
    assert client.call("getchainstates")["chainstates"][0]["blocks"] == 110
    assert [each["method"] for each in client.call("getrpcinfo")["active_commands"]] == ["getrpcinfo"]


@needs_bitcoind
def test_through_a_deployments_whole_life_beside_core(tmp_path):
    tip = extend(extend(GENESIS, 150), 290, version=0x3000_0000)
    with beside_core(tmp_path) as pair:
        for client in (pair.ours, pair.cores):
            assert not any(client.call_each("submitblock", [[raw.hex()] for raw in raws(tip)[1:]]))
        hashes = [to_hex(block.hash) for block in tip.line()]
        for height in (0, 1, 143, 144, 200, 287, 288, 431, 432, 440):
            pair.same("getdeploymentinfo", hashes[height])
            pair.same("getchaintxstats", None, hashes[height])
        for method, *params in (["getdifficulty"], ["getchaintxstats", 440], ["verifychain", 4, 3]):
            pair.same(method, *params)
        assert pair.same("waitforblock", hashes[3], 1) == pair.same("waitfornewblock", 0, hashes[3])
        pair.same("invalidateblock", hashes[400])
        assert pair.same("getchaintxstats")["txcount"] == 400


@pytest.mark.parametrize("harm", ["none", "a lost coin", "other undo data"])
async def test_verifychain_finds_damage(tmp_path, monkeypatch, harm):
    tip = churn(BASE, 3, 4)
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, tip.line())
        if harm == "a lost coin":
            monkeypatch.setattr(chain.view, "coin", lambda point: None)
        elif harm == "other undo data":
            read = chain.view.read_undo
            monkeypatch.setattr(
                chain.view, "read_undo", lambda entry: [coin[:-1] + b"\0" for coin in read(entry)]
            )
        async with open_full_node(
            chain, NodeSettings(REGTEST, tmp_path, peers=PeerOptions(automatic=False))
        ) as node:
            batch = json.dumps(
                [
                    {"method": "verifychain", "params": [level, 0 if harm == "none" else 6]}
                    for level in (2, 3, 4)
                ]
            )
            reply = await answer(batch.encode(), Context(node, SECTIONS), trio.sleep_forever)
    expected = {
        "none": [True] * 3,
        "a lost coin": [True, False, False],
        "other undo data": [True, True, False],
    }
    assert [each["result"] for each in json.loads(reply.body)] == expected[harm]


async def test_an_invalid_chain_that_leads_by_seven_blocks_raises_the_alarm(tmp_path):
    first, heard = mine(GENESIS, outputs=[TxOut(10**14, b"")]), tmp_path / "heard"
    settings = NodeSettings(
        REGTEST, tmp_path, alert_command=f"echo %s > {heard}", peers=PeerOptions(automatic=False)
    )
    with Chain(tmp_path, REGTEST) as chain:
        async with open_full_node(chain, settings) as node:
            entries = [chain.accept_header(raw) for raw in raws(extend(first, 6))[1:]]
            chain.offer(entries[0], first.raw)
            await node.until(lambda: heard.exists() and heard.read_text())
            assert node.alarm.warnings == [heard.read_text().strip()]
            feed(chain, [mine(GENESIS)])
            assert node.alarm.warnings == []


def test_replay_works_beside_the_node(node, synthetic):
    facts = t4node_json("replay", "--from", 55, "--network", "regtest", "--datadir", node.folder.parent)
    transactions = [tx for raw in synthetic.blocks[55:] for tx in Block.parse(raw).transactions]
    assert (facts["result"], facts["blocks"], facts["transactions"]) == ("passed", 56, len(transactions))
    assert facts["inputs"] == sum(len(tx.outpoints) for tx in transactions if not tx.is_coinbase)
