"""A sync among peers of every type that send seeded pieces of several chains, in no sensible order."""

import os
import random
from contextlib import suppress

import pytest
import trio

from p2p import limits, messages
from p2p.messages import Message
from p2p.peer import ConnectionType
from script.block import block_hash
from tests.node.test_block_relay import headers_of
from tests.support.peers import GENESIS, at_tip, grow, mutating
from validator.node.sync import Ending, synced

MAIN = grow(GENESIS, 50)
INVALID = grow(grow(MAIN[:30], 1, b"rich", reward=10**10), 15)
CHAINS = [MAIN, MAIN, grow(MAIN[:3], 35, b"early"), grow(MAIN[:25], 24, b"late"), INVALID]
BLOCKS = {block_hash(block): block for chain in CHAINS for block in chain}
TYPES = (ConnectionType.FULL_RELAY, ConnectionType.BLOCK_RELAY, ConnectionType.NAMED, ConnectionType.INBOUND)


def replies(message, chain, rng):
    """Mostly the right answer, and otherwise a wrong one, none, or something that nobody asked for."""
    start = rng.randrange(1, len(chain))
    if message.command == "getheaders" and rng.random() < 0.8:
        locator = messages.parse_getheaders(message.payload)[0]
        start = 1 + max((n for n, block in enumerate(chain) if block_hash(block) in locator), default=0)
        yield headers_of(chain[start : start + limits.MAX_HEADERS])
    elif message.command == "getdata":
        for _, name in messages.parse_inventory(message.payload):
            good = Message("block", BLOCKS[name])
            wrong = [mutating(good), Message("block", good.payload[:90]), Message("noise")]
            yield good if rng.random() < 0.9 else rng.choice(wrong)
    else:
        yield rng.choice(
            [
                headers_of(chain[start : start + rng.choice([0, 1, limits.MAX_HEADERS])]),
                messages.inventory("inv", messages.INV_BLOCK, [block_hash(chain[start])]),
                Message("block", chain[start]),
            ]
        )


async def come_and_go(net, node, rng):
    async def talk(puppet):
        chain = rng.choice(CHAINS)
        await puppet.greet(services=rng.choice([9, 9, 9, 1032]), height=rng.choice([0, len(chain), 10**6]))
        for _ in range(rng.randrange(60)):
            message = Message("")
            with trio.move_on_after(3):
                message = await puppet.receive()
            await trio.sleep(rng.choice([0, 0, 0, 0.3, 3]))
            await puppet.send(*replies(message, chain, rng))

    while True:
        if (connection_type := rng.choice(TYPES)) is ConnectionType.INBOUND:
            async with (puppet := await net.caller(node, greet=False)).stream:
                with suppress(trio.BrokenResourceError):
                    await talk(puppet)
        else:
            await node.swarm.visit(net.scripted(talk), connection_type, False)
        await trio.sleep(1)


@pytest.mark.parametrize("seed", range(int(os.environ.get("T4NODE_ODD_SEEDS", "2"))))
async def test_one_honest_peer_is_enough(net, autojump_clock, monkeypatch, seed):
    monkeypatch.setattr(limits, "MAX_HEADERS", 4)
    monkeypatch.setattr(limits, "PRUNED_PEER_DEPTH", 10)
    monkeypatch.setattr(limits, "PRESYNC_KEPT_BATCHES", seed % 6)
    rng = random.Random(seed)
    async with net.node(options={"minimum_chain_work": 60, "automatic": False}) as node:
        for _ in range(4):
            node.nursery.start_soon(come_and_go, net, node, rng)
        await trio.sleep(rng.choice([0, 2, 10]))
        node.named.add(net.server(MAIN).address)
        with trio.fail_after(120):
            await node.until(lambda: at_tip(node, MAIN))
            assert (await synced(node)).outcome is Ending.DONE
