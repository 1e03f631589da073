"""Unsigned blocks made by hand, each valid unless an argument says otherwise.

Unlike those of `validator.synthetic`, they may hold any transactions at all, and know their own UTXO set.
"""

import itertools
from dataclasses import dataclass, replace

from script.block import Header, block_hash, merkle_root, serialize_block
from script.hashes import hash256
from script.program import push, push_number
from script.transaction import NULL_OUTPOINT, SEQUENCE_FINAL, Transaction, TxIn, TxOut, outpoint
from storage.flatfiles import frame
from validator.consensus.networks import COIN, REGTEST, TESTNET4
from validator.synthetic.mining import with_nonce

ANYONE = b"\x51"  # OP_TRUE
COMMITMENT = bytes.fromhex("6a24aa21a9ed")

serials = itertools.count()  # they make each coinbase and filler like no other


@dataclass(eq=False, repr=False)
class Forged:
    parent: "Forged | None"
    height: int
    header: Header
    transactions: list[Transaction]

    def __post_init__(self):
        self.raw = serialize_block(self.header, [tx.serialize() for tx in self.transactions])
        self.hash = block_hash(self.raw)

    def __repr__(self):
        return f"<block {self.hash[::-1].hex()[:8]} at {self.height}>"

    @property
    def coinbase(self):
        return self.transactions[0]

    def line(self):
        """The blocks from genesis to this one, by height."""
        blocks = [self]
        while blocks[-1].parent:
            blocks.append(blocks[-1].parent)
        return blocks[::-1]

    def median_time(self):
        times = sorted(block.header.time for block in self.line()[-11:])
        return times[len(times) // 2]

    def with_body(self, *transactions):
        """The same header over other transactions."""
        return Forged(self.parent, self.height, self.header, list(transactions))

    def coins(self):
        """The UTXO set after this block, worked out in the plainest way and laid out as Core hashes it."""
        coins = {}
        for block in self.line()[1:]:
            for tx in block.transactions:
                for point in () if tx.is_coinbase else tx.outpoints:
                    del coins[point]
                origin = (2 * block.height + tx.is_coinbase).to_bytes(4, "little")
                for index, script in enumerate(tx.script_pubkeys):
                    if len(script) <= 10_000 and script[:1] != b"\x6a":
                        coins[outpoint(tx.txid, index)] = origin + tx.outputs[index]
        return coins


def genesis_of(network):
    return Forged(None, 0, Header.parse(network.genesis), [Transaction.parse(network.genesis[81:])])


GENESIS = genesis_of(REGTEST)


def seal(parent, transactions, solved=True, **header_fields):
    """A block of exactly these transactions, ten minutes after its parent."""
    root = merkle_root([tx.txid for tx in transactions])[0]
    header = Header(4, parent.hash, root, parent.header.time + 600, parent.header.bits, 0)
    return Forged(
        parent, parent.height + 1, with_nonce(header._replace(**header_fields), solved), [*transactions]
    )


def commitment(transactions, nonce=bytes(32)):
    root = merkle_root([bytes(32), *(tx.wtxid for tx in transactions)])[0]
    return TxOut(0, COMMITMENT + hash256(root + nonce))


def coinbase(height, outputs=None, script_sig=None, witness=(), sequence=SEQUENCE_FINAL, locktime=0):
    """Unless given its script, it is like no other."""
    if script_sig is None:
        script_sig = push_number(height) + push(next(serials).to_bytes(4))
    if outputs is None:
        outputs = [TxOut(50 * COIN >> height // 150, ANYONE)]
    return Transaction.build([TxIn(NULL_OUTPOINT, script_sig, sequence, witness)], outputs, 2, locktime)


def mine(parent, *transactions, outputs=None, **header_fields):
    """Adds a coinbase with these outputs, and a witness commitment if one is needed."""
    height, witness = parent.height + 1, ()
    outputs = [TxOut(50 * COIN >> height // 150, ANYONE)] if outputs is None else outputs
    if any(tx.has_witness for tx in transactions):
        outputs, witness = [*outputs, commitment(transactions)], [bytes(32)]
    return seal(parent, [coinbase(height, outputs, witness=witness), *transactions], **header_fields)


def extend(parent, count, **options):
    """The last of `count` more blocks."""
    for _ in range(count):
        parent = mine(parent, **options)
    return parent


def spend(source, *outputs, index=0, version=2, locktime=0, **txin):
    """Spends one output of `source`; by default all of it, to anyone. A bare script is paid all of it."""
    amount = source.amounts[index]
    outputs = [TxOut(amount, out) if isinstance(out, bytes) else out for out in outputs or [ANYONE]]
    return Transaction.build([TxIn(outpoint(source.txid, index), **txin)], outputs, version, locktime)


def churn(parent, count, width, padding=0):
    """The last of `count` more blocks. Each makes `width` coins, and spends half of those of its parent."""
    for _ in range(count):
        source = parent.transactions[1] if parent.transactions[1:] else MATURE[0]
        inputs = [TxIn(outpoint(source.txid, index)) for index in range(0, len(source.amounts), 2)]
        filler = TxOut(0, b"\x6a" + next(serials).to_bytes(4) + bytes(padding))
        tx = Transaction.build(inputs, [TxOut(0, ANYONE)] * (width | 1) + [filler])
        parent = mine(parent, tx)
    return parent


def raws(tip):
    """The bytes of each block from genesis."""
    return [block.raw for block in tip.line()]


def framed(blocks, network=REGTEST):
    """The content of a block file."""
    return b"".join(
        frame(network.magic, block if isinstance(block, bytes) else block.raw) for block in blocks
    )


def feed(chain, blocks):
    """Offers the blocks all at once, as a download does, and returns when the chain is idle."""
    for block in blocks:
        if block.height:
            chain.offer(chain.accept_header(block.raw), block.raw)
    chain.settle()


def assert_at(chain, block):
    """The chain's tip is this block, and its coins on disk are exactly that block's."""
    assert (chain.tip.height, chain.tip.hash) == (block.height, block.hash)
    assert [entry.hash for entry in chain.active] == [ancestor.hash for ancestor in block.line()]
    chain.commit()
    snapshot, expected = chain.store.coins.snapshot(), block.coins()
    assert dict(snapshot) == expected
    assert snapshot.tip == (block.hash, block.height, len(expected))
    assert chain.coin_count == len(expected)


# Long enough for the first ten coinbases to be spent in the next block
BASE = extend(GENESIS, 109)
MATURE = [block.coinbase for block in BASE.line()[1:11]]
# Activation heights that leave room to test each soft fork on both sides
LATE_FORKS = {"bip34": 115, "dersig": 118, "cltv": 121, "csv": 124, "segwit": 127}


def parent_for(height):
    """A new branch from BASE whose next block has this height."""
    return extend(BASE, height - 1 - BASE.height)


def easy_testnet(bits=0x2000FFFF, **changes):
    """testnet4's rules with easy proof of work, periods of 20 blocks, and this first difficulty."""
    genesis = with_nonce(GENESIS.header._replace(bits=bits)).serialize() + REGTEST.genesis[80:]
    easy = {"name": "easy", "genesis": genesis, "pow_limit": REGTEST.pow_limit, "retarget_interval": 20}
    return replace(TESTNET4, **easy | {"minimum_chain_work": 0} | changes)


def falling_tip():
    """An easy testnet, the last of ten minimum-difficulty blocks, and one real block that outweighs them."""
    network = easy_testnet()
    cheap = fork = extend(genesis_of(network), 2)
    for _ in range(10):
        cheap = mine(cheap, time=cheap.header.time + 1201, bits=0x207FFFFF)
    return network, cheap, mine(fork)
