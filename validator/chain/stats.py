"""The UTXO set in figures and hashes, as Core's `gettxoutsetinfo` gives them."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from operator import itemgetter

from script.hashes import sha256, to_hex
from storage.coins import CoinSnapshot

_MUHASH_MODULUS = 2**3072 - 1_103_717
_BOGO_OVERHEAD = 50
_CHUNK = 4096
_OUTPOINT_SIZE = 36
# How a record, which is an outpoint and then its coin, begins
_HEAD = [("txid", "S32"), ("index", "<u4"), ("origin", "<u4"), ("amount", "<i8"), ("length", "u1")]
_coin = itemgetter(1)

Coins = list[tuple[bytes, bytes]]


@dataclass
class UtxoStats:
    height: int
    bestblock: str
    txouts: int = 0
    transactions: int = 0
    bogosize: int = 0
    total_sats: int = 0
    hash_serialized_3: str = ""
    muhash: str | None = None

    @property
    def total_amount(self) -> Decimal:
        return Decimal(self.total_sats).scaleb(-8)


def utxo_stats(
    snapshot: CoinSnapshot, muhash: bool = False, visit: Callable[[Coins], None] = lambda chunk: None
) -> UtxoStats:
    """`visit` sees every coin too, so that other figures need no second pass."""
    stats = UtxoStats(snapshot.tip.height, to_hex(snapshot.tip.hash))
    serialized, product = hashlib.sha256(), 1
    for chunk in _by_whole_transactions(snapshot):
        visit(chunk)
        records = _joined(chunk)
        order = _count(stats, chunk, records)
        serialized.update(_joined(map(chunk.__getitem__, order)) if order else records)
        if muhash:
            product = _muhash_multiply(product, map(b"".join, chunk))
    stats.hash_serialized_3 = to_hex(sha256(serialized.digest()))
    if muhash:
        stats.muhash = to_hex(sha256((product % _MUHASH_MODULUS).to_bytes(384, "little")))
    return stats


def _joined(coins: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Three times as fast as `join` for such small parts."""
    file = io.BytesIO()
    file.writelines(chain.from_iterable(coins))
    return file.getvalue()


def _count(stats: UtxoStats, chunk: Coins, records: bytes) -> list[int] | None:
    """Reads the fields of all records at once, which is several times as fast as a loop.

    Returns their places in Core's order, by txid and then by output index, if that is not theirs already. An
    outpoint's index is little-endian, so byte order is right only while every index is below 256.
    """
    import numpy as np

    head = np.dtype(_HEAD)
    sizes = np.fromiter(map(len, map(_coin, chunk)), np.int64, len(chunk)) + _OUTPOINT_SIZE
    starts = sizes.cumsum() - sizes
    at_every_byte = np.ndarray(len(records) - head.itemsize + 1, f"V{head.itemsize}", records, strides=(1,))
    heads = at_every_byte[starts].view(head)
    begins_transaction = np.append(True, heads["txid"][1:] != heads["txid"][:-1])
    stats.txouts += len(chunk)
    stats.transactions += int(np.count_nonzero(begins_transaction))
    stats.total_sats += int(heads["amount"].sum())  # all coins together are far below 2**63
    # No coin's script needs more than two further bytes for its length.
    script_bytes = len(records) - head.itemsize * len(chunk) - 2 * np.count_nonzero(heads["length"] > 252)
    stats.bogosize += _BOGO_OVERHEAD * len(chunk) + int(script_bytes)
    if heads["index"].max() < 256:
        return None
    order: list[int] = np.lexsort((heads["index"], begins_transaction.cumsum())).tolist()
    return order


def _by_whole_transactions(coins: Iterable[tuple[bytes, bytes]]) -> Iterator[Coins]:
    source, held = iter(coins), Coins()
    while chunk := held + (fresh := list(islice(source, _CHUNK))):
        end = len(chunk)
        while fresh and end and chunk[end - 1][0][:32] == fresh[-1][0][:32]:
            end -= 1  # the last transaction may go on in the next chunk
        chunk, held = chunk[:end], chunk[end:]
        if chunk:
            yield chunk


def _muhash_multiply(product: int, records: Iterable[bytes]) -> int:
    """MuHash3072 maps each record to a number through ChaCha20, and multiplies them."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    low_bits, excess = 2**3072 - 1, 2**3072 - _MUHASH_MODULUS
    for record in records:
        stream = Cipher(algorithms.ChaCha20(sha256(record), bytes(16)), None).encryptor().update(bytes(384))
        product *= int.from_bytes(stream, "little")
        for _ in range(2):  # 2**3072 is `excess` modulo the modulus; folding is much faster than dividing
            product = (product & low_bits) + (product >> 3072) * excess
    return product
