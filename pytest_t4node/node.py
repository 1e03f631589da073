"""What a test does with its node."""

import hashlib
import itertools
import math
import os
import secrets
import struct
from collections import deque
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from pytest_t4node.process import NodeError, NodeProcess

# A coinbase can be spent after 100 blocks, so this many give 1,000 BTC in 20 coins. The mempool lets 64
# unconfirmed payments hang on each.
FUNDED_HEIGHT = 119

_COIN = 100_000_000
_MATURITY = 100
_DUST = 330  # satoshis, for our change
# The node's own coins are locked to a witness script that is just OP_TRUE, so paying needs no key.
_OWN_ADDRESS = "bcrt1qft5p2uhsdcdc3l2ua4ap5qqfg4pjaqlp250x7us7a8qqhrxrxfsqseac85"
_OWN_WITNESS = b"\x01\x01\x51"
_PAYMENT_VBYTES, _INPUT_VBYTES = 107, 42  # at most


class _Coin(NamedTuple):
    txid: str
    vout: int
    sats: int


class RegtestNode(NodeProcess):
    """A regtest node with coins of its own. `options` are bitcoind's. Unless `funded`, it mines no block at
    the start. Use it in a `with` statement, or call `stop`."""

    def __init__(self, datadir: str | os.PathLike[str], *options: str, funded: bool = True) -> None:
        super().__init__(datadir, *options)
        self._coins: deque[_Coin] = deque()
        try:
            if funded and (missing := FUNDED_HEIGHT - self.height) > 0:
                self.mine(missing)
        except BaseException:
            self.stop()
            raise

    @property
    def height(self) -> int:
        return int(self.rpc("getblockcount"))

    def mine(self, count: int = 1, address: str = _OWN_ADDRESS) -> list[str]:
        """Mines blocks that confirm what is in the mempool, and returns their hashes."""
        return list(self.rpc("generatetoaddress", count, address))

    def broadcast(self, transaction: str | bytes) -> str:
        """Sends a signed transaction, as hex or bytes, and returns its txid."""
        return str(self.rpc("sendrawtransaction", transaction))

    def pay(self, address: str, btc: Decimal | float | str, fee_rate: float = 2) -> str:
        """Pays an amount in bitcoins at a rate in satoshis a vbyte, and returns the txid. The payment is
        output 0, and stays in the mempool until a block is mined."""
        sats = _satoshis(btc)
        coins, change = self._select(sats, fee_rate)
        outputs = [{address: _bitcoins(sats)}, *[{_OWN_ADDRESS: _bitcoins(change)}] * (change >= _DUST)]
        inputs = [{"txid": coin.txid, "vout": coin.vout} for coin in coins]
        try:
            bare = bytes.fromhex(self.rpc("createrawtransaction", inputs, outputs))
            # BIP144: a marker follows the version, and the witnesses come before the lock time.
            txid = self.broadcast(bare[:4] + b"\x00\x01" + bare[4:-4] + _OWN_WITNESS * len(coins) + bare[-4:])
        except NodeError:
            self._coins.extend(coins)
            raise
        if change >= _DUST:
            self._coins.append(_Coin(txid, 1, change))
        return txid

    def _select(self, sats: int, fee_rate: float) -> tuple[list[_Coin], int]:
        """Coins, taken in turn, and the change. The node has the last word on which of them still exist."""
        chosen: list[_Coin] = []
        change, has_scanned = -1, False
        while change < 0:
            if not self._coins and not has_scanned:
                self._coins.extend(coin for coin in self._confirmed_coins() if coin not in chosen)
                has_scanned = True
            if not self._coins:
                self._coins.extend(chosen)
                held = _bitcoins(sum(coin.sats for coin in chosen))
                raise NodeError(f"the node can spend only {held} BTC, fees included; mine blocks for more")
            coin = self._coins.popleft()
            found = self.rpc("gettxout", coin.txid, coin.vout)
            if found and (not found["coinbase"] or found["confirmations"] >= _MATURITY):
                chosen.append(coin)
                fee = math.ceil(fee_rate * (_PAYMENT_VBYTES + _INPUT_VBYTES * len(chosen)))
                change = sum(each.sats for each in chosen) - sats - fee
        return chosen, change

    def _confirmed_coins(self) -> list[_Coin]:
        found = self.rpc("scantxoutset", "start", [f"addr({_OWN_ADDRESS})"])["unspents"]
        oldest_first = sorted(found, key=lambda coin: coin["height"])
        return [_Coin(coin["txid"], coin["vout"], int(coin["amount"] * _COIN)) for coin in oldest_first]

    def set_time(self, when: int | datetime | None) -> None:
        """Stops the node's clock at a Unix time or a datetime. None lets it run again."""
        self.rpc("setmocktime", int(when.timestamp()) if isinstance(when, datetime) else when or 0)

    def reorganise(self, depth: int = 1) -> list[str]:
        """Replaces the last `depth` blocks with one more than that, all empty, and returns the new hashes.
        The transactions of the old blocks go back to the mempool."""
        tip = self.rpc("getblockheader", self.rpc("getbestblockhash"))
        if not 0 < depth <= tip["height"]:
            raise ValueError(f"the depth must be from 1 to the height of the tip, {tip['height']}")
        hashes: list[str] = [self.rpc("getblockhash", tip["height"] - depth)]
        for _ in range(depth + 1):
            parent = self.rpc("getblockheader", hashes[-1])
            time = max(tip["time"], parent["mediantime"] + 1)
            block = _empty_block(parent["hash"], parent["height"] + 1, time, int(parent["bits"], 16))
            if (verdict := self.rpc("submitblock", block)) not in (None, "inconclusive"):
                raise NodeError(f"the node refused a block of the new branch: {verdict}")
            hashes.append(_hash(block[:80])[::-1].hex())
        return hashes[1:]

    reorganize = reorganise


def _satoshis(btc: Decimal | float | str) -> int:
    """A float is rounded to the nearest satoshi, since it cannot say more; other amounts must be exact."""
    try:
        sats = Decimal(f"{btc:.8f}" if isinstance(btc, float) else btc) * _COIN
        if sats > 0 and sats == int(sats):
            return int(sats)
    except (InvalidOperation, OverflowError):
        pass
    raise ValueError(f"{btc!r} is not a positive amount of bitcoins with at most eight decimals")


def _bitcoins(sats: int) -> Decimal:
    return Decimal(sats).scaleb(-8)


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


def _empty_block(parent_hash: str, height: int, time: int, bits: int) -> bytes:
    """Its coinbase starts with the height (BIP34), is made unique by chance, and claims no reward."""
    number = height.to_bytes(height.bit_length() // 8 + 1, "little")
    script = (bytes([0x50 + height]) if height <= 16 else bytes([len(number)]) + number) + b"\x08"
    script += secrets.token_bytes(8)
    txin = bytes(32) + b"\xff" * 4 + bytes([len(script)]) + script + b"\xff" * 4
    coinbase = struct.pack("<IB", 2, 1) + txin + struct.pack("<BqBBI", 1, 0, 1, 0x6A, 0)
    start = struct.pack("<I32s32sII", 1 << 29, bytes.fromhex(parent_hash)[::-1], _hash(coinbase), time, bits)
    target = (bits & 0xFF_FFFF) << 8 * ((bits >> 24) - 3)
    headers = (start + struct.pack("<I", nonce) for nonce in itertools.count())
    return (
        next(each for each in headers if int.from_bytes(_hash(each), "little") <= target) + b"\x01" + coinbase
    )
