"""The calls that offer transactions to the pool."""

from typing import Any

from script.encoding import DecodeError
from script.hashes import to_hex
from script.templates import is_unspendable
from script.transaction import Transaction
from validator.consensus.networks import COIN
from validator.descriptors.text import read_hex
from validator.mempool.outcome import Fate, Outcome, PackageOutcome
from validator.mempool.screening import is_confirmed
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import amount
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.scripts import has_valid_opcodes
from validator.node.rpc.values import expect, parse_amount
from validator.policy.fees import fee_at, virtual_size
from validator.policy.packages import MAX_PACKAGE_COUNT, check_package, is_a_tree
from validator.policy.refusal import Category, Refusal

Facts = dict[str, Any]

DEFAULT_MAX_FEE_RATE = "0.10"  # coins for 1,000 virtual bytes


async def sendrawtransaction(
    context: Context, hexstring: str, maxfeerate: object = DEFAULT_MAX_FEE_RATE, maxburnamount: object = 0
) -> str:
    """Puts a transaction in the pool, announces it to peers, and gives its txid. One that is there already
    is announced again. It is refused if it pays over `maxfeerate` (coins for 1,000 virtual bytes; 0 is no
    limit), or sends more than `maxburnamount` to an output that nobody can spend."""
    max_burn = parse_amount(maxburnamount)
    tx, raw = _decode(hexstring, "TX decode failed.")
    _check_burn(tx, max_burn)
    max_fee = fee_at(_fee_rate(maxfeerate), virtual_size(tx.weight))
    node, pool = context.node, context.node.pool
    await node.prepare_for([tx])
    if tx.txid not in pool.by_txid:
        outcome = node.admission.accept(tx, raw=raw, max_fee=max_fee)
        if refusal := outcome.refusal:
            if is_confirmed(tx, context.view):
                raise RpcError(ErrorCode.ALREADY_IN_UTXO_SET, "Transaction outputs already in utxo set")
            is_orphan = refusal.category is Category.MISSING_INPUTS
            raise RpcError(ErrorCode.VERIFY if is_orphan else ErrorCode.VERIFY_REJECTED, str(refusal))
        if 0 < max_fee < outcome.fee:
            raise RpcError(
                ErrorCode.VERIFY, "Fee exceeds maximum configured by user (e.g. -maxtxfee, maxfeerate)"
            )
        pool.unbroadcast.add(tx.txid)
    _announce(context, tx)
    return to_hex(tx.txid)


async def testmempoolaccept(
    context: Context, rawtxs: list[object], maxfeerate: object = DEFAULT_MAX_FEE_RATE
) -> list[Facts]:
    """Says whether the pool would take each of up to 25 transactions, or why not, and changes nothing.
    Several must have parents first, and may replace nothing. Those after a failure have no `allowed`."""
    _check_count(rawtxs)
    max_rate = _fee_rate(maxfeerate)
    package = [_decode_member(text) for text in rawtxs]
    admission = context.node.admission
    await _prepare(context, package)
    if len(package) > 1:
        refusal, outcomes = admission.test_package(package)
    else:
        refusal, outcomes = None, {package[0].wtxid: admission.accept(package[0], test=True)}
    answers = []
    for tx in package:
        answer: Facts = {"txid": to_hex(tx.txid), "wtxid": to_hex(tx.wtxid)}
        answers.append(answer)
        if refusal and refusal.category is Category.PACKAGE_POLICY:
            answer["package-error"] = str(refusal)
        if (outcome := outcomes.get(tx.wtxid)) is None:
            continue
        if outcome.refusal and outcome.refusal.category is Category.MISSING_INPUTS:
            answer |= {"allowed": False, "reject-reason": "missing-inputs"}
        elif why := outcome.refusal:
            answer |= {"allowed": False, "reject-reason": why.reason, "reject-details": str(why)}
        elif 0 < fee_at(max_rate, outcome.vsize) < outcome.fee:
            answer |= {"allowed": False, "reject-reason": "max-fee-exceeded"}
            outcomes = {}  # the rest may depend on this one
        else:
            answer |= {"allowed": True, **_size_and_fees(outcome)}
    return answers


async def submitpackage(
    context: Context,
    package: list[object],
    maxfeerate: object = DEFAULT_MAX_FEE_RATE,
    maxburnamount: object = 0,
) -> Facts:
    """Offers the pool a child, which comes last, with up to 24 of its parents, none of which spends from
    another. The child may pay for parents whose own fee is too low. Whatever enters is announced, even if
    the rest does not. The limits are those of sendrawtransaction."""
    _check_count(package)
    max_rate, max_burn = _fee_rate(maxfeerate), parse_amount(maxburnamount)
    txs = []
    for text in package:
        txs.append(_decode_member(text))
        _check_burn(txs[-1], max_burn)
    if not is_a_tree(txs):
        message = "package topology disallowed. not child-with-parents or parents depend on each other."
        raise RpcError(ErrorCode.VERIFY, message)
    await _prepare(context, txs)
    result = context.node.admission.accept_package(txs, max_rate or None)
    for tx in txs:
        _announce(context, tx)
    replaced = {entry.txid for outcome in result.outcomes.values() for entry in outcome.replaced}
    return {
        "package_msg": str(result.refusal or "success"),
        "tx-results": {to_hex(tx.wtxid): {"txid": to_hex(tx.txid), **_fate(tx, result)} for tx in txs},
        "replaced-transactions": [to_hex(txid) for txid in sorted(replaced)],
    }


async def _prepare(context: Context, package: list[Transaction]) -> None:
    """No worker, which blocks need too, is kept busy with a package that is refused for its shape."""
    try:
        check_package(package)
    except Refusal:
        package = []
    await context.node.prepare_for(package)


def _fate(tx: Transaction, result: PackageOutcome) -> Facts:
    if (outcome := result.outcomes.get(tx.wtxid)) is None:
        return {"error": "package-not-validated"}
    if outcome.state is Fate.OTHER_WITNESS:
        return {"other-wtxid": to_hex(outcome.other_wtxid)}
    return {"error": str(outcome.refusal)} if outcome.refusal else _size_and_fees(outcome)


def _size_and_fees(outcome: Outcome) -> Facts:
    fees: Facts = {"base": amount(outcome.fee)}
    if outcome.state is Fate.ACCEPTED:
        fees["effective-feerate"] = amount(outcome.rate)
        fees["effective-includes"] = [to_hex(wtxid) for wtxid in outcome.rate_wtxids]
    return {"vsize": outcome.vsize, "fees": fees}


def _announce(context: Context, tx: Transaction) -> None:
    pool = context.node.pool
    if entry := pool.by_txid.get(tx.txid):
        for listener in pool.on_submitted:
            listener(entry)


def _decode(text: str, failure: str) -> tuple[Transaction, bytes]:
    raw = read_hex(text) or b""
    try:
        return Transaction.parse(raw), raw
    except DecodeError:
        raise RpcError(
            ErrorCode.DESERIALIZATION, f"{failure} Make sure the tx has at least one input."
        ) from None


def _decode_member(value: object) -> Transaction:
    return _decode(expect(value, str), f"TX decode failed: {value}")[0]


def _check_count(package: list[object]) -> None:
    if not 1 <= len(package) <= MAX_PACKAGE_COUNT:
        message = f"Array must contain between 1 and {MAX_PACKAGE_COUNT} transactions."
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)


def _fee_rate(value: object) -> int:
    if (rate := parse_amount(value)) >= COIN:
        raise RpcError(
            ErrorCode.INVALID_PARAMETER, "Fee rates larger than or equal to 1BTC/kvB are not accepted"
        )
    return rate


def _check_burn(tx: Transaction, max_burn: int) -> None:
    for value, script in zip(tx.amounts, tx.script_pubkeys, strict=True):
        if value > max_burn and (is_unspendable(script) or not has_valid_opcodes(script)):
            raise RpcError(
                ErrorCode.VERIFY, "Unspendable output exceeds maximum configured by user (maxburnamount)"
            )


CALLS = [Call(sendrawtransaction), Call(testmempoolaccept), Call(submitpackage)]
