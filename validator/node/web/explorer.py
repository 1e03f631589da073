"""The pages of a stored block: `/block/HASH`, `/block/HASH/TRANSACTION` and `/block/HASH/TRANSACTION/INPUT`.

They are made in a thread and one at a time, so the loop goes on and their memory does not add up.
"""

import re
from functools import partial
from http import HTTPStatus

import trio

from script.coin import amount_of, script_of
from script.errors import PrevoutsMissing
from script.hashes import from_hex, to_hex
from script.transaction import TxOut
from storage.errors import Damaged
from validator.chain.contents import Contents
from validator.chain.tree import Entry
from validator.consensus.rejection import Rejection
from validator.consensus.spending import script_flags_for
from validator.node.rpc.context import Context
from validator.node.rpc.stored import StoredBlock
from validator.node.web.messages import Request, Response
from validator.spends.inquiry import Report
from validator.spends.inspector import Inspector
from validator.spends.pages import Link, render, trace_page
from validator.spends.records import Line
from validator.spends.spend import Spend, judge

TRANSACTIONS_A_PAGE = 100
INPUTS_LISTED = 10  # of each transaction on a block's page
STEPS_A_PAGE = 1000
STACK_ITEMS = 16
# For a block that was never connected, coins that the chain has spent since are sought in so many blocks.
BLOCKS_SEARCHED = 20
MAX_WAITING = 8

_PATH = re.compile(r"/block/([0-9a-fA-F]{64})(?:/([0-9]{1,7})(?:/([0-9]{1,7}))?)?/?")
_FROM = re.compile(r"(?:^|&)from=([0-9]{1,8})(?:&|$)")
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-store"}
_COINS_A_TURN = 200
_HOME = Link("Status", "/")


class _NotFound(Exception):
    pass


class Explorer:
    def __init__(self, context: Context) -> None:
        self._context, self._view = context, context.view
        self._turn = trio.Lock()

    async def answer(self, request: Request) -> Response:
        if not (match := _PATH.fullmatch(request.path)):
            return Response(HTTPStatus.NOT_FOUND)
        if self._turn.statistics().tasks_waiting >= MAX_WAITING:
            return Response(HTTPStatus.SERVICE_UNAVAILABLE, b"Too many pages are being made; try again\n")
        place, index = (None if text is None else int(text) for text in match.groups()[1:])
        start = int(found[1]) if (found := _FROM.search(request.query)) else 0
        try:
            async with self._turn:
                page = await self._page(from_hex(match[1]), place, index, start)
        except (_NotFound, Damaged) as error:
            return Response(HTTPStatus.NOT_FOUND, f"{error}\n".encode())
        return Response(HTTPStatus.OK, page.encode(), "text/html; charset=utf-8", _HEADERS)

    async def _page(self, block_hash: bytes, place: int | None, index: int | None, start: int) -> str:
        entry = self._view.lookup(block_hash)
        if entry is None or not entry.stored:
            raise _NotFound(
                "The node holds no copy of this block. It keeps none that fails its first checks."
            )
        refused = (each.rejection for each in self._context.activity.refused)
        rejection = next((each for each in refused if each.block_hash == block_hash and entry.failed), None)
        stored = StoredBlock(self._view, entry)
        tx_count = await trio.to_thread.run_sync(lambda: stored.tx_count)
        if place is not None and place >= tx_count:
            raise _NotFound(f"The block has {tx_count} transactions, from 0.")
        if place is None or index is None:
            standing = self._standing(entry)
            return await trio.to_thread.run_sync(_listing, stored, standing, rejection, place, start)
        tx = await trio.to_thread.run_sync(stored.transaction, place)
        if tx.is_coinbase or index >= len(tx.outpoints):
            raise _NotFound("The transaction has no such input with a script to run.")
        spend = Spend(
            tx,
            await self._prevouts(stored, place, tx.outpoints),
            script_flags_for(block_hash, entry.height, self._view.network),
        )
        is_active = self._view.is_active(entry)
        return await trio.to_thread.run_sync(
            _stepping, entry, is_active, rejection, spend, place, index, start
        )

    def _standing(self, entry: Entry) -> str:
        if self._view.is_active(entry):
            return "It is in the validated chain."
        return (
            "It is invalid, or follows a block that is."
            if entry.failed
            else "It is not in the validated chain."
        )

    async def _prevouts(self, stored: StoredBlock, place: int, points: list[bytes]) -> list[TxOut | None]:
        if stored.entry.undo is not None:
            spent = await trio.to_thread.run_sync(stored.spent_by, place)
            return [TxOut(coin.amount, coin.script_pubkey) for coin in spent]
        view, coins = self._view, dict[bytes, bytes | None]()
        for start in range(0, len(points), _COINS_A_TURN):
            coins |= {point: view.coin(point) for point in points[start : start + _COINS_A_TURN]}
            await trio.lowlevel.checkpoint()
        first = view.fork(stored.entry, view.tip).height + 1
        later = [view.contents(entry) for entry in view.active[first : first + BLOCKS_SEARCHED]]
        return await trio.to_thread.run_sync(_completed, points, coins, stored, place, later)


def _completed(
    points: list[bytes],
    coins: dict[bytes, bytes | None],
    stored: StoredBlock,
    place: int,
    later: list[Contents],
) -> list[TxOut | None]:
    """`place` is the spender's in its block, and `later` are the chain's blocks since the fork."""
    found = {point: TxOut(amount_of(coin), script_of(coin)) for point, coin in coins.items() if coin}
    parents = {tx.txid: tx for tx in map(stored.transaction, range(place))}
    for point in points:
        index = int.from_bytes(point[32:], "little")
        if (parent := parents.get(point[:32])) and index < len(parent.outputs):
            found[point] = TxOut(parent.amounts[index], parent.script_pubkeys[index])
    while later and len(found) < len(coins):
        contents = later.pop(0)
        for outpoints, spent in zip(contents.spends, contents.spent_coins(), strict=True):
            for point, coin in zip(outpoints, spent, strict=True):
                if point in coins:
                    found[point] = TxOut(amount_of(coin), script_of(coin))
    return list(map(found.get, points))


def _listing(
    stored: StoredBlock, standing: str, rejection: Rejection | None, place: int | None, start: int
) -> str:
    entry, tx_count = stored.entry, stored.tx_count
    path, links, paging, culprit = _path_of(entry), [_HOME], [], None
    if place is None:
        stop = start + TRANSACTIONS_A_PAGE
        shown = ((number, stored.transaction(number)) for number in range(start, min(stop, tx_count)))
        rows = [(number, tx, range(min(len(tx.outpoints), INPUTS_LISTED))) for number, tx in shown]
        if start:
            paging.append(Link("Earlier transactions", f"?from={max(start - TRANSACTIONS_A_PAGE, 0)}"))
        if stop < tx_count:
            paging.append(Link(f"Later transactions, of {tx_count}", f"?from={stop}"))
    else:
        tx = stored.transaction(place)
        rows = [(place, tx, range(len(tx.outpoints)))]
        links.append(Link("Block", path))
    if rejection and rejection.tx_index:
        culprit = Link(f"Transaction {rejection.tx_index}", f"{path}/{rejection.tx_index}")
        if (index := rejection.input_index) is not None:
            culprit = Link(f"{culprit.text}, input {index}, step by step", f"{culprit.target}/{index}")
    page = partial(render, "block.html", height=entry.height, block_hash=entry.hash, path=path, links=links)
    return page(standing=standing, rejection=rejection, culprit=culprit, rows=rows, paging=paging)


def _stepping(
    entry: Entry,
    is_active: bool,
    rejection: Rejection | None,
    spend: Spend,
    place: int,
    index: int,
    start: int,
) -> str:
    tx, path = spend.tx, _path_of(entry)
    inspector = Inspector(range(start, start + STEPS_A_PAGE), STACK_ITEMS)
    # The chain has judged a block that it holds, and one transaction can take seconds.
    verdict = judge(spend, verify=(lambda *_: None) if is_active else inspector.verify)
    if rejection and rejection.txid == tx.txid and not rejection.script_error:
        verdict = verdict._replace(rejection=Rejection(rejection.reason, rejection.detail))
    report = Report(
        Line(0, tx, b"", None, {}), spend, verdict, confirmed_at=entry.height if is_active else None
    )
    if not is_active:
        report = report._replace(warning="its block is not in the validated chain, so it is judged alone")
    try:
        if spend.prevouts[index] is None:
            raise PrevoutsMissing
        inspection = inspector.inspect(report, index)
    except PrevoutsMissing:
        raise _NotFound(
            "The input cannot be run: an output that it needs is missing, or was spent long ago."
        ) from None
    links = [_HOME, Link(f"Block {entry.height}", path), Link(f"Transaction {place}", f"{path}/{place}")]
    links += [
        Link(f"Input {n}", f"{path}/{place}/{n}")
        for n in (index - 1, index + 1)
        if 0 <= n < len(tx.outpoints)
    ]
    return trace_page(inspection, links, start, can_page=True)


def _path_of(entry: Entry) -> str:
    return f"/block/{to_hex(entry.hash)}"
