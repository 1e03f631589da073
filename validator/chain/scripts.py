"""Running the scripts of loose transactions, and sparing a block those that have passed.

Why this cannot change a block's verdict. Whether a transaction's scripts pass depends on three things alone:
its bytes, the outputs that it spends and the flags. A *receipt* is a hash of all three, and it is made in one
place, `_Runner.run`, just after every input has passed with exactly those, with no check deferred. The worker
that judges a block hashes the transaction, the coins and the flags that it has itself, and leaves out the
scripts only if that equals the receipt. So a caller's policy flags, wrong coins or stale height can at worst
make a receipt that matches nothing. Failures are never remembered, and every other rule always runs.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import NamedTuple, cast

from script.coin import amount_of, output_of, script_of
from script.curve import Verifier
from script.errors import ScriptErrorCode
from script.machine import Machine
from script.sighash import SignatureHasher
from script.transaction import Transaction, pack_u32
from validator.chain.tasks import Task, Tasks
from validator.consensus.effects import coins_of_inputs
from validator.consensus.examination import ExaminedBlock
from validator.consensus.inputs import has_valid_scripts
from validator.consensus.rejection import Rejection
from validator.consensus.spending import script_flags_for

GENERATION = 150_000  # receipts; the last two generations are kept, at about 110 bytes each


class ScriptFailure(NamedTuple):
    input_index: int
    code: ScriptErrorCode


class _Passed(NamedTuple):
    wtxid: bytes
    receipt: bytes


class ScriptChecker:
    """Checks transactions for a mempool, and keeps the receipts. Nobody else can add one."""

    def __init__(self, tasks: Tasks, next_block_flags: Callable[[], int]) -> None:
        self._tasks, self._next_block_flags = tasks, next_block_flags
        self._runner = _Runner()
        self._newer: dict[bytes, bytes] = {}  # by wtxid
        self._older: dict[bytes, bytes] = {}

    def __bool__(self) -> bool:
        return bool(self._newer or self._older)

    def check(self, tx: Transaction, coins: Sequence[bytes], flags: int) -> ScriptFailure | None:
        """Run the scripts here and now, under `flags` and then, as Core does, under the next block's."""
        return self._note(self._runner.run(tx, coins, flags, self._next_block_flags()))

    def check_in_worker(
        self, transactions: Sequence[tuple[bytes, Sequence[bytes]]], flags: int
    ) -> Task[list[ScriptFailure | None]]:
        """The same in a worker, for each transaction's bytes and its coins."""
        task = self._tasks.delegate(_run_each, transactions, flags, self._next_block_flags())
        return task.then(lambda results: [self._note(result) for result in results])

    def receipts(self, wtxids: Sequence[bytes]) -> dict[int, bytes]:
        """By place in the list."""
        newer, older = self._newer.get, self._older.get
        return {n: receipt for n, wtxid in enumerate(wtxids) if (receipt := newer(wtxid) or older(wtxid))}

    def forget(self, wtxids: Sequence[bytes]) -> None:
        for wtxid in wtxids:
            self._newer.pop(wtxid, None)
            self._older.pop(wtxid, None)

    def _note(self, result: ScriptFailure | _Passed) -> ScriptFailure | None:
        if isinstance(result, ScriptFailure):
            return result
        if len(self._newer) >= GENERATION:
            self._newer, self._older = {}, self._newer
        self._newer[result.wtxid] = result.receipt
        return None


def honoured(
    receipts: Mapping[int, bytes], examined: ExaminedBlock, earlier_coins: Sequence[bytes | None]
) -> set[bytes]:
    """The wtxids of the block's transactions whose receipts are for these very bytes, coins and flags."""
    if not receipts:
        return set()
    block, coins = examined.block, coins_of_inputs(examined.own_coins, earlier_coins)
    flags = script_flags_for(block.hash, examined.position.height, examined.network)
    wtxids, start = set(), 0
    for place, tx in enumerate(block.transactions[1:], 1):
        spent = cast("list[bytes]", coins[start : (start := start + len(tx.outpoints))])
        if place in receipts and all(spent) and receipts[place] == _receipt(tx, spent, flags):
            wtxids.add(tx.wtxid)
    return wtxids


def _receipt(tx: Transaction, coins: Sequence[bytes], flags: int) -> bytes:
    outputs = [pack_u32(len(coin)) + output_of(coin) for coin in coins]
    return sha256(b"".join([tx.wtxid, pack_u32(flags), *outputs])).digest()


class _RememberingVerifier(Verifier):
    """A transaction's second run asks the same questions as its first."""

    def __init__(self) -> None:
        super().__init__()
        self.passed: set[tuple[object, ...]] = set()

    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        return (check := ("ecdsa", sig, key, digest)) in self.passed or self._note(
            check, Verifier.ecdsa(self, sig, key, digest)
        )

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        return (check := ("schnorr", sig, key, message)) in self.passed or self._note(
            check, Verifier.schnorr(self, sig, key, message)
        )

    def tweak(self, output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
        return (check := (output_key, parity, internal_key, tweak)) in self.passed or self._note(
            check, Verifier.tweak(self, output_key, parity, internal_key, tweak)
        )

    def _note(self, check: tuple[object, ...], passes: bool) -> bool:
        if passes:
            self.passed.add(check)
        return passes


class _Runner:
    def __init__(self) -> None:
        self._verifier = _RememberingVerifier()
        self._machines: dict[int, Machine] = {}  # by flags

    def run(
        self, tx: Transaction, coins: Sequence[bytes], flags: int, block_flags: int
    ) -> ScriptFailure | _Passed:
        if len(coins) != len(tx.outpoints):
            raise ValueError(f"{len(coins)} coins were given for {len(tx.outpoints)} inputs")
        hasher = SignatureHasher(tx, list(map(amount_of, coins)), list(map(script_of, coins)))
        self._verifier.passed.clear()
        try:
            for each in dict.fromkeys((flags, block_flags)):
                if each not in self._machines:
                    self._machines[each] = Machine(each, self._verifier)
                has_valid_scripts(self._machines[each], hasher, range(len(coins)))
        except Rejection as rejection:
            assert rejection.input_index is not None and rejection.script_error
            return ScriptFailure(rejection.input_index, rejection.script_error)
        return _Passed(tx.wtxid, _receipt(tx, coins, block_flags))


_worker_runner = cache(_Runner)  # so that parsed keys last from one task to the next


def _run_each(
    transactions: Sequence[tuple[bytes, Sequence[bytes]]], flags: int, block_flags: int
) -> list[ScriptFailure | _Passed]:
    run = _worker_runner().run
    return [run(Transaction.parse(raw), coins, flags, block_flags) for raw, coins in transactions]
