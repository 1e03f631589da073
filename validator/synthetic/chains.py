"""A ready chain that spends every script type, and forks of it."""

import random
from collections.abc import Sequence
from typing import Any

from script.transaction import Transaction, outpoint
from validator.consensus.inputs import COINBASE_MATURITY
from validator.consensus.networks import REGTEST, Network
from validator.synthetic.keys import Signer
from validator.synthetic.locks import Lock, ScriptType, new_lock
from validator.synthetic.mining import Mined, genesis, mine
from validator.synthetic.payments import OwnCoin, Payment, pay

FIRST_SPEND = COINBASE_MATURITY + 1
FEE = 500


class SyntheticChain:
    """Blocks by height, from genesis. From height 101, `grow` spends every script type in each block."""

    def __init__(self, seed: int | str = 0, network: Network = REGTEST) -> None:
        self.seed = seed
        self.signer = Signer(seed)
        self.mined = [genesis(network)]
        self._random = random.Random(f"chain {seed}")
        self._forks = 0
        # By height: the coinbase's coin, and the coins that the block leaves for the next to spend.
        self._rewards: list[OwnCoin | None] = [None]
        self._carried: list[list[OwnCoin]] = [[]]

    @property
    def tip(self) -> Mined:
        return self.mined[-1]

    @property
    def blocks(self) -> list[bytes]:
        return [block.raw for block in self.mined]

    def lock(self, script_type: ScriptType | None = None) -> Lock:
        """A fresh lock, by default of a random type."""
        return new_lock(self.signer, script_type or self._random.choice(list(ScriptType)))

    def reward(self, height: int) -> OwnCoin:
        """The coinbase's coin. `grow` spends it 100 blocks later; `add` leaves it to the caller."""
        coin = self._rewards[height]
        if coin is None:
            raise ValueError("the genesis block's coin cannot be spent")
        return coin

    def add(self, transactions: Sequence[Transaction | Payment] = (), **overrides: Any) -> Mined:
        """Appends a block with just these transactions. The overrides are those of `mine`."""
        lock = self.lock(ScriptType.P2PKH)  # needs no witness, so it also serves before segwit
        block = mine(self.tip, transactions, **{"pay_to": lock.script_pubkey, **overrides})
        self.mined.append(block)
        self._rewards.append(OwnCoin(outpoint(block.coinbase.txid, 0), sum(block.coinbase.amounts), lock))
        self._carried.append(self._carried[-1])
        return block

    def grow(self, count: int = 1, forge: ScriptType | None = None) -> "SyntheticChain":
        """Appends blocks. With `forge`, the first has a bad signature in one input of that type."""
        if forge and len(self.mined) < FIRST_SPEND:
            raise ValueError(f"nothing is signed below height {FIRST_SPEND}")
        for _ in range(count):
            payments, carried = self._payments(forge) if len(self.mined) >= FIRST_SPEND else ([], [])
            self.add(payments)
            self._carried[-1] = carried
            forge = None
        return self

    def fork(self, height: int) -> "SyntheticChain":
        """A chain that shares our blocks up to `height`. Grown, it spends the same coins in other ways."""
        self._forks += 1
        other = SyntheticChain(f"{self.seed}/{self._forks}", self.tip.network)
        shared = slice(height + 1)
        other.mined = self.mined[shared]
        other._rewards, other._carried = self._rewards[shared], self._carried[shared]
        return other

    def _payments(self, forge: ScriptType | None) -> tuple[list[Payment], list[OwnCoin]]:
        """One payment gathers older coins and pays each script type; one for each type then spends that."""
        gathered = [self.reward(len(self.mined) - COINBASE_MATURITY), *self._carried[-1]]
        first, coins = pay(self.signer, gathered, [*map(self.lock, ScriptType), self.lock()], FEE)
        payments, carried = [first], []
        for coin in coins[:-1]:  # the last stays unspent, so the UTXO set grows
            forged = 0 if coin.lock.type is forge else None
            payment, made = pay(self.signer, [coin], [self.lock()], FEE, forged)
            payments.append(payment)
            carried += made
        return payments, carried


def build_chain(
    height: int,
    seed: int | str = 0,
    *,
    bad_height: int | None = None,
    bad_type: ScriptType = ScriptType.P2WPKH,
    network: Network = REGTEST,
) -> SyntheticChain:
    """A chain up to `height`, valid but for one bad signature of `bad_type` at `bad_height`, if given."""
    chain = SyntheticChain(seed, network)
    if bad_height is None:
        return chain.grow(height)
    if not FIRST_SPEND <= bad_height <= height:
        raise ValueError(f"a bad signature needs a height from {FIRST_SPEND} to {height}")
    return chain.grow(bad_height - 1).grow(height - bad_height + 1, forge=bad_type)
