"""One answer to where the node stands, in every place that gives it."""

import json
import logging
import re
from contextlib import closing
from dataclasses import replace
from urllib.request import urlopen

import pytest
import trio

from p2p import messages
from p2p.errors import Stall
from script.block import block_hash
from script.hashes import to_hex
from tests.support.cli import t4node, t4node_json
from tests.support.peers import GENESIS, at_tip, grow, reaches, withholding
from tests.support.running import running
from validator.chain.chain import Chain
from validator.chain.status import StatusPublisher
from validator.consensus.networks import REGTEST, TESTNET4
from validator.node.blockserver import serve_blocks
from validator.node.report import SETTLING_TIME, Reporter, log_disk_need
from validator.node.standing import State
from validator.node.sync import Ending, synced

MAIN = grow(GENESIS, 220)
OVERPAID = grow(grow(MAIN[:20], 1, reward=51 * 10**8), 5)


async def test_a_tip_well_behind_known_headers_is_not_current(net, autojump_clock):
    async with net.node(net.server(MAIN[:21]).address, blocks=MAIN[:101]) as node:
        for block in MAIN:
            node.chain.accept_header(block)
        result = await synced(node)
    assert (result.outcome, result.standing.sync_status) == (Ending.NO_PEER, "blocks_idle")
    assert (
        "at height 100: valid headers lead to height 220, but the peers' best chain ends at height 20"
        in result.problem
    )


async def test_a_tip_below_the_minimum_work_is_not_current(net, autojump_clock):
    demanding = replace(REGTEST, minimum_chain_work=1_000)
    async with net.node(net.server(MAIN[:21]).address, network=demanding) as node:
        result = await synced(node)
        assert at_tip(node, MAIN[:21])
    assert result.outcome is Ending.NO_PEER
    assert "less than the network's minimum chain work" in result.problem


async def is_pruned(puppet):
    await puppet.greet(services=1032, height=1000)
    await puppet.send(messages.headers([block[:80] for block in MAIN[1:]]))
    await puppet.hung_up()


async def sends_no_headers(puppet):
    await puppet.greet(height=500)
    while await puppet.expect("getheaders"):
        await puppet.send(messages.headers([]))


@pytest.mark.parametrize(
    ("peer", "state", "cause"),
    [
        (lambda net: net.scripted(is_pruned), State.WAITING, "pruned"),
        (lambda net: net.scripted(sends_no_headers), State.WAITING, "sends no headers"),
        (lambda net: net.server(OVERPAID).address, State.BLOCKED, "bad-cb-amount"),
        (lambda net: net.new_address(), State.WAITING, "11.1.0.1:18444: connection refused"),
    ],
)
async def test_status_the_log_and_sync_give_one_cause(net, autojump_clock, caplog, peer, state, cause):
    caplog.set_level(logging.INFO, "validator.node.report")
    async with net.node(peer(net)) as node:
        reporter = Reporter(status := StatusPublisher(node.chain))
        for _ in range(int(4 * SETTLING_TIME) + 8):
            standing = reporter.report(node)
            await trio.sleep(0.25)
        assert standing.state is state and cause in standing.cause
        assert status.facts["sync_cause"] == status.facts["last_error"] == standing.cause
        assert (await synced(node)).problem == standing.cause
    assert [r.message for r in caplog.records if r.name == "validator.node.report"] == [str(standing)]


async def test_a_lesser_chain_counts_as_soon_as_the_better_ones_peer_is_dropped(net, autojump_clock):
    withholder = net.server(grow(MAIN[:10], 300, b"fork"), withholding)
    async with net.node(withholder.address, blocks=MAIN[:10]) as node:
        await trio.sleep(0.5)
        node.named.add(net.server(MAIN).address)
        await trio.sleep(0.5)
        assert node.chain.tip.height == 9
        node.peers[0].drop(Stall("no block"))
        assert node.standing.state is State.BLOCKS


async def test_a_follower_that_calls_us_is_no_reason_to_wait_for_headers(net, autojump_clock):
    async with net.node(blocks=MAIN, serving=True) as node:
        await (await net.caller(node, greet=False)).greet(services=8)
        await trio.sleep(1)
        assert node.standing.state is State.WAITING
        assert "callers that serve no blocks" in node.standing.cause


async def test_a_full_node_that_calls_and_is_behind_us_is_named_as_a_follower(net, autojump_clock):
    async with net.node(blocks=MAIN, serving=True) as node:
        caller = await net.caller(node)
        await caller.expect("getheaders")
        await caller.send(messages.Message("headers", b"\x00"))
        await node.until(lambda: not node.standing.is_busy)
        assert node.standing.state is State.WAITING and "callers that follow us" in node.standing.cause


async def test_reconsidering_a_block_in_mid_sync_goes_on_at_once(net, autojump_clock):
    async with net.node(net.server(MAIN).address, blocks=MAIN[:50]) as node:
        await node.until(lambda: node.chain.tree.best_header.height == 220)
        node.chain.invalidate(entry := node.chain.tree.get(block_hash(MAIN[40])))
        node.downloader.replan()
        await trio.sleep(1)
        assert (node.standing.state, node.chain.tip.height) == (State.BLOCKED, 39)
        assert str(entry) in node.standing.cause
        node.chain.reconsider(entry)
        node.downloader.replan()
        assert node.standing.state is State.BLOCKS
        await reaches(node, MAIN, within=0.5)


async def test_a_damaged_stale_tip_that_nobody_has_costs_no_peer_and_names_the_cure(net, autojump_clock):
    stale = grow(MAIN[:20], 1, b"stale")
    async with net.node(blocks=stale):
        pass
    (file,) = net.root.glob("regtest/blocks/blk*")
    file.write_bytes(file.read_bytes().replace(stale[-1], stale[-1][:-1] + b"\x01"))
    async with net.node(net.server(MAIN[:30]).address) as node:
        result = await synced(node)
        assert result.outcome is Ending.NO_PEER
        assert "at height 20 is damaged" in result.problem and "t4node rebuild" in result.problem
        await trio.sleep(30)
        assert len(node.peers) == 1 and node.engine.stats.reconnects == 0


def test_a_first_sync_says_how_much_disk_it_needs_and_has(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with Chain(tmp_path, TESTNET4) as chain:
        log_disk_need(chain)
    assert re.search(r"all of testnet4 needs about 35 GB of disk, and \d+ GB are free", caplog.text)


def test_rpc_metrics_the_page_and_status_of_a_running_node_agree(tmp_path):
    with (
        serve_blocks(REGTEST, OVERPAID) as server,
        running(tmp_path, "--workers=0", "--connect", server.address) as node,
        closing(node.client()) as client,
    ):
        node.wait_for_log("blocked by an invalid block")
        answer, status = client.call("getsyncinfo"), node.status()
        with pytest.raises(Exception, match="Block already downloaded"):
            client.call("getblockfrompeer", status["validated_hash"], 0)
        page, metrics = (urlopen(f"http://{node.address}/{path}").read().decode() for path in ("", "metrics"))
    assert answer["sync_state"] == "blocked" and answer.items() <= status.items()
    assert 't4node_sync_state{state="blocked"} 1.0' in metrics
    assert "Blocked by an invalid block" in page and "bad-cb-amount" in page


def test_a_lane_that_runs_out_of_peers_keeps_its_download(tmp_path):
    lanes, out = tmp_path / "lanes.json", tmp_path / "out"
    goal = {"gate": "far", "height": 220, "hash": to_hex(block_hash(MAIN[220]))}
    lanes.write_text(json.dumps({"network": "regtest", "lanes": [goal]}))
    with serve_blocks(REGTEST, [*MAIN[:51], MAIN[51][:-1] + b"\x01"]) as server:
        done = t4node("lane", "far", "--lanes", lanes, "--out", out, "--connect", server.address, status=3)
    (kept,) = out.glob("state-*")
    assert f"t4node sync --network regtest --datadir {kept} --to-height 220" in done.stderr
    assert "--minimumchainwork 0 --listen" in done.stderr
    assert t4node_json("status", "--network=regtest", "--datadir", kept)["validated_height"] == 50
