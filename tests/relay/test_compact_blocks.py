"""Compact blocks between a node and its peers."""

import pytest

from p2p import messages
from p2p.compact import encoding, rebuilding
from p2p.compact.encoding import CompactBlock
from p2p.compact.rebuilding import PartialBlock
from p2p.compact.short_ids import matches, short_ids
from p2p.messages import INV_COMPACT_BLOCK, INV_WITNESS_BLOCK, Message
from script.block import Block, header_of
from script.hashes import from_hex, sha256, to_hex
from script.piece import BarePiece
from tests.mempool.traffic import MINER
from validator.node.rpc import generate


async def after(peer, *outgoing):
    await peer.send(*outgoing)
    return dict(await peer.drain())


async def next_block(stage, *txs):
    made = await stage.ask("generateblock", MINER, [tx.serialize().hex() for tx in txs], False)
    return Block.parse(bytes.fromhex(made["hex"]))


def compact(block, wtxids=None):
    salt, (coinbase, *others) = block.header.serialize() + bytes(8), block.transactions
    ids = short_ids(salt, wtxids or [tx.wtxid for tx in others])
    return encoding.cmpctblock(salt, ids, coinbase.serialize())


def whole_request(block):
    return messages.inventory("getdata", INV_WITNESS_BLOCK, [block.hash]).payload


async def follower(stage, high_bandwidth):
    """A peer that speaks BIP152 and has our tip."""
    peer = await stage.peer()
    await after(peer, encoding.sendcmpct(high_bandwidth), messages.headers([stage.view.tip.header]))
    return peer


def test_short_ids_are_siphash_of_the_wtxid():
    assert short_ids(b"salt", [bytes(range(32)), bytes(32)]).hex() == "d28ac0f571dbb652a4fd0fb7"


def test_matching_finds_each_short_id_among_many():
    wtxids = [sha256(n.to_bytes(4)) for n in range(20_000)]
    wanted = wtxids[19_999:100:-997]
    assert sorted(matches(b"s", short_ids(b"s", [*wanted, bytes(32)]), wtxids)) == list(enumerate(wanted))


def test_a_short_id_that_fits_two_of_ours_is_asked_for(monkeypatch):
    monkeypatch.setattr(rebuilding, "matches", lambda salt, wanted, wtxids: [(0, wtxid) for wtxid in wtxids])
    ours, rival = {b"a": BarePiece(b"", b"", b"a")}, {b"b": BarePiece(b"", b"", b"b")}
    block = CompactBlock(bytes(88), bytes(12), [])
    assert PartialBlock(block, [ours, ours]).missing == [1]
    assert PartialBlock(block, [ours, rival]).missing == [0, 1]


async def test_a_block_of_known_transactions_needs_no_round_trip_and_is_pushed_on(stage):
    async with stage() as s:
        source, pushed, told = await follower(s, False), await follower(s, True), await follower(s, False)
        replaced = s.add(0)
        s.add(0, fee=5_000)
        block = await next_block(s, replaced, s.add(1))
        replies = await after(source, compact(block))
        assert s.view.tip.hash == block.hash
        assert replies["sendcmpct"] == encoding.sendcmpct(True).payload and "getblocktxn" not in replies
        passed_on = encoding.parse_cmpctblock((await after(pushed))["cmpctblock"])
        assert header_of(passed_on.salt) == block.header.serialize()
        assert passed_on.short_ids == short_ids(passed_on.salt, [tx.wtxid for tx in block.transactions[1:]])
        assert "cmpctblock" not in await after(told)


async def test_an_announced_block_is_asked_for_compact_and_then_its_missing_transactions(stage):
    async with stage() as s:
        peer, unknown = await follower(s, False), [s.spend(0), s.spend(2)]
        block = await next_block(s, unknown[0], s.add(1), unknown[1])
        request = (await after(peer, messages.headers([block.header.serialize()])))["getdata"]
        assert list(messages.parse_inventory(request)) == [(INV_COMPACT_BLOCK, block.hash)]
        assert (await after(peer, compact(block)))["getblocktxn"] == block.hash + bytes([2, 1, 1])
        await after(peer, encoding.blocktxn(block.hash, [tx.serialize() for tx in unknown]))
        assert s.view.tip.hash == block.hash


@pytest.mark.parametrize("trouble", ["collision", "repeated id", "wrong transaction"])
async def test_a_block_that_cannot_be_rebuilt_is_fetched_whole_and_nobody_is_blamed(stage, trouble):
    async with stage() as s:
        peer, pushed, other = await follower(s, False), await follower(s, True), s.add(2)
        block = await next_block(s, s.spend(0), known := s.add(1))
        sent = {
            "collision": [compact(block, [other.wtxid, known.wtxid])],
            "repeated id": [compact(block, [bytes(32)] * 2)],
            "wrong transaction": [compact(block), encoding.blocktxn(block.hash, [other.serialize()])],
        }
        assert (await after(peer, *sent[trouble]))["getdata"] == whole_request(block)
        assert "cmpctblock" not in await after(pushed)
        await after(peer, Message("block", block.serialize()))
        assert s.view.tip.hash == block.hash


@pytest.mark.parametrize("offence", ["no transactions", "index out of place", "too few", "beyond the end"])
async def test_nonsense_costs_the_connection(stage, offence):
    async with stage() as s:
        peer, block = await follower(s, False), await next_block(s, s.spend(0))
        salt, coinbase = block.header.serialize() + bytes(8), block.transactions[0].serialize()
        sent = {
            "no transactions": [Message("cmpctblock", salt + bytes(2))],
            "index out of place": [Message("cmpctblock", salt + bytes([0, 1, 1]) + coinbase)],
            "too few": [compact(block), encoding.blocktxn(block.hash, [])],
            "beyond the end": [encoding.getblocktxn(s.view.tip.hash, [1])],
        }
        await peer.send(*sent[offence])
        await peer.hung_up()
        assert s.view.tip.height == 120


async def test_transactions_of_a_recent_block_are_served_and_an_old_one_comes_whole(stage):
    async with stage() as s:
        peer, txs = await s.peer(), [s.spend(0), s.spend(1)]
        block_hash = from_hex(await s.mine(*txs))
        await s.ask("generatetodescriptor", 10, MINER)
        replies = await after(peer, encoding.getblocktxn(block_hash, [2]))
        assert replies["blocktxn"] == encoding.blocktxn(block_hash, [txs[1].serialize()]).payload
        await s.mine()
        replies = await after(peer, encoding.getblocktxn(block_hash, [2]))
        assert Block.parse(replies["block"]).hash == block_hash and "blocktxn" not in replies


async def test_generateblock_starts_again_if_a_peers_block_comes_meanwhile(stage, monkeypatch):
    async with stage(blocks=1) as s:
        peer, rivals = await s.peer(), [await next_block(s)]

        async def overtaken(task, context):
            while rivals:
                await after(peer, Message("block", rivals.pop().serialize()))
                task = try_block(context.chain, drafts[0])
            return await result_of(task, context)

        drafts, result_of, try_block = [], generate.result_of, generate.try_block
        monkeypatch.setattr(generate, "try_block", lambda c, raw: drafts.append(raw) or try_block(c, raw))
        monkeypatch.setattr(generate, "result_of", overtaken)
        await s.mine()
        assert (s.view.tip.height, len(drafts)) == (3, 2)


async def test_only_the_last_three_to_bring_a_tip_are_asked_to_push(stage):
    async with stage(blocks=1) as s:
        for _ in range(4):
            await after(await follower(s, False), compact(await next_block(s)))
        assert [peer["bip152_hb_to"] for peer in await s.ask("getpeerinfo")] == [False, True, True, True]


@pytest.mark.parametrize("valid", [True, False])
async def test_a_peer_owes_nothing_once_it_has_sent_a_compact_block_that_we_no_longer_need(stage, valid):
    async with stage(blocks=1) as s:
        peer, block = await follower(s, False), await next_block(s)
        assert "getdata" in await after(peer, messages.headers([block.header.serialize()]))
        await s.ask("submitblock", block.serialize().hex())
        if not valid:
            await s.ask("invalidateblock", to_hex(block.hash))
        await after(peer, compact(block))
        assert (await s.ask("getpeerinfo"))[0]["inflight"] == []


async def test_a_long_compact_block_that_we_do_not_want_is_not_parsed(stage, monkeypatch):
    async with stage(blocks=1) as s:
        peer = await s.peer()
        monkeypatch.delattr(encoding, "parse_cmpctblock")
        await after(peer, Message("cmpctblock", s.view.tip.header + bytes(200_000)))
        assert (await s.ask("getpeerinfo"))[0]["synced_headers"] == 1
