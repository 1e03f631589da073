"""Lock times and sequence numbers in words, and why a script's check of one failed."""

from datetime import UTC, datetime

from script.transaction import (
    LOCKTIME_THRESHOLD,
    SEQUENCE_DISABLE,
    SEQUENCE_FINAL,
    SEQUENCE_IS_TIME,
    SEQUENCE_VALUE,
    Transaction,
)
from validator.consensus.inputs import SEQUENCE_SECONDS


def counted(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count != 1)}"


def moment(time: int) -> str:
    return f"{time} ({datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC)"


def absolute_lock_fault(tx: Transaction, index: int, wanted: int) -> str:
    """For an OP_CHECKLOCKTIMEVERIFY that has failed."""
    if wanted > SEQUENCE_FINAL:
        return f"The script wants a lock time of {wanted}, which no transaction can have."
    faults = []
    if (wanted < LOCKTIME_THRESHOLD) != (tx.locktime < LOCKTIME_THRESHOLD) or tx.locktime < wanted:
        faults.append(f"the transaction's is {_absolute(tx.locktime)}")
    if tx.sequences[index] == SEQUENCE_FINAL:
        faults.append("this input's sequence number is ffffffff, which switches the lock time off")
    opens = f"at height {wanted + 1}" if wanted < LOCKTIME_THRESHOLD else "once the median time past is later"
    return (
        f"The script wants a lock time of at least {_absolute(wanted)}, but {', and '.join(faults)}. "
        f"With that lock time, it opens {opens}."
    )


def relative_lock_fault(tx: Transaction, index: int, wanted: int) -> str:
    """For an OP_CHECKSEQUENCEVERIFY that has failed."""
    sequence, faults = tx.sequences[index], []
    if tx.version < 2:
        faults.append(f"a transaction of version {tx.version} has no relative locks")
    if sequence & SEQUENCE_DISABLE:
        faults.append(f"the sequence number {sequence:08x} switches the lock off")
    elif (sequence ^ wanted) & SEQUENCE_IS_TIME or sequence & SEQUENCE_VALUE < wanted & SEQUENCE_VALUE:
        faults.append(f"the sequence number gives {_relative(sequence)}")
    return (
        f"The script wants a relative lock of at least {_relative(wanted)}, but {', and '.join(faults)}. "
        f"With sequence number {wanted & (SEQUENCE_IS_TIME | SEQUENCE_VALUE)}, it opens that long after the "
        "spent output is confirmed."
    )


def _absolute(lock: int) -> str:
    return f"height {lock}" if lock < LOCKTIME_THRESHOLD else f"time {moment(lock)}"


def _relative(lock: int) -> str:
    length = lock & SEQUENCE_VALUE
    return (
        counted(length * SEQUENCE_SECONDS, "second") if lock & SEQUENCE_IS_TIME else counted(length, "block")
    )
