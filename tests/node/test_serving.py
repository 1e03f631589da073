import pytest
import trio
import trio.testing

from p2p import limits, messages
from p2p.messages import INV_WITNESS_BLOCK, NO_HASH, Message
from script.block import block_hash
from tests.support.peers import GENESIS, grow, reaches

MAIN = grow(GENESIS, 30)
HASHES = list(map(block_hash, MAIN))


@pytest.mark.parametrize(
    ("locator", "stop", "heights"),
    [
        ([HASHES[25]], NO_HASH, range(26, 31)),
        ([bytes([1]) * 32, HASHES[5], HASHES[0]], NO_HASH, range(6, 16)),
        ([bytes([1]) * 32], HASHES[3], range(1, 4)),
        ([HASHES[27]], HASHES[3], range(28, 31)),
        ([HASHES[30]], NO_HASH, []),
        ([], HASHES[0], [0]),
    ],
)
async def test_getheaders(net, autojump_clock, monkeypatch, locator, stop, heights):
    monkeypatch.setattr(limits, "MAX_HEADERS", 10)
    async with net.node(blocks=MAIN, serving=True) as node:
        node.chain.accept_header(grow(MAIN, 1)[-1])  # not validated, so never shown
        puppet = await net.caller(node)
        await puppet.send(messages.getheaders(locator, stop))
        assert await puppet.expect("headers") == messages.headers([MAIN[height][:80] for height in heights])


async def test_only_validated_blocks_are_served(net, autojump_clock):
    side, invalid = grow(MAIN[:-1], 1, b"side")[-1], grow(MAIN, 1, reward=51 * 10**8)[-1]
    async with net.node(blocks=[*MAIN, side, invalid], serving=True) as node:
        assert node.chain.tree.get(block_hash(side)).stored
        puppet = await net.caller(node)
        wanted = [HASHES[0], block_hash(side), block_hash(invalid), bytes(32), HASHES[30]]
        await puppet.send(messages.inventory("getdata", INV_WITNESS_BLOCK, wanted))
        answers = [answer for answer in await puppet.drain() if answer.command in ("block", "notfound")]
        assert answers == [("block", MAIN[0]), ("block", MAIN[30])]


async def test_nothing_is_served_without_listen(net, autojump_clock):
    async with net.node(blocks=MAIN) as node:
        puppet = await net.caller(node)
        await puppet.drain()
        await puppet.send(messages.inventory("getdata", 2, HASHES), messages.getheaders(HASHES[:1]))
        assert await puppet.drain() + await puppet.drain() == [messages.headers([])]


async def test_new_tips_are_announced_as_each_peer_prefers(net, autojump_clock):
    source = net.server(MAIN)
    async with net.node(source.address, blocks=MAIN, serving=True) as node:
        modern, plain = await net.caller(node), await net.caller(node)
        await modern.send(Message("sendheaders"), messages.headers([MAIN[-1][:80]]))
        source.extend(longer := grow(MAIN, 1))
        await reaches(node, longer)
        assert await modern.expect("headers", "inv") == messages.headers([longer[-1][:80]])
        assert await plain.expect("headers", "inv") == messages.inventory("inv", 2, [block_hash(longer[-1])])


async def test_inbound_slots_are_bounded_and_freed(net, autojump_clock):
    async with net.node(serving=True, options={"max_connections": 11 + 4}) as node:
        for _ in range(4):
            await net.caller(node, greet=False)
        await trio.sleep(1)
        with pytest.raises(trio.BrokenResourceError):
            await net.caller(node)
        await trio.sleep(limits.HANDSHAKE_TIMEOUT)
        await net.caller(node)


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (messages.getheaders(HASHES[:1]), "does not read"),
        (messages.inventory("getdata", 2, HASHES * 100), "more than 50000 requests"),
    ],
    ids=["headers", "blocks"],
)
async def test_a_peer_that_asks_and_does_not_read_is_dropped(net, autojump_clock, request_, reason):
    async with net.node(blocks=MAIN, serving=True) as node:
        puppet = await net.caller(node, pair=trio.testing.lockstep_stream_pair)
        await puppet.expect("getheaders")
        (peer,) = node.peers
        with pytest.raises(trio.BrokenResourceError):
            for _ in range(2000):
                await puppet.send(request_)
        assert reason in str(peer.ended)


async def test_a_caller_that_serves_no_blocks_is_kept_and_is_no_sign_of_the_tip(net, autojump_clock):
    async with net.node(serving=True) as node:
        puppet = await net.caller(node, greet=False)
        await puppet.greet(services=0)
        await trio.sleep(2 * limits.HEADERS_TIMEOUT)
        assert "getheaders" not in [message.command for message in await puppet.drain()]
        assert not node.headers.caught_up(*node.peers)
