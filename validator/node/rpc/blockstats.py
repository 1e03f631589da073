"""`getblockstats`: the sizes and fees of one block, in satoshis and satoshis a vbyte."""

from bisect import bisect_left
from itertools import accumulate, compress
from operator import ne, not_, sub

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
        facts |= await work_on(context, len(stored.raw) // 20, lambda: _figures(stored))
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
    columns, coins = stored.columns, stored.coins
    # The sums of all the amounts so far, at the start of each transaction after the coinbase and at the end
    made_so_far = list(accumulate(columns.amounts, initial=0))
    spent_so_far = list(accumulate(map(amount_of, coins), initial=0))
    paid = [made_so_far[first] for first in columns.first_outputs[1:]]
    fees_so_far = [
        spent_so_far[first - 1] - out for first, out in zip(columns.first_inputs[1:], paid, strict=True)
    ]
    fees = list(map(sub, fees_so_far[1:], fees_so_far))
    sizes, base_sizes = columns.sizes[1:], columns.base_sizes[1:]
    weights = [3 * base_size + size for base_size, size in zip(base_sizes, sizes, strict=True)]
    rates = [4 * fee // weight for fee, weight in zip(fees, weights, strict=True)]
    segwit = list(map(ne, sizes, base_sizes))

    # The sizes of outputs: those spent, those made, and those made that enter the UTXO set
    spent = list(map(len, map(output_of, coins)))
    made = list(map(len, columns.outputs))
    kept = list(compress(made, map(not_, map(is_unspendable, columns.scripts))))
    if not stored.entry.height:
        kept = []
    return {
        "avgfee": sum(fees) // max(len(fees), 1),
        "avgfeerate": 4 * sum(fees) // max(sum(weights), 1),
        "avgtxsize": sum(sizes) // max(len(fees), 1),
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
        "total_out": paid[-1] - paid[0],
        "total_size": sum(sizes),
        "total_weight": sum(weights),
        "totalfee": sum(fees),
        "txs": len(fees) + 1,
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
