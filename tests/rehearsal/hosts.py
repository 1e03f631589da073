"""The peers. `Honest` does as Core's net_processing.cpp does, and each other kind departs from that."""

import math
import struct
from collections import deque

from p2p import messages
from p2p.errors import Disconnect
from p2p.messages import Gossip, Message, Service, Version
from p2p.transport import V1Transport
from p2p.transport_v2 import V2Transport
from tests.rehearsal.link import Pipe

_MAX_HEADERS, _MAX_ANNOUNCED, _PRUNED_DEPTH = 2_000, 8, 290


class Honest:
    services = int(Service.NETWORK | Service.WITNESS | Service.NETWORK_LIMITED)
    follows_tip = True

    def __init__(self, world, address):
        rng, self.world, self.address = world.rng, world, address
        self.uplink = world.link.rate * rng.uniform(0.3, 3)
        self.round_trip = rng.uniform(0.02, world.LONGEST_ROUND_TRIP)
        self.v2 = rng.random() < 0.7
        self.tip = world.best
        self.sessions = []
        self.set_up(world.history, rng)

    def set_up(self, history, rng):
        pass

    def answer_dial(self):
        """A stream, or None to leave the dial unanswered."""
        self.sessions.append(Session(self))
        return self.sessions[-1].pipe

    def hear_of(self, block):
        if self.follows_tip and block.work > self.tip.work:
            self.move_to(block)

    def move_to(self, block):
        self.tip = block
        for session in self.sessions:
            session.announce(block)

    def claimed_height(self):
        return self.tip.height

    def headers_after(self, locator):
        """None to say nothing."""
        if self.tip.work < self.world.history.network.minimum_chain_work:
            return []
        return self.chain_after(locator)

    def chain_after(self, locator):
        known = filter(None, map(self.world.blocks.get, locator))
        start = next((block.height for block in known if self.tip.has(block)), 0)
        return self.tip.chain(start, min(start + _MAX_HEADERS, self.tip.height))

    def body(self, block):
        """None to say nothing. Stale blocks are served only by those who validated them."""
        validated = self.tip.has(block) or (self.follows_tip and block in self.world.relayed)
        return block.raw if validated else None


class Slow(Honest):
    def set_up(self, history, rng):
        self.uplink = rng.uniform(2_000, 10_000)


class Vanishing(Honest):
    """Goes down at some point, with or without closing its connections."""

    def set_up(self, history, rng):
        self.is_up, self.closes = True, rng.random() < 0.5
        self.world.link.at(rng.uniform(0, self.world.expected_seconds), self.vanish)

    def vanish(self):
        self.is_up = False
        for session in self.sessions:
            session.pipe.hang_up() if self.closes else session.fall_silent()

    def answer_dial(self):
        return super().answer_dial() if self.is_up else None


class Pruned(Honest):
    services = int(Service.WITNESS | Service.NETWORK_LIMITED)

    def body(self, block):
        if self.tip.height - block.height > _PRUNED_DEPTH:
            raise Disconnect
        return super().body(block)


class Lagging(Honest):
    """More than a day behind. Below the minimum work, it sends no headers at all."""

    follows_tip = False

    def set_up(self, history, rng):
        self.tip = history.line[rng.randrange(history.tip.height // 2, history.tip.height - 400)]


class Forked(Lagging):
    def set_up(self, history, rng):
        self.tip = rng.choice(history.forks)


class Tall(Lagging):
    """Stuck on a recent branch with more height and less work."""

    def set_up(self, history, rng):
        self.tip = history.tall


class Gone(Honest):
    def set_up(self, history, rng):
        self.way = rng.choice(["refuses", "refuses", "times out", "times out", "accepts"])

    def answer_dial(self):
        if self.way == "refuses":
            raise ConnectionRefusedError(111, "Connection refused")
        if self.way == "accepts":
            pipe = super().answer_dial()
            self.sessions[-1].fall_silent()
            return pipe
        return None


# Liars


class Boasting(Lagging):
    def claimed_height(self):
        return 1_000_000

    def headers_after(self, locator):
        return []


class Mute(Lagging):
    def claimed_height(self):
        return self.world.best.height

    def headers_after(self, locator):
        return None


class Cheap(Lagging):
    """Offers a long chain with far too little work."""

    def set_up(self, history, rng):
        self.tip = history.cheap

    def claimed_height(self):
        return self.world.best.height

    def headers_after(self, locator):
        return self.chain_after(locator)


class Invalid(Lagging):
    def set_up(self, history, rng):
        self.tip = history.invalid


class Withholding(Honest):
    def body(self, block):
        return None


class Mutating(Honest):
    def body(self, block):
        return block.raw[:-1] + b"\x01"  # the last lock time, and with it the merkle root


class Teasing(Honest):
    """Puts cheap headers on each new tip, as far ahead as the clock allows, and never sends their blocks."""

    def set_up(self, history, rng):
        self.real = self.tip
        self.move_to(self.tip)

    def hear_of(self, block):
        if block.work > self.real.work:
            self.move_to(block)

    def move_to(self, block):
        self.real = block
        while block.time < self.world.latest_time() and block.height < self.real.height + 6:
            block = self.world.add(self.decoy(block))
        super().move_to(block)

    def decoy(self, parent):
        return parent.cheap_child(tag=str(self.address).encode())

    def body(self, block):
        return block.raw if self.real.has(block) or block in self.world.relayed else None


class Spoiling(Teasing):
    """The same, but the blocks come, and are invalid."""

    def decoy(self, parent):
        return parent.cheap_child(tag=str(self.address).encode(), extra_reward=1)

    def body(self, block):
        return block.raw


class Session:
    """One connection, from the host's side. Requests are answered strictly in turn."""

    def __init__(self, host):
        self.host, self.world, magic = host, host.world, host.world.history.network.magic
        self.pipe = Pipe(self.world.link, self, host.uplink, host.round_trip)
        self.transport = V2Transport(magic, initiating=False) if host.v2 else V1Transport(magic)
        self.outbox = deque()
        self.ready = self.prefers_headers = self.wants_transactions = self.pushes_compact = False
        self.shown = None

    def fall_silent(self):
        self.pipe.stuck_until = math.inf

    def closed(self):
        self.host.sessions.remove(self)

    def send(self, command, payload=b""):
        self.outbox.append(Message(command, payload))

    def next_frame(self):
        if handshake := self.transport.take_handshake():
            return "handshake", handshake
        while self.outbox and self.transport.can_send:
            message = self.outbox.popleft()
            try:
                message = message() if callable(message) else message
            except Disconnect:
                self.pipe.hang_up()
                return None
            if message:
                return message.command, self.transport.frame(message)
        return None

    def receive(self, data):
        try:
            self.transport.feed(data)
            while message := self.transport.next_message():
                getattr(self, f"on_{message.command}", lambda payload: None)(message.payload)
        except Disconnect:  # a v1 peer takes a v2 key for a bad message
            self.pipe.hang_up()

    def on_version(self, payload):
        host, now = self.host, int(self.world.time())
        services = host.services | (Service.P2P_V2 if host.v2 else 0)
        facts = Version(
            70016, services, now, self.world.rng.getrandbits(64), "/rehearsal/", host.claimed_height()
        )
        self.wants_transactions = messages.parse_version(payload).relay
        self.outbox += [messages.version(facts._replace(relay=True)), *map(Message, ("wtxidrelay", "verack"))]

    def on_verack(self, payload):
        self.ready = True
        self.send("sendcmpct", struct.pack("<?Q", False, 2))
        self.send("ping", bytes(8))
        self.outbox.append(messages.getheaders([self.host.tip.hash, self.world.history.line[0].hash]))
        self.send("feefilter", struct.pack("<q", 100))

    def on_ping(self, payload):
        self.send("pong", payload)

    def on_sendheaders(self, payload):
        self.prefers_headers = True

    def on_sendcmpct(self, payload):
        self.pushes_compact = bool(payload[0])

    def on_getaddr(self, payload):
        now, hosts = int(self.world.time()), list(self.world.hosts.values())
        known = self.world.rng.sample(hosts, len(hosts) // 4)
        self.outbox.append(messages.addr([Gossip(host.address, host.services, now) for host in known]))

    def on_getheaders(self, payload):
        locator, stop_hash = messages.parse_getheaders(payload)
        if (blocks := self.host.headers_after(locator)) is not None:
            stop = self.world.blocks.get(stop_hash)
            self.send_headers(blocks[: blocks.index(stop) + 1] if stop in blocks else blocks)

    def send_headers(self, blocks):
        self.shown = blocks[-1] if blocks else self.host.tip
        self.outbox.append(messages.headers([block.raw[:80] for block in blocks]))

    def on_getdata(self, payload):
        for kind, item in messages.parse_inventory(payload):
            if transaction := self.world.transactions.get(item):
                self.send("tx", transaction.serialize())
            elif block := self.world.blocks.get(item):
                compact = kind == messages.INV_COMPACT_BLOCK
                self.outbox.append(lambda block=block, compact=compact: self.block_message(block, compact))

    def block_message(self, block, compact):
        raw = self.host.body(block)
        if raw and compact and not block.spends:  # no short ids, and the coinbase filled in
            return Message("cmpctblock", raw[:80] + bytes(8) + b"\x00\x01\x00" + raw[81:])
        return raw and Message("block", raw)

    def announce(self, tip):
        if not self.ready:
            return
        news = [tip]
        while self.shown and not self.shown.has(news[0].parent) and len(news) <= _MAX_ANNOUNCED:
            news.insert(0, news[0].parent)
        connects = self.shown and len(news) <= _MAX_ANNOUNCED
        if connects and self.pushes_compact and len(news) == 1 and (push := self.block_message(tip, True)):
            self.shown = tip
            self.outbox.append(push)
        elif connects and self.prefers_headers:
            self.send_headers(news)
        else:
            self.outbox.append(messages.inventory("inv", messages.INV_BLOCK, [tip.hash]))
        self.world.link.offer(self.pipe)

    def announce_transaction(self, transaction):
        if self.ready and self.wants_transactions:
            self.outbox.append(messages.inventory("inv", messages.INV_WTX, [transaction.wtxid]))
            self.world.link.offer(self.pipe)
