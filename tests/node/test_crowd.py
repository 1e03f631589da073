"""A node whose inbound slots are all taken, by peers that hold on to memory."""

import tracemalloc
from contextlib import suppress

import trio
import trio.testing

from p2p import limits, messages
from p2p.address import Address
from p2p.messages import Message
from script.block import block_hash
from tests.support.peers import GENESIS, grow, reaches

MAIN = grow(GENESIS, 2, padding=500_000)


async def test_memory_is_bounded_and_an_honest_peer_is_served(net, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "INBOUND_BUFFER_BYTES", 4 * limits.MIB)
    request = messages.inventory("getdata", messages.INV_WITNESS_BLOCK, list(map(block_hash, MAIN[1:])))

    async def join(number):
        return await net.caller(node, Address("99.0.0.1", number), pair=trio.testing.lockstep_stream_pair)

    async with net.node(blocks=MAIN, serving=True, options={"max_connections": 11 + 125}) as node:
        crowd = [await join(number) for number in range(125)]
        unfinished = crowd[0].transport.frame(Message("block", bytes(500_000)))[:-1]
        tracemalloc.start()
        try:
            for puppet in crowd[:40]:
                await puppet.stream.send_all(unfinished)
            for puppet in crowd[40:80]:
                await puppet.send(request)
                with suppress(trio.BrokenResourceError):
                    await puppet.expect("block")  # and it never takes the second
                puppet.transport.close()
            await trio.testing.wait_all_tasks_blocked()
            ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/trio/testing/*")])
            assert (
                sum(trace.size for trace in ours.traces) < 5 * limits.MIB
            )  # of the 40 MB that they asked for
        finally:
            tracemalloc.stop()
        crowd += [await join(number) for number in range(125, 250 - len(node.swarm.connected()))]
        assert len(node.swarm.connected()) == 125

        honest = await net.caller(node)
        await honest.send(request, Message("block", (longer := grow(MAIN, 1))[-1]))
        assert [(await honest.expect("block")).payload for _ in range(2)] == MAIN[1:]
        await reaches(node, longer)
