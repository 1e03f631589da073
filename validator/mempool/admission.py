"""Whether transactions and packages enter the pool: Core's MemPoolAccept, with its rules in its order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from script.transaction import Transaction
from validator.chain.scripts import ScriptChecker
from validator.mempool.entry import PoolEntry, shared
from validator.mempool.outcome import Fate, Outcome, PackageOutcome
from validator.mempool.pool import Mempool, Removal
from validator.mempool.proposal import Proposal, totals
from validator.mempool.screening import Candidate, Screening
from validator.mempool.scripts import Scripts
from validator.policy import dust, fees, limits, packages, replacement, standard, truc
from validator.policy.packages import Package
from validator.policy.refusal import Category, Refusal

_ALONE: Final[dict[bytes, PoolEntry]] = {}


class Admission:
    """The pool's door. Each method does its whole work before it returns, and none raises `Refusal`.

    Await `prepare` with the transactions first, and their scripts will not hold up the event loop.
    """

    def __init__(self, pool: Mempool, checker: ScriptChecker) -> None:
        self.pool = pool
        self._screening = Screening(pool)
        self._scripts = Scripts(checker, self._screening, pool)
        self.prepare = self._scripts.prepare
        # Told of each new transaction that nothing but its own fee rate will get mined
        self.on_unaided: list[Callable[[PoolEntry], None]] = []

    def accept(
        self,
        tx: Transaction,
        *,
        raw: bytes = b"",
        test: bool = False,
        time: int | None = None,
        max_fee: int = 0,
    ) -> Outcome:
        """`raw` is its bytes, if they are at hand, and `time` when it first came, if that is not now.

        One that is only tested, or that pays over a `max_fee`, gets its answer but does not enter.
        """
        pool = self.pool
        outcome, entry = self._judge(tx, raw)
        if entry is None or test or 0 < max_fee < entry.fee:
            return outcome._replace(replaced=())
        self._enter([entry], outcome.replaced, time)
        pool.keep_within_limits()
        try:
            limits.survives_eviction(tx.txid in pool.by_txid, was_in_a_package=False)
        except Refusal as refusal:
            return _refused(refusal, [entry])
        pool.confirm_arrival(entry)
        for listener in () if entry.parents else self.on_unaided:
            listener(entry)
        return outcome

    def take_back(self, tx: Transaction, raw: bytes) -> bool:
        """For a transaction of a disconnected block. Fee floors, TRUC and the pool's size do not bind it."""
        outcome, entry = self._judge(tx, raw, was_mined=True)
        if entry:
            self._enter([entry], outcome.replaced)
            entry.sequence = 0  # before any child of it that is here already
            self.pool.confirm_arrival(entry)
        return entry is not None

    def test_package(self, package: Package) -> PackageOutcome:
        """Would each enter on its own fee, after those before it? The package may have any shape."""
        return self._judge_together(package, is_test=True)[0]

    def accept_package(self, package: Package, max_rate: int | None = None) -> PackageOutcome:
        """A child with some of its parents. Those that can pay for themselves do, and the rest share fees."""
        try:
            packages.check_package(package)
            packages.is_a_child_with_parents(package)
        except Refusal as refusal:
            return PackageOutcome(refusal.with_traceback(None), {})
        outcomes = {tx.wtxid: self._accept_member(tx, max_rate) for tx in package}
        refusals = [(tx, why) for tx in package if (why := outcomes[tx.wtxid].refusal)]
        # Sharing can only cure a low fee, and the missing parent that a low fee leaves.
        curable = (Category.RECONSIDERABLE, Category.MISSING_INPUTS)
        verdict = _member_failed() if refusals else None
        if len(refusals) > 1 and all(why.category in curable for _, why in refusals):
            verdict, shared = self._accept_together([tx for tx, _ in refusals], max_rate)
            outcomes |= shared
        elif len(package) > len(refusals) == 1 and refusals[0][1].category in curable:
            tx = refusals[0][0]  # a later member may have replaced what stood in its way
            outcomes[tx.wtxid] = self._accept_member(tx, max_rate)
            verdict = verdict if outcomes[tx.wtxid].refusal else None

        self.pool.keep_within_limits()
        for tx in package:
            try:
                if not outcomes[tx.wtxid].refusal:
                    limits.survives_eviction(tx.txid in self.pool.by_txid, was_in_a_package=True)
            except Refusal as refusal:
                verdict, outcomes[tx.wtxid] = _member_failed(), _refused(refusal)
        return PackageOutcome(verdict, outcomes)

    def _accept_member(self, tx: Transaction, max_rate: int | None) -> Outcome:
        if known := self.pool.by_txid.get(tx.txid):
            if known.wtxid == tx.wtxid:
                return Outcome(Fate.IN_POOL, vsize=known.vsize, fee=known.fee)
            return Outcome(Fate.OTHER_WITNESS, other_wtxid=known.wtxid)
        outcome, entry = self._judge(tx, b"", max_rate)
        if entry:
            self._enter([entry], outcome.replaced)
            self.pool.confirm_arrival(entry)
        return outcome

    def _accept_together(self, package: Package, max_rate: int | None) -> PackageOutcome:
        result, entries = self._judge_together(package, max_rate)
        if entries:
            self._enter(entries, result.outcomes[entries[0].wtxid].replaced)
        for entry in entries:
            self.pool.confirm_arrival(entry)
        return result

    def _judge(
        self, tx: Transaction, raw: bytes, max_rate: int | None = None, was_mined: bool = False
    ) -> tuple[Outcome, PoolEntry | None]:
        """Core's AcceptSingleTransaction, short of changing the pool. There is an entry if it may enter."""
        screening, options = self._screening, self.pool.options
        new: list[PoolEntry] = []
        try:
            candidate = screening.examine(tx, raw, _ALONE, may_replace=True)
            entry = candidate.entry
            new.append(entry)
            fee, vsize = entry.modified_fee, entry.vsize
            if not was_mined:
                screening.check_fee_floors(fee, vsize)
                screening.check_family(candidate, may_evict_sibling=True)
            replaced: Sequence[PoolEntry] = ()
            if candidate.conflicts:
                replaced = self._check_replacement(candidate)
            elif entry.parents:
                Proposal(new, ()).check_clusters(options)
            else:
                limits.makes_a_small_cluster(1, entry.adjusted_weight, options)
            fees.pays_no_more_than_its_sender_allows(fee, vsize, max_rate)
            if not was_mined:
                _check_dust_spends(candidate)
            self._check_its_scripts(candidate)
        except Refusal as refusal:
            return _refused(refusal, new), None
        rate = fees.rate_of(fee, vsize)
        return Outcome(Fate.ACCEPTED, None, vsize, entry.fee, rate, (entry.wtxid,), replaced), entry

    def _check_replacement(self, candidate: Candidate) -> list[PoolEntry]:
        entry, options = candidate.entry, self.pool.options
        proposal = Proposal([entry], candidate.conflicts)
        try:
            proposal.check_price(options)
        except Refusal as refusal:
            raise replacement.for_a_sibling(refusal) if candidate.evicts_sibling else refusal from None
        proposal.check_clusters(options)
        proposal.check_diagram(self.pool.graph)
        ancestors = [ancestor.txid for ancestor in entry.ancestors()]
        replacement.spends_nothing_that_it_replaces(
            entry.txid, ancestors, {c.txid for c in candidate.conflicts}
        )
        return proposal.replaced

    def _judge_together(
        self, package: Package, max_rate: int | None = None, is_test: bool = False
    ) -> tuple[PackageOutcome, list[PoolEntry]]:
        """Core's AcceptMultipleTransactions, short of changing the pool. It gives entries if all pass."""
        screening = self._screening
        candidates: list[Candidate] = []
        earlier: dict[bytes, PoolEntry] = {}
        outcomes: dict[bytes, Outcome] = {}
        entries: list[PoolEntry] = []
        tx, verdict = package[0], _member_failed()  # a rule for one transaction blames `tx`
        try:
            packages.check_package(package)
            for tx in package:
                candidate = screening.examine(tx, b"", earlier, may_replace=not is_test)
                entry = earlier[tx.txid] = candidate.entry
                if is_test:
                    screening.check_fee_floors(entry.modified_fee, entry.vsize)
                screening.check_family(candidate, may_evict_sibling=False)
                fees.pays_no_more_than_its_sender_allows(entry.modified_fee, entry.vsize, max_rate)
                candidates.append(candidate)
            entries = list(earlier.values())
            replaced = self._check_as_a_whole(candidates, shares_fees=not is_test)
            verdict = Refusal(Category.PACKAGE_MEMBER, "unspent-dust")
            for candidate in candidates:
                tx = candidate.tx
                _check_dust_spends(candidate)
            verdict = _member_failed()
            for candidate in candidates:
                tx, entry = candidate.tx, candidate.entry
                self._check_its_scripts(candidate)
                if is_test:
                    outcomes[tx.wtxid] = _accepted(entry, [entry], ())
        except Refusal as refusal:
            if refusal.category is Category.PACKAGE_POLICY:
                return PackageOutcome(refusal.with_traceback(None), {}), []
            return PackageOutcome(verdict, outcomes | {tx.wtxid: _refused(refusal, entries)}), []
        for entry in () if is_test else entries:
            outcomes[entry.wtxid] = _accepted(entry, entries, replaced if entry is entries[0] else ())
        return PackageOutcome(None, outcomes), entries

    def _check_as_a_whole(self, candidates: list[Candidate], shares_fees: bool) -> list[PoolEntry]:
        """Returns what the package would replace. Only the fee floors blame a member, the last."""
        screening, options = self._screening, self.pool.options
        package, entries = [c.tx for c in candidates], [c.entry for c in candidates]
        with _blaming_the_package():
            for c in candidates:
                truc.check_truc_in_package(c.tx, c.entry.vsize, screening.pool_parents(c), package)
        fee, vsize = totals(entries)
        if shares_fees:
            screening.check_fee_floors(fee, vsize)
        conflicts = list(dict.fromkeys([conflict for c in candidates for conflict in c.conflicts]))
        proposal = Proposal(entries, conflicts)
        if conflicts:
            replacement.is_a_lone_pair(len(entries), any(map(screening.pool_parents, candidates)))
            with _blaming_the_package(replacement.for_a_package):
                proposal.check_price(options)
            replacement.has_a_child_that_raises_the_rate(
                entries[0].modified_fee, entries[0].vsize, fee, vsize
            )
        with _blaming_the_package():
            proposal.check_clusters(options)
        if conflicts:
            with _blaming_the_package(replacement.for_a_package):
                proposal.check_diagram(self.pool.graph)
        return proposal.replaced

    def _check_its_scripts(self, candidate: Candidate) -> None:
        failure = self._scripts.check(candidate)
        standard.passes_the_standard_flags(candidate.tx, candidate.spent_scripts, failure)

    def _enter(
        self, entries: list[PoolEntry], replaced: Sequence[PoolEntry], time: int | None = None
    ) -> None:
        pool = self.pool
        sequence = pool.sequence
        if replaced:
            pool.remove(replaced, Removal.REPLACED)
        for entry in entries:
            entry.time = shared(int(pool.clock()) if time is None else time)
            entry.height, entry.sequence = pool.view.tip.height, sequence
            pool.add(entry)


@contextmanager
def _blaming_the_package(reword: Callable[[Refusal], Refusal] | None = None) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        whole = Refusal(Category.PACKAGE_POLICY, refusal.reason, refusal.detail)
        raise reword(refusal) if reword else whole from None


def _check_dust_spends(candidate: Candidate) -> None:
    for parent in candidate.entry.parents:
        if parent.dust:
            dust.spends_its_parents_dust(candidate.tx, parent.dust)


def _member_failed() -> Refusal:
    return Refusal(Category.PACKAGE_MEMBER, "transaction failed")


def _accepted(entry: PoolEntry, sharing: Sequence[PoolEntry], replaced: Sequence[PoolEntry]) -> Outcome:
    rate, wtxids = fees.rate_of(*totals(sharing)), [other.wtxid for other in sharing]
    return Outcome(Fate.ACCEPTED, None, entry.vsize, entry.fee, rate, wtxids, replaced)


def _refused(refusal: Refusal, sharing: Sequence[PoolEntry] = ()) -> Outcome:
    """The refusal loses its traceback, which would keep the transaction alive in a cycle."""
    outcome = Outcome(Fate.REFUSED, refusal.with_traceback(None))
    if sharing and refusal.category is Category.RECONSIDERABLE:
        return outcome._replace(rate=fees.rate_of(*totals(sharing)), rate_wtxids=[e.wtxid for e in sharing])
    return outcome
