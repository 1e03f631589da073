"""The calls for miners: templates (BIP22), proposals (BIP23) and figures."""

import logging
import re
from dataclasses import dataclass
from typing import Any

import trio

from script.block import block_hash
from script.encoding import DecodeError
from script.hashes import to_hex
from validator.chain.tree import Entry
from validator.chain.trial import try_block
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.sigops import MAX_BLOCK_SIGOPS_COST
from validator.consensus.transactions import MAX_BLOCK_WEIGHT, WITNESS_SCALE
from validator.descriptors.text import read_hex
from validator.mining.blocks import assemble, earliest_time, time_and_bits
from validator.mining.templates import Template
from validator.mining.versionbits import Stage
from validator.node.rpc.calls import Call
from validator.node.rpc.changes import result_of
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts, amount, describe_difficulty, real
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.network import describe_warnings
from validator.node.rpc.values import expect, integer, parse_hash

log = logging.getLogger(__name__)

FRESH_SECONDS = 5  # a template is kept for this long, though the pool has changed
# A long poll ends at once for a new tip. It looks for changes to the pool only after these.
FIRST_LOOK_SECONDS = 60
NEXT_LOOK_SECONDS = 10


@dataclass
class _Latest:
    """The last template, which many miners may ask for."""

    template: Template | None = None
    made_at: int = 0
    pool_updates: int = 0
    transactions: list[Facts] | None = None
    fault: Rejection | None = None  # found since it was handed out


async def getblocktemplate(context: Context, template_request: dict[str, Any]) -> Facts | str | None:
    """What a miner needs to make the next block. The request must have "rules": ["segwit"]. With a template's
    "longpollid", the answer waits until that template is out of date. With "mode": "proposal", the block in
    "data" is judged without its proof of work, and the answer is null or the reason for its rejection."""
    mode, rules = template_request.get("mode"), template_request.get("rules")
    if mode == "proposal":
        return await _judge_proposal(context, template_request.get("data"))
    if mode is None or isinstance(mode, str):
        rules = [expect(rule, str) for rule in rules] if isinstance(rules, list) else []
    if mode not in (None, "template"):
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Invalid mode")
    if (poll_id := template_request.get("longpollid")) is not None:
        await _wait_until_stale(context, poll_id)
    if not rules or "segwit" not in rules:
        message = 'getblocktemplate must be called with the segwit rule set (call with {"rules": ["segwit"]})'
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    await context.node.prepare_for([])
    return _describe(context, _latest(context))


async def _judge_proposal(context: Context, data: object) -> str | None:
    if not isinstance(data, str):
        raise RpcError(ErrorCode.TYPE, "Missing data String key for proposal")
    raw, answer = read_hex(data) or b"", None
    try:
        await result_of(try_block(context.chain, raw), context)
    except DecodeError:
        raise RpcError(ErrorCode.DESERIALIZATION, "Block decode failed") from None
    except Rejection as rejection:
        answer = rejection.reason
    if (known := context.view.lookup(block_hash(raw))) is None:
        return answer
    return "duplicate-invalid" if known.failed else "duplicate" if known.undo else "duplicate-inconclusive"


async def _wait_until_stale(context: Context, poll_id: object) -> None:
    node, view = context.node, context.view
    if isinstance(poll_id, str):
        tip_hash, number = parse_hash(poll_id[:64], "longpollid"), re.match("[0-9]{1,19}", poll_id[64:])
        updates = int(number[0]) if number else 0
    else:
        tip_hash, updates = view.tip.hash, context.state(_Latest).pool_updates
    seconds = FIRST_LOOK_SECONDS
    while True:
        with trio.move_on_after(seconds):
            await node.until(lambda: view.tip.hash != tip_hash or node.stop_requested)
        if node.stop_requested:
            raise RpcError(ErrorCode.NOT_CONNECTED, "Shutting down")
        if view.tip.hash != tip_hash or node.pool.updates != updates:
            return
        seconds = NEXT_LOOK_SECONDS


def _latest(context: Context) -> _Latest:
    latest, node, now = context.state(_Latest), context.node, int(context.clock())
    is_old = node.pool.updates != latest.pool_updates and now - latest.made_at > FRESH_SECONDS
    if latest.template is None or latest.template.parent is not context.view.tip or is_old:
        latest.template = template = node.miner.template()
        latest.made_at, latest.pool_updates = now, node.pool.updates
        latest.transactions, latest.fault = _describe_transactions(context, template), None
        if template.transactions:
            node.nursery.start_soon(_double_check, context, template)
    if latest.fault:
        raise RpcError(ErrorCode.MISC, f"TestBlockValidity failed: {latest.fault.reason}")
    return latest


async def _double_check(context: Context, template: Template) -> None:
    """The pool has passed each transaction, so only a bug can fail here, and the miner need not wait."""
    await trio.sleep(0.1)  # the answer goes first
    latest = context.state(_Latest)
    if latest.template is template:
        trial = try_block(context.chain, assemble(*context.node.miner.draft(template, b"")))
        try:
            await result_of(trial, context)
        except Rejection as rejection:
            if rejection.kind is RejectionKind.TOO_EARLY:
                return  # the tip or the clock moved meanwhile, and may be back by now
            if template.parent is context.view.tip and latest.template is template:
                log.error("the block template is invalid, and is withdrawn: %s", rejection)
                latest.fault = rejection


def _sigop_unit(context: Context, parent: Entry) -> int:
    """Before segwit, limits and costs are not scaled."""
    return 1 if parent.height + 1 >= context.network.segwit else WITNESS_SCALE


def _describe_transactions(context: Context, template: Template) -> list[Facts]:
    places = {tx.txid: place for place, tx in enumerate(template.transactions, 1)}
    unit = _sigop_unit(context, template.parent)
    return [
        {
            "data": tx.raw.hex(),
            "txid": to_hex(tx.txid),
            "hash": to_hex(tx.wtxid),
            "depends": [places[point[:32]] for point in tx.outpoints if point[:32] in places],
            "fee": tx.fee,
            "sigops": tx.sigops // unit,
            "weight": tx.weight,
        }
        for tx in template.transactions
    ]


def _describe(context: Context, latest: _Latest) -> Facts:
    assert latest.template
    template, network, parent = latest.template, context.network, latest.template.parent
    unit = _sigop_unit(context, parent)
    time, bits = time_and_bits(parent, max(context.clock(), latest.made_at), network)
    difficulty, version = describe_difficulty(bits), template.version
    rules, available = ["csv", "!segwit", "taproot"] if unit == 1 else ["csv"], {}
    for signalling in context.node.miner.deployments:
        deployment, stage = signalling.deployment, signalling.stage_after(parent)
        if stage in (Stage.STARTED, Stage.LOCKED_IN):
            available[deployment.name] = deployment.bit
        if stage is Stage.LOCKED_IN:
            version |= 1 << deployment.bit
        if stage is Stage.ACTIVE:
            rules.append(deployment.name)
    return {
        "capabilities": ["proposal"],
        "version": version,
        "rules": rules,
        "vbavailable": available,
        "vbrequired": 0,
        "previousblockhash": to_hex(parent.hash),
        "transactions": latest.transactions,
        "coinbaseaux": {},
        "coinbasevalue": template.reward,
        "longpollid": f"{to_hex(parent.hash)}{latest.pool_updates}",
        "target": difficulty["target"],
        "mintime": earliest_time(parent, network),
        "mutable": ["time", "transactions", "prevblock"],
        "noncerange": "00000000ffffffff",
        "sigoplimit": MAX_BLOCK_SIGOPS_COST // unit,
        "sizelimit": MAX_BLOCK_WEIGHT // unit,
        **({"weightlimit": MAX_BLOCK_WEIGHT} if unit == 1 else {}),
        "curtime": time,
        "bits": difficulty["bits"],
        "height": parent.height + 1,
        "default_witness_commitment": template.commitment.script_pubkey.hex(),
    }


def getnetworkhashps(context: Context, nblocks: int = 120, height: int = -1) -> object:
    """Hashes a second, estimated from the `nblocks` up to `height`. An `nblocks` of -1 means those since the
    difficulty last changed, and a `height` of -1 the tip."""
    count, height, active = integer(nblocks), integer(height), context.view.active
    if count < -1 or count == 0:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Invalid nblocks. Must be a positive number or -1.")
    if not -1 <= height < len(active):
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Block does not exist at specified height")
    last = active[height]
    if count == -1:
        count = last.height % context.network.retarget_interval + 1
    blocks = active[max(last.height - count, 0) : last.height + 1]
    times = [entry.time for entry in blocks]
    seconds = max(times) - min(times)
    return real((last.work - blocks[0].work) / seconds if seconds else 0)


def getmininginfo(context: Context) -> Facts:
    """The difficulty of the tip and of the next block, the hash rate, and the size of the last template."""
    tip, miner = context.view.tip, context.node.miner
    next_bits = time_and_bits(tip, context.clock(), context.network)[1]
    return {
        "blocks": tip.height,
        **dict(zip(("currentblockweight", "currentblocktx"), miner.last_size or (), strict=False)),
        **_difficulty(tip.bits),
        "networkhashps": getnetworkhashps(context),
        "pooledtx": len(context.node.pool),
        "blockmintxfee": amount(miner.options.min_fee_rate),
        "chain": context.network.chain_name,
        "next": {"height": tip.height + 1, **_difficulty(next_bits)},
        "warnings": describe_warnings(context),
    }


def _difficulty(bits: int) -> Facts:
    facts = describe_difficulty(bits)
    return {name: facts[name] for name in ("bits", "difficulty", "target")}


CALLS = [Call(getblocktemplate, lasting=True), Call(getmininginfo), Call(getnetworkhashps)]
