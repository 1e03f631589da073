import pytest
import trio
import trio.testing

from p2p import limits, messages
from p2p.address import Address
from p2p.messages import INV_WITNESS_BLOCK, NO_HASH, Message
from p2p.permissions import Grant
from script.block import Header, block_hash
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
        await node.until(lambda: len(node.swarm.connected()) == 4)
        with pytest.raises(trio.BrokenResourceError):
            await net.caller(node)
        await node.until(lambda: not node.swarm.connected())
        assert trio.current_time() < limits.HANDSHAKE_TIMEOUT + 1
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


async def answers(puppet, *commands):
    return [message for message in await puppet.drain() if message.command in commands]


async def test_getblocks_lists_a_batch_and_prompts_for_the_next(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LISTED_BLOCKS", 10)
    async with net.node(blocks=MAIN, serving=True) as node:
        puppet = await net.caller(node)
        for stop, listed in ((HASHES[8], HASHES[6:8]), (NO_HASH, HASHES[6:16])):
            await puppet.send(Message("getblocks", messages.getheaders([HASHES[5]], stop).payload))
            assert await answers(puppet, "inv") == [messages.inventory("inv", 2, listed)]
        await puppet.send(messages.inventory("getdata", 2, HASHES[14:16]))
        prompt = messages.inventory("inv", 2, HASHES[-1:])
        assert await answers(puppet, "inv", "block") == [("block", MAIN[14]), ("block", MAIN[15]), prompt]


@pytest.mark.parametrize(("days", "served"), [(29, True), (31, False)])
async def test_a_stale_block_is_served_only_for_a_month(net, autojump_clock, days, served):
    branch = grow(grow(MAIN[:-1], 1, b"side"), 1, time=Header.parse(MAIN[-1]).time + days * 86_400)
    async with net.node(blocks=MAIN, serving=True) as node:
        for block in branch[-2:]:
            node.chain.offer(node.chain.accept_header(block), block)
        await reaches(node, branch)
        puppet = await net.caller(node)
        await puppet.send(messages.getheaders([], HASHES[-1]), messages.inventory("getdata", 2, HASHES[-1:]))
        expected = [messages.headers([MAIN[-1][:80]]), ("block", MAIN[-1])]
        assert await answers(puppet, "headers", "block") == expected * served


async def test_below_the_minimum_work_headers_go_only_to_a_peer_with_the_permission(net, autojump_clock):
    options = {"minimum_chain_work": 1000, "whitelist": (Grant.parse("download@127.0.0.1"),)}
    async with net.node(blocks=MAIN, serving=True, options=options) as node:
        for address, shown in ((None, []), (Address("127.0.0.1", 1), [MAIN[-1][:80]])):
            puppet = await net.caller(node, address)
            await puppet.send(messages.getheaders([HASHES[-2]]))
            assert await answers(puppet, "headers") == [messages.headers(shown)]


@pytest.mark.parametrize("length", [8, 9])
async def test_a_reorganisation_is_announced_whole_and_by_headers_only_if_short(net, autojump_clock, length):
    branch = grow(MAIN[: 32 - length], length, b"side")
    async with net.node(blocks=MAIN, serving=True) as node:
        puppet = await net.caller(node)
        await puppet.send(Message("sendheaders"), messages.getheaders([HASHES[-1]]))
        await puppet.drain()
        for block in branch[-length:]:
            node.chain.offer(node.chain.accept_header(block), block)
        await reaches(node, branch)
        by_headers = messages.headers([block[:80] for block in branch[-length:]])
        by_inv = messages.inventory("inv", 2, [block_hash(branch[-1])])
        assert await answers(puppet, "headers", "inv") == [by_headers if length == 8 else by_inv]


@pytest.mark.parametrize("command", ["filterload", "filteradd", "filterclear", "sendaddrv2"])
async def test_messages_that_end_the_connection_without_a_grudge(net, autojump_clock, command):
    async with net.node(serving=True) as node:
        puppet = await net.caller(node, address := net.new_address())
        await puppet.send(Message(command))
        await puppet.hung_up()
        assert not node.engine.bans.shuns(address)


async def test_a_bad_checksum_or_payload_is_counted_and_ignored(net, autojump_clock):
    async with net.node(serving=True) as node:
        puppet = await net.caller(node)
        await puppet.stream.send_all(puppet.transport.frame(Message("ping", bytes(8)))[:-1] + b"\x01")
        await puppet.send(Message("unheard-of", b"x"), Message("inv", b"\x02"))
        assert await answers(puppet, "pong") == []
        (peer,) = node.peers
        assert (peer.received_by_command["*other*"], peer.received_by_command["inv"]) == (32 + 25, 25)
        assert peer.received_by_command.total() == peer.bytes_received


async def test_a_full_node_evicts_one_of_a_crowd_for_a_newcomer(net, autojump_clock):
    async with net.node(serving=True, options={"max_connections": 11 + 24}) as node:
        *_, newest = [await net.caller(node, Address("99.0.0.1", port)) for port in range(24)]
        for peer in node.swarm.connected():
            peer.wants_transactions = True
        await net.caller(node)
        await newest.hung_up()
        assert len(node.swarm.connected()) == 24
