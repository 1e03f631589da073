"""The calls that describe the pool, prioritise in it, and save or import it."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from orjson import Fragment, dumps

from script.encoding import DecodeError
from script.hashes import to_hex
from script.transaction import SEQUENCE_FINAL
from validator.mempool.entry import PoolEntry
from validator.mempool.persistence import import_file
from validator.mempool.pool import Mempool
from validator.mempool.proposal import totals
from validator.mempool.turns import Turns
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import amount
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import expect, parse_hash

log = logging.getLogger(__name__)

Facts = dict[str, Any]

_IMPORT_OPTIONS = {
    "use_current_time": True,
    "apply_fee_delta_priority": False,
    "apply_unbroadcast_set": False,
}


def getmempoolinfo(context: Context) -> Facts:
    """The pool's size and totals, the fee rates that it asks, and its limits."""
    pool = context.node.pool
    options = pool.options
    return {
        "loaded": pool.loaded,
        "size": len(pool),
        "bytes": pool.total_vsize,
        "usage": pool.usage,
        "total_fee": amount(pool.total_fee),
        "maxmempool": options.max_bytes,
        "mempoolminfee": amount(max(pool.min_fee(), options.min_relay_fee)),
        "minrelaytxfee": amount(options.min_relay_fee),
        "incrementalrelayfee": amount(options.incremental_relay_fee),
        "unbroadcastcount": len(pool.unbroadcast),
        "permitbaremultisig": options.permit_bare_multisig,
        "maxdatacarriersize": options.max_data_carrier,
        "limitclustercount": options.cluster_count,
        "limitclustersize": options.cluster_vsize,
        "optimal": True,  # the pool has no other order: see validator/mempool/linearize.py
        **({"fullrbf": True} if "fullrbf" in context.settings.rpc.deprecated else {}),
    }


async def getrawmempool(context: Context, verbose: bool = False, mempool_sequence: bool = False) -> object:
    """The pool's txids in mining order, or if `verbose`, what getmempoolentry says of each. With
    `mempool_sequence`, the txids come with the number of changes so far."""
    pool = context.node.pool
    if not verbose:
        txids = [to_hex(entry.txid) for entry in pool.in_mining_order()]
        return {"txids": txids, "mempool_sequence": pool.sequence} if mempool_sequence else txids
    if mempool_sequence:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Verbose results cannot contain mempool sequence values.")
    described, turns = {}, Turns()
    for entry in list(pool.in_mining_order()):
        if pool.by_txid.get(entry.txid) is entry:  # a large pool goes on changing meanwhile
            described[to_hex(entry.txid)] = Fragment(dumps(_describe(context, entry)).decode())
        await turns.share()
    return described


def getmempoolentry(context: Context, txid: str) -> Facts:
    """A transaction of the pool: its sizes and fees, alone, in its chunk, and with its relatives."""
    return _describe(context, _entry(context.node.pool, txid))


def getmempoolancestors(context: Context, txid: str, verbose: bool = False) -> object:
    """The transactions of the pool that this one needs: txids, or if `verbose`, their entries."""
    return _listed(context, _entry(context.node.pool, txid).ancestors(), verbose)


def getmempooldescendants(context: Context, txid: str, verbose: bool = False) -> object:
    """The transactions of the pool that need this one: txids, or if `verbose`, their entries."""
    return _listed(context, _entry(context.node.pool, txid).descendants(), verbose)


def getmempoolcluster(context: Context, txid: str) -> Facts:
    """All that spending connects this transaction to in the pool, as chunks in mining order."""
    pool = context.node.pool
    chunks = pool.graph.chunks_of(_entry(pool, txid))
    return {
        "clusterweight": sum(chunk.weight for chunk in chunks),
        "txcount": sum(len(chunk.entries) for chunk in chunks),
        "chunks": [
            {"chunkfee": amount(fee), "chunkweight": weight, "txs": [to_hex(entry.txid) for entry in entries]}
            for fee, weight, entries, _ in chunks
        ],
    }


def getmempoolfeeratediagram(context: Context) -> list[Facts]:
    """The running weight and fees of the pool's chunks, in mining order."""
    fee = weight = 0
    points = [{"weight": weight, "fee": amount(fee)}]
    for chunk in context.node.pool.chunks():
        fee, weight = fee + chunk.fee, weight + chunk.weight
        points.append({"weight": weight, "fee": amount(fee)})
    return points


def prioritisetransaction(context: Context, txid: str, dummy: float | None, fee_delta: int) -> bool:
    """Treats a transaction as if it paid `fee_delta` satoshis more, or less, until it is mined. It need not
    be in the pool yet, and deltas add up. `dummy` must be 0 or null."""
    pool, key = context.node.pool, parse_hash(txid, "txid")
    if dummy:
        message = "Priority is no longer supported, dummy argument to prioritisetransaction must be 0."
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    if (entry := pool.by_txid.get(key)) and entry.dust:
        raise RpcError(
            ErrorCode.INVALID_PARAMETER, "Priority is not supported for transactions with dust outputs."
        )
    pool.prioritise(key, fee_delta)
    return True


def getprioritisedtransactions(context: Context) -> Facts:
    """The deltas that prioritisetransaction has set, in satoshis, by txid."""
    pool, answer = context.node.pool, {}
    for txid, delta in sorted(pool.deltas.items()):
        entry = pool.by_txid.get(txid)
        facts = {"fee_delta": delta, "in_mempool": entry is not None}
        answer[to_hex(txid)] = facts | ({"modified_fee": entry.modified_fee} if entry else {})
    return answer


async def savemempool(context: Context) -> Facts:
    """Writes the pool to mempool.dat now, as the node does when it stops."""
    if not context.node.pool.loaded:
        raise RpcError(ErrorCode.MISC, "The mempool was not loaded yet")
    try:
        await context.node.persistence.save()
    except OSError as error:
        log.warning("The pool cannot be saved: %s", error)
        raise RpcError(ErrorCode.MISC, "Unable to dump mempool to disk") from None
    return {"filename": str(context.node.persistence.path)}


async def importmempool(context: Context, filepath: str, options: dict[str, object] | None = None) -> Facts:
    """Offers the pool the transactions of a mempool.dat, ours or Core's. The file's times, fee deltas and
    unbroadcast set are believed only with use_current_time=false, apply_fee_delta_priority=true and
    apply_unbroadcast_set=true."""
    if context.node.in_initial_download:
        message = "Can only import the mempool after the block download and sync is done."
        raise RpcError(ErrorCode.IN_INITIAL_DOWNLOAD, message)
    given = {name: value for name, value in (options or {}).items() if value is not None}
    now, deltas, unbroadcast = (expect(given.get(*item), bool) for item in _IMPORT_OPTIONS.items())
    try:
        await import_file(context.node.admission, Path(filepath), not now, deltas, unbroadcast)
    except (DecodeError, OSError, ValueError) as error:
        log.warning("%r cannot be imported into the pool: %s", filepath, error)
        raise RpcError(ErrorCode.MISC, "Unable to import mempool file, see debug log for details.") from None
    return {}


def _entry(pool: Mempool, txid: str) -> PoolEntry:
    if (entry := pool.by_txid.get(parse_hash(txid, "txid"))) is None:
        raise RpcError(ErrorCode.NOT_FOUND, "Transaction not in mempool")
    return entry


def _by_txid(entries: Iterable[PoolEntry]) -> list[PoolEntry]:
    return sorted(entries, key=lambda entry: entry.txid)


def _listed(context: Context, entries: list[PoolEntry], verbose: bool) -> object:
    if verbose:
        return {to_hex(entry.txid): _describe(context, entry) for entry in _by_txid(entries)}
    return [to_hex(entry.txid) for entry in _by_txid(entries)]


def _describe(context: Context, entry: PoolEntry) -> Facts:
    pool = context.node.pool
    ancestors, descendants = [entry, *entry.ancestors()], [entry, *entry.descendants()]
    (ancestor_fees, ancestor_size), (descendant_fees, descendant_size) = (
        totals(ancestors),
        totals(descendants),
    )
    chunk = pool.graph.chunk_of(entry)
    facts = {
        "vsize": entry.vsize,
        "weight": entry.weight,
        "time": entry.time,
        "height": entry.height,
        "descendantcount": len(descendants),
        "descendantsize": descendant_size,
        "ancestorcount": len(ancestors),
        "ancestorsize": ancestor_size,
        "wtxid": to_hex(entry.wtxid),
        "chunkweight": chunk.weight,
        "fees": {
            "base": amount(entry.fee),
            "modified": amount(entry.modified_fee),
            "ancestor": amount(ancestor_fees),
            "descendant": amount(descendant_fees),
            "chunk": amount(chunk.fee),
        },
        "depends": sorted(to_hex(parent.txid) for parent in entry.parents),
        "spentby": [to_hex(child.txid) for child in _by_txid(entry.children())],
        "unbroadcast": entry.txid in pool.unbroadcast,
    }
    if "bip125" in context.settings.rpc.deprecated:
        facts["bip125-replaceable"] = any(min(e.parse().sequences) < SEQUENCE_FINAL - 1 for e in ancestors)
    return facts


CALLS = [
    Call(getmempoolinfo, reads_pool=True),
    Call(getrawmempool, reads_pool=True),
    Call(getmempoolentry, reads_pool=True),
    Call(getmempoolancestors, reads_pool=True),
    Call(getmempooldescendants, reads_pool=True),
    Call(getmempoolcluster, reads_pool=True),
    Call(getmempoolfeeratediagram, hidden=True, reads_pool=True),
    Call(savemempool),
    Call(importmempool, options=list(_IMPORT_OPTIONS)),
]
MINING_CALLS = [Call(prioritisetransaction), Call(getprioritisedtransactions, reads_pool=True)]
