"""Signed transactions."""

from collections.abc import Sequence
from typing import NamedTuple

from script.hashes import hash256
from script.sighash import SignatureHasher
from script.transaction import SEQUENCE_FINAL, Transaction, outpoint, serialize, serialize_output
from validator.synthetic.keys import Signer
from validator.synthetic.locks import Lock, unlock


class OwnCoin(NamedTuple):
    """An output that we can spend."""

    outpoint: bytes
    amount: int
    lock: Lock


class Payment(NamedTuple):
    """A signed transaction, ready for a block."""

    raw: bytes
    txid: bytes
    wtxid: bytes
    weight: int
    fee: int

    def serialize(self) -> bytes:
        return self.raw


def sign(
    signer: Signer,
    coins: Sequence[OwnCoin],
    outputs: Sequence[tuple[int, bytes]],
    *,
    forge: int | None = None,
    version: int = 2,
    locktime: int = 0,
    sequence: int = SEQUENCE_FINAL,
) -> Payment:
    """Spends `coins` to (amount, script) pairs. The input with index `forge` gets a bad signature."""
    points, spent, locks = map(list, zip(*coins, strict=True))
    amounts = [amount for amount, _ in outputs]
    sequences = [sequence] * len(coins)
    # Only what a signature hash reads: parsing an unsigned copy would slow long chains by a fifth.
    packed = [serialize_output(amount, script) for amount, script in outputs]
    unsigned = Transaction(version, points, [], sequences, [], amounts, [], locktime, packed, b"", b"", 0, 0)
    hasher = SignatureHasher(unsigned, spent, [lock.script_pubkey for lock in locks])
    inputs, stripped = [], []
    for index, (point, _, lock) in enumerate(coins):
        script_sig, witness = unlock(signer, lock, hasher, index, index == forge)
        inputs.append((point, script_sig, sequence, witness))
        stripped.append((point, script_sig, sequence, ()))
    raw, base = serialize(inputs, outputs, version, locktime), serialize(stripped, outputs, version, locktime)
    return Payment(raw, hash256(base), hash256(raw), 3 * len(base) + len(raw), sum(spent) - sum(amounts))


def pay(
    signer: Signer, coins: Sequence[OwnCoin], locks: Sequence[Lock], fee: int = 0, forge: int | None = None
) -> tuple[Payment, list[OwnCoin]]:
    """Shares `coins` out evenly, and returns the new coins too. The fee is at most what `coins` hold."""
    amount = max(sum(coin.amount for coin in coins) - fee, 0) // len(locks)
    payment = sign(signer, coins, [(amount, lock.script_pubkey) for lock in locks], forge=forge)
    return payment, [OwnCoin(outpoint(payment.txid, n), amount, lock) for n, lock in enumerate(locks)]
