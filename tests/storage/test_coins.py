import random
import sys
from contextlib import closing

import pytest

from storage import coins as module
from storage import packed
from storage.coins import Coins

COINS = {n.to_bytes(4, "little") * 9: bytes([n % 256]) * 47 for n in range(1, 2000)}


def test_a_large_flush_leaves_no_log_for_the_next_start_to_read(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_LARGE_FLUSH", 0)
    with closing(Coins(tmp_path)) as coins:
        coins.add(COINS)
        coins.seal()
        coins.flush(bytes(32), 7)
        assert [path.stat().st_size for path in tmp_path.glob("*.log")] == [0]
    with closing(Coins(tmp_path)) as coins:
        assert coins.committed == (bytes(32), 7, len(COINS))
        assert list(coins.snapshot()) == sorted(COINS.items())


def test_small_flushes_do_not_pile_up_in_memory(tmp_path):
    with closing(Coins(tmp_path)) as coins:
        for height in range(20):
            coins.add({height.to_bytes(4) + point[4:]: coin for point, coin in COINS.items()})
            coins.seal()
            coins.flush(bytes(32), height)
            assert int(coins._database.handle.get_property(b"leveldb.approximate-memory-usage")) < 1_500_000


@pytest.mark.parametrize("hashed", [hash, lambda point: point[0] << 16], ids=["spread", "colliding"])
@pytest.mark.parametrize("cache_limit", [30_000, 300_000])
def test_the_set_is_a_dictionary_at_each_moment_of_a_flush(tmp_path, monkeypatch, cache_limit, hashed):
    """Few outpoints, so that they are spent twice and restored; and zeros at the ends of all bytes."""
    monkeypatch.setattr(module, "_FEWEST_PACKED", 8)
    monkeypatch.setattr(packed, "hash", hashed, raising=False)
    rng, model, sealed = random.Random(cache_limit), {}, None
    points = [
        txid + bytes([n, 0, 0, 0]) for txid in [rng.randbytes(32) for _ in range(300)] for n in range(3)
    ]
    with closing(Coins(tmp_path)) as coins:
        coins.cache_limit = cache_limit
        for step in range(200):
            asked = rng.choices(points, k=rng.randrange(40))
            assert coins.take(asked) == [model.pop(point, None) for point in asked]
            fresh = [point for point in rng.sample(points, rng.randrange(60)) if point not in model]
            new = {point: rng.randbytes(rng.choice([12, 34, 46, 47, 48, 300])) + b"\0" for point in fresh}
            coins.add(new)
            model |= new
            assert all(coins.get(point) == model.get(point) for point in rng.sample(points, 10))
            assert coins.count == len(model)
            if sealed is None and rng.random() < 0.2:
                coins.seal()
                sealed = sorted(model.items())
            elif sealed is not None and rng.random() < 0.3:
                coins.flush(bytes(32), step)
                assert list(coins.snapshot()) == sealed
                sealed = None
        assert coins._packed
    Coins(tmp_path).close()  # the tally has counted each operation


def test_a_restored_coin_is_found_wherever_the_flushing_thread_is_interrupted(tmp_path):
    """The flush deletes it and puts it again, and only the packed coins say so."""
    restored, found = dict(list(COINS.items())[:100]), set()

    def look(frame, *_):
        if frame.f_code is Coins.flush.__code__:
            found.add(coins.get(point))
            return look

    with closing(Coins(tmp_path)) as coins:
        coins.add(COINS)
        coins.seal()
        coins.flush(bytes(32), 1)
        coins._packed = packed.PackedCoins(1 << 20)
        coins.take(list(restored))
        coins.add(restored)
        point = next(point for point in restored if coins._packed.get(point))
        coins.seal()
        tracer = sys.gettrace()
        sys.settrace(look)
        try:
            coins.flush(bytes(32), 2)
        finally:
            sys.settrace(tracer)
    assert found == {COINS[point]}


def test_packed_coins_are_taken_without_the_disk_after_a_flush(tmp_path):
    with closing(Coins(tmp_path)) as coins:
        coins.cache_limit = 8 << 20
        coins.add({bytes(4) + point[4:]: coin for point, coin in COINS.items()})
        coins.add(COINS)
        coins.seal()
        coins.flush(bytes(32), 1)
        assert coins.cache_bytes < coins.cache_limit / 3
        assert coins._packed.take(list(COINS))[0].count(None) < len(COINS) / 2
