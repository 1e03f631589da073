"""Headers and blocks from peers at the tip, handled as Core's net_processing.cpp handles them."""

import time

import pytest
import trio

from p2p import limits, messages
from p2p.messages import Message
from p2p.peer import ConnectionType
from p2p.permissions import Grant
from script.block import block_hash
from tests.support.peers import GENESIS, at_tip, grow, mutating, reaches

OLD = grow(GENESIS, 20)
RECENT = grow(OLD, 1, time=int(time.time()))


def headers_of(blocks):
    return messages.headers([block[:80] for block in blocks])


def inv_of(block):
    return messages.inventory("inv", messages.INV_BLOCK, [block_hash(block)])


async def asked_of(puppet):
    """The blocks that it has been asked for since the last look."""
    requests = [message.payload for message in await puppet.drain() if message.command == "getdata"]
    return [item for payload in requests for _, item in messages.parse_inventory(payload)]


async def is_asked_for_headers(puppet):
    return "getheaders" in [message.command for message in await puppet.drain()]


async def dialled(net, node, connection_type=ConnectionType.FULL_RELAY):
    """A puppet at the far end of an outbound connection."""
    send, receive = trio.open_memory_channel(1)

    async def script(puppet):
        await puppet.greet()
        await send.send(puppet)
        await trio.sleep_forever()

    node.nursery.start_soon(node.swarm.visit, net.scripted(script), connection_type, False)
    return await receive.receive()


async def test_a_pushed_block_is_the_tip_before_the_next_pong(net, autojump_clock):
    async with net.node(blocks=OLD) as node:
        puppet = await net.caller(node)
        await puppet.send(Message("block", RECENT[-1]))
        await puppet.drain()
        assert at_tip(node, RECENT)


async def test_a_pushed_block_is_kept_only_within_reach_of_the_tip(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "PUSHED_BLOCK_REACH", 3)
    ahead = grow(OLD, 4)
    async with net.node(blocks=OLD) as node:
        entries, puppet = [node.chain.accept_header(block) for block in ahead[-4:]], await net.caller(node)
        await puppet.send(*[Message("block", block) for block in ahead[-2:]])
        await puppet.drain()
        assert [entry.stored for entry in entries] == [False, False, True, False]


@pytest.mark.parametrize(
    "message",
    [
        Message("block", grow(RECENT, 2)[-1]),
        Message("block", grow(RECENT, 1, reward=51 * 10**8)[-1]),
        mutating(Message("block", grow(RECENT, 1)[-1])),
        headers_of([OLD[1], OLD[3]]),
    ],
    ids=["unknown parent", "invalid", "mutated", "headers with a gap"],
)
@pytest.mark.parametrize("noban", [False, True])
async def test_a_peer_is_punished_unless_it_has_noban(net, autojump_clock, message, noban):
    whitelist = (Grant.parse("noban@11.0.0.0/8"),) if noban else ()
    async with net.node(blocks=RECENT, options={"whitelist": whitelist}) as node:
        await (await net.caller(node)).send(message)
        await trio.sleep(1)
        assert len(node.peers) == noban and at_tip(node, RECENT)


async def test_a_mutated_block_leaves_no_header_behind(net, autojump_clock):
    async with net.node(blocks=OLD) as node:
        puppet = await net.caller(node)
        await puppet.send(mutating(Message("block", RECENT[-1])))
        await puppet.hung_up()
        assert node.chain.tree.best_header is node.chain.tip


async def test_a_caller_is_forgiven_a_block_that_does_not_decode_or_is_known_to_be_invalid(
    net, autojump_clock
):
    good, bad = grow(RECENT, 1)[-1], grow(RECENT, 1, b"bad")[-1]
    async with net.node(blocks=RECENT) as node:
        node.chain.invalidate(node.chain.accept_header(bad))
        puppet = await net.caller(node)
        await puppet.send(Message("block", good[:90]), headers_of([bad]), Message("block", bad))
        await puppet.drain()
        await puppet.send(Message("block", good))
        await puppet.drain()
        assert at_tip(node, [good])


async def test_direct_fetch_takes_equal_work_and_sixteen_blocks_at_most(net, autojump_clock):
    ours, fork = grow(RECENT, 2), grow(RECENT, 19, b"fork")[len(RECENT) :]
    async with net.node(blocks=ours) as node:
        puppet = await net.caller(node, greet=False)
        await puppet.greet(services=8)  # it serves no old blocks, so only direct fetch asks it
        for announced, expected in (
            (fork[:1], []),
            (fork[1:2], fork[:2]),
            (fork[2:18], fork[2:16]),
            (fork[18:], []),
        ):
            await puppet.send(headers_of(announced))
            assert await asked_of(puppet) == list(map(block_hash, expected))


async def test_unknown_news_brings_one_getheaders_until_it_is_answered(net, autojump_clock):
    later = grow(RECENT, 2)
    async with net.node(blocks=RECENT) as node:
        puppet = await net.caller(node)
        for news in (inv_of(later[-1]), headers_of(later[-1:])):
            await puppet.drain()
            await puppet.send(news)
            assert not await is_asked_for_headers(puppet)
            await puppet.send(messages.headers([]), news)
            locator, _ = messages.parse_getheaders((await puppet.expect("getheaders")).payload)
            assert locator[0] == block_hash(RECENT[-1])


async def test_in_a_long_sync_each_new_block_has_one_more_caller_asked(net, autojump_clock):
    async with net.node(blocks=OLD) as node:
        puppets = [await net.caller(node) for _ in range(3)]
        assert [await is_asked_for_headers(puppet) for puppet in puppets] == [True, False, False]
        for puppet in puppets:
            await puppet.send(inv_of(RECENT[-1]))
            await trio.sleep(0.1)
        assert [await is_asked_for_headers(puppet) for puppet in puppets] == [False, True, False]
        await trio.sleep(100)
        assert len(node.peers) == 3  # none is dropped for leaving the question open


async def test_an_outbound_peer_that_stays_behind_is_reminded_and_then_dropped(net, autojump_clock):
    async with net.node(blocks=RECENT, options={"automatic": False, "peer_timeout": 10_000}) as node:
        node.clock.mock_time = int(time.time())
        behind, protected = await dialled(net, node), await dialled(net, node)
        await behind.send(headers_of(OLD[-1:]))
        await protected.send(headers_of(RECENT[-1:]), Message("block", grow(RECENT, 1)[-1]))
        for wait, reminded in ((0, True), (limits.CHAIN_SYNC_TIME, False), (1, True)):
            node.clock.mock_time += int(wait)
            assert await is_asked_for_headers(behind) == reminded
            await protected.drain()
        node.clock.mock_time += int(limits.HEADERS_RESPONSE_TIME) + 1
        await trio.sleep(1)
        assert [peer.protected for peer in node.peers] == [True]


async def test_a_peer_that_holds_up_a_long_download_is_dropped(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "STALL_DISTANCE", 10)
    async with net.node() as node:
        node.clock.mock_time = int(time.time())
        staller = await net.caller(node)
        await staller.send(headers_of(OLD[1:]))
        assert len(await asked_of(staller)) == limits.FIRST_DEPTH
        node.named.add(net.server(OLD).address)
        await trio.sleep(0.5)
        node.clock.mock_time += int(limits.STALL_TIMEOUT) + 1
        await reaches(node, OLD, within=1)
        assert [peer.inbound for peer in node.peers] == [False]


async def test_a_block_on_a_lesser_branch_can_be_fetched_on_request(net, autojump_clock):
    side = grow(OLD[:10], 1, b"side")
    async with net.node(net.server(side).address, blocks=OLD) as node:
        await trio.sleep(1)
        entry = node.chain.tree.get(block_hash(side[-1]))
        assert not entry.stored
        node.downloader.fetch(node.peers[0], entry)
        await trio.sleep(1)
        assert entry.stored and at_tip(node, OLD)


async def test_a_presync_shows_in_the_peers_facts_and_another_peer_finishes_it(
    net, autojump_clock, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_HEADERS", 4)
    async with net.node(options={"minimum_chain_work": 30}) as node:
        first = await dialled(net, node)
        await first.send(headers_of(OLD[1:5]), headers_of(OLD[5:9]))
        await first.drain()
        assert node.engine.describe(node.peers[0])["presynced_headers"] == 8
        assert len(node.chain.tree.entries) == 1
        second = await dialled(net, node)
        locator, _ = messages.parse_getheaders((await second.expect("getheaders")).payload)
        assert locator[0] == block_hash(OLD[8])
        await second.send(headers_of(OLD[9:13]), headers_of(OLD[13:17]))
        await second.drain()
        assert node.chain.tree.best_header.height == 16
