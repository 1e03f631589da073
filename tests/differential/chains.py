"""Blocks for the chain state machine: signed spends on any parent, sound or with one flaw."""

import time
from typing import NamedTuple

from script.batch import MIN_BATCH
from script.block import Block
from script.transaction import TxOut
from tests.support.scripts import asm
from validator.synthetic.chains import SyntheticChain
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock, tapscript_lock
from validator.synthetic.mining import Mined, mine
from validator.synthetic.payments import OwnCoin, pay, sign

BASE = SyntheticChain("differential")
for _ in range(104):
    BASE.add()


class Branch(NamedTuple):
    """A block, and what its children may and may not spend."""

    block: Mined
    coins: list[OwnCoin]
    spent: list[OwnCoin]

    def __repr__(self):
        return f"<{self.block.hash[::-1].hex()[:8]} at {self.block.height}>"


ROOT = Branch(BASE.tip, [BASE.reward(height) for height in range(1, 5)], [])


def _coinbase(**changes):
    return {"edit_coinbase": lambda txin, outputs: (txin._replace(**changes), outputs)}


def _extra_output(script):
    return {"edit_coinbase": lambda txin, outputs: (txin, [*outputs, TxOut(0, script)])}


# What `mine` is told, given the parent. Some sit just inside a rule.
HEADERS_AND_COINBASES = {
    "claims too much": lambda parent: {"extra_reward": 1},
    "claims less": lambda parent: {"extra_reward": -1},
    "wrong height": lambda parent: _coinbase(script_sig=asm(parent.height, "NOP")),
    "short coinbase": lambda parent: _coinbase(script_sig=b"\x00"),
    "wrong nonce": lambda parent: _coinbase(witness=[b"\x01" * 32]),
    "later commitment": lambda parent: _extra_output(bytes.fromhex("6a24aa21a9ed") + bytes(32)),
    "nearly all sigops": lambda parent: _extra_output(asm("CHECKMULTISIG") * 999 + asm("CHECKSIG") * 17),
    "at the median time": lambda parent: {"time": parent.link.median_time()},
    "after the median time": lambda parent: {"time": parent.link.median_time() + 1},
    "tomorrow": lambda parent: {"time": (int(time.time()) // 86_400 + 2) * 86_400},
    "version 3": lambda parent: {"version": 3},
    "version 4": lambda parent: {"version": 4},
    "negative version": lambda parent: {"version": -1},
    "other bits": lambda parent: {"bits": 0x207FFFFE},
    "unsolved": lambda parent: {"solved": False},
}
# What `sign` is told, given the height
SIGNINGS = {
    "bad signature": lambda height: {"forge": 0},
    "locked": lambda height: {"locktime": height, "sequence": 0},
    "just unlocked": lambda height: {"locktime": height - 1, "sequence": 0},
    "one block old": lambda height: {"sequence": 1},
    "two blocks old": lambda height: {"sequence": 2},
    "512 seconds old": lambda height: {"sequence": 1 << 22 | 1},
    "relative lock in version 1": lambda height: {"sequence": 500, "version": 1},
}
SPENDINGS = ["spent before", "spent twice", "child first", "youngest coinbase", "immature", "pays too much"]
ODDITIES = [*HEADERS_AND_COINBASES, *SIGNINGS, *SPENDINGS]


class Builder:
    def __init__(self):
        self._signer, self._made = Signer("chains"), 0

    def child(self, parent, oddity, script_type, choice):
        """One payment spends an older coin, and a second spends one of its outputs."""
        signer, height, coins = self._signer, parent.block.height + 1, list(parent.coins)
        source = {
            "spent before": parent.spent[choice % len(parent.spent)] if parent.spent else None,
            "youngest coinbase": BASE.reward(min(height - 100, BASE.tip.height)),
            "immature": BASE.reward(min(height - 99, BASE.tip.height)),
        }.get(oddity) or coins.pop(-1 - choice % len(coins))
        locks = [new_lock(signer, script_type) for _ in range(2)]
        amount = (source.amount + 2 if oddity == "pays too much" else source.amount - 2) // 2
        options = SIGNINGS[oddity](height) if oddity in SIGNINGS else {}
        first = sign(signer, [source], [(amount, lock.script_pubkey) for lock in locks], **options)
        kept, passed_on = (OwnCoin(first.txid + n.to_bytes(4, "little"), amount, locks[n]) for n in range(2))
        second, made = pay(signer, [source if oddity == "spent twice" else passed_on], [locks[0]], fee=1)
        payments = [second, first] if oddity == "child first" else [first, second]
        overrides = HEADERS_AND_COINBASES[oddity](parent.block) if oddity in HEADERS_AND_COINBASES else {}
        block = self._mine(parent, payments, **overrides)
        return Branch(block, [*coins, kept, *made], [*parent.spent, source, passed_on])

    def batch(self, parent, forge):
        """Enough taproot checks to be batched. `forge` is the input to get a bad signature, if any."""
        signer, key = self._signer, self._signer.fresh_key()
        leaf = tapscript_lock(signer, asm(key.xonly, "CHECKSIG"), [key])
        locks = [leaf, new_lock(signer, ScriptType.KEY_PATH)] * (MIN_BATCH // 2)
        spread, many = pay(signer, parent.coins[:1], locks)
        gather, made = pay(signer, many, locks[:1], forge=forge)
        block = self._mine(parent, [spread, gather])
        return Branch(block, [*parent.coins[1:], *made], [*parent.spent, parent.coins[0]])

    def holding(self, parent, payments):
        """A block of just these payments, on which nothing will be built."""
        return Branch(self._mine(parent, payments), [], [])

    def _mine(self, parent, payments, **overrides):
        self._made += 1
        return mine(parent.block, payments, tag=self._made.to_bytes(2), **overrides)


def _without_witnesses(block):
    return block.serialize(with_witness=False)


def _with_another_witness(block):
    block.transactions[-1].witnesses[0] = [*block.transactions[-1].witnesses[0], b"more"]
    return block.serialize()


def _with_the_last_repeated(block):
    block.transactions.append(block.transactions[-1])
    return block.serialize()


def _without_the_last(block):
    block.transactions.pop()
    return block.serialize()


# Other bodies under the same header, which must not be held against it
MUTATIONS = [_without_witnesses, _with_another_witness, _with_the_last_repeated, _without_the_last]


def mutated(branch, mutation):
    return mutation(Block.parse(branch.block.raw))
