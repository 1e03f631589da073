"""Stand-ins for the blocks of testnet4 that are slowest to validate."""

import random
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from script import opcodes as op
from script.program import push, push_number
from validator.synthetic.keys import Signer
from validator.synthetic.locks import Lock, ScriptType, new_lock, tapscript_lock
from validator.synthetic.payments import OwnCoin, Payment, pay

_STACK_DEPTH = 400


class WorstBlock(NamedTuple):
    """One earlier transaction pays `coins` outputs, and the block spends them all."""

    lock: Callable[[Signer], Lock]
    coins: int
    transactions: int
    outputs_each: int = 1
    age: int = 10  # of the coins, in blocks

    def locks(self, signer: Signer) -> list[Lock]:
        return [self.lock(signer) for _ in range(self.coins)]

    def spend(self, signer: Signer, coins: list[OwnCoin]) -> list[Payment]:
        cuts = [len(coins) * n // self.transactions for n in range(self.transactions + 1)]
        return [
            pay(signer, coins[start:end], [_p2wpkh(signer) for _ in range(self.outputs_each)])[0]
            for start, end in pairwise(cuts)
        ]


def _fresh(kind: ScriptType) -> Callable[[Signer], Lock]:
    return lambda signer: new_lock(signer, kind)


def _huge_tapscript(size: int) -> Callable[[Signer], Lock]:
    """One signature, then `size` bytes that shuffle and hash a deep stack."""

    def lock(signer: Signer) -> Lock:
        key, chance = signer.fresh_key(), random.Random(size)
        script = bytearray(push(key.xonly) + bytes([op.OP_CHECKSIGVERIFY]))
        script += b"".join(push(chance.randbytes(20)) for _ in range(_STACK_DEPTH))
        while len(script) < size:
            script += push_number(chance.randrange(_STACK_DEPTH)) + bytes([op.OP_PICK, op.OP_HASH160])
            for _ in range(3):
                script += push_number(chance.randrange(_STACK_DEPTH)) + bytes([op.OP_ROLL])
            script += bytes([op.OP_TOALTSTACK, op.OP_DUP, op.OP_EQUALVERIFY, op.OP_FROMALTSTACK])
        script += bytes([op.OP_2DROP] * (_STACK_DEPTH // 2) + [op.OP_1])
        return tapscript_lock(signer, bytes(script), [key])

    return lock


_p2wpkh = _fresh(ScriptType.P2WPKH)

# By the height of the real block that each is like
WORST_BLOCKS = {
    20888: WorstBlock(_fresh(ScriptType.P2PKH), coins=6760, transactions=1),
    51540: WorstBlock(_p2wpkh, coins=14_200, transactions=10),
    71267: WorstBlock(_huge_tapscript(251_000), coins=1, transactions=1),
    73944: WorstBlock(_fresh(ScriptType.KEY_PATH), coins=16_100, transactions=10, age=20_000),
    85634: WorstBlock(_p2wpkh, coins=6414, transactions=6414, outputs_each=2),
    126975: WorstBlock(_huge_tapscript(769_000), coins=1, transactions=1),
}
