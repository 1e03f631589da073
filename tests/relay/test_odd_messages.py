"""Seeded messages of every command, broken or only odd, from peers that come and go."""

import gc
import os
import random
import weakref
from contextlib import suppress

import pytest
import trio

from p2p import messages
from p2p.address import Address
from p2p.compact import encoding
from p2p.messages import Gossip, Message, Version
from script.transaction import Transaction, TxIn, TxOut
from tests.relay.test_compact_blocks import compact, next_block
from tests.support.peers import grow

SEEDS = range(int(os.environ.get("T4NODE_ODD_SEEDS", "1")))
ITEM_TYPES = (0, 1, 2, 3, 4, 5, 0x4000_0001, 0x4000_0002)
ANSWERLESS = (
    *("verack", "sendheaders", "getaddr", "mempool", "wtxidrelay", "sendaddrv2", "filterclear", "reject"),
)


async def samples(stage, rng, coin):
    """Sound messages about the next block and its transactions, to be sent in any order."""
    parent = stage.spend(coin, fee=rng.choice([0, 1_000]), outputs=2)
    child = stage.spend(parent, fee=5_000)
    txs = [parent, child, stage.spend(coin, fee=20_000), stage.spend(child, (parent, 1))]
    txs += [Transaction.build([], []), Transaction.build([TxIn(bytes(36))] * 2, [TxOut(-1, b"")])]
    txs += [stage.reward(coin), stage.spend(coin, witness=[]), stage.spend((parent, 1), padding=2_000)]
    block, tip = await next_block(stage, parent, child), stage.view.tip
    line = [*[b""] * tip.height, tip.header]
    rivals = [*grow(line, 3, b"%d" % coin)[-3:], *grow(line, 2, b"rich", reward=10**10)[-2:]]
    blocks = [block.serialize(), *rivals]
    hashes = [block.hash, tip.hash, bytes(32), *(h for tx in txs[:4] for h in (tx.txid, tx.wtxid))]
    gossip = [Gossip(Address(host, 1), 2**64 - 1, tip.time) for host in ("11.1.1.1", "::", "2a00::1")]
    made = [
        *[Message("tx", tx.serialize()) for tx in txs * 2],
        *[Message("block", raw) for raw in blocks],
        *[messages.headers([raw[:80] for raw in blocks[start : start + 2]]) for start in range(7)],
        *[messages.headers([raw[:80]]) for raw in blocks],
        *[compact(block), compact(block, hashes[3:5]), compact(block, [bytes(32)] * 2)] * 2,
        *[encoding.cmpctblock(raw[:88], b"", raw[81:]) for raw in rivals],
        *[encoding.blocktxn(block.hash, [tx.serialize() for tx in txs[n:2]]) for n in range(3)],
        *[encoding.getblocktxn(name, [0]) for name in hashes[:3]],
        *[encoding.sendcmpct(mode) for mode in (False, True)],
        *[messages.addr(gossip), messages.addrv2([*gossip, Gossip(Address("ab" * 32, 1), 9, tip.time, 4)])],
        *[Message(command, bytes(8)) for command in ("ping", "pong", "feefilter")],
        messages.version(Version(70016, 9, -1, 0, "", -1)),
        Message(rng.choice(ANSWERLESS)),
        Message(rng.choice(sorted(messages.COMMANDS)), bytes(5) + tip.hash),
    ]
    for command in ("inv", "inv", "getdata", "notfound") * 2:
        made.append(messages.items_message(command, [(rng.choice(ITEM_TYPES), name) for name in hashes]))
    for command in ("getheaders", "getblocks"):
        locator = rng.sample(hashes, rng.randrange(3))
        made.append(Message(command, messages.getheaders(locator, rng.choice(hashes)).payload))
    return made


def spoil(message, rng):
    command, payload = message
    at = rng.randrange(len(payload) + 1)
    filler = rng.choice([b"", b"\0", b"\xff", b"\xfd\xff\xff", b"\xfe\0\0\0\x02", rng.randbytes(1)])
    return Message(command, payload[:at] + filler + rng.choice([b"", payload[at + len(filler) :]]))


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_message_stops_the_node_or_holds_a_peer_or_leaves_one_behind(stage, seed):
    rng, seen = random.Random(seed), weakref.WeakSet()
    async with stage(permissions=(None, "noban,forcerelay,mempool")[seed % 2]) as s:
        peers = [await s.peer() for _ in range(4)]
        for coin in range(12):
            for message in rng.choices(await samples(s, rng, coin), k=60):
                seen.update(s.node.peers)
                turn, staying = rng.randrange(len(peers)), False
                with suppress(trio.BrokenResourceError):
                    await peers[turn].send(spoil(message, rng) if rng.random() < 0.3 else message)
                    if rng.random() < 0.3:
                        s.wait(rng.choice([0, 1, 3]))
                        await peers[turn].drain()
                    staying = rng.random() < 0.97
                if not staying:
                    await peers[turn].stream.aclose()
                    peers[turn] = await s.peer(wtxid_relay=rng.random() < 0.7)
            for peer in peers:
                with suppress(trio.BrokenResourceError):
                    await peer.drain()
            await s.node.settled()
        for peer in peers:
            await peer.stream.aclose()
        await s.node.until(lambda: not s.node.engine.peers)
        block = await next_block(s)
        await (honest := await s.peer()).send(compact(block))
        await honest.drain()
        assert s.view.tip.hash == block.hash
        assert not s.node.relay.orphans and not s.node.downloader.flights.claimed
        gc.collect()
        assert not seen
