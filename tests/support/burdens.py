"""Blocks that are built to cost the chain memory or time, and probes to run in a worker."""

import psutil

from script.encoding import compact_size
from script.program import push
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.forge import ANYONE, BASE, MATURE, mine

# 9,966 bytes that anyone can spend
FAT_SCRIPT = (push(bytes(520)) + b"\x75") * 19 + b"\x61" * 9 + ANYONE
FAT_A_BLOCK = 96


def undecodable(block, size):
    """The block's header over the smallest transactions, one short of their count."""
    count = size // 10
    return block.raw[:80] + compact_size(count + 1) + bytes(10) * count


def fat_coins(count):
    """The last of the blocks that make at least `count` coins of 10 kB, and their outpoints."""
    tip, change, points = BASE, outpoint(MATURE[0].txid, 0), []
    while len(points) < count:
        tx = Transaction.build([TxIn(change)], [TxOut(0, ANYONE)] + [TxOut(0, FAT_SCRIPT)] * FAT_A_BLOCK)
        tip, change = mine(tip, tx), outpoint(tx.txid, 0)
        points += [outpoint(tx.txid, index + 1) for index in range(FAT_A_BLOCK)]
    return tip, points[:count]


def sweep(points):
    return Transaction.build(list(map(TxIn, points)), [TxOut(0, ANYONE)])


def bushy(parent, depth, siblings):
    """Blocks, parents first. At each height the best chain's comes before its stale siblings."""
    blocks = []
    for _ in range(depth):
        blocks += [mine(parent) for _ in range(1 + siblings)]
        parent = blocks[-1 - siblings]
    return blocks


def leave_a_cycle(payload):
    cycle = [payload]
    cycle.append(cycle)


def resident_bytes():
    return psutil.Process().memory_info().rss
