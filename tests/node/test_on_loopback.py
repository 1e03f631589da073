"""What in-memory streams and a mock clock cannot show: real sockets, real workers and real time."""

import signal
from contextlib import ExitStack

import trio

from script.hashes import to_hex
from tests.support.cli import t4node_json
from tests.support.forge import BASE, MATURE, assert_at, falling_tip, mine, raws, spend
from tests.support.peers import mutating, reaches, tampering, withholding
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node import blockserver
from validator.node.blockserver import serve_blocks
from validator.node.node import PeerSettings
from validator.node.sync import Ending, sync_chain
from validator.synthetic.chains import build_chain
from validator.synthetic.locks import ScriptType


def test_a_mutating_a_stalling_and_an_honest_peer(tmp_path, monkeypatch):
    chain, honest_swarm = build_chain(220), blockserver.serving_swarm
    with ExitStack() as servers:
        peers = []
        for tamper in (mutating, withholding, lambda message: message):
            monkeypatch.setattr(
                blockserver, "serving_swarm", lambda *both, how=tamper: tampering(honest_swarm(*both), how)
            )
            peers.append(f"--connect={servers.enter_context(serve_blocks(REGTEST, chain.blocks)).address}")
        result = t4node_json("sync", "--network=regtest", "--datadir", tmp_path, *peers)
    assert (result["bestblock"], result["rejections"]) == (to_hex(chain.tip.hash), [])
    print(f"synced in {result['seconds']} s")


def test_sync_stops_before_one_bad_signature_and_names_it(tmp_path):
    chain = build_chain(220, bad_height=200, bad_type=ScriptType.TAPSCRIPT)
    with serve_blocks(REGTEST, chain.blocks) as server:
        where = "--network=regtest", "--datadir", tmp_path
        result = t4node_json("sync", *where, "--connect", server.address, status=1)
    assert result["bestblock"] == to_hex(chain.mined[199].hash)
    assert [(r["height"], r["script_error"]) for r in result["rejections"]] == [(200, "SCHNORR_SIG")]


def test_follows_a_peer_to_a_lower_tip_with_more_work(tmp_path):
    network, cheap, real = falling_tip()
    with Chain(tmp_path, network) as chain:
        for tip in (cheap, real):
            with serve_blocks(network, raws(tip)) as server:
                assert sync_chain(chain, PeerSettings([server.address])).outcome is Ending.DONE
            assert_at(chain, tip)


async def test_pings_are_answered_while_a_huge_block_validates(net):
    """The worker is held still, so the block takes as long as the test likes."""
    funding = spend(MATURE[0], b"\x60\x02\x01\x01")
    huge = mine(BASE, funding, spend(funding, witness=[bytes(3_990_000)]))
    async with net.node(blocks=raws(BASE), workers=1) as node:
        worker = node.chain.workers[0].process
        worker.send_signal(signal.SIGSTOP)
        node.named.add(net.server(raws(huge)).address)
        with trio.fail_after(120):
            await node.until(lambda: node.chain.view.progress().in_flight)
            puppet = await net.caller(node)
            for _ in range(3):
                await puppet.drain()  # a ping and its pong
        assert node.chain.tip.hash == BASE.hash
        worker.send_signal(signal.SIGCONT)
        await reaches(node, raws(huge), within=120)
