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
