"""Address relay, as a stranger sees it."""

import trio

from p2p import messages
from p2p.address import Address
from p2p.messages import Gossip, Message
from p2p.permissions import Grant
from tests.support.peers import GENESIS, grow

NOW = 1_700_000_000
OPTIONS = {"automatic": False, "whitelist": (Grant.parse("addr@127.0.0.1"),)}
TRUSTED = Address("127.0.0.1", 1)


def gossip(count, first=0, time=NOW):
    return [Gossip(Address(f"12.{n // 250}.{n % 250}.1", 1), 9, time) for n in range(first, first + count)]


async def told(puppet):
    sent = [message.payload for message in await puppet.drain() if message.command == "addr"]
    return [entry for payload in sent for entry in messages.parse_addr(payload)]


async def test_news_goes_to_the_same_two_of_those_who_take_part(net, autojump_clock):
    async with net.node(options=OPTIONS) as node:
        node.clock.mock_time = NOW
        source, deaf, *listeners = [await net.caller(node, TRUSTED) for _ in range(7)]
        for listener in listeners:
            await listener.send(messages.addr([]))
            await listener.drain()
        news, too_old, too_many = gossip(1), gossip(1, 1, NOW - 601), gossip(11, 2)
        await source.send(*map(messages.addr, (news, news, too_old, too_many)))
        await source.drain()
        node.clock.mock_time += 3600
        assert sorted([await told(listener) for listener in listeners]) == [[], [], [], news, news]
        assert await told(source) == await told(deaf) == []
        assert len(node.engine.book) == 13


async def test_unasked_addresses_are_rationed(net, autojump_clock):
    async with net.node(options=OPTIONS) as node:
        node.clock.mock_time = NOW
        puppet = await net.caller(node)
        for seconds, processed, limited in ((0, 1, 49), (100, 11, 89)):
            node.clock.mock_time += seconds
            await puppet.send(messages.addr(gossip(50)))
            await puppet.drain()
            facts = node.engine.describe(*node.peers)
            assert (facts["addr_processed"], facts["addr_rate_limited"]) == (processed, limited)


async def test_getaddr_shows_a_cached_part_of_the_book_once(net, autojump_clock):
    async def ask(address=None):
        puppet = await net.caller(node, address)
        answers = []
        for _ in range(2):
            await puppet.send(Message("getaddr"))
            answers.append(set(await told(puppet)))
            node.clock.mock_time += 1800
        assert await told(puppet) == []
        assert (len(answers[0]), answers[1]) == (46, set())
        return answers[0]

    async with net.node(options=OPTIONS | {"peer_timeout": 10**9}) as node:
        node.clock.mock_time = NOW
        node.engine.book.add(gossip(200), "seed")
        first = await ask()
        assert await ask() == first != await ask(TRUSTED)
        node.clock.mock_time += 27 * 3600
        assert await ask() != first


async def test_our_own_address_is_advertised_once_the_first_sync_is_over(net, autojump_clock):
    ours = Address("13.0.0.1", 18444)
    async with net.node(serving=True, options=OPTIONS | {"external_addresses": (ours,)}) as node:
        node.clock.mock_time = NOW
        puppet = await net.caller(node)
        await puppet.send(Message("getaddr"))
        assert await told(puppet) == []
        block = grow(GENESIS, 1, time=NOW)[1]
        node.chain.offer(node.chain.accept_header(block), block)
        with trio.fail_after(1):
            await node.settled()
        assert await told(puppet) == [Gossip(ours, node.engine.services, NOW)]
