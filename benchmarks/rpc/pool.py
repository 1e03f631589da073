"""The rows of the mempool and of mining, on a pool of one transaction and on a large one."""

from time import time

from benchmarks.rpc.timing import Bench
from script.block import Block
from script.hashes import to_hex
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.tool_requests import ADDRESSES
from validator.synthetic.locks import wrap_in_p2wsh

LARGE_POOL = 5000
EMPTY_BLOCKS = 2000
_TRUE = b"\x51"
_KEYLESS = wrap_in_p2wsh(_TRUE)
_MINER = f"raw({_KEYLESS.hex()})"


def _spend(parent: Transaction, indexes: range, outputs: int = 1, fee: int = 1000) -> Transaction:
    inputs = [TxIn(outpoint(parent.txid, index), witness=[_TRUE]) for index in indexes]
    share = (sum(parent.amounts[index] for index in indexes) - fee) // outputs
    return Transaction.build(inputs, [TxOut(share, _KEYLESS)] * outputs)


def _line(parent: Transaction, index: int, length: int) -> list[Transaction]:
    """Each spends the one before."""
    txs = [_spend(parent, range(index, index + 1))]
    while len(txs) < length:
        txs.append(_spend(txs[-1], range(1), fee=1000 + 37 * len(txs) % 500))
    return txs


def _hexes(txs: list[Transaction]) -> list[str]:
    return [tx.serialize().hex() for tx in txs]


def fund(bench: Bench) -> Transaction:
    """A confirmed transaction with many outputs that need no key. It ends a long run of empty blocks."""
    names = bench.core("generatetodescriptor", EMPTY_BLOCKS, _MINER)
    reward = Block.parse(bytes.fromhex(bench.core("getblock", names[0], 0))).transactions[0]
    funding = _spend(reward, range(1), LARGE_POOL + 1000)
    names.append(bench.core("generateblock", _MINER, _hexes([funding]))["hash"])
    bench.ours.client.call_each("submitblock", [(bench.core("getblock", name, 0),) for name in names])
    return funding


def pool(bench: Bench, funding: Transaction) -> None:
    singles = [_spend(funding, range(n, n + 1), fee=200 + n) for n in range(LARGE_POOL)]
    bench.both("sendrawtransaction", *_hexes(singles[:1]))
    _reading(bench, "1 transaction", to_hex(singles[0].txid))
    bench.once_each("sendrawtransaction", [(text,) for text in _hexes(singles[1:100])], "small")
    for side in bench.sides:
        side.client.call_each("sendrawtransaction", [(text,) for text in _hexes(singles[100:])])
    wide = [
        _spend(funding, range(at, at + 200), 200, 50_000) for at in range(LARGE_POOL, LARGE_POOL + 600, 200)
    ]
    line, pairs = (
        _line(funding, LARGE_POOL + 600, 64),
        [_line(funding, LARGE_POOL + n, 2) for n in range(601, 621)],
    )
    for size, txs in (("small", line[:1]), ("200 in and out", wide[:1]), ("a line of 25", line[:25])):
        bench.call("testmempoolaccept", _hexes(txs), size=size)
        bench.call("getoutlook", *_hexes(txs[-1:]), _hexes(txs[:-1]), size=size, alone=True)
    bench.once_each("sendrawtransaction", [(text,) for text in _hexes(wide)], "200 in and out")
    bench.once_each("submitpackage", [(_hexes(pair),) for pair in pairs])
    bench.once_each("sendrawtransaction", [(text,) for text in _hexes(line)], "in a line of 64")
    assert len({side.client.call("getmempoolinfo")["size"] for side in bench.sides}) == 1, "the pools differ"
    _reading(bench, f"{LARGE_POOL:,} transactions", to_hex(line[32].txid))
    bench.call("prioritisetransaction", to_hex(line[32].txid), 0, 1)
    for method in ("getprioritisedtransactions", "getorphantxs"):
        bench.call(method)
    for method in ("estimatesmartfee", "estimaterawfee"):
        bench.call(method, 6)


def _reading(bench: Bench, size: str, txid: str) -> None:
    for method in ("getmempoolinfo", "getrawmempool", "getmempoolfeeratediagram", "savemempool"):
        bench.call(method, size=size)
    bench.call("getrawmempool", True, size=f"verbose, {size}")
    for method in ("getmempoolentry", "getmempoolcluster", "getrawtransaction"):
        bench.call(method, txid, size=size)
    for method in ("getmempoolancestors", "getmempooldescendants"):
        bench.call(method, txid, True, size=size)
    bench.call("importmempool", bench.core("savemempool")["filename"], size=f"{size}, all known")
    # Either node repeats its last template for five seconds.
    bench.both("setmocktime", int(time()) + 10 * bench.core("getmempoolinfo")["size"].bit_length())
    bench.once_each("getblocktemplate", [({"rules": ["segwit"]},)], size)
    for path in ("info", "contents"):
        bench.time(f"REST `mempool/{path}.json`, {size}", f"/rest/mempool/{path}.json")


def mining(bench: Bench) -> None:
    """After these the two chains differ."""
    bench.once_each("generatetodescriptor", [(1, _MINER)], f"{LARGE_POOL:,} transactions")
    bench.call("generatetodescriptor", 1, _MINER, size="1 empty block")
    bench.call("generatetoaddress", 1, ADDRESSES[0], size="1 empty block")
    bench.call("generatetoaddress", 100, ADDRESSES[0], size="100 empty blocks")
    bench.call("generateblock", _MINER, [])
    bench.call("generate", refused=True)
