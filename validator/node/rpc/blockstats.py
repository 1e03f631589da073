"""`getblockstats`: the sizes and fees of one block, in satoshis and satoshis a vbyte."""

from bisect import bisect_left
from itertools import accumulate, compress

from script.coin import amount_of, output_of
from script.hashes import to_hex
from script.templates import is_unspendable
from validator.chain.tree import Entry
from validator.consensus.spending import subsidy
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.stored import StoredBlock, read_block
from validator.node.rpc.values import TYPE_NAMES, expect, integer
from validator.node.rpc.work import work_on

_COIN_OVERHEAD = 40  # what Core counts for a coin beside its output: the outpoint, and the height
_PERCENTILES = (10, 25, 50, 75, 90)


async def getblockstats(context: Context, hash_or_height: object, stats: list[str] | None = None) -> Facts:
    """The sizes, fees and fee rates of a block that has been connected, or just the figures named in `stats`.
    Amounts are in satoshis. The coinbase counts only in txs, outs and the figures about the UTXO set."""
    entry = _entry(context, hash_or_height)
    names = sorted({expect(name, str) for name in stats or ()})
    stored = read_block(context, entry)
    if entry.height and entry.undo is None:
        raise RpcError(ErrorCode.MISC, "Undo data not available")
    facts = {
        "blockhash": to_hex(entry.hash),
        "height": entry.height,
        "mediantime": entry.median_time(),
        "subsidy": subsidy(entry.height, context.network),
        "time": entry.time,
    }
    if not names or not facts.keys() >= set(names):
        facts |= await work_on(context, len(stored.raw) // 4, lambda: _figures(stored))
    if unknown := [name for name in names if name not in facts]:
        raise RpcError(ErrorCode.INVALID_PARAMETER, f"Invalid selected statistic '{unknown[0]}'")
    return {name: facts[name] for name in names or sorted(facts, key=_cores_order)}


def _cores_order(name: str) -> tuple[bool, str]:
    return name.endswith("_actual"), name


def _entry(context: Context, hash_or_height: object) -> Entry:
    if TYPE_NAMES[type(hash_or_height)] != "number":
        return context.entry(hash_or_height, "hash_or_height")
    height = integer(hash_or_height)
    if entry := context.view.at(height):
        return entry
    fault = "is negative" if height < 0 else f"after current tip {context.view.tip.height}"
    raise RpcError(ErrorCode.INVALID_PARAMETER, f"Target block height {height} {fault}")


def _figures(stored: StoredBlock) -> Facts:
    every = stored.block.transactions
    txs, coins = every[1:], stored.spent_coins[1:]
    paid = [sum(tx.amounts) for tx in txs]
    fees = [sum(map(amount_of, spent)) - out for spent, out in zip(coins, paid, strict=True)]
    sizes, weights = [tx.size for tx in txs], [tx.weight for tx in txs]
    rates = [4 * fee // weight for fee, weight in zip(fees, weights, strict=True)]
    segwit = [tx.has_witness for tx in txs]

    # The sizes of outputs: those spent, those made, and those made that enter the UTXO set
    spent = [len(output_of(coin)) for each in coins for coin in each]
    made = [len(output) for tx in every for output in tx.outputs]
    kept = list(compress(made, [not is_unspendable(script) for tx in every for script in tx.script_pubkeys]))
    if not stored.entry.height:
        kept = []
    return {
        "avgfee": sum(fees) // max(len(txs), 1),
        "avgfeerate": 4 * sum(fees) // max(sum(weights), 1),
        "avgtxsize": sum(sizes) // max(len(txs), 1),
        "feerate_percentiles": _percentiles(rates, weights),
        "ins": len(spent),
        **_spread("fee", fees),
        **_spread("txsize", sizes),
        "maxfeerate": max(rates, default=0),
        "minfeerate": min(rates, default=0),
        "outs": len(made),
        "swtotal_size": sum(compress(sizes, segwit)),
        "swtotal_weight": sum(compress(weights, segwit)),
        "swtxs": sum(segwit),
        "total_out": sum(paid),
        "total_size": sum(sizes),
        "total_weight": sum(weights),
        "totalfee": sum(fees),
        "txs": len(every),
        **_growth("", made, spent),
        **_growth("_actual", kept, spent),
    }


def _spread(name: str, values: list[int]) -> Facts:
    ranked = sorted(values) or [0]
    median = (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) // 2
    return {f"min{name}": ranked[0], f"median{name}": median, f"max{name}": ranked[-1]}


def _growth(suffix: str, made: list[int], spent: list[int]) -> Facts:
    count = len(made) - len(spent)
    size = sum(made) - sum(spent) + _COIN_OVERHEAD * count
    return {f"utxo_increase{suffix}": count, f"utxo_size_inc{suffix}": size}


def _percentiles(rates: list[int], weights: list[int]) -> list[int]:
    """The rates paid by the units of weight at these percentiles."""
    ranked = sorted(zip(rates, weights, strict=True)) or [(0, 0)]
    totals = list(accumulate(weight for _, weight in ranked))
    return [ranked[bisect_left(totals, totals[-1] * percent / 100)][0] for percent in _PERCENTILES]


CALLS = [Call(getblockstats)]
