"""The calls that say how far the chain has come."""

import os
from contextlib import suppress
from pathlib import Path

from orjson import Fragment

from script.hashes import to_hex
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts, describe_difficulty, real
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.network import describe_warnings
from validator.node.rpc.values import integer

MONTH = 30 * 24 * 3600
RECENT = 2 * 3600  # the age of a tip this new is counted in missing blocks, since miners' clocks differ


class _Totals:
    """The transactions up to each height of the active chain, counted when they are first asked for."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._totals: list[int] = []

    def up_to(self, height: int, view: TipView) -> int:
        entries, totals = self._entries, self._totals
        while entries and not view.is_active(entries[-1]):
            del entries[-1], totals[-1]
        total = totals[-1] if totals else 0
        for entry in view.active[len(entries) : height + 1]:
            total += entry.tx_count
            entries.append(entry)
            totals.append(total)
        return totals[height]


def getblockchaininfo(context: Context) -> Facts:
    """The tip, the best header, and how far validation has come."""
    tip = context.view.tip
    return {
        "chain": context.network.chain_name,
        "blocks": tip.height,
        "headers": context.view.best_header.height,
        "bestblockhash": to_hex(tip.hash),
        **describe_difficulty(tip.bits),
        "time": tip.time,
        "mediantime": tip.median_time(),
        "verificationprogress": _progress(context),
        "initialblockdownload": context.node.in_initial_download,
        "chainwork": f"{tip.work:064x}",
        "size_on_disk": folder_size(context.chain.store.datadir.path / "blocks"),
        "pruned": False,
        "warnings": describe_warnings(context),
    }


def getchainstates(context: Context) -> Facts:
    """The height of the best header, and the one chain state that there is."""
    tip = context.view.tip
    state = {
        "blocks": tip.height,
        "bestblockhash": to_hex(tip.hash),
        **describe_difficulty(tip.bits),
        "verificationprogress": _progress(context),
        "coins_tip_cache_bytes": context.settings.dbcache << 20,
        "validated": True,
    }
    return {"headers": context.view.best_header.height, "chainstates": [state]}


def getdifficulty(context: Context) -> object:
    """The tip's proof-of-work difficulty, as a multiple of mainnet's least."""
    return describe_difficulty(context.view.tip.bits)["difficulty"]


def getchaintxstats(context: Context, nblocks: int | None = None, blockhash: str | None = None) -> Facts:
    """The number and rate of transactions over `nblocks` (by default a month's) up to a block or the tip."""
    view, totals = context.view, context.state(_Totals)
    last = view.tip if blockhash is None else context.entry(blockhash)
    if not view.is_active(last):
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Block is not in main chain")
    longest = max(last.height - 1, 0)
    count = min(MONTH // context.network.block_spacing, longest) if nblocks is None else integer(nblocks)
    if not 0 <= count <= longest:
        message = "Invalid block count: should be between 0 and the block's height - 1"
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    facts: Facts = {
        "time": last.time,
        "txcount": totals.up_to(last.height, view),
        "window_final_block_hash": to_hex(last.hash),
        "window_final_block_height": last.height,
        "window_block_count": count,
    }
    if count:
        seconds = last.median_time() - view.median_time(last.height - count)
        transactions = facts["txcount"] - totals.up_to(last.height - count, view)
        facts |= {"window_interval": seconds, "window_tx_count": transactions}
        if seconds > 0:
            facts["txrate"] = real(transactions / seconds)
    return facts


def _progress(context: Context) -> Fragment:
    """Core's GuessVerificationProgress."""
    view, known, now = context.view, context.network.growth, int(context.clock())
    count = context.state(_Totals).up_to(view.tip.height, view)
    if count <= known.transactions:
        return real(min(count / (known.transactions + (now - known.time) * known.per_second), 1.0))
    age = now - view.tip.time
    if abs(age) <= RECENT:
        age = max(view.best_header.height - view.tip.height, 0) * context.network.block_spacing
    return real(count / (count + max(age, 0) * known.per_second))


def folder_size(folder: Path) -> int:
    size = 0
    for file in os.scandir(folder):
        with suppress(FileNotFoundError):  # LevelDB deletes files as it compacts
            size += file.stat().st_size
    return size


CALLS = [Call(getblockchaininfo), Call(getchainstates), Call(getchaintxstats), Call(getdifficulty)]
