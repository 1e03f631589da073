"""The rules for one transaction against the coins that it spends.

Blocks, the mempool and `verify-tx` all call these. Each puts them in its own order and adds its own limits. A
coin is bytes, as `script.coin` lays them out, and `None` stands for one that is missing or spent.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Final, NamedTuple, cast

from script.coin import amount_of, height_of, is_from_coinbase, script_of
from script.errors import ScriptError
from script.machine import Machine
from script.sighash import SignatureHasher
from script.transaction import (
    SEQUENCE_DISABLE,
    SEQUENCE_IS_TIME,
    SEQUENCE_VALUE,
    Transaction,
    format_outpoint,
)
from script.verify import verify_input
from validator.consensus.rejection import Rejection
from validator.consensus.transactions import MAX_MONEY

COINBASE_MATURITY: Final = 100
SEQUENCE_SECONDS: Final = 512

# Given a coin's height, the median time of the block before it (of the genesis block, for height 0)
TimeBefore = Callable[[int], int]


class Funding(NamedTuple):
    """What a transaction's coins hold, in input order, and what is left over."""

    fee: int
    amounts: list[int]
    scripts: list[bytes]


class RelativeLock(NamedTuple):
    """A BIP68 lock on one input. It counts in heights, or in the median times of a block's parent."""

    input_index: int
    is_time: bool
    starts: int
    opens: int  # the first height or time at which a block may hold the transaction


def spends_existing_coins(tx: Transaction, coins: Sequence[bytes | None]) -> Sequence[bytes]:
    """Every input names an unspent output."""
    if not all(coins):
        index = coins.index(None)
        detail = f"{format_outpoint(tx.outpoints[index])} is missing or spent"
        raise Rejection("bad-txns-inputs-missingorspent", detail, input_index=index)
    return cast("Sequence[bytes]", coins)


def spends_mature_coins_in_range(coins: Sequence[bytes], height: int) -> list[int]:
    """A spent coinbase is 100 blocks deep, and each amount and running total is within 21 million coins."""
    amounts: list[int] = []
    total = 0
    for coin in coins:
        if is_from_coinbase(coin) and (depth := height - height_of(coin)) < COINBASE_MATURITY:
            raise Rejection(
                "bad-txns-premature-spend-of-coinbase", f"depth {depth}", input_index=len(amounts)
            )
        amount = amount_of(coin)
        total += amount
        if amount < 0 or total > MAX_MONEY:
            raise Rejection("bad-txns-inputvalues-outofrange", input_index=len(amounts))
        amounts.append(amount)
    return amounts


def pays_a_fee(tx: Transaction, amounts: list[int]) -> int:
    """The inputs cover the outputs."""
    fee = sum(amounts) - sum(tx.amounts)
    if fee < 0:
        raise Rejection("bad-txns-in-belowout", f"pays out {-fee} sat more than it spends")
    return fee


def check_inputs(tx: Transaction, coins: Sequence[bytes | None], height: int) -> Funding:
    """Core's CheckTxInputs, for a transaction that has passed `check_transaction`, in a block at `height`."""
    found = spends_existing_coins(tx, coins)
    amounts = spends_mature_coins_in_range(found, height)
    return Funding(pays_a_fee(tx, amounts), amounts, [script_of(coin) for coin in found])


def relative_locks(tx: Transaction, coins: Sequence[bytes], time_before: TimeBefore) -> list[RelativeLock]:
    """Core's CalculateSequenceLocks, input by input. `time_before` is asked only about locks in time."""
    locks: list[RelativeLock] = []
    if tx.version < 2:
        return locks
    for index, sequence in enumerate(tx.sequences):
        if sequence & SEQUENCE_DISABLE:
            continue
        height, length = height_of(coins[index]), sequence & SEQUENCE_VALUE
        if sequence & SEQUENCE_IS_TIME:
            time = time_before(height)
            locks.append(RelativeLock(index, True, time, time + length * SEQUENCE_SECONDS))
        else:
            locks.append(RelativeLock(index, False, height, height + length))
    return locks


def has_passed_its_relative_locks(locks: list[RelativeLock], height: int, median_time: int) -> None:
    """BIP68: from version 2, each coin is as old as its input's sequence number demands."""
    for index, is_time, starts, opens in locks:
        now, unit = (median_time, "seconds") if is_time else (height, "blocks")
        if now < opens:
            detail = f"the coin is {now - starts} {unit} old of {opens - starts}"
            raise Rejection("bad-txns-nonfinal", detail, input_index=index)


def has_valid_scripts(machine: Machine, hasher: SignatureHasher, indexes: Iterable[int]) -> None:
    """Each input satisfies the script that it spends: BIP16, BIP65, BIP66, BIP112, BIP143, BIP147, BIP341."""
    for index in indexes:
        try:
            verify_input(machine, hasher, index)
        except ScriptError as error:
            code = error.code
        else:
            continue
        # Raised out here, so that it holds on to neither the script's error nor its frames.
        reason = f"block-script-verify-flag-failed ({code.value})"
        raise Rejection(reason, input_index=index, script_error=code)


def check_scripts(tx: Transaction, funding: Funding, machine: Machine) -> None:
    """Core's CheckInputScripts, under the machine's flags."""
    has_valid_scripts(
        machine, SignatureHasher(tx, funding.amounts, funding.scripts), range(len(tx.outpoints))
    )
