"""Peers for tests, honest and not, joined by in-memory streams so that they run on trio's mock clock."""

import itertools
import random
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import trio
import trio.testing

from p2p import messages
from p2p.address import Address
from p2p.messages import Message, Version
from p2p.transport import V1Transport
from script.block import Header, block_hash, serialize_block
from script.program import push, push_number
from script.transaction import NULL_OUTPOINT, Transaction, TxIn, TxOut
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.blockserver import BlockList, serving_swarm
from validator.node.node import Node, PeerSettings, started

GENESIS = [REGTEST.genesis]


def solve(header):
    return next(
        h for n in itertools.count() if block_hash((h := header._replace(nonce=n)).serialize())[31] < 0x7F
    )


def grow(blocks, count, tag=b"a", reward=0, padding=0, **header_fields):
    """`blocks`, a list by height from genesis, with `count` more that hold only a coinbase."""
    blocks = list(blocks)
    for height in range(len(blocks), len(blocks) + count):
        inputs = [TxIn(NULL_OUTPOINT, push_number(height) + push(tag))]
        coinbase = Transaction.build(inputs, [TxOut(reward, b"\x51"), TxOut(0, b"\x6a" + bytes(padding))])
        parent = Header.parse(blocks[-1])
        header = Header(4, block_hash(blocks[-1]), coinbase.txid, parent.time + 1, parent.bits, 0)
        blocks.append(serialize_block(solve(header._replace(**header_fields)), [coinbase.serialize()]))
    return blocks


def at_tip(node, blocks):
    return node.chain.tip.hash == block_hash(blocks[-1])


async def reaches(node, blocks, within=5):
    with trio.fail_after(within):
        await node.until(lambda: at_tip(node, blocks))


class Puppet:
    """A v1 peer that does only what the test tells it to."""

    def __init__(self, stream):
        self.stream = stream
        self.transport = V1Transport(REGTEST.magic)

    async def send(self, *sent):
        await self.stream.send_all(b"".join(map(self.transport.frame, sent)))

    async def receive(self):
        while (message := self.transport.next_message()) is None:
            if not (data := await self.stream.receive_some()):
                raise trio.BrokenResourceError("closed")
            self.transport.feed(data)
        return message

    async def expect(self, *commands):
        while (message := await self.receive()).command not in commands:
            pass
        return message

    async def greet(self, services=9, height=0, protocol=70016):
        facts = Version(protocol, services, 0, random.getrandbits(64), "/puppet/", height)
        await self.send(messages.version(facts))
        await self.expect("verack")
        await self.send(Message("verack"))

    async def drain(self):
        """Everything that the node sends before it answers a ping."""
        await self.send(Message("ping", b"barrier!"))
        received = []
        while (message := await self.receive()) != ("pong", b"barrier!"):
            received.append(message)
        return received

    async def hung_up(self):
        with suppress(trio.BrokenResourceError):
            await self.expect()


class Net:
    """Stands in for the network. Nothing is dialled but what a test has put here."""

    def __init__(self, nursery, root):
        self.nursery = nursery
        self.root = root
        self.hosts = {}
        self.dialled = []
        self.resolved = []
        self._numbers = itertools.count(1)

    def new_address(self):
        return Address(f"11.{next(self._numbers)}.0.1", REGTEST.port)

    async def dial(self, address):
        self.dialled.append(address)
        if address not in self.hosts:
            raise ConnectionRefusedError(111, "refused")
        ours, theirs = await self.line()
        self.nursery.start_soon(self.hosts[address], theirs)
        return ours

    async def line(self):
        return trio.testing.memory_stream_pair()

    def host(self, handler):
        self.hosts[address := self.new_address()] = handler
        return address

    def server(self, blocks, tamper=lambda message: message):
        """An honest peer, unless `tamper` changes or swallows what it sends. `.extend` moves its tip."""
        line = BlockList(REGTEST, blocks)
        swarm = tampering(serving_swarm(REGTEST, line), tamper)
        swarm.address = self.host(lambda stream: swarm.accept(stream, Address("127.0.0.1", 1)))
        swarm.extend = line.extend
        self.nursery.start_soon(swarm.keep_time)
        return swarm

    def scripted(self, script):
        """A v1 peer that runs `script(puppet)` for each connection."""

        async def handler(stream):
            async with stream:
                with suppress(trio.BrokenResourceError):
                    puppet, first = Puppet(stream), await stream.receive_some()
                    if first.startswith(REGTEST.magic):
                        puppet.transport.feed(first)
                        await script(puppet)

        return self.host(handler)

    async def caller(self, node, address=None, greet=True, pair=trio.testing.memory_stream_pair):
        """A stranger who connects to the node."""
        ours, theirs = pair()
        self.nursery.start_soon(node.swarm.accept, theirs, address or self.new_address())
        puppet = Puppet(ours)
        if greet:
            await puppet.greet()
        return puppet

    @asynccontextmanager
    async def node(
        self, *connect, network=REGTEST, blocks=(), serving=False, seeds=None, options=None, **chain_options
    ):
        """`options` are fields of PeerOptions."""

        async def resolve(name):
            self.resolved.append(name)
            if (name := name.removesuffix(".")) not in (seeds or {}):
                raise OSError("unknown name")
            return [address.host for address in seeds[name]]

        listen = Address("127.0.0.1", 0) if serving else None
        with Chain(self.root, network, **chain_options) as chain:
            for block in blocks[1:]:
                chain.offer(chain.accept_header(block), block)
            chain.settle()
            chosen = replace(PeerSettings(connect, listen).options, **(options or {}))
            async with started(lambda nursery: Node(chain, chosen, nursery, self.dial, resolve)) as node:
                yield node


class LoopbackNet(Net):
    """The same, but each dial makes a real TCP connection on loopback. Bytes then take real time."""

    async def line(self):
        (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
        async with listener:
            return await trio.testing.open_stream_to_socket_listener(listener), await listener.accept()


def tampering(swarm, tamper):
    honest = swarm.engine.next_outgoing
    swarm.engine.next_outgoing = lambda peer: next(
        filter(None, map(tamper, iter(lambda: honest(peer), None))), None
    )
    return swarm


def withholding(message):
    return None if message.command == "block" else message


def mutating(message):
    """Changes the last transaction's lock time, and with it the merkle root."""
    return Message("block", message.payload[:-1] + b"\x01") if message.command == "block" else message
