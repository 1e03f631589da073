"""A network of peers behind one link, with miners at the tip, all made from one seed."""

import random
from functools import partial

import trio

from p2p.address import Address
from script.transaction import Transaction, TxIn, TxOut
from tests.rehearsal import hosts
from tests.rehearsal.history import CHEAP_GAP, history
from tests.rehearsal.link import Link
from validator.synthetic.mining import ANYONE_CAN_SPEND

SEEDS_A_SHAPE = 50  # seeds in a row that share a history, which is slow to make

# Peers that cannot bring the node to the tip, by how common they are, and those that can but do harm
USELESS = {hosts.Gone: 8, hosts.Pruned: 4, hosts.Lagging: 4, hosts.Forked: 3}
USELESS |= dict.fromkeys((hosts.Boasting, hosts.Mute, hosts.Invalid, hosts.Withholding, hosts.Mutating), 1)
UNRELIABLE = {hosts.Slow: 5, hosts.Vanishing: 3, hosts.Teasing: 2, hosts.Spoiling: 1}


class World:
    """`kinds` lists the class of each peer. The honest ones can fill the link's `rate`, in bytes a second."""

    LONGEST_ROUND_TRIP = 0.3

    def __init__(self, seed, history, rate, kinds, outages=(), mining=True):
        self.rng, self.history = random.Random(seed), history
        self.link = Link(rate, list(outages), self.rng)
        self.expected_seconds = sum(len(block.raw) for block in history.line) / rate
        self.blocks, self.transactions = dict(history.blocks), {}
        self.best, self.relayed = history.tip, set()
        self.bests = [(0.0, self.best)]  # when each became the best
        self.dialled = []
        addresses = [Address(f"11.{n + 1}.0.1", history.network.port) for n in range(len(kinds))]
        self.hosts = {address: kind(self, address) for address, kind in zip(addresses, kinds, strict=True)}
        self.honest = [host for host in self.hosts.values() if type(host) is hosts.Honest]
        if len(self.honest) < 8:
            for host in self.honest:
                host.uplink = max(host.uplink, rate)
        self._filters = self.rng.random() < 0.7  # the seeds answer a name that asks for certain services
        self._fails_at_once = self.rng.random() < 0.5  # in an outage; or else a dial times out
        if mining:
            self._mine_later()

    @classmethod
    def of_seed(cls, seed, full_blocks=60):
        """Of ten seeds, seven have plenty of honest peers, two have just one, and one has none."""
        rng, past = random.Random(f"world {seed}"), history(seed // SEEDS_A_SHAPE, full_blocks)
        rate, count = 10 ** rng.uniform(0, 2) * 125_000, rng.randrange(40, 56)
        honest = {7: 1, 8: 1, 9: 0}.get(seed % 10, count * 2 // 5)
        others = USELESS | UNRELIABLE if honest else USELESS
        kinds = [hosts.Honest] * honest + [hosts.Cheap] + [hosts.Tall] * (2 if honest else 0)
        kinds += rng.choices(list(others), list(others.values()), k=count - len(kinds))
        rng.shuffle(kinds)
        outages, busy, start = [], full_blocks * 1e6 / rate, 3.0
        for _ in range(rng.choice([0, 1, 1, 2])):
            start += rng.uniform(0, busy / 2)
            outages.append((start, start := start + rng.choice([rng.uniform(1, 40), rng.uniform(40, 600)])))
            start += 10
        return cls(seed, past, rate, kinds, outages)

    def time(self):
        return self.history.tip.time + self.link.now()

    # What the node is given

    async def resolve(self, name):
        await trio.sleep(0.05)
        if self.link.is_down():
            raise OSError("temporary failure in name resolution")
        if name.startswith("x") and not self._filters:
            raise OSError("unknown name")
        addresses = list(self.hosts)
        return [address.host for address in (addresses[::2] if "one." in name else addresses[1::2])]

    async def dial(self, address):
        self.dialled.append(address)
        host = self.hosts[address]
        if self.link.is_down() and self._fails_at_once:
            raise OSError(101, "Network is unreachable")
        await trio.sleep(host.round_trip)
        if self.link.is_down():
            await trio.sleep_until(self.link.back_at() + 1)  # the next SYN
        return host.answer_dial() or await trio.sleep_forever()

    # Miners

    def latest_time(self):
        """A block dated before this can have a cheap child that is not too far ahead of the clock."""
        return self.time() + 7_200 - CHEAP_GAP

    def add(self, block):
        self.blocks[block.hash] = block
        return block

    def pay(self, height):
        """Broadcast a spend of the coinbase at this height. Nobody mines it."""
        coinbase = self.history.line[height].mined.coinbase
        outputs = [TxOut(coinbase.amounts[0] // 2 - 1_000, ANYONE_CAN_SPEND)] * 2
        payment = Transaction.build([TxIn(coinbase.txid + bytes(4))], outputs)
        self.transactions[payment.wtxid] = payment
        for host in self.hosts.values():
            for session in host.sessions if host.follows_tip else ():
                session.announce_transaction(payment)
        return payment

    def best_at(self, moment):
        return next(block for since, block in reversed(self.bests) if since <= max(moment, 0))

    def _mine_later(self):
        self.link.at(self.link.now() + self.rng.expovariate(1 / 20), self._mine)

    def _mine(self):
        """Several cheap siblings while the clock allows, or a real block that undoes the last few."""
        rng, parent = self.rng, self.best
        if parent.time < self.latest_time() and rng.random() < 0.85:
            rivals = [parent.cheap_child(tag=rng.randbytes(4)) for _ in range(rng.randrange(2, 5))]
        else:
            for _ in range(rng.randrange(4)):
                parent = parent.parent if parent.time == parent.parent.time + CHEAP_GAP else parent
            rivals = [parent.child(min(self.time(), parent.time + 1_200), tag=rng.randbytes(4))]
        self.relayed.update(map(self.add, rivals))
        self.best = rng.choice(rivals)
        self.bests.append((self.link.now(), self.best))
        for host in self.hosts.values():
            self.link.at(self.link.now() + rng.uniform(0, 1), partial(host.hear_of, rng.choice(rivals)))
        self._mine_later()
