"""Whatever one peer does, the node reaches an honest peer's tip, in bounded memory."""

import gc
import random
import tracemalloc

import pytest
import trio
import trio.testing

from p2p import limits, messages
from p2p.address import Address
from p2p.messages import Gossip, Message
from p2p.peer import ConnectionType
from script.block import Header, block_hash
from tests.support.peers import GENESIS, LoopbackNet, at_tip, grow, mutating, reaches, solve, withholding
from validator.node import sync
from validator.node.sync import Ending, synced

MAIN = grow(GENESIS, 220)
BY_HASH = {block_hash(block): block for block in MAIN}
MEMORY_CAP = 32 * limits.MIB  # of Python allocations, the bad peer's own included


def headers_of(blocks):
    return messages.headers([block[:80] for block in blocks])


async def show_main(puppet):
    await puppet.greet()
    await puppet.send(headers_of(MAIN[1:]))
    return [BY_HASH[item] for _, item in messages.parse_inventory((await puppet.expect("getdata")).payload)]


async def silent(puppet):
    await puppet.hung_up()


async def mute_after_handshake(puppet):
    await puppet.greet()
    await puppet.hung_up()


async def dripping_bytes(puppet):
    for byte in puppet.transport.frame(Message("block", (await show_main(puppet))[0])):
        await puppet.stream.send_all(bytes([byte]))
        await trio.sleep(1)


async def dripping_blocks(puppet):
    for block in await show_main(puppet):
        await trio.sleep(1.9)
        await puppet.send(Message("block", block))


async def oversize(puppet):
    await show_main(puppet)
    await puppet.send(Message("block", bytes(limits.MAX_PAYLOAD + 1)))
    await puppet.hung_up()


async def bad_checksum(puppet):
    block = (await show_main(puppet))[0]
    await puppet.stream.send_all(puppet.transport.frame(Message("block", block))[:-1] + b"\x01")
    await puppet.hung_up()


async def truncated_blocks(puppet):
    await puppet.send(*[Message("block", block[:90]) for block in await show_main(puppet)])
    await puppet.hung_up()


async def not_found(puppet):
    await puppet.send(messages.inventory("notfound", 2, list(map(block_hash, await show_main(puppet)))))
    await puppet.hung_up()


async def unconnecting_headers(puppet):
    await puppet.greet()
    while True:
        await puppet.send(headers_of(MAIN[:50:-1]))
        await trio.sleep(0.1)


async def endless_headers(puppet):
    """Answers every getheaders with more of a chain whose blocks do not exist."""
    await puppet.greet()
    header = Header.parse(MAIN[0])
    while await puppet.expect("getheaders"):
        batch = []
        for _ in range(limits.MAX_HEADERS):
            parent = block_hash(header.serialize())
            header = solve(header._replace(version=4, parent_hash=parent, time=header.time + 1))
            batch.append(header.serialize())
        await puppet.send(messages.headers(batch))


def flood(message):
    async def flooding(puppet):
        await puppet.greet()
        for _ in range(20):
            await puppet.send(message)
            await puppet.drain()

    return flooding


CROWD = [Gossip(Address(f"12.{n // 250}.{n % 250}.1", 1), 9, 0) for n in range(1000)]
SCRIPTS = {
    script.__name__: script
    for script in (
        *(silent, mute_after_handshake, dripping_bytes, dripping_blocks, oversize, bad_checksum),
        *(truncated_blocks, not_found, unconnecting_headers, endless_headers),
    )
} | {
    "unrequested_blocks": flood(Message("block", MAIN[200] + bytes(2_000_000))),
    "inv_flood": flood(messages.inventory("inv", 2, [n.to_bytes(32) for n in range(50_000)])),
    "addr_flood": flood(messages.addr(CROWD)),
}
SERVERS = {
    "stalling": (MAIN, withholding),
    "mutating": (MAIN, mutating),
    "invalid_block": (grow(grow(MAIN[:100], 1, reward=51 * 10**8), 200),),
    "invalid_header": (grow(grow(MAIN[:100], 1, version=1), 200),),
    "withheld_longer_fork": (grow(MAIN[:100], 200, b"fork"), withholding),
}


@pytest.mark.parametrize("name", [*SCRIPTS, *SERVERS])
async def test_sync_finishes_beside_a_bad_peer(net, autojump_clock, monkeypatch, name):
    await sync_beside(name, net, monkeypatch)
    assert trio.current_time() < 30


@pytest.mark.parametrize("name", [*SCRIPTS, *SERVERS])
async def test_sync_finishes_beside_a_bad_peer_on_loopback(nursery, mock_clock, tmp_path, monkeypatch, name):
    mock_clock.autojump_threshold = 0.05  # time passes only while the sockets are silent, and never in work
    monkeypatch.setattr(sync, "GRACE", 3.0)  # how long a mute peer holds up the end
    monkeypatch.setattr(limits, "BLOCK_SILENCE_TIMEOUT", 3.0)  # and one that withholds a longer chain
    await sync_beside(name, LoopbackNet(nursery, tmp_path), monkeypatch)


def has_had_first_pick(node, name):
    """The bad peer has been asked for blocks, or has come as far as its kind does."""
    if any(named.last_peer for named in node.named.all.values()):
        return True
    if name == "silent":
        return node.swarm.connected()
    shows_no_chain = "flood" in name or name in (
        "mute_after_handshake",
        "unconnecting_headers",
        "unrequested_blocks",
    )
    return any(shows_no_chain or peer.sent_by_command["getdata"] for peer in node.peers)


async def sync_beside(name, net, monkeypatch):
    monkeypatch.setattr(limits, "HEADERS_AHEAD", 4_000)
    bad = net.scripted(SCRIPTS[name]) if name in SCRIPTS else net.server(*SERVERS[name]).address
    honest = net.server(MAIN)
    tracemalloc.start()
    try:
        async with net.node(bad) as node:
            await node.until(lambda: has_had_first_pick(node, name))
            node.named.add(honest.address)
            # We then know valid headers far beyond the tip, so we cannot call it current.
            unproven = name in ("endless_headers", "withheld_longer_fork")
            assert (await synced(node)).outcome is (Ending.NO_PEER if unproven else Ending.DONE)
            assert at_tip(node, MAIN)
            assert node.chain.tree.best_header.height <= 4_000 + limits.MAX_HEADERS
        assert tracemalloc.get_traced_memory()[1] < MEMORY_CAP
    finally:
        tracemalloc.stop()


async def test_a_mutating_a_stalling_and_an_honest_peer(net, autojump_clock):
    async with net.node(*[net.server(MAIN, tamper).address for tamper in (mutating, withholding)]) as node:
        await node.until(
            lambda: sum(peer.blocks_in_flight for peer in node.peers) and node.engine.stats.blocks_fetched
        )
        node.named.add(net.server(MAIN).address)
        await reaches(node, MAIN, within=limits.PATIENCE + 1)
        assert not any(entry.failed for entry in node.chain.tree.entries.values())
        assert node.engine.stats.stalls == 1
        await trio.sleep(limits.BLOCK_SILENCE_TIMEOUT)
        assert "no block for" in str([named.last_error for named in node.named.all.values()])


async def test_a_stranger_who_misbehaves_is_discouraged(net, autojump_clock):
    async with net.node() as node:
        puppet = await net.caller(node, address := net.new_address())
        await puppet.send(headers_of(grow(GENESIS, 1, version=1)[1:]))
        await puppet.hung_up()
        assert node.engine.bans.is_discouraged(address._replace(port=2))
        node.swarm.slots[ConnectionType.INBOUND] = 1  # the last place is not for such a peer
        with pytest.raises(trio.BrokenResourceError):
            await net.caller(node, address._replace(port=2))


async def test_an_unrequested_block_with_less_work_than_the_tip_is_not_stored(net, autojump_clock):
    async with net.node(blocks=MAIN[:3]) as node:
        puppet = await net.caller(node)
        await puppet.send(Message("block", stale := grow(GENESIS, 1, b"stale")[1]))
        await puppet.drain()
        await node.settled()
        assert not node.chain.tree.get(block_hash(stale)).stored


async def test_chatter_is_throttled_and_gossip_rationed(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "CHATTER", (2_000, 500.0))
    async with net.node() as node:
        puppet = await net.caller(node)
        for _ in range(20):
            await puppet.send(messages.addr(CROWD), Message("noise", bytes(1_000_000)))
        await puppet.drain()
        await puppet.drain()
        assert trio.current_time() > 4
        assert len(node.engine.book) == 1


async def test_fuzzed_messages_cost_only_the_connection(net, autojump_clock):
    rng = random.Random(2)
    samples = [
        headers_of(MAIN[8:14]),
        Message("block", MAIN[11]),
        Message("pong", bytes(8)),
        Message("getaddr"),
        Message("sendheaders"),
        Message("addrv2", bytes.fromhex("01 05000000 09 01 04 08080404 bccd")),
        messages.addr(CROWD[:2]),
        messages.getheaders([block_hash(MAIN[3])], block_hash(MAIN[12])),
        messages.getheaders([], block_hash(MAIN[0])),
        *[messages.inventory(name, 2, list(BY_HASH)[8:13]) for name in ("inv", "getdata", "notfound")],
    ]
    async with net.node(blocks=MAIN[:11], serving=True) as node:
        endings = 0
        for _ in range(200):
            puppet = await net.caller(node, Address("127.0.0.1", 1))
            try:
                for command, payload in rng.choices(samples, k=8):
                    at, size = rng.randrange(len(payload) + 1), rng.choice([0, 0, 1, 4])
                    payload = payload[:at] + rng.randbytes(size) + payload[at + rng.choice([size, size, 1]) :]
                    await puppet.send(Message(command, payload))
                await puppet.drain()
            except trio.BrokenResourceError:
                endings += 1
            await puppet.stream.aclose()
        assert 20 < endings < 200
        node.named.add(net.server(MAIN).address)
        await reaches(node, MAIN)


async def test_large_blocks_wait_in_the_network_while_validation_is_behind(net, autojump_clock, monkeypatch):
    """Small blocks earn the peer a deep queue of requests, and then the blocks turn out to be large."""
    monkeypatch.setattr(limits, "WINDOW_BYTES", 500_000)
    monkeypatch.setattr(limits, "QUEUE_BYTES", 1_000_000)
    blocks = grow(MAIN, 60, padding=100_000)
    async with net.node(net.server(blocks).address) as node:
        poll, queued = node.chain.poll, []
        node.chain.poll = lambda: queued.append(node.chain.queued_bytes) if node.chain.tip.height else poll()
        await trio.sleep(30 * limits.BLOCK_SILENCE_TIMEOUT)
        assert max(queued) < 1_400_000
        node.chain.poll = poll
        await reaches(node, blocks)
        assert node.engine.stats.stalls == 0


async def test_a_closed_connection_frees_its_buffer_without_the_cycle_collector(net, autojump_clock):
    """The command runs that collector seldom, so strangers could otherwise pile up half-sent messages."""
    async with net.node() as node:
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(10):
                puppet = await net.caller(node)
                await puppet.stream.send_all(puppet.transport.frame(Message("block", bytes(3_000_000)))[:-1])
                await node.until(lambda: node.peers[0].bytes_received > 3_000_000)
                await puppet.stream.aclose()
                await node.until(lambda: not node.engine.peers)
            await trio.testing.wait_all_tasks_blocked()
            assert tracemalloc.get_traced_memory()[0] < 3_000_000
        finally:
            tracemalloc.stop()
            gc.enable()
