"""Staying at the tip, on a mock clock."""

import time

import pytest
import trio

from p2p import limits, messages
from p2p.errors import Disconnect
from p2p.messages import Message
from p2p.peer import ConnectionType
from script.block import block_hash
from tests.support.peers import GENESIS, at_tip, grow, reaches
from validator.node.sync import synced

MAIN = grow(GENESIS, 30)


@pytest.mark.parametrize("depth", [0, 1, 9, 30])
async def test_follows_announced_blocks_and_forks(net, autojump_clock, depth):
    server = net.server(MAIN)
    async with net.node(server.address) as node:
        await reaches(node, MAIN)
        fork = grow(MAIN[: len(MAIN) - depth], depth + 1, b"fork")
        server.extend(fork)
        await reaches(node, fork, within=1)
        assert node.engine.stats.blocks_fetched == 30 + depth + 1


async def test_follows_a_fork_deeper_than_the_window_and_a_headers_message(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "WINDOW_BLOCKS", 8)
    monkeypatch.setattr(limits, "MAX_HEADERS", 7)
    server = net.server(fork := grow(GENESIS, 31, b"fork"))
    async with net.node(server.address, blocks=MAIN) as node:
        await reaches(node, fork)


async def test_an_equal_fork_is_fetched_but_not_followed(net, autojump_clock):
    async with net.node(net.server(grow(MAIN[:-1], 1, b"tie")).address, blocks=MAIN) as node:
        await synced(node)
        await trio.sleep(1)
        assert at_tip(node, MAIN)
        assert node.engine.stats.blocks_fetched == 1


async def test_follows_a_fork_above_the_validated_tip(net, autojump_clock):
    old, new = grow(MAIN, 10), grow(grow(MAIN, 2), 9, b"fork")
    async with net.node(net.server(new).address, blocks=MAIN) as node:
        for block in old:
            node.chain.accept_header(block)
        await reaches(node, new)


async def test_fetches_from_a_peer_that_is_behind_our_best_header(net, autojump_clock):
    async with net.node(net.server(MAIN[:-3]).address) as node:
        for block in MAIN:
            node.chain.accept_header(block)
        await reaches(node, MAIN[:-3])


async def test_a_block_that_is_too_early_is_taken_later(net, autojump_clock):
    now = int(time.time())
    blocks = grow(MAIN, 1, time=now + 7200 + 60)
    async with net.node(clock=lambda: now + trio.current_time(), blocks=MAIN) as node:
        node.nursery.start_soon(node.swarm.visit, net.server(blocks).address, ConnectionType.FULL_RELAY)
        await trio.sleep(55)
        assert at_tip(node, MAIN)
        await reaches(node, blocks, within=5 + limits.EARLY_HEADER_RETRY + 1)


async def test_a_named_peer_that_announces_nothing_is_polled(net, autojump_clock):
    server = net.server(MAIN, lambda message: None if message.command == "inv" else message)
    async with net.node(server.address) as node:
        await reaches(node, MAIN)
        server.extend(longer := grow(MAIN, 20))
        await reaches(node, longer, within=limits.NAMED_PEER_POLL + 1)
        assert trio.current_time() >= limits.NAMED_PEER_POLL


async def test_the_height_limit_stops_headers_and_blocks(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HEADERS", 7)
    async with net.node(net.server(MAIN).address) as node:
        node.chain.height_limit = 10
        await trio.sleep(5)
        assert (node.chain.tip.height, node.engine.stats.blocks_fetched) == (10, 10)
        assert node.chain.tree.best_header.height == 14


async def test_a_named_peer_is_redialled_with_backoff(net, autojump_clock):
    server, events = net.server(MAIN), []
    async with net.node(server.address) as node:
        node.engine.stats.listeners.append(events.append)
        await reaches(node, MAIN)
        handler = net.hosts.pop(server.address)
        node.peers[0].drop(Disconnect("cut"))
        await trio.sleep(600)
        assert 12 < len(net.dialled) < 20
        net.hosts[server.address] = handler
        server.extend(longer := grow(MAIN, 1))
        await reaches(node, longer, within=limits.LAST_RETRY + 1)
        assert events == ["first_peer_byte", "peer_reconnect"]


async def test_named_peers_can_be_added_tried_and_removed(net, autojump_clock):
    kept, once = net.server(MAIN), net.server(MAIN)
    async with net.node() as node:
        assert node.named.add(kept.address) and not node.named.add(kept.address)
        node.named.try_once(once.address)
        await node.until(lambda: len(node.peers) == 2)
        assert {peer.address for peer in node.peers} == {kept.address, once.address}
        assert node.named.remove(kept.address) and not node.named.remove(kept.address)
        (peer,) = node.peers
        peer.drop(Disconnect("cut"))
        await trio.sleep(100)
        assert (node.peers, len(net.dialled)) == ([], 2)


async def test_an_idle_connection_is_kept_alive_and_a_dead_one_is_not(net, autojump_clock):
    async with net.node(net.server(MAIN).address) as node:
        dead = await net.caller(node)
        await dead.send(messages.headers([]))
        await node.until(lambda: len(node.peers) == 2)
        (first,) = [peer for peer in node.peers if not peer.inbound]
        await dead.hung_up()
        assert trio.current_time() == pytest.approx(limits.SILENCE_TIMEOUT, abs=2)
        (peer,) = node.peers
        assert (peer.id, peer.transport, peer.ping_seconds) == (first.id, "v2", 0)


async def test_our_own_long_pause_is_not_held_against_a_peer(net, autojump_clock):
    async with net.node() as node:
        puppet = await net.caller(node)
        await puppet.expect("getheaders")
        autojump_clock.jump(3600)
        await trio.sleep(1)
        assert len(node.peers) == 1


async def test_unknown_messages_are_ignored_at_every_stage(net, autojump_clock):
    async with net.node() as node:
        puppet = await net.caller(node, greet=False)
        await puppet.send(messages.version(messages.Version(70016, 9, 0, 1, "", 0)), Message("feature", b"?"))
        await puppet.send(
            Message("ping", b"tooearly"), Message("verack"), Message("tx", b"?"), Message("verack")
        )
        assert "pong" not in [message.command for message in await puppet.drain()]


async def test_a_damaged_block_is_fetched_again(net, autojump_clock):
    async with net.node(blocks=MAIN):
        pass
    (file,) = net.root.glob("regtest/blocks/blk*")
    file.write_bytes(file.read_bytes().replace(MAIN[25], MAIN[25][:-1] + b"\x01"))
    # The fork cannot be followed without reading the damaged block, which only the old peer has.
    old, new = net.server(MAIN), net.server(fork := grow(MAIN[:20], 15, b"fork"))
    async with net.node(new.address) as node:
        await node.until(lambda: node.chain.damaged)
        assert [entry.height for entry in node.chain.damaged] == [25]
        node.named.add(old.address)
        await reaches(node, fork)
        assert node.chain.read_block(node.chain.tree.get(block_hash(MAIN[25]))) == MAIN[25]
