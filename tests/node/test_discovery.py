"""Seeds, outages and the types of outbound connection. Names and dials go only to the test's stand-ins."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import trio

from p2p import limits, messages
from p2p.address import Address
from p2p.bans import parse_target
from p2p.errors import Disconnect
from p2p.messages import Gossip
from p2p.peer import ConnectionType
from tests.node.test_sync_endings import say_nothing
from tests.support.peers import GENESIS, grow, reaches
from validator.consensus.networks import REGTEST

MAIN = grow(GENESIS, 5)
SEEDED = replace(REGTEST, dns_seeds=("seed.test",))
FULL, BLOCKS = ConnectionType.FULL_RELAY, ConnectionType.BLOCK_RELAY


def crowd(net, count):
    """Addresses of as many network groups, with one honest server behind them all."""
    server = net.server(MAIN)
    return server, [net.host(net.hosts[server.address]) for _ in range(count)]


def addresses(node, connection_type):
    return {peer.address for peer in node.peers if peer.type is connection_type}


async def until(node, condition, within):
    with trio.fail_after(within):
        await node.until(condition)


async def test_a_seed_that_answers_only_its_bare_name(net, autojump_clock):
    async with net.node(network=SEEDED, seeds={"seed.test": [net.server(MAIN).address]}) as node:
        await reaches(node, MAIN)
    assert net.resolved == ["x9.seed.test.", "seed.test."]


@pytest.mark.parametrize(("seed_gives", "within"), [("nothing", 1), ("dead addresses", 62)])
async def test_fixed_seeds_are_the_last_resort(net, autojump_clock, seed_gives, within):
    network = replace(SEEDED, fixed_seeds=(str(net.server(MAIN).address),))
    seeds = {} if seed_gives == "nothing" else {"x9.seed.test": [net.new_address()]}
    async with net.node(network=network, seeds=seeds) as node:
        await reaches(node, MAIN, within)
    assert trio.current_time() > within - 3


async def test_seeds_that_are_switched_off_are_not_used(net, autojump_clock):
    network = replace(SEEDED, fixed_seeds=(str(net.new_address()),))
    async with net.node(network=network, options={"dns_seed": False, "fixed_seeds": False}) as node:
        await until(node, lambda: node.discovery.exhausted, 1)
        assert node.discovery.tried_all
    assert net.resolved == net.dialled == []


@pytest.mark.parametrize("outage", [30, 600])
async def test_a_lost_link_is_waited_out(net, autojump_clock, outage):
    server, found = crowd(net, 3)
    async with net.node(network=SEEDED, seeds={"x9.seed.test": found}) as node:
        await until(node, lambda: len(node.peers) == 3, 2)
        hosts, net.hosts = net.hosts, {}
        for peer in server.connected():
            peer.drop(Disconnect("the link is down"))
        await trio.sleep(outage)
        assert "connection refused" in node.discovery.last_error
        net.hosts = hosts
        await until(node, lambda: len(node.peers) == 3, 13)


async def test_a_link_that_is_down_at_the_start_is_waited_out(net, autojump_clock):
    seeds = {"other.test": []}
    async with net.node(network=SEEDED, seeds=seeds) as node:
        await trio.sleep(30)
        seeds["x9.seed.test"] = [net.server(MAIN).address]
        await reaches(node, MAIN, within=6)


async def test_a_seed_node_is_only_asked_for_addresses(net, autojump_clock):
    _, found = crowd(net, 2)

    async def seed_node(puppet):
        await puppet.greet()
        await puppet.expect("getaddr")
        await puppet.send(
            messages.addr([Gossip(address, 9, 0) for address in [*found, Address("12.0.0.1", 25)]])
        )
        await puppet.hung_up()

    async with net.node(network=SEEDED, options={"seed_nodes": (seed := net.scripted(seed_node),)}) as node:
        await trio.sleep(15)
        assert {peer.address for peer in node.peers} == set(found)
    assert (set(net.dialled), net.resolved) == ({seed, *found}, [])


async def test_block_relay_peers_are_the_anchors_of_the_next_run(net, autojump_clock):
    seeds = {"x9.seed.test": crowd(net, 30)[1]}
    async with net.node(network=SEEDED, seeds=seeds) as node:
        await until(node, lambda: len(node.peers) == 10, 2)
        anchors, file = addresses(node, BLOCKS), node.chain.store.datadir.path / "anchors.json"
        assert len(anchors) == 2
        assert not any(peer.sent_by_command["getaddr"] for peer in node.peers if peer.type is BLOCKS)
    assert set(json.loads(file.read_text())) == set(map(str, anchors))
    async with net.node(network=SEEDED) as node:
        await until(node, lambda: len(node.peers) == 10, 2)
        assert (addresses(node, BLOCKS), file.exists()) == (anchors, False)


async def test_feelers_prove_addresses_and_a_stale_tip_brings_a_new_peer(net, autojump_clock, monkeypatch):
    for name, seconds in (("FEELER_INTERVAL", 5), ("STALE_CHECK_INTERVAL", 20), ("TRIM_INTERVAL", 18)):
        monkeypatch.setattr(limits, name, seconds)
    network = replace(SEEDED, block_spacing=10)
    async with net.node(network=network, blocks=MAIN, seeds={"x9.seed.test": crowd(net, 32)[1]}) as node:
        await trio.sleep(39)
        before = addresses(node, FULL)
        assert Counter(peer.type for peer in node.peers) == {FULL: 8, BLOCKS: 2}
        assert node.engine.book.census()["ipv4", True] > 10
        await until(node, lambda: len(addresses(node, FULL)) == 9, 3)
        (extra,) = [peer for peer in node.peers if peer.type is FULL and peer.address not in before]
        extra.announced_at = node.engine.now()
        await until(node, lambda: len(addresses(node, FULL)) == 8, 18)
        assert not extra.ended


@pytest.mark.parametrize(("named", "transports"), [(False, []), (True, ["v1"])])
async def test_after_a_ban_in_mid_handshake_only_a_named_peer_is_tried_over_v1(
    net, autojump_clock, named, transports
):
    address = net.host(say_nothing)
    async with net.node(*[address] * named) as node:
        node.engine.book.add([Gossip(address, 9 | messages.Service.P2P_V2, int(node.clock()))], "seed")
        await until(node, node.swarm.connected, 1)
        node.engine.bans.add(parse_target(address.host), 2**40)
        node.swarm.peer_at(address).drop(Disconnect("banned"))
        await trio.sleep(1)
        assert [peer.transport for peer in node.swarm.connected()] == transports
        assert len(net.dialled) == 1 + named
