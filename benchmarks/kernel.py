"""The same spend on our interpreter and on Bitcoin Core's kernel, in this process."""

import ctypes
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import pbk

from script import flags
from script.errors import ScriptError
from script.machine import Machine
from script.sighash import SignatureHasher
from script.transaction import Transaction
from script.verify import verify_input


class Timing(NamedTuple):
    """CPU seconds to parse a transaction and verify all its inputs."""

    ours: float
    kernel: float

    @property
    def ratio(self) -> float:
        return self.ours / self.kernel


def _create(kind: Any, data: bytes) -> Any:
    """pbk's constructors copy bytes one at a time in Python, which would be timed as the kernel's work."""
    return kind._from_handle(kind._create_fn((ctypes.c_ubyte * len(data)).from_buffer_copy(data), len(data)))


def kernel_accepts(raw: bytes, prevouts: Sequence[tuple[int, bytes]]) -> bool:
    tx = _create(pbk.Transaction, raw)
    spent = [(_create(pbk.ScriptPubkey, script), amount) for amount, script in prevouts]
    shared = pbk.script.PrecomputedTransactionData(tx, [pbk.TransactionOutput(*output) for output in spent])
    chosen = pbk.ScriptVerificationFlags.ALL
    return all(
        script.verify(amount, tx, shared, index, chosen) for index, (script, amount) in enumerate(spent)
    )


def we_accept(raw: bytes, prevouts: Sequence[tuple[int, bytes]]) -> bool:
    amounts, scripts = zip(*prevouts, strict=True)
    machine, hasher = Machine(flags.CONSENSUS), SignatureHasher(Transaction.parse(raw), amounts, scripts)
    try:
        for index in range(len(prevouts)):
            verify_input(machine, hasher, index)
    except ScriptError:
        return False
    return True


def time_both(spend: SignatureHasher) -> Timing | None:
    """None for a spend that both reject."""
    raw, prevouts = spend.tx.serialize(), list(zip(spend.amounts, spend.scripts, strict=True))
    verdicts, seconds = [], []
    for accepts in (we_accept, kernel_accepts):
        started = time.process_time()
        verdicts.append(accepts(raw, prevouts))
        seconds.append(time.process_time() - started)
    if verdicts[0] != verdicts[1]:
        raise AssertionError(f"we say {verdicts[0]} and the kernel {verdicts[1]} to {raw.hex()}")
    return Timing(*seconds) if verdicts[0] else None
