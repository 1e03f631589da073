"""Finding peers, and keeping their cheap headers out."""

from dataclasses import replace

import pytest
import trio

from p2p import limits, messages
from p2p.address import Address
from p2p.messages import Gossip
from p2p.peer import ConnectionType
from tests.support.peers import GENESIS, at_tip, grow, reaches
from validator.consensus.networks import REGTEST
from validator.node.sync import Ending, synced

MAIN = grow(GENESIS, 60)
SEEDED = replace(REGTEST, dns_seeds=("down.test", "seed.test"))
DEMANDING = replace(SEEDED, minimum_chain_work=2 * 51)  # a regtest block has two units of work


@pytest.fixture(autouse=True)
def short_headers_messages(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HEADERS", 8)


def seeds(addresses):
    return {"x9.seed.test": addresses}


async def test_presync_stores_a_chain_once_it_has_shown_its_work(net, autojump_clock):
    async with net.node(network=DEMANDING, seeds=seeds([net.server(MAIN).address])) as node:
        assert (await synced(node)).outcome is Ending.DONE
        assert at_tip(node, MAIN)


async def test_a_low_work_chain_is_not_stored_unless_the_peer_is_named(net, autojump_clock):
    server = net.server(MAIN[:50])
    async with net.node(network=DEMANDING, seeds=seeds([server.address])) as node:
        assert (await synced(node)).outcome is Ending.NO_PEER
        assert len(node.chain.tree.entries) == 1
        node.named.add(server.address)
        await reaches(node, MAIN[:50])


async def test_a_peer_cannot_swap_chains_after_presync(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "PRESYNC_KEPT_BATCHES", 0)
    cheap = grow(GENESIS, 24, b"cheap")
    async with net.node(network=DEMANDING) as node:
        puppet = await net.caller(node)
        for blocks in (MAIN[:57], cheap):
            for start in range(1, len(blocks), 8):
                await puppet.expect("getheaders")
                await puppet.send(messages.headers([block[:80] for block in blocks[start : start + 8]]))
        # A proven last header must not carry others in with it.
        await puppet.send(messages.headers([block[:80] for block in [*cheap[1:8], MAIN[8]]]))
        await puppet.hung_up()
        assert len(node.chain.tree.entries) == 1


async def test_an_endless_low_work_chain_is_cut_off(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "PRESYNC_BATCHES", 4)
    async with net.node(network=DEMANDING) as node:
        peer = await node.swarm.visit(net.server(MAIN).address, ConnectionType.FULL_RELAY)
        assert "endless headers" in str(peer.ended)


async def test_stale_tips_from_strangers_are_bounded(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "SIDE_HEADERS", (5, 0.1))
    async with net.node(blocks=MAIN) as node:
        puppet = await net.caller(node)
        await puppet.send(*[messages.headers([grow(MAIN, 1, b"%d" % n)[-1][:80]]) for n in range(20)])
        await puppet.hung_up()
        assert len(node.chain.tree.entries) == len(MAIN) + 1 + 5


async def test_keeps_eight_peers_rotates_them_and_remembers_them(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "ROTATION_INTERVAL", 20)
    addresses = [net.server(MAIN).address for _ in range(12)] + [net.new_address() for _ in range(5)]
    async with net.node(network=SEEDED, seeds=seeds(addresses)) as node:
        await trio.sleep(15)
        before = {peer.address for peer in node.peers if peer.type is ConnectionType.FULL_RELAY}
        await trio.sleep(15)
        after = {peer.address for peer in node.peers if peer.type is ConnectionType.FULL_RELAY}
        assert (len(before), len(after), len(after - before)) == (8, 8, 1)
        assert len(net.dialled) == len(set(net.dialled))
        assert node.engine.stats.blocks_fetched == 60
    async with net.node(network=SEEDED) as node:
        await node.until(lambda: len(node.peers) == 10)
        assert trio.current_time() < 35


async def test_learns_addresses_from_a_peer_but_never_local_ones(net, autojump_clock):
    honest = net.server(MAIN).address

    async def gossiping(puppet):
        await puppet.greet()
        await puppet.expect("getaddr")
        await puppet.send(messages.addr([Gossip(Address("10.0.0.1", 22), 9, 0), Gossip(honest, 9, 0)]))
        await puppet.hung_up()

    async with net.node(network=SEEDED, seeds=seeds([informant := net.scripted(gossiping)])) as node:
        await reaches(node, MAIN)
        assert set(net.dialled) == {informant, honest}


@pytest.mark.parametrize(
    ("facts", "reason"),
    [({"services": 1032}, "all blocks"), ({"services": 1}, "witnesses"), ({"protocol": 31799}, "too old")],
)
async def test_outbound_peers_must_be_full_nodes(net, autojump_clock, facts, reason):
    async with net.node() as node:
        peer = await node.swarm.visit(
            net.scripted(lambda puppet: puppet.greet(**facts)), ConnectionType.FULL_RELAY
        )
        assert reason in str(peer.ended)


async def test_a_connection_to_ourselves_is_dropped(net, autojump_clock):
    async with net.node() as node:
        mirror = net.host(lambda stream: node.swarm.accept(stream, Address("127.0.0.1", 1)))
        assert not (await node.swarm.visit(mirror, ConnectionType.FULL_RELAY)).ready


async def test_with_named_peers_nobody_else_is_dialled(net, autojump_clock):
    named, other = net.server(MAIN).address, net.server(MAIN).address
    async with net.node(named, network=SEEDED, seeds=seeds([other])):
        await trio.sleep(100)
    assert net.dialled == [named]
