"""Seeded regtest traffic that adds up to given counts of blocks, transactions, inputs and outputs."""

import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks.heavy_blocks import WorstBlock
from script import opcodes as op
from script.program import push
from script.transaction import outpoint
from validator.consensus.inputs import COINBASE_MATURITY
from validator.synthetic.keys import Key, Signer
from validator.synthetic.locks import Lock, ScriptType, new_lock, tapscript_lock
from validator.synthetic.mining import genesis, mine
from validator.synthetic.payments import OwnCoin, Payment, pay, sign

HOT_KEYS = 300
RECENT_COINS = 20_000  # older ones turn cold
COLD_SPENDS = 0.2  # of inputs, drawn evenly from every cold coin
FEE, DUST = 100, 330
_ENVELOPE = bytes([op.OP_CHECKSIG, op.OP_0, op.OP_IF])


@dataclass(frozen=True)
class Era:
    """A stretch of chain. The counts leave out coinbases."""

    blocks: int
    busy_blocks: int = 0
    transactions: int = 0
    inputs: int = 0
    outputs: int = 0
    abandoned: int = 0  # outputs that nothing will spend, so no secret is kept for them
    same_block: float = 0.0  # of inputs, those that spend an output of their own block
    mix: Mapping[ScriptType, float] = field(default_factory=lambda: {ScriptType.P2WPKH: 1.0})
    spread: float = 0.0  # how far a busy block's size strays from the mean, as a share of it
    inscription: int = 0  # bytes in each tapscript's skipped branch
    worst: Mapping[int, WorstBlock] = field(default_factory=dict)  # by place in the era


@dataclass
class _Budget:
    busy_blocks: int
    transactions: int
    inputs: int
    outputs: int
    abandoned: int


class Traffic:
    """`reuse` is the share of outputs that go to the hot keys."""

    def __init__(self, reuse: float = 0.0, seed: int = 0) -> None:
        self._reuse, self._signer, self._random = reuse, Signer(seed), random.Random(seed)
        self._hot_keys = [self._signer.fresh_key() for _ in range(HOT_KEYS)]
        self._hot_locks: dict[ScriptType, list[Lock]] = {}
        self._tip = genesis()
        self._immature: deque[OwnCoin] = deque()
        self._fresh: list[OwnCoin] = []  # made in the block being built
        self._recent: list[OwnCoin] = []
        self._cold: list[OwnCoin] = []

    def blocks(self, eras: Sequence[Era]) -> Iterator[bytes]:
        yield self._tip.raw
        for era in eras:
            self._hot_locks = {kind: [self._lock(era, kind, k) for k in self._hot_keys] for kind in era.mix}
            budget = _Budget(era.busy_blocks, era.transactions, era.inputs, era.outputs, era.abandoned)
            funding = {max(place - worst.age, 0): place for place, worst in era.worst.items()}
            funded: dict[int, list[OwnCoin]] = {}
            for place in range(era.blocks):
                payments = []
                if place in funding:
                    locks = era.worst[funding[place]].locks(self._signer)
                    payment, funded[funding[place]] = pay(self._signer, [self._draw(0.0)], locks)
                    payments = [payment]
                elif place in era.worst:
                    payments = era.worst[place].spend(self._signer, funded.pop(place))
                elif self._random.random() * (era.blocks - place) < budget.busy_blocks:
                    payments = self._busy_block(era, budget)
                yield self._mine(payments)

    def _mine(self, payments: list[Payment]) -> bytes:
        lock = new_lock(self._signer, ScriptType.P2WPKH)
        self._tip = mine(self._tip, payments, pay_to=lock.script_pubkey)
        coinbase = self._tip.coinbase
        self._immature.append(OwnCoin(outpoint(coinbase.txid, 0), sum(coinbase.amounts), lock))
        if len(self._immature) >= COINBASE_MATURITY:
            self._cold.append(self._immature.popleft())
        self._recent += self._fresh
        self._fresh.clear()
        while len(self._recent) > RECENT_COINS:
            self._cold.append(self._pop(self._recent))
        return self._tip.raw

    def _busy_block(self, era: Era, budget: _Budget) -> list[Payment]:
        size = 1 + era.spread * self._random.uniform(-1, 1) if budget.busy_blocks > 1 else 1
        count = min(max(round(budget.transactions / budget.busy_blocks * size), 1), budget.transactions)
        budget.busy_blocks -= 1
        return [self._payment(era, budget) for _ in range(count)]

    def _payment(self, era: Era, budget: _Budget) -> Payment:
        """Its size is drawn around the mean of what is left, so the era's totals come out nearly exact."""
        chance = self._random.random
        available = len(self._fresh) + len(self._recent) + len(self._cold)
        wanted = min(self._count(budget.inputs, budget.transactions), available)
        coins = [self._draw(era.same_block) for _ in range(wanted)]
        kinds = self._random.choices(
            list(era.mix), list(era.mix.values()), k=self._count(budget.outputs, budget.transactions)
        )
        abandon = budget.abandoned / max(budget.outputs - budget.transactions, 1)
        locks, scripts = [], []
        for place, kind in enumerate(kinds):
            hot = self._hot_locks[kind][int(chance() * HOT_KEYS)] if chance() < self._reuse else None
            if place and chance() < abandon:
                scripts.append(hot.script_pubkey if hot else self._strangers_script(kind))
            else:
                locks.append(hot or self._lock(era, kind, self._signer.fresh_key()))

        total = sum([coin.amount for coin in coins])
        dust = min(DUST, total // len(kinds))
        share = max(total - FEE - dust * len(scripts), 0) // len(locks)
        outputs = [(share, lock.script_pubkey) for lock in locks] + [(dust, script) for script in scripts]
        payment = sign(self._signer, coins, outputs)
        self._fresh += [OwnCoin(outpoint(payment.txid, n), share, lock) for n, lock in enumerate(locks)]
        budget.transactions -= 1
        budget.inputs -= len(coins)
        budget.outputs -= len(outputs)
        budget.abandoned -= len(scripts)
        return payment

    def _count(self, left: int, transactions: int) -> int:
        """At least one; most are small and a few are large."""
        if transactions == 1 or left <= transactions:
            return max(left // transactions, 1)
        return 1 + int(self._random.expovariate(transactions / (left - transactions)) + self._random.random())

    def _draw(self, same_block: float) -> OwnCoin:
        chance = self._random.random()
        pool = (
            self._fresh if chance < same_block else self._recent if chance < 1 - COLD_SPENDS else self._cold
        )
        return self._pop(pool or self._recent or self._cold or self._fresh)

    def _pop(self, pool: list[OwnCoin]) -> OwnCoin:
        index = int(self._random.random() * len(pool))
        pool[index], pool[-1] = pool[-1], pool[index]
        return pool.pop()

    def _lock(self, era: Era, kind: ScriptType, key: Key) -> Lock:
        if kind is not ScriptType.TAPSCRIPT:
            return new_lock(self._signer, kind, key)
        data = push(self._random.randbytes(era.inscription))
        return tapscript_lock(self._signer, push(key.xonly) + _ENVELOPE + data + bytes([op.OP_ENDIF]), [key])

    def _strangers_script(self, kind: ScriptType) -> bytes:
        if kind in (ScriptType.KEY_PATH, ScriptType.TAPSCRIPT):
            return b"\x51\x20" + self._random.randbytes(32)
        return b"\x00\x14" + self._random.randbytes(20)
