"""A synthetic chain with testnet4's rules and shape, and proof of work that is easy."""

import random
from dataclasses import dataclass, field, replace
from functools import lru_cache

from script.block import Header, serialize_block
from script.coin import pack_origin
from script.hashes import hash256, to_hex
from script.transaction import Transaction, TxIn, TxOut, pack_u32
from validator.consensus.networks import REGTEST
from validator.consensus.work import work_from_bits
from validator.synthetic.mining import ANYONE_CAN_SPEND, Mined, genesis, mine, with_nonce

CHEAP_GAP = 1_201  # a block dated this long after its parent has the lowest difficulty
FULL_SIZE = 990_000
_REAL_BITS = 0x2003_FFFF  # 32 times the lowest difficulty


def _genesis():
    header = with_nonce(Header.parse(REGTEST.genesis)._replace(time=1_700_000_000, bits=_REAL_BITS))
    return serialize_block(header, [REGTEST.genesis[81:]])


RULES = replace(
    REGTEST,
    genesis=_genesis(),
    dns_seeds=("one.seed.test", "two.seed.test"),
    retargets=True,
    retarget_interval=2016,
    bip94=True,
    halving_interval=210_000,
    is_mockable=False,
)


@dataclass(eq=False)
class Block:
    mined: Mined
    parent: "Block | None"
    spends: Transaction | None = None
    line: "list[Block] | None" = field(default=None, repr=False)  # the settled chain, if it is on it

    def __post_init__(self):
        self.raw, self.hash, self.height = self.mined.raw, self.mined.hash, self.mined.height
        self.time = self.mined.link.time
        self.work = (self.parent.work if self.parent else 0) + work_from_bits(self.mined.link.bits)

    def __repr__(self):
        return f"{to_hex(self.hash)[:12]} at {self.height}"

    def ancestor(self, height):
        block = self
        while block.height > height and block.line is None:
            block = block.parent
        return block if block.height <= height else block.line[height]

    def has(self, other):
        return other.height <= self.height and self.ancestor(other.height) is other

    def chain(self, after=0, last=None):
        """Its blocks above the height `after`, up to `last`."""
        block, tail = self.ancestor(self.height if last is None else last), []
        while block.line is None and block.height > after:
            tail.append(block)
            block = block.parent
        return (block.line[after + 1 : block.height + 1] if block.line else []) + tail[::-1]

    def child(self, time=None, *, full=False, tag=b"", **faults):
        """By default, a block of the real difficulty. A full one spends an old coinbase."""
        time = max(self.time + 1 if time is None else int(time), self.mined.link.median_time() + 1)
        spends = None
        if full:
            source = TxIn(self.ancestor(self.height - 100).mined.coinbase.txid + pack_u32(0))
            outputs = [TxOut(1_000 + n, ANYONE_CAN_SPEND) for n in range(5)]
            spends = Transaction.build([source], [*outputs, TxOut(0, b"\x6a" + tag + bytes(FULL_SIZE))])
        return Block(mine(self.mined, [spends] if spends else [], time=time, tag=tag, **faults), self, spends)

    def cheap_child(self, **options):
        return self.child(self.time + CHEAP_GAP, **options)

    def grown(self, count, make=child):
        block = self
        for _ in range(count):
            block = make(block)
        return block

    def utxo_hash(self):
        """Core's hash_serialized_3, from a model of the set that shares no logic with the node's."""
        coins = {}
        for block in self.chain():
            for tx in filter(None, (block.mined.coinbase, block.spends)):
                origin = pack_origin(block.height, tx is not block.spends)
                if tx is block.spends:
                    del coins[tx.outpoints[0]]
                for index, script in enumerate(tx.script_pubkeys):
                    if script == ANYONE_CAN_SPEND:
                        coins[tx.txid + pack_u32(index)] = origin + tx.outputs[index]
        return to_hex(hash256(b"".join(point + coin for point, coin in sorted(coins.items()))))


class History:
    """Long runs of empty blocks, with bursts of full ones. About half have the lowest difficulty."""

    def __init__(self, length, bursts, rng):
        self.line = line = [Block(genesis(RULES), None)]
        full = {height for start, count in bursts for height in range(start, start + count)}
        for height in range(1, length + 1):
            make = Block.cheap_child if rng.random() < 0.5 and height < length else Block.child
            line[-1].line = line
            line.append(make(line[-1], full=height in full))
        self.tip, line[-1].line = line[-1], line
        self.network = replace(RULES, minimum_chain_work=line[length * 4 // 5].work)
        self.blocks = {block.hash: block for block in line}

        # What peers in trouble have instead. All but `tall` are more than a day old.
        self.forks = [self._fork(rng.randrange(length // 2, length - 400), rng) for _ in range(3)]
        self.invalid = line[length - 400].child(extra_reward=1).grown(40)
        self.tall = (
            line[-2].cheap_child(tag=b"tall").grown(4, Block.cheap_child)
        )  # higher than the tip, with less work
        self.cheap = (
            line[0].cheap_child(tag=b"cheap").grown(length // 2, Block.cheap_child)
        )  # far too little work
        for end in (*self.forks, self.invalid, self.tall, self.cheap):
            self.blocks |= {block.hash: block for block in end.chain()}

    def _fork(self, height, rng):
        return self.line[height].child(full=True, tag=b"fork").grown(rng.randrange(5, 60))


@lru_cache(maxsize=1)
def history(shape, full_blocks=60):
    """One of endless shapes, each with three bursts."""
    rng = random.Random(shape)
    length, first, last = rng.randrange(4_100, 4_500), full_blocks // 2, full_blocks // 6
    bursts = [
        (rng.randrange(300, 1_800), first),
        (rng.randrange(2_200, 3_000), full_blocks - first - last),
        (length - last - rng.randrange(300), last),
    ]
    return History(length, bursts, rng)
