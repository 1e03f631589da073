"""The calls that estimate fees."""

from math import floor
from typing import Any

from validator.mempool.estimator import MAX_TARGET, Estimator
from validator.mempool.history import BUCKETS, Band
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import amount, real
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import integer

Facts = dict[str, Any]

MODES = ("unset", "economical", "conservative")


def estimatesmartfee(context: Context, conf_target: int, estimate_mode: str = "economical") -> Facts:
    """The fee rate, in coins for 1,000 virtual bytes, that has lately got transactions mined within
    `conf_target` blocks (1 to 1008). `blocks` is the target that could be answered. The mode "conservative"
    is slower to follow a fall in fees. Until enough blocks have been watched, it gives `errors` instead."""
    estimator, target, pool = _estimator(context), _target(conf_target), context.node.pool
    if estimate_mode.lower() not in MODES:
        names = ", ".join(f'"{mode}"' for mode in MODES)
        raise RpcError(
            ErrorCode.INVALID_PARAMETER, f"Invalid estimate_mode parameter, must be one of: {names}"
        )
    rate, blocks = estimator.smart(target, conservative=estimate_mode.lower() == "conservative")
    if rate is None:
        return {"errors": ["Insufficient data or no feerate found"], "blocks": blocks}
    return {"feerate": amount(max(rate, pool.min_fee(), pool.options.min_relay_fee)), "blocks": blocks}


def estimaterawfee(context: Context, conf_target: int, threshold: float = 0.95) -> Facts:
    """For each of the estimator's three horizons, the lowest band of fee rates in which the share `threshold`
    was mined within `conf_target` blocks, and the band below it."""
    estimator, target = _estimator(context), _target(conf_target)
    if not 0 <= threshold <= 1:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Invalid threshold")
    answer = {}
    for horizon in estimator.horizons:
        if target > horizon.max_target:
            continue
        rate, passed, failed = estimator.raw(horizon, target, threshold)
        facts: Facts = {"decay": real(horizon.decay), "scale": horizon.scale}
        if rounded := floor((rate or 0) + 0.5):
            facts = {"feerate": amount(rounded), **facts, "pass": _band(passed)}
            facts |= {"fail": _band(failed)} if failed else {}
        else:
            facts |= {
                "fail": _band(failed),
                "errors": ["Insufficient data or no feerate found which meets threshold"],
            }
        answer[horizon.name] = facts
    return answer


def _band(band: Band | None) -> Facts:
    """As in Core, a band that does not exist runs from -1 to -1."""
    start, end = (BUCKETS[band.lowest - 1] if band.lowest else 0, BUCKETS[band.highest]) if band else (-1, -1)
    counts = (band.within_target, band.mined, band.waiting, band.left) if band else (0, 0, 0, 0)
    names = ("withintarget", "totalconfirmed", "inmempool", "leftmempool")
    facts = {"startrange": real(floor(start + 0.5)), "endrange": real(floor(end + 0.5))}
    return facts | {
        name: real(floor(count * 100 + 0.5) / 100) for name, count in zip(names, counts, strict=True)
    }


def _estimator(context: Context) -> Estimator:
    if context.node.estimator is None:
        raise RpcError(ErrorCode.INTERNAL, "Fee estimation disabled")
    return context.node.estimator


def _target(value: int) -> int:
    if not 1 <= integer(value) <= MAX_TARGET:
        raise RpcError(
            ErrorCode.INVALID_PARAMETER, f"Invalid conf_target, must be between 1 and {MAX_TARGET}"
        )
    return value


CALLS = [Call(estimatesmartfee), Call(estimaterawfee, hidden=True)]
