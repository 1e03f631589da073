"""Transactions between a node and its peers."""

import pytest

from p2p import limits, messages
from p2p.messages import INV_TX, INV_WITNESS_TX, INV_WTX, Message
from p2p.relay import intake
from p2p.relay.outlet import LONG_BACKLOG, USUAL_BATCH
from p2p.relay.wanted import MAX_ANNOUNCEMENTS
from script.hashes import sha256
from tests.mempool.traffic import MINER

LONGER_THAN_ANY_DELAY = 200


def sent(tx):
    return Message("tx", tx.serialize())


def items(received, command):
    """Those that name transactions."""
    found = [
        item for name, payload in received if name == command for item in messages.parse_inventory(payload)
    ]
    return [item for item in found if item[0] in (INV_TX, INV_WITNESS_TX, INV_WTX)]


async def after(peer, *outgoing):
    await peer.send(*outgoing)
    return await peer.drain()


async def heard(stage, peer, command, seconds=LONGER_THAN_ANY_DELAY):
    stage.wait(seconds)
    return items(await peer.drain(), command)


async def test_an_announced_transaction_is_fetched_after_a_delay_and_passed_on(stage):
    async with stage() as s:
        source, modern, old, deaf = (
            await s.peer(),
            await s.peer(),
            await s.peer(False),
            await s.peer(relay=False),
        )
        tx = s.spend(0)
        assert not items(await after(source, messages.inventory("inv", INV_WTX, [tx.wtxid])), "getdata")
        assert await heard(s, source, "getdata", seconds=2) == [(INV_WTX, tx.wtxid)]
        await after(source, sent(tx))
        assert s.holds(tx)
        assert not items(await modern.drain(), "inv")
        assert await heard(s, modern, "inv") == [(INV_WTX, tx.wtxid)]
        assert items(await old.drain(), "inv") == [(INV_TX, tx.txid)]
        assert not items(await source.drain() + await deaf.drain(), "inv")


async def test_a_transaction_cannot_be_fetched_before_it_could_have_been_announced(stage):
    async with stage() as s:
        spy, tx = await s.peer(), s.spend(0)
        await s.ask("sendrawtransaction", tx.serialize().hex())
        request = messages.inventory("getdata", INV_WTX, [tx.wtxid])
        assert items(await after(spy, request), "notfound") == [(INV_WTX, tx.wtxid)]
        assert s.pool.unbroadcast == {tx.txid}
        await heard(s, spy, "inv")
        assert await after(spy, request) == [sent(tx)]
        assert not s.pool.unbroadcast
        stripped = Message("tx", tx.serialize(with_witness=False))
        assert await after(spy, messages.inventory("getdata", INV_TX, [tx.txid])) == [stripped]
        await s.mine(tx)
        assert sent(tx) in await after(spy, request)


async def test_what_nobody_fetched_is_announced_again(stage):
    async with stage() as s:
        tx = s.spend(0)
        await s.ask("sendrawtransaction", tx.serialize().hex())
        late = await s.peer()
        assert not await heard(s, late, "inv")
        await s.ask("mockscheduler", 900)
        assert await heard(s, late, "inv") == [(INV_WTX, tx.wtxid)]


async def test_announcements_come_in_mining_order_and_above_the_peers_filter(stage):
    async with stage() as s:
        source, listener = await s.peer(), await s.peer()
        await after(listener, Message("feefilter", (5_000).to_bytes(8, "little")))
        cheap, parent, best = s.spend(0, fee=200), s.spend(1, fee=1_000), s.spend(2, fee=90_000)
        child = s.spend(parent, fee=20_000)
        await after(source, *map(sent, (cheap, parent, child, best)))
        assert [wtxid for _, wtxid in await heard(s, listener, "inv")] == [
            best.wtxid,
            parent.wtxid,
            child.wtxid,
        ]


async def test_a_long_backlog_goes_out_best_first_in_batches(stage):
    async with stage() as s:
        fan = s.spend(0, outputs=LONG_BACKLOG + 100)
        await s.mine(fan)
        source, listener = await s.peer(), await s.peer()
        txs = [s.spend((fan, n), fee=200 + n) for n in range(len(fan.outputs))]
        await after(source, *map(sent, txs))
        assert len(s.pool) == len(txs)
        told = await heard(s, listener, "inv")
        assert [wtxid for _, wtxid in told] == [tx.wtxid for tx in txs[::-1][: USUAL_BATCH + 10]]


async def test_a_flood_does_not_keep_another_peers_transaction_waiting(stage, monkeypatch):
    monkeypatch.setattr("validator.node.relay.SLICE_SECONDS", 0)  # or a fast machine does it all in one
    async with stage() as s:
        fan = s.spend(0, outputs=600)
        await s.mine(fan)
        flooder, honest, tx = await s.peer(), await s.peer(), s.spend(1)
        for n in range(600):  # all are in line before the honest one comes
            s.node.engine.receive(s.node.peers[0], sent(s.spend((fan, n))))
        await after(honest, sent(tx))
        await flooder.drain()
        assert s.pool.by_txid[tx.txid].sequence < s.pool.sequence - 200


async def test_an_orphan_has_its_parent_fetched_and_then_follows_it_in(stage):
    async with stage() as s:
        peer, parent = await s.peer(), s.spend(0)
        child = s.spend(parent)
        await after(peer, sent(child))
        (orphan,) = await s.ask("getorphantxs", 2)
        assert (orphan["txid"], orphan["hex"], orphan["from"]) == (
            s.name(child),
            child.serialize().hex(),
            [0],
        )
        assert not await heard(s, peer, "getdata", seconds=3)
        assert await heard(s, peer, "getdata", seconds=1) == [(INV_WITNESS_TX, parent.txid)]
        await after(peer, sent(parent))
        assert s.holds(parent, child) and await s.ask("getorphantxs") == []


@pytest.mark.parametrize("parent_first", [False, True])
async def test_a_child_pays_for_a_parent_that_pays_nothing(stage, parent_first):
    async with stage() as s:
        peer, parent = await s.peer(), s.spend(0, fee=0)
        child = s.spend(parent, fee=5_000)
        await after(peer, *[sent(parent)] * parent_first, sent(child))
        assert s.holds()
        await after(peer, sent(parent))
        assert s.holds(parent, child)


async def test_a_copy_with_a_bad_witness_keeps_nothing_out_and_costs_no_connection(stage):
    async with stage() as s:
        forger, honest = await s.peer(), await s.peer(wtxid_relay=False)
        good, bad = s.spend(0), s.spend(0, witness=[b"\x00"])
        await after(forger, sent(bad), Message("tx", good.serialize(False)), Message("tx", b"junk"))
        await after(forger, messages.inventory("inv", INV_WTX, [bad.wtxid]))
        await after(honest, messages.inventory("inv", INV_TX, [good.txid]))
        assert await heard(s, honest, "getdata", seconds=4) == [(INV_WITNESS_TX, good.txid)]
        assert not items(await forger.drain(), "getdata")


async def test_a_refusal_is_forgotten_at_the_next_tip(stage):
    async with stage() as s:
        peer, early = await s.peer(), s.spend(0, locktime=121, sequence=0)
        await after(peer, sent(early))
        assert s.holds()
        await s.mine()
        await after(peer, sent(early))
        assert s.holds(early)


async def test_a_peer_has_only_so_many_announcements_open(stage):
    async with stage(blocks=1) as s:
        peer, hashes = await s.peer(), [sha256(n.to_bytes(4)) for n in range(MAX_ANNOUNCEMENTS + 9)]
        await after(peer, messages.inventory("inv", INV_WTX, hashes))
        assert [h for _, h in await heard(s, peer, "getdata", seconds=2)] == hashes[:MAX_ANNOUNCEMENTS]


async def test_callers_get_a_smaller_share_once_much_is_on_offer(stage, monkeypatch):
    monkeypatch.setattr("p2p.relay.wanted.CROWDED", 100)
    async with stage(blocks=1) as s:
        peer, hashes = await s.peer(), [sha256(n.to_bytes(4)) for n in range(600)]
        await after(peer, messages.inventory("inv", INV_WTX, hashes))
        assert [h for _, h in await heard(s, peer, "getdata", seconds=2)] == hashes[:500]


async def test_a_transaction_counts_though_its_sender_hangs_up_at_once(stage):
    async with stage() as s:
        peer, tx = await s.peer(), s.spend(0)
        await peer.send(sent(tx))
        await peer.stream.send_eof()
        await peer.hung_up()
        assert s.holds(tx)


async def test_nothing_is_wanted_during_the_first_sync(stage):
    async with stage(blocks=0) as s:
        peer = await s.peer()
        assert Message("feefilter", (9_936_506).to_bytes(8, "little")) in peer.greeting
        await after(peer, messages.inventory("inv", INV_WTX, [bytes(32)]))
        assert not await heard(s, peer, "getdata", seconds=5)
        await s.ask("generatetodescriptor", 1, MINER)
        assert Message("feefilter", (100).to_bytes(8, "little")) in await peer.drain()


@pytest.mark.parametrize(
    "offence", [messages.inventory("inv", INV_WTX, [bytes(32)]), Message("tx"), Message("mempool")]
)
async def test_a_blocks_only_node_hangs_up_on_a_peer_that_wants_to_trade_transactions(stage, offence):
    async with stage(blocks=1, relay_transactions=False) as s:
        peer = await s.peer()
        assert "feefilter" not in dict(peer.greeting)
        await peer.send(offence)
        await peer.hung_up()
        assert not s.node.peers


async def test_permissions_open_the_pool_and_skip_the_delays(stage):
    async with stage("noban,mempool,forcerelay") as s:
        tx = s.add(0)
        asker, pusher, listener = await s.peer(), await s.peer(), await s.peer()
        assert items(await after(asker, Message("mempool")), "inv") == [(INV_WTX, tx.wtxid)]
        await after(pusher, sent(tx))
        assert items(await listener.drain(), "inv") == [(INV_WTX, tx.wtxid)]


async def test_an_oversize_transaction_is_refused_unparsed_and_not_fetched_again(stage, monkeypatch):
    async with stage() as s:
        peer, tx = await s.peer(), s.spend(0, witness=[bytes(400_000)])
        monkeypatch.delattr(intake, "read_transaction")
        await after(peer, sent(tx), messages.inventory("inv", INV_WTX, [tx.wtxid]))
        assert not await heard(s, peer, "getdata")


async def test_only_so_much_is_parsed_ahead_however_many_peers_send(stage, monkeypatch):
    monkeypatch.setattr(intake, "PARSED_BYTES", 1)
    async with stage() as s:
        peers, txs = [await s.peer() for _ in range(4)], [s.spend(n) for n in range(4)]
        pooled_before = []

        async def prepare(transactions, raws):
            pooled_before.append(len(s.pool.by_txid))

        s.admission.prepare = prepare
        for peer, tx in zip(s.node.peers, txs, strict=True):
            s.node.engine.receive(peer, sent(tx))
        for peer in peers:
            await peer.drain()
        assert pooled_before == [0, 1, 2, 3] and len(s.pool.by_txid) == 4


async def test_a_pool_longer_than_the_send_queue_is_listed_whole(stage, monkeypatch):
    async with stage("mempool") as s:
        peer, txs = await s.peer(), [s.add(n) for n in range(10)]
        await after(peer, Message("mempool"))
        monkeypatch.setattr(limits, "MAX_INVENTORY", 2)
        monkeypatch.setattr(limits, "SEND_QUEUE_BYTES", 600)
        assert sorted(await heard(s, peer, "inv")) == sorted((INV_WTX, tx.wtxid) for tx in txs)


async def test_an_oversize_witness_does_not_keep_its_txid_from_being_fetched_again(stage):
    async with stage() as s:
        peer, tx = await s.peer(wtxid_relay=False), s.spend(0, witness=[bytes(400_000)])
        for _ in range(2):
            await after(peer, messages.inventory("inv", INV_TX, [tx.txid]))
            assert await heard(s, peer, "getdata", seconds=2) == [(INV_WITNESS_TX, tx.txid)]
            await after(peer, sent(tx))
