"""The whole answer on each transaction of an input, from all that is at hand.

Spent outputs come from the chain and its pool, then the input's other transactions, then the transaction's
own record. Each transaction is judged as if those others were not there, except for its ancestors.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from script.curve import Verifier
from script.flags import CONSENSUS
from script.transaction import Transaction, TxOut, format_outpoint
from script.verify import verify_input
from validator.consensus.rejection import Rejection
from validator.spends.answers import Answer, Outlook
from validator.spends.records import BadLine, Line, Record
from validator.spends.spend import Spend, Verdict, Verify, judge

if TYPE_CHECKING:
    from validator.spends.lookup import SpendSource

# A transaction finds a parent within this many bytes of transactions before or after it.
WINDOW_BYTES = 32_000_000
MAX_ANCESTORS = 25  # with one more, a package is too large to test

NEED_A_CHAIN = ("unspent_prevouts", "coinbase_maturity", "lock_times", "relay")

_COINBASE = "it spends nothing, and only a block of its own can hold it"


class Report(NamedTuple):
    line: Line
    spend: Spend
    verdict: Verdict
    next_block: Answer | None = None  # None without a chain, and if it is confirmed
    relay: Answer | None = None
    confirmed_at: int | None = None
    warning: str = ""

    @property
    def unchecked(self) -> tuple[str, ...]:
        return NEED_A_CHAIN if self.next_block is None and self.confirmed_at is None else ()


class _Block(NamedTuple):
    spends: dict[bytes, Spend]  # by txid
    spent: dict[bytes, TxOut | None]  # by outpoint


class Inquiry:
    """Goes through records in order. `source` is asked for the chain, or None, whenever one could help.

    `height` names a block in which to look besides. Raises NotStored if the chain has no such block.
    """

    def __init__(
        self,
        records: Iterator[Record],
        source: Callable[[], "SpendSource | None"],
        height: int | None = None,
        verify: Verify = verify_input,
    ) -> None:
        self._records, self._source, self._height, self._verify = records, source, height, verify
        self._verifier = Verifier()
        self._behind: OrderedDict[bytes, bytes] = OrderedDict()  # transactions' bytes, by txid
        self._waiting: deque[Record] = deque()  # read ahead
        self._ahead: dict[bytes, Line] = {}
        self._behind_bytes = self._ahead_bytes = 0
        # By txid: None if the next block could not hold it, or else a rank that puts parents first
        self._ranks: dict[bytes, int | None] = {}
        self._count = 0
        self._parse = lru_cache(maxsize=2 * MAX_ANCESTORS)(Transaction.parse)
        self._stored_height = lru_cache(maxsize=2)(self._read_height)
        self._block = lru_cache(maxsize=2)(self._read_block)

    def __iter__(self) -> Iterator[Record]:
        while record := self._waiting.popleft() if self._waiting else next(self._records, None):
            if isinstance(record, Line):
                if self._ahead.pop(record.tx.txid, None):
                    self._ahead_bytes -= len(record.raw)
                self._remember(record)
            yield record

    def fetch(self, named: BadLine) -> Line | None:
        """The transaction that a txid names, if the chain or its pool has it."""
        if not named.txid or not (source := self._source()):
            return None
        height = self._height_of(named.block)
        if height is not None and (spend := self._block(height).spends.get(named.txid)):
            tx, block = spend.tx, source.block_hash(height)
            line = Line(named.number, tx, tx.serialize(), None, {}, named.item, block)
        elif found := source.locate(named.txid):
            line = Line(
                named.number, Transaction.parse(found.raw), found.raw, None, {}, named.item, found.block
            )
        else:
            return None
        self._remember(line)
        return line

    def report(self, line: Line) -> Report:
        source = self._source()
        # A program that writes a line with its prevouts may wait for the answer before it writes the next.
        may_read_ahead = line.item is not None or not line.fields.get("prevouts")
        if source is None:
            return self._judged(line, self._given(line), CONSENSUS, may_read_ahead)
        return self._report(line, source, may_read_ahead)

    def _report(self, line: Line, source: "SpendSource", may_read_ahead: bool) -> Report:
        tx, given = line.tx, self._given(line)
        if confirmed := self._confirmed(line, line.block):
            return confirmed
        view = source.outlook(tx, self._ancestors(tx))
        if not all(view.prevouts):
            found = source.locate(tx.txid)
            if found and (confirmed := self._confirmed(line, found.block)):
                return confirmed
            if may_read_ahead and self._rank_ancestors(line, view, source):
                view = source.outlook(tx, self._ancestors(tx))
        known = [coin or prevout for coin, prevout in zip(view.prevouts, given, strict=True)]
        if (height := self._height_of(line.block)) is not None:
            spent = self._block(height).spent
            known = [prevout or spent.get(point) for point, prevout in zip(tx.outpoints, known, strict=True)]
        # A transaction whose coins this chain lacks may belong to another, so its locks decide nothing.
        is_ours = all(view.prevouts)
        report = self._judged(line, known, view.flags if is_ours else CONSENSUS, may_read_ahead)
        verdict, next_block = report.verdict, _with_scripts(view.next_block, report.verdict)
        if is_ours and not view.next_block.allowed and not verdict.rejection:
            verdict = verdict._replace(rejection=Rejection(str(next_block.reason), next_block.detail))
        self._count += 1
        self._ranks[tx.txid] = self._count if next_block.allowed else None
        warning = _contradiction(tx, given, view.prevouts) or report.warning
        return Report(line, report.spend, verdict, next_block, view.relay, None, warning)

    def _judged(self, line: Line, known: list[TxOut | None], flags: int, may_read_ahead: bool) -> Report:
        prevouts, absence = self._from_input(line.tx, known, may_read_ahead)
        spend = Spend(line.tx, prevouts, flags)
        verdict = judge(spend, self._verifier, self._verify)
        if absence and not verdict.rejection:
            verdict = verdict._replace(rejection=absence)
        if line.tx.is_coinbase and not verdict.rejection and line.block is None:
            verdict = verdict._replace(rejection=Rejection("coinbase", _COINBASE))
        warning = "" if prevouts is known else _contradiction(line.tx, known, prevouts, "its transaction")
        return Report(line, spend, verdict, None, None, None, warning or line.warning)

    @staticmethod
    def _given(line: Line) -> list[TxOut | None]:
        return line.prevouts or [None] * len(line.tx.outpoints)

    # Confirmed transactions

    def _height_of(self, block: bytes | None) -> int | None:
        height = self._stored_height(block) if block else None
        return self._height if height is None else height

    def _read_height(self, block: bytes) -> int | None:
        source = self._source()
        return source.height_of(block) if source else None

    def _read_block(self, height: int) -> _Block:
        source = self._source()
        assert source
        spends = source.block_spends(height)
        spent = {point: out for s in spends for point, out in zip(s.tx.outpoints, s.prevouts, strict=True)}
        return _Block({s.tx.txid: s for s in [Spend(source.coinbase(height), [None]), *spends]}, spent)

    def _confirmed(self, line: Line, block: bytes | None) -> Report | None:
        """It is judged under its block's flags, with the witness that was given, whichever the block has."""
        height = self._height_of(block)
        if height is None or not (stored := self._block(height).spends.get(line.tx.txid)):
            return None
        spend = Spend(line.tx, stored.prevouts, stored.flags)
        warning = _contradiction(line.tx, self._given(line), list(stored.prevouts))
        if stored.tx.wtxid != line.tx.wtxid:
            warning = f"block {height} holds it with another witness"
        verdict = judge(spend, self._verifier, self._verify)
        return Report(line, spend, verdict, confirmed_at=height, warning=warning or line.warning)

    # The input's other transactions

    def _remember(self, line: Line) -> None:
        if line.tx.txid not in self._behind:
            self._behind[line.tx.txid] = line.raw
            self._behind_bytes += len(line.raw)
        while self._behind_bytes > WINDOW_BYTES:
            txid, raw = self._behind.popitem(last=False)
            self._behind_bytes -= len(raw)
            self._ranks.pop(txid, None)

    def _find(self, txid: bytes, may_read_ahead: bool) -> Transaction | None:
        if raw := self._behind.get(txid):
            return self._parse(raw)
        while may_read_ahead and txid not in self._ahead and self._has_room():
            if (record := next(self._records, None)) is None:
                break
            self._waiting.append(record)
            if isinstance(record, Line) and record.tx.txid not in self._ahead:
                self._ahead[record.tx.txid] = record
                self._ahead_bytes += len(record.raw)
        return line.tx if (line := self._ahead.get(txid)) else None

    def _has_room(self) -> bool:
        return self._ahead_bytes + 64 * len(self._waiting) < WINDOW_BYTES

    def _from_input(
        self, tx: Transaction, known: list[TxOut | None], may_read_ahead: bool
    ) -> tuple[list[TxOut | None], Rejection | None]:
        """A parent outweighs what a record claims, since the txid vouches for it.

        Only an unknown output is worth reading ahead for. The rejection is for one that its parent lacks.
        """
        if tx.is_coinbase:
            return known, None
        found, absence, parents = known, None, dict[bytes, Transaction]()
        for index, point in enumerate(tx.outpoints):
            txid = point[:32]
            if parent := parents.get(txid) or self._find(txid, may_read_ahead and not known[index]):
                parents[txid], place = parent, int.from_bytes(point[32:], "little")
                found = known.copy() if found is known else found
                if place < len(parent.outputs):
                    found[index] = TxOut(parent.amounts[place], parent.script_pubkeys[place])
                elif not absence:
                    detail = f"{format_outpoint(point)} is beyond the last output of that transaction"
                    absence = Rejection("bad-txns-inputs-missingorspent", detail, input_index=index)
        return found, absence

    def _rank_ancestors(self, line: Line, view: Outlook, source: "SpendSource") -> bool:
        """Judge those that come later in the input, or that were passed over, parents first."""
        lacking = [point for point, coin in zip(line.tx.outpoints, view.prevouts, strict=True) if not coin]
        todo, opened, count = [point[:32] for point in lacking], set[bytes](), self._count
        while todo:
            txid = todo[-1]
            if txid in self._ranks or not (tx := self._find(txid, may_read_ahead=True)):
                todo.pop()
            elif txid not in opened:
                opened.add(txid)
                todo += [point[:32] for point in tx.outpoints]
            else:
                self._ranks[txid] = None
                self._report(Line(line.number, tx, b"", None, {}), source, may_read_ahead=False)
        return self._count > count

    def _ancestors(self, tx: Transaction) -> list[Transaction]:
        """All its parents that the next block could hold, and as many of theirs as a package may have."""
        found: dict[bytes, Transaction] = {}
        children = deque([tx])
        while children and len(found) < MAX_ANCESTORS:
            for point in children.popleft().outpoints:
                txid = point[:32]
                if txid not in found and self._ranks.get(txid) and (parent := self._find(txid, False)):
                    children.append(found.setdefault(txid, parent))
        return [found[txid] for txid in sorted(found, key=lambda txid: self._ranks[txid] or 0)]


def _with_scripts(answer: Answer, verdict: Verdict) -> Answer:
    if not answer.allowed:
        return answer
    if verdict.rejection:
        return Answer(False, verdict.rejection.reason, verdict.rejection.detail)
    for index, (valid, _, text) in enumerate(verdict.inputs):
        if not valid:
            return Answer(False, f"block-script-verify-flag-failed ({text})", f"input {index}")
    return answer


def _contradiction(
    tx: Transaction, given: list[TxOut | None], coins: list[TxOut | None], holder: str = "the chain"
) -> str:
    for point, prevout, coin in zip(tx.outpoints, given, coins, strict=True):
        if prevout and coin and prevout != coin:
            truth = f"{coin.amount} sat to {coin.script_pubkey[:40].hex()}"
            return f"{format_outpoint(point)} is not as given: {holder} has {truth}, and that is used"
    return ""
