from contextlib import closing

from storage import coins as module
from storage.coins import Coins

COINS = {n.to_bytes(4, "little") * 9: bytes([n % 256]) * 47 for n in range(1, 2000)}


def test_a_large_flush_leaves_no_log_for_the_next_start_to_read(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_LARGE_FLUSH", 0)
    with closing(Coins(tmp_path)) as coins:
        coins.add(COINS)
        coins.flush(bytes(32), 7)
        assert [path.stat().st_size for path in tmp_path.glob("*.log")] == [0]
    with closing(Coins(tmp_path)) as coins:
        assert coins.committed == (bytes(32), 7, len(COINS))
        assert list(coins.snapshot()) == sorted(COINS.items())


def test_small_flushes_do_not_pile_up_in_memory(tmp_path):
    with closing(Coins(tmp_path)) as coins:
        for height in range(20):
            coins.add({height.to_bytes(4) + point[4:]: coin for point, coin in COINS.items()})
            coins.flush(bytes(32), height)
            assert int(coins._database.handle.get_property(b"leveldb.approximate-memory-usage")) < 1_500_000
