"""When `sync` ends, and with what."""

import re

import pytest
import trio

from p2p import messages
from p2p.errors import Disconnect
from tests.support.peers import GENESIS, at_tip, grow, mutating, withholding
from validator.node.sync import GRACE, Ending, synced

MAIN = grow(GENESIS, 30)
OVERPAID = grow(grow(MAIN, 1, reward=51 * 10**8), 5)
OUTDATED = grow(grow(MAIN, 1, version=1), 5)


async def say_nothing(stream):
    await trio.sleep_forever()


async def test_ends_at_once_at_the_longest_chain_on_offer(net, autojump_clock):
    peers = [net.server(MAIN[:10]).address, net.new_address(), net.server(MAIN).address]
    async with net.node(*peers) as node:
        assert (await synced(node)).outcome is Ending.DONE
        assert at_tip(node, MAIN)
        assert trio.current_time() < 1


@pytest.mark.parametrize("theirs", [GENESIS, MAIN[:10], MAIN[:-1], MAIN], ids=len)
async def test_is_done_when_the_peer_has_nothing_new(net, autojump_clock, theirs):
    async with net.node(net.server(theirs).address, blocks=MAIN) as node:
        assert (await synced(node)).outcome is Ending.DONE


async def test_a_silent_peer_holds_up_the_end_only_briefly(net, autojump_clock):
    async with net.node(net.host(say_nothing), net.server(MAIN).address) as node:
        assert (await synced(node)).outcome is Ending.DONE
        assert trio.current_time() < GRACE + 1


@pytest.mark.parametrize(("blocks", "reason"), [(OVERPAID, "bad-cb-amount"), (OUTDATED, "bad-version")])
async def test_ends_before_an_invalid_block_on_every_run(net, autojump_clock, blocks, reason):
    server = net.server(blocks)
    for expected in (reason, "duplicate-invalid" if blocks is OVERPAID else reason):
        async with net.node(server.address) as node:
            result = await synced(node)
            assert (result.outcome, result.rejection.height) == (Ending.INVALID, 31)
            assert expected in result.problem
            assert at_tip(node, MAIN)


async def test_an_invalid_chain_does_not_spoil_a_valid_one(net, autojump_clock):
    async with net.node(net.server(OVERPAID).address, net.server(valid := grow(MAIN, 2)).address) as node:
        assert (await synced(node)).outcome is Ending.DONE
        assert at_tip(node, valid)


async def refuses_headers(puppet):
    await puppet.greet(height=500)
    while await puppet.expect("getheaders"):
        await puppet.send(messages.headers([]))


async def lacks_witnesses(puppet):
    await puppet.greet(services=1)
    await puppet.send(messages.headers([block[:80] for block in MAIN[1:]]))
    await puppet.hung_up()


async def is_pruned(puppet):
    await puppet.greet(services=1032, height=1000)
    await puppet.send(messages.headers([block[:80] for block in MAIN[1:]]))
    await puppet.hung_up()


@pytest.mark.parametrize(
    ("peers", "problem", "seconds"),
    [
        (lambda net: [], "no peer is reachable: none was found", 1),
        (lambda net: [net.new_address()], "no peer is reachable: 11.1.0.1:18444: connection refused", 2),
        (lambda net: [net.host(say_nothing)], "no handshake within 10 s", 21),
        (lambda net: [net.server(MAIN, withholding).address], "at height 0: .* no block for 20 s", 21),
        (lambda net: [net.server(MAIN, mutating).address], "at height 0: .*bad-txnmrklroot", 2),
        (lambda net: [net.scripted(refuses_headers)], "claims height 500 .*-minimumchainwork=0", 1),
        (lambda net: [net.scripted(lacks_witnesses)], "do not serve witness blocks", 1),
        (lambda net: [net.scripted(is_pruned)], "are pruned", 1),
    ],
)
async def test_says_why_no_peer_will_do(net, autojump_clock, peers, problem, seconds):
    async with net.node(*peers(net)) as node:
        result = await synced(node)
    assert result.outcome is Ending.NO_PEER
    assert re.search(problem, result.problem)
    assert trio.current_time() < seconds


async def test_is_not_done_when_the_peer_with_the_rest_has_gone(net, autojump_clock):
    leaving = net.server(MAIN, withholding)
    async with net.node(net.server(MAIN[:10]).address, leaving.address) as node:
        await node.until(lambda: sum(peer.best is not None for peer in node.peers) == 2)
        del net.hosts[leaving.address]
        next(iter(leaving.engine.peers.values())).drop(Disconnect("shut down"))
        assert (await synced(node)).outcome is Ending.NO_PEER


async def test_a_peer_is_remembered_however_briefly_it_stayed(net, autojump_clock):
    async with net.node() as node:
        puppet = await net.caller(node)
        await puppet.drain()
        await puppet.stream.aclose()
        await node.until(lambda: not node.peers)
    assert node.engine.stats.user_agents == {"/puppet/"}
