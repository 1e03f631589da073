"""A peer on loopback that serves a given list of blocks, valid or not, for demos, lanes and tests."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import trio

from p2p.address import Address
from p2p.announcing import Announcer
from p2p.book import AddressBook
from p2p.engine import Engine
from p2p.errors import CannotListen
from p2p.options import PeerOptions
from p2p.serving import Server
from p2p.swarm import Swarm, listen_tcp
from p2p.view import ServedChain
from script.block import HEADER_SIZE, Block, Header, block_hash
from script.hashes import to_hex
from validator.clock import Clock
from validator.consensus.networks import Network


@dataclass(eq=False, slots=True)
class _Link:
    hash: bytes
    height: int
    block: bytes
    parent: _Link | None = None

    @property
    def time(self) -> int:
        return Header.parse(self.block).time

    @property
    def work(self) -> int:
        return self.height

    @property
    def header(self) -> bytes:
        return self.block[:HEADER_SIZE]


class BlockList:
    """One line of blocks. Nothing is checked but that each follows an earlier one."""

    idle, initial_download, minimum_work = True, False, 0

    def __init__(self, network: Network, blocks: Iterable[bytes]) -> None:
        genesis = _Link(network.genesis_hash, 0, network.genesis)
        self.spacing = network.block_spacing
        self._line = [genesis]
        self._links = {genesis.hash: genesis}
        self.extend(blocks)

    def extend(self, blocks: Iterable[bytes]) -> None:
        """Each block becomes the tip, replacing any that followed its parent. Genesis may be included."""
        for block in blocks:
            if (link_hash := block_hash(block)) == self._line[0].hash:
                continue
            parent = self.lookup(Header.parse(block).parent_hash)
            if parent is None:
                raise ValueError(f"block {to_hex(link_hash)} does not follow the blocks before it")
            for stale in self._line[parent.height + 1 :]:
                del self._links[stale.hash]
            link = self._links[link_hash] = _Link(link_hash, parent.height + 1, block, parent)
            self._line[link.height :] = [link]

    @property
    def tip(self) -> _Link:
        return self._line[-1]

    @property
    def best_header(self) -> _Link:
        return self.tip

    def lookup(self, link_hash: bytes) -> _Link | None:
        return self._links.get(link_hash)

    def ancestor(self, link: _Link, height: int) -> _Link:
        while link.parent and link.height > height and self._links.get(link.hash) is not link:
            link = link.parent
        return link if link.height == height else self._line[height]

    def fork(self, tip: _Link, other: _Link) -> _Link:
        while other.parent and self._links.get(other.hash) is not other:
            other = other.parent
        return other

    def path(self, start: _Link, end: _Link) -> list[_Link]:
        return self._line[start.height + 1 : end.height + 1]

    def read_block(self, link: _Link, witness: bool) -> bytes:
        return link.block if witness else Block.parse(link.block).serialize(with_witness=False)


def serving_swarm(network: Network, blocks: BlockList) -> Swarm:
    chain = cast(ServedChain, blocks)
    engine = Engine(chain, AddressBook(), PeerOptions(serve=True), Clock(), trio.current_time)
    engine.add(Server(chain, engine.clock))
    engine.add(Announcer(chain, engine.peers))
    return Swarm(engine, network.magic)


class BlockServer:
    def __init__(self, address: Address, blocks: BlockList) -> None:
        self.address = address
        self._blocks = blocks
        self._token = trio.lowlevel.current_trio_token()
        self._done = trio.Event()

    def extend(self, blocks: Iterable[bytes]) -> None:
        """As `BlockList.extend`, from any thread but the server's. Peers hear of it within a tick."""
        added: Future[None] = Future()
        self._token.run_sync_soon(self._extend, list(blocks), added)
        added.result()

    def _extend(self, blocks: list[bytes], added: Future[None]) -> None:
        try:
            self._blocks.extend(blocks)
            added.set_result(None)
        except ValueError as error:
            added.set_exception(error)


@contextmanager
def serve_blocks(network: Network, blocks: Iterable[bytes]) -> Iterator[BlockServer]:
    """Serve the blocks, given in height order, on a free loopback port from a thread of this process."""
    line = BlockList(network, blocks)
    started: Future[BlockServer] = Future()

    async def main() -> None:
        try:
            listeners, address = await listen_tcp(Address("127.0.0.1", 0))
        except CannotListen as error:
            started.set_exception(error)
            return
        swarm, server = serving_swarm(network, line), BlockServer(address, line)
        started.set_result(server)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(swarm.serve, listeners)
            nursery.start_soon(swarm.keep_time)
            await server._done.wait()
            nursery.cancel_scope.cancel()

    thread = threading.Thread(target=trio.run, args=(main,), name="block server", daemon=True)
    thread.start()
    server = started.result()
    try:
        yield server
    finally:
        server._token.run_sync_soon(server._done.set)
        thread.join()
