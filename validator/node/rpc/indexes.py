"""The calls that rest on the optional indexes."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from script.hashes import to_hex
from script.transaction import Transaction, outpoint
from validator.chain.tree import Entry
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.descriptors import scripts_to_find
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.scanning import Scan
from validator.node.rpc.values import check_fields, expect, integer, parse_hash
from validator.node.rpc.work import work_on

if TYPE_CHECKING:
    from validator.indexes.filters import FilterIndex

# One step of a scan ends at whichever of these comes first.
_STEP_BLOCKS, _STEP_FILTER_BYTES, _STEP_HASHES = 10_000, 2 << 20, 200_000


def getindexinfo(context: Context, index_name: str = "") -> Facts:
    """For each index that is kept, or only the one named: whether it has reached the tip, and its height."""
    return {
        index.name: {"synced": index.synced, "best_block_height": index.cursor.height if index.cursor else 0}
        for index in context.node.indexes.all
        if index_name in ("", index.name)
    }


async def getblockfilter(context: Context, blockhash: str, filtertype: str = "basic") -> Facts:
    """A block's BIP158 filter and its BIP157 header, in hex. It needs -blockfilterindex."""
    parse_hash(blockhash, "blockhash")
    filters, entry = _filter_index(context, filtertype), context.entry(blockhash)
    is_ready = filters.link(entry) is not None or await context.node.caught_up(filters)
    if (encoded := filters.filter(entry)) and (link := filters.link(entry)):
        return {"filter": encoded.hex(), "header": to_hex(link.header)}
    if entry.undo is None or entry.failed:
        code, why = ErrorCode.NOT_FOUND, "Block was not connected to active chain."
    elif not is_ready:
        code, why = ErrorCode.MISC, "Block filters are still in the process of being indexed."
    else:
        code, why = ErrorCode.INTERNAL, "The block left the active chain before the index reached it."
    raise RpcError(code, f"Filter not found. {why}")


def _filter_index(context: Context, filtertype: str) -> "FilterIndex":
    if filtertype != "basic":
        raise RpcError(ErrorCode.NOT_FOUND, "Unknown filtertype")
    if context.node.indexes.filters is None:
        raise RpcError(ErrorCode.MISC, f"Index is not enabled for filtertype {filtertype}")
    return context.node.indexes.filters


@dataclass
class _FilterScan(Scan):
    """The one scan of filters that may run."""

    height: int = 0


async def scanblocks(
    context: Context,
    action: str,
    scanobjects: list[Any] | None = None,
    start_height: int = 0,
    stop_height: int | None = None,
    filtertype: str = "basic",
    options: dict[str, Any] | None = None,
) -> object:
    """With the action "start", the blocks in a range that may pay to or spend from the scan objects, which
    are as for scantxoutset. The option `filter_false_positives` reads each such block to make sure. "status"
    gives a scan's progress, or null, and "abort" ends it early. It needs -blockfilterindex."""
    scan = context.state(_FilterScan)
    if action != "start":
        return scan.answer(action, current_height=scan.height)
    filters, view = _filter_index(context, filtertype), context.view
    is_exact = expect((options or {}).get("filter_false_positives", False), bool)
    if not view.at(start := integer(start_height)):
        raise RpcError(ErrorCode.MISC, "Invalid start_height")
    stop = view.tip.height if stop_height is None else integer(stop_height)
    if not view.at(stop) or stop < start:
        raise RpcError(ErrorCode.MISC, "Invalid stop_height")
    entries = list(view.active[start : stop + 1])

    with scan.reserved():
        scan.height = start
        scripts = await scripts_to_find(context, expect(scanobjects, list), lambda: scan.aborted)
        # Core would pass over the blocks that it has no filters for, and call that a complete scan.
        if not filters.link(entries[-1]) and not await context.node.caught_up(filters):
            raise RpcError(ErrorCode.MISC, "Block filters are still in the process of being indexed.")
        relevant, done = [], 0
        while done < len(entries) and not scan.aborted:
            step = entries[done : done + min(_STEP_BLOCKS, 1 + _STEP_HASHES // (1 + len(scripts)))]
            count, found = await trio.to_thread.run_sync(_search, context, filters, step, scripts, is_exact)
            relevant += [to_hex(entry.hash) for entry in found]
            done += count
            scan.progress, scan.height = 100 * done // len(entries), entries[done - 1].height
    completed = done == len(entries)
    return {
        "from_height": start,
        "to_height": scan.height,
        "relevant_blocks": relevant,
        "completed": completed,
    }


def _search(
    context: Context, filters: "FilterIndex", entries: list[Entry], scripts: Collection[bytes], is_exact: bool
) -> tuple[int, list[Entry]]:
    """In a thread: how many of the blocks it got through, and those of them that match."""
    from validator.indexes.filters import scripts_in
    from validator.indexes.golomb import matching

    pairs, size = [], 0
    for entry in entries:
        if not (coded := filters.coded_set(entry)):
            raise RpcError(ErrorCode.MISC, f"Filter not found. The chain left {entry} during the scan.")
        pairs.append((entry.hash, coded))
        if (size := size + len(coded.encoded)) > _STEP_FILTER_BYTES:
            break
    found = []
    for entry in (entries[place] for place in matching(pairs, scripts)):
        trio.from_thread.check_cancelled()
        if not is_exact or any(script in scripts for script in scripts_in(context.view.contents(entry))):
            found.append(entry)
    return len(pairs), found


async def gettxspendingprevout(
    context: Context, outputs: list[Any], options: dict[str, Any] | None = None
) -> list[Facts]:
    """For each {"txid", "vout"}, the transaction that spends it, if one in the mempool or, with
    -txospenderindex, in a block does. The options are `mempool_only` and `return_spending_tx`."""
    if not outputs:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Invalid parameter, outputs are missing")
    options, spenders = options or {}, context.node.indexes.spenders
    check_fields(options, {"mempool_only": bool, "return_spending_tx": bool}, allow_null=True, strict=True)
    pool_only = expect(options.get("mempool_only", spenders is None), bool)
    with_hex = expect(options.get("return_spending_tx", False), bool)

    def spent_by(txid: bytes, raw: bytes) -> Facts:
        return {"spendingtxid": to_hex(txid)} | ({"spendingtx": raw.hex()} if with_hex else {})

    points = await work_on(context, 20 * len(outputs), lambda: list(map(_outpoint_of, outputs)))
    await context.node.pool.until_in_step()
    answers, unanswered = [], []  # as in Core, those that the pool answers come first
    for output, point in zip(outputs, points, strict=True):
        if waiting := context.node.pool.spenders.get(point):
            answers.append(output | spent_by(waiting.txid, waiting.raw))
        elif pool_only:
            answers.append(output)
        else:
            unanswered.append((output, point))
    if not unanswered:
        return answers
    if spenders is None or not await context.node.caught_up(spenders):
        raise RpcError(ErrorCode.MISC, "Mempool lacks a relevant spend, and txospenderindex is unavailable.")
    txids: dict[bytes, bytes] = {}  # by wtxid, since many of the outputs may have one large spender
    for count, (output, point) in enumerate(unanswered, 1):
        if found := spenders.find(point):
            if found.wtxid not in txids:
                parsed = await work_on(context, len(found.raw) // 10, partial(Transaction.parse, found.raw))
                txids[found.wtxid] = parsed.txid
            output = (
                output | spent_by(txids[found.wtxid], found.raw) | {"blockhash": to_hex(found.block.hash)}
            )
        answers.append(output)
        if found or count % 256 == 0:
            await trio.lowlevel.checkpoint()
    return answers


def _outpoint_of(output: object) -> bytes:
    fields = expect(output, dict)
    check_fields(fields, {"txid": str, "vout": int}, strict=True)
    txid = parse_hash(fields["txid"], "txid")
    if (index := integer(fields["vout"])) < 0:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Invalid parameter, vout cannot be negative")
    return outpoint(txid, index)


CALLS = [
    Call(getblockfilter),
    Call(scanblocks, lasting=True, options=["filter_false_positives"]),
    Call(gettxspendingprevout, options=["mempool_only", "return_spending_tx"]),
]
UTIL_CALLS = [Call(getindexinfo)]
