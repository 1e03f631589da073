"""Peers that break no rule, and try to keep us waiting for ever or to keep a block from us."""

import pytest
import trio

from p2p import limits, messages
from p2p.errors import Stall
from p2p.messages import Message
from p2p.peer import ConnectionType
from p2p.transport_v2 import V2Transport
from script.block import block_hash
from tests.node.test_block_relay import OLD, RECENT, asked_of, dialled, headers_of
from tests.support.peers import at_tip, grow, mutating, reaches
from validator.consensus.networks import REGTEST


@pytest.mark.parametrize("stored", [True, False])
async def test_a_peer_that_repeats_full_headers_messages_is_given_up(
    net, autojump_clock, monkeypatch, stored
):
    monkeypatch.setattr(limits, "MAX_HEADERS", 4)
    async with net.node(blocks=OLD if stored else (), options={"minimum_chain_work": 30}) as node:
        puppet = await dialled(net, node)
        with pytest.raises(trio.BrokenResourceError):
            for start in [1, 5] * 50:
                await puppet.expect("getheaders")
                await puppet.send(headers_of(OLD[start : start + 4]))
        assert not node.peers


async def test_a_chain_that_grows_towards_the_minimum_work_may_be_shown_many_times(
    net, autojump_clock, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_HEADERS", 20)
    blocks = grow(OLD[:1], 39)
    async with net.node(options={"minimum_chain_work": 1_000}) as node:
        puppet = await net.caller(node)
        for end in range(22, 40):
            await puppet.send(headers_of(blocks[1:21]), headers_of(blocks[21:end]))
            await puppet.drain()
        assert node.peers


async def test_chatter_does_not_excuse_a_withheld_block(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "CHATTER", (10, 4.0))
    async with net.node(blocks=OLD) as node:
        puppet = await dialled(net, node)
        await puppet.send(headers_of(RECENT[-1:]))
        assert await asked_of(puppet)
        (peer,) = node.peers
        await puppet.send(*[Message("noise")] * 200)
        await trio.sleep(limits.BLOCK_SILENCE_TIMEOUT + 1)
        assert isinstance(peer.ended, Stall)


async def test_decoys_do_not_pass_for_a_block_on_its_way(net, autojump_clock):
    async with net.node(blocks=OLD) as node:
        puppet = await net.caller(node, greet=False)
        puppet.transport = transport = V2Transport(REGTEST.magic, True)
        while transport.name != "v2":
            await puppet.stream.send_all(transport.take_handshake())
            transport.feed(await puppet.stream.receive_some())
            transport.next_message()
        await puppet.stream.send_all(transport.take_handshake())
        await puppet.greet()
        await puppet.send(headers_of(RECENT[-1:]))
        assert await asked_of(puppet)
        for _ in range(2 * int(limits.ANSWER_TIME)):
            await puppet.stream.send_all(transport._session.encrypt(bytes(5_000), decoy=True))
            await trio.sleep(1)
        assert node.downloader.is_withholding(node.peers[0])


async def test_a_pushed_block_is_not_lost_behind_a_bad_copy(net, autojump_clock):
    good = Message("block", grow(RECENT, 1)[-1])
    async with net.node(blocks=RECENT) as node:
        liar, honest = await net.caller(node), await net.caller(node)
        await honest.drain()
        node.chain.accept_header(good.payload)
        for peer, message in zip(node.peers, (mutating(good), good), strict=True):
            node.engine.receive(peer, message)  # both come before the chain has its turn
        await honest.drain()
        await liar.hung_up()
        assert at_tip(node, [good.payload])


async def test_a_better_chain_that_a_pruned_peer_cannot_supply_holds_up_no_other(
    net, autojump_clock, monkeypatch
):
    monkeypatch.setattr(limits, "PRUNED_PEER_DEPTH", 5)
    async with net.node() as node:
        pruned = await net.caller(node, greet=False)
        await pruned.greet(services=1032)
        await pruned.send(headers_of(grow(OLD[:2], 30, b"fork")[1:]))
        await pruned.drain()
        node.named.add(net.server(OLD).address)
        await reaches(node, OLD)


async def test_a_lesser_chain_counts_again_as_soon_as_the_better_ones_peer_is_dropped(net, autojump_clock):
    async with net.node(blocks=OLD[:2]) as node:
        for blocks in (grow(OLD[:2], 30, b"fork"), OLD):
            await (puppet := await net.caller(node)).send(headers_of(blocks[1:]))
            await puppet.drain()
        better, lesser = node.peers
        assert not node.downloader.has_more(lesser)
        better.drop(Stall("it withholds its blocks"))
        assert node.downloader.has_more(lesser)


async def test_the_longest_getdata_may_be_followed_by_a_ping(net, autojump_clock):
    async with net.node(blocks=OLD, serving=True) as node:
        puppet = await net.caller(node)
        hashes = [bytes(32)] * (limits.MAX_INVENTORY - 1) + [block_hash(OLD[1])]
        await puppet.drain()
        (peer,) = node.peers
        node.engine.receive(peer, messages.inventory("getdata", messages.INV_BLOCK, hashes))
        peer.reply(Message("pong"))
        assert await puppet.expect("block") == ("block", OLD[1])


@pytest.mark.parametrize("kept", [False, True])
async def test_a_full_node_keeps_a_named_peer_that_misbehaves(net, autojump_clock, kept):
    async with net.node(blocks=OLD, options={"keep_named": kept}) as node:
        puppet = await dialled(net, node, ConnectionType.NAMED)
        await puppet.send(headers_of(RECENT[-1:]), mutating(Message("block", RECENT[-1])))
        await trio.sleep(1)
        assert len(node.peers) == kept
        assert not kept or "bad copies" in node.standing.cause


async def test_dear_answers_leave_others_a_turn(net, autojump_clock):
    """Without its witnesses, a block of megabytes may make an answer of a few hundred bytes."""
    async with net.node(blocks=OLD, serving=True) as node:
        puppet, read, reads = await net.caller(node), node.peer_view.read_block, []

        def read_slowly(entry, witness):
            autojump_clock.jump(2 * limits.TIME_SLICE)
            reads.append(node.engine.stats.bytes_sent)
            return read(entry, witness)

        node.peer_view.read_block = read_slowly
        await puppet.send(messages.inventory("getdata", messages.INV_BLOCK, [block_hash(OLD[1])] * 5))
        await puppet.drain()
        assert len(set(reads)) == 5


@pytest.mark.parametrize("header_is_known", [True, False])
async def test_few_unasked_copies_of_a_block_are_kept_at_once(net, autojump_clock, header_is_known):
    junk = grow(RECENT, 1)[-1][:80] + b"\xff" * 3_000_000
    async with net.node(blocks=RECENT) as node:
        for _ in range(20):
            await (await net.caller(node)).drain()
        if header_is_known:
            node.chain.accept_header(junk)
        screened = []
        node.peer_view.screen = lambda block, done: screened.append(block)
        for peer in node.peers:
            node.engine.receive(peer, Message("block", junk))
        assert len(screened) + node.chain.queued_bytes // len(junk) <= 6


async def test_forgiven_headers_cannot_flood_the_log(net, autojump_clock, caplog):
    early = [headers_of(grow(RECENT, 1, tag, time=2**32 - 1)[-1:]) for tag in (b"x", b"y")]
    async with net.node(blocks=RECENT) as node:
        puppet = await net.caller(node)
        await puppet.send(*early * 200)
        await puppet.drain()
        assert caplog.text.count("refused a header") == limits.REFUSAL_LOG_LINES[0]


async def test_forgiven_blocks_are_taken_slowly(net, autojump_clock):
    junk = Message("block", grow(RECENT, 1)[-1][:90])
    async with net.node(blocks=RECENT) as node:
        puppet = await net.caller(node)
        for _ in range(20):
            await puppet.send(junk)
            await puppet.drain()
        assert trio.current_time() > 10
