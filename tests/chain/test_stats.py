import random
from contextlib import closing
from hashlib import sha256

from script.coin import pack_origin
from script.hashes import to_hex
from script.transaction import outpoint, serialize_output
from storage.coins import Coins
from validator.chain.stats import utxo_stats


def test_the_figures_are_those_of_a_plain_loop(tmp_path):
    """With scripts on each side of a longer length prefix, and a transaction that spans several chunks."""
    rng = random.Random(0)
    txids = sorted([bytes(32), bytes(31) + b"\x01", *(rng.randbytes(32) for _ in range(3000))])
    indexes = {
        txid: range(9000) if place == 700 else range(1 + place % 3) for place, txid in enumerate(txids)
    }
    indexes[txids[2000]] = [1, 65_536]
    outputs = {
        outpoint(txid, index): (rng.randrange(10**11), rng.randbytes(rng.choice([0, 22, 34, 252, 253, 600])))
        for txid in txids
        for index in indexes[txid]
    }
    coins = {point: pack_origin(5, False) + serialize_output(*output) for point, output in outputs.items()}
    with closing(Coins(tmp_path)) as store:
        store.add(coins)
        store.seal()
        store.flush(bytes(32), 5)
        stats = utxo_stats(store.snapshot())

    serialized = b"".join(point + coin for point, coin in coins.items())
    assert stats.hash_serialized_3 == to_hex(sha256(sha256(serialized).digest()).digest())
    assert (stats.txouts, stats.transactions) == (len(coins), len(txids))
    assert stats.total_sats == sum(amount for amount, _ in outputs.values())
    assert stats.bogosize == sum(50 + len(script) for _, script in outputs.values())
