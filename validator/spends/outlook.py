"""Whether the next block could hold a transaction, whether Core would relay it, and what either waits for."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import cast

from script.coin import amount_of, height_of, is_from_coinbase, output_of, pack_origin, script_of
from script.flags import CHECKSEQUENCEVERIFY
from script.hashes import to_hex
from script.transaction import LOCKTIME_THRESHOLD, Transaction, TxOut, format_outpoint
from validator.chain.view import TipView
from validator.consensus import sigops
from validator.consensus.inputs import (
    COINBASE_MATURITY,
    RelativeLock,
    check_inputs,
    has_passed_its_relative_locks,
    relative_locks,
)
from validator.consensus.rejection import Rejection
from validator.consensus.spending import has_few_sigops, script_flags_for
from validator.consensus.transactions import MAX_MONEY, check_transaction, is_final
from validator.mempool.admission import Admission
from validator.mempool.entry import POOL_HEIGHT, PoolEntry
from validator.mempool.pool import Mempool
from validator.mempool.proposal import Proposal
from validator.mempool.screening import Screening
from validator.policy.refusal import Category, Refusal
from validator.spends.answers import Answer, Outlook
from validator.spends.locks import counted, moment

_MISSING = "bad-txns-inputs-missingorspent"


def outlook(admission: Admission, tx: Transaction, ancestors: Sequence[Transaction]) -> Outlook:
    """`ancestors` are unconfirmed ones, parents first, that the next block could hold. Nothing is changed."""
    pool, view = admission.pool, admission.pool.view
    height = view.tip.height + 1
    flags = script_flags_for(b"", height, view.network)
    ancestors = [each for each in ancestors if each.txid not in pool.by_txid]
    coins = _coins(pool, tx, ancestors, height)
    prevouts = [TxOut(amount_of(coin), script_of(coin)) if coin else None for coin in coins]
    conflict = _conflict_in_the_family(pool, tx, ancestors)
    next_block, relay = _next_block(view, tx, coins, flags, conflict), _relay(admission, tx, ancestors)
    if all(coins) and not next_block.allowed and not conflict:
        next_block = _with_opening(next_block, view, tx, cast("list[bytes]", coins), flags)
    return Outlook(height, flags, prevouts, next_block, relay)


def _coins(pool: Mempool, tx: Transaction, ancestors: list[Transaction], height: int) -> list[bytes | None]:
    """An unconfirmed output counts as one of the next block."""
    origin, parents = pack_origin(height, False), {each.txid: each.outputs for each in ancestors}
    coins: list[bytes | None] = []
    for point in tx.outpoints:
        coin, index = pool.coin(point), int.from_bytes(point[32:], "little")
        if coin is None and index < len(outputs := parents.get(point[:32], [])):
            coin = origin + outputs[index]
        coins.append(origin + output_of(coin) if coin and height_of(coin) == POOL_HEIGHT else coin)
    return coins


def _conflict_in_the_family(pool: Mempool, tx: Transaction, ancestors: list[Transaction]) -> str:
    """A block that holds it holds all its unconfirmed ancestors, so no two of them may spend one output."""
    given = {each.txid: each.outpoints for each in ancestors}
    spenders, todo, seen = dict[bytes, bytes](), [(tx.txid, list(tx.outpoints))], {tx.txid}
    while todo:
        txid, points = todo.pop()
        for point in points:
            if (rival := spenders.setdefault(point, txid)) != txid:
                whose = "it" if rival == tx.txid else f"its ancestor {to_hex(rival)}"
                return f"{whose} and its ancestor {to_hex(txid)} both spend {format_outpoint(point)}"
            if (parent := point[:32]) not in seen:
                seen.add(parent)
                entry = pool.by_txid.get(parent)
                todo.append((parent, list(entry.outpoints if entry else given.get(parent, ()))))
    return ""


def _next_block(
    view: TipView, tx: Transaction, coins: list[bytes | None], flags: int, conflict: str
) -> Answer:
    """In the order of Core's checks of a block, and with their reasons."""
    height, time = view.tip.height + 1, view.median_time()
    try:
        check_transaction(tx)
        if tx.is_coinbase:
            raise Rejection("bad-cb-multiple", "a block has only its own coinbase")
        has_few_sigops(sigops.legacy_cost(tx))
        if not is_final(tx, height, time):
            raise Rejection("bad-txns-nonfinal", f"its lock time is {tx.locktime}")
        if conflict:
            raise Rejection(_MISSING, conflict)
        funding = check_inputs(tx, coins, height)
        has_passed_its_relative_locks(_locks(view, tx, cast("list[bytes]", coins), flags), height, time)
        has_few_sigops(sigops.transaction_cost(tx, funding.scripts, flags))
    except Rejection as rejection:
        where = "" if rejection.input_index is None else f"input {rejection.input_index}"
        return Answer(False, rejection.reason, ": ".join(filter(None, (where, rejection.detail))))
    return Answer(True)


def _locks(view: TipView, tx: Transaction, coins: list[bytes], flags: int) -> list[RelativeLock]:
    if not flags & CHECKSEQUENCEVERIFY:  # BIP68 came into force with it
        return []
    return relative_locks(tx, coins, lambda made_at: view.median_time(max(made_at - 1, 0)))


def _with_opening(answer: Answer, view: TipView, tx: Transaction, coins: list[bytes], flags: int) -> Answer:
    """When the last of its locks opens, which may be later than the one that was met first."""
    height, time = view.tip.height + 1, view.median_time()
    locks = _locks(view, tx, coins, flags)
    heights = [lock.opens for lock in locks if not lock.is_time]
    heights += [height_of(coin) + COINBASE_MATURITY for coin in coins if is_from_coinbase(coin)]
    times = [lock.opens for lock in locks if lock.is_time]
    if not is_final(tx, height, time):
        (heights if tx.locktime < LOCKTIME_THRESHOLD else times).append(tx.locktime + 1)
    waits = []
    if (opens := max(heights, default=0)) > height:
        answer = answer._replace(opens_at_height=opens)
        waits.append(f"at height {opens}, after {counted(opens - height, 'more block')}")
    if (opens := max(times, default=0)) > time:
        answer = answer._replace(opens_at_time=opens)
        later = counted(opens - time, "second")
        waits.append(f"once the median time past reaches {moment(opens)}, {later} after the tip's")
    return answer._replace(advice=f"It opens {', and '.join(waits)}.") if waits else answer


def _relay(admission: Admission, tx: Transaction, ancestors: list[Transaction]) -> Answer:
    """As `testmempoolaccept` answers for the transaction after its ancestors."""
    if tx.wtxid in admission.pool.by_wtxid:
        return Answer(True, "txn-already-in-mempool")
    if not ancestors:
        refusal = admission.accept(tx, test=True).refusal
    else:
        whole, outcomes = admission.test_package([*ancestors, tx])
        for each in ancestors:
            if (outcome := outcomes.get(each.wtxid)) and outcome.refusal:
                return _behind(each, outcome.refusal)
        if tx.wtxid not in outcomes:
            return Answer(None, str(whole), advice="It cannot be tested together with its ancestors.")
        refusal = outcomes[tx.wtxid].refusal
    if refusal is None:
        return Answer(True)
    answer = Answer(False, refusal.reason, refusal.detail)
    if refusal.category is Category.RECONSIDERABLE and (more := _missing_fee(admission.pool, tx, ancestors)):
        return answer._replace(advice=f"It needs {more} sat more in fees, at this size.", missing_fee=more)
    return answer


def _behind(ancestor: Transaction, refusal: Refusal) -> Answer:
    detail = f"its ancestor {to_hex(ancestor.txid)} is refused: {refusal}"
    if refusal.reason == "bip125-replacement-disallowed":  # only because they were tested together
        return Answer(None, None, detail, "Send that replacement first, and ask again.")
    if refusal.category is Category.RECONSIDERABLE:
        return Answer(False, _MISSING, detail, "A child can pay for its parent through submitpackage.")
    return Answer(False, _MISSING, detail)


def _missing_fee(pool: Mempool, tx: Transaction, ancestors: list[Transaction]) -> int | None:
    """The least more that passes every rule on fees, found by asking those rules. None if no fee would."""
    screening, earlier = Screening(pool), dict[bytes, PoolEntry]()
    try:
        for each in [*ancestors, tx]:
            candidate = screening.examine(each, b"", earlier, may_replace=True)
            earlier[each.txid] = entry = candidate.entry
        screening.check_family(candidate, may_evict_sibling=not ancestors)
    except Refusal:
        return None
    paid = entry.modified_fee

    def suffices(more: int) -> bool:
        entry.modified_fee = paid + more
        try:
            screening.check_fee_floors(entry.modified_fee, entry.vsize)
            if candidate.conflicts:
                proposal = Proposal([entry], candidate.conflicts)
                proposal.check_price(pool.options)
                proposal.check_clusters(pool.options)
                proposal.check_diagram(pool.graph)
        except Refusal:
            return False
        return True

    if not suffices(MAX_MONEY):
        return None
    enough = 1
    while not suffices(enough):
        enough *= 2
    return bisect_left(range(enough), True, lo=enough // 2, key=suffices)
