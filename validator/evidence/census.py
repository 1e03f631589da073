"""The UTXO set's figures at the tip, by Core's rules and by `core_spendable_v1`, in one pass.

Core keeps outputs with an empty script and drops those over 10,000 bytes; `core_spendable_v1` does the
opposite. The set is stored by Core's rule, so the oversize ones come from the few blocks that hold any.
"""

import struct
from collections.abc import Callable, Iterator
from hashlib import sha256

from script.block import Block
from script.coin import amount_of, height_of, is_from_coinbase, pack_origin, script_of
from script.program import MAX_SCRIPT_SIZE
from script.transaction import pack_u32
from validator.chain.chain import Chain
from validator.chain.stats import Coins, utxo_stats
from validator.evidence.documents import Document

_EMPTY_COIN_SIZE = 13  # origin, amount and a length of zero
_OP_RETURN = b"\x6a"
_pack_fields = struct.Struct(">IQBI").pack


def take_census(
    chain: Chain, set_hash: bool, between: Callable[[], None] = lambda: None, muhash: bool = False
) -> Document:
    """The chain must be committed. The set hash triples the time. `between` may raise to stop the pass."""
    name = chain.network.name.encode()
    key_prefix = b"u" + bytes([len(name)]) + name
    empty = xor = 0

    def visit(coins: Coins) -> None:
        nonlocal empty, xor
        between()
        empty += [len(coin) for _, coin in coins].count(_EMPTY_COIN_SIZE)
        if set_hash:
            xor ^= _xor_of_hashes(key_prefix, coins)

    stats = utxo_stats(chain.store.coins.snapshot(), muhash, visit)
    oversize = 0
    for coins in _oversize_coins(chain):
        visit(coins)
        oversize += len(coins)
    return {
        "height": stats.height,
        "hash": stats.bestblock,
        "utxo_count": stats.txouts - empty + oversize,
        "txouts": stats.txouts,
        "unspent_empty": empty,
        "oversize": oversize,
        "hash_serialized_3": stats.hash_serialized_3,
        **({"muhash": stats.muhash} if muhash else {}),
        "set_hash": f"{xor:064x}" if set_hash else None,
    }


def _xor_of_hashes(key_prefix: bytes, coins: Coins) -> int:
    xor = 0
    for point, coin in coins:
        if script := script_of(coin):
            fields = _pack_fields(height_of(coin), amount_of(coin), is_from_coinbase(coin), len(script))
            record = b"".join((key_prefix, point[:32], point[:31:-1], fields, script))
            xor ^= int.from_bytes(sha256(record).digest())
    return xor


def _oversize_coins(chain: Chain) -> Iterator[Coins]:
    """No script that long can be spent, so every one that was ever made is still unspent."""
    for entry in chain.active:
        if entry.has_oversize_output:
            yield [
                (tx.txid + pack_u32(index), pack_origin(entry.height, place == 0) + tx.outputs[index])
                for place, tx in enumerate(Block.parse(chain.read_block(entry)).transactions)
                for index, script in enumerate(tx.script_pubkeys)
                if len(script) > MAX_SCRIPT_SIZE and script[:1] != _OP_RETURN
            ]
