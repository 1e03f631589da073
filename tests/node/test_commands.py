"""`sync` and `run` as a user runs them, against peers on loopback."""

import socket

import pytest

from script.block import block_hash
from script.hashes import to_hex
from tests.support.bitcoind import free_port
from tests.support.cli import t4node, t4node_json
from tests.support.data import REAL_CHAINS, data_blocks
from tests.support.peers import GENESIS, grow
from tests.support.running import running
from validator.chain.chain import Chain
from validator.chain.workers import WorkerDied
from validator.consensus.networks import NETWORKS, REGTEST
from validator.node.blockserver import serve_blocks
from validator.node.node import PeerSettings
from validator.node.sync import Ending, sync_chain

MAIN = grow(GENESIS, 50)


def tip_of(blocks):
    return to_hex(block_hash(blocks[-1]))


@pytest.fixture
def regtest(tmp_path):
    return "--network", "regtest", "--datadir", tmp_path / "node"


@pytest.mark.parametrize("network", REAL_CHAINS)
def test_a_real_chain_syncs_in_two_goes_to_cores_hashes(tmp_path, network):
    expected = dict(REAL_CHAINS[network])
    where = "--network", network, "--datadir", tmp_path
    with serve_blocks(NETWORKS[network], data_blocks(expected.pop("file"))) as server:
        assert t4node_json("sync", *where, "--connect", server.address, "--to-height", 400)["height"] == 400
        result = t4node_json("sync", *where, "--connect", server.address, "--minimumchainwork", 0)
    assert result["blocks_fetched"] == expected["height"] - 400
    assert t4node_json("utxo-stats", *where, "--muhash").items() >= expected.items()
    assert t4node_json("status", *where)["sync_status"] == "blocks_current"


def test_sync_without_a_reachable_peer_exits_3(regtest):
    address = f"127.0.0.1:{free_port()}"
    done = t4node("sync", *regtest, "--connect", address, status=3)
    assert f"no peer is reachable: {address}: connection refused" in done.stderr
    assert address in t4node_json("status", *regtest)["last_error"]


def test_sync_from_a_peer_of_another_network_exits_3(regtest):
    with serve_blocks(NETWORKS["testnet4"], []) as server:
        assert "on another network" in t4node("sync", *regtest, "--connect", server.address, status=3).stderr


@pytest.mark.parametrize("arguments", [("sync", "--connect", "127.0.0.1:x"), ("run", "--listen", "a b")])
def test_a_malformed_address_exits_2_and_creates_nothing(regtest, arguments):
    assert "has no" in t4node(*arguments, *regtest, status=2).stderr
    assert not regtest[-1].exists()


def test_run_on_a_port_in_use_exits_3(regtest):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = t4node("run", *regtest, "--listen", address, status=3)
    assert f"cannot listen on {address}: address already in use" in done.stderr


def test_sync_repairs_a_damaged_block(regtest):
    with serve_blocks(REGTEST, MAIN) as server:
        t4node("sync", *regtest, "--connect", server.address)
        (file,) = regtest[-1].glob("regtest/blocks/blk*")
        file.write_bytes(file.read_bytes().replace(MAIN[25], MAIN[25][:-1] + b"\x01"))
        t4node("replay", *regtest, status=1)
        assert t4node_json("sync", *regtest, "--connect", server.address, "--repair")["blocks_fetched"] == 1
    t4node("replay", *regtest)


def test_run_follows_a_fork_and_passes_it_on(tmp_path, regtest):
    address, fork = f"127.0.0.1:{free_port()}", grow(MAIN[:40], 12, b"fork")
    with (
        serve_blocks(REGTEST, MAIN) as server,
        running(tmp_path / "relay", "--connect", server.address, "--listen", address) as relay,
        running(regtest[-1], "--connect", address) as node,
    ):
        node.wait_for_tip(tip_of(MAIN))
        server.extend(fork[40:])
        node.wait_for_tip(tip_of(fork))
        relay.wait_for_tip(tip_of(fork))
        status = relay.status()
        assert (status["runtime_status"], status["sync_status"]) == ("running", "blocks_current")
        assert status["validated_hash"] == tip_of(fork)
    assert t4node_json("utxo-stats", *regtest)["bestblock"] == tip_of(fork)


def test_sync_chain_holds_the_tip_until_stopped(tmp_path):
    events, longer = [], grow(MAIN, 1)

    def watch(node):
        if node.chain.tip.height == 50:
            server.extend(longer[-1:])
        elif node.chain.tip.height == 51:
            node.stop()

    with serve_blocks(REGTEST, MAIN) as server, Chain(tmp_path, REGTEST) as chain:
        settings = PeerSettings([server.address])
        result = sync_chain(chain, settings, hold=120, watch=watch, on_event=events.append)
    assert (result.outcome, result.stats.blocks_fetched, events) == (Ending.STOPPED, 51, ["first_peer_byte"])
    assert result.stats.block_bytes == sum(map(len, longer[1:]))


def test_our_own_failure_leaves_sync_chain_as_itself(tmp_path):
    with serve_blocks(REGTEST, MAIN) as server, Chain(tmp_path, REGTEST, workers=1) as chain:
        chain.workers[0].process.kill()
        with pytest.raises(WorkerDied):
            sync_chain(chain, PeerSettings([server.address]))
        assert not any(entry.failed for entry in chain.tree.entries.values())
