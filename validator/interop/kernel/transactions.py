"""Transactions and script verification."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import NamedTuple, Self

from script import flags as script_flags
from script import transaction
from script.curve import Verifier
from script.encoding import DecodeError
from script.errors import ScriptError
from script.hashes import to_hex
from script.machine import Machine
from script.sighash import SignatureHasher
from script.verify import verify_input


class KernelException(Exception):
    pass


class ScriptVerificationFlags(IntFlag):
    NONE = 0
    P2SH = script_flags.P2SH
    DERSIG = script_flags.DERSIG
    NULLDUMMY = script_flags.NULLDUMMY
    CHECKLOCKTIMEVERIFY = script_flags.CHECKLOCKTIMEVERIFY
    CHECKSEQUENCEVERIFY = script_flags.CHECKSEQUENCEVERIFY
    WITNESS = script_flags.WITNESS
    TAPROOT = script_flags.TAPROOT
    ALL = script_flags.CONSENSUS


class ScriptVerifyStatus(IntEnum):
    OK = 0
    ERROR_INVALID_FLAGS_COMBINATION = 1
    ERROR_SPENT_OUTPUTS_REQUIRED = 2


class ScriptVerifyException(KernelException):
    def __init__(self, status: ScriptVerifyStatus) -> None:
        super().__init__(status)
        self.status = status


@dataclass(frozen=True)
class Hash:
    digest: bytes

    def __bytes__(self) -> bytes:
        return self.digest

    def __str__(self) -> str:
        return to_hex(self.digest)


class Txid(Hash):
    pass


@dataclass(frozen=True)
class ScriptPubkey:
    script: bytes

    def __bytes__(self) -> bytes:
        return self.script

    def __str__(self) -> str:
        return self.script.hex()

    def verify(
        self,
        amount: int,
        tx_to: "Transaction",
        precomputed_txdata: "PrecomputedTransactionData | None",
        input_index: int,
        flags: int,
    ) -> bool:
        """Where the kernel would abort the process, this raises ValueError."""
        flags, data = int(flags), precomputed_txdata or PrecomputedTransactionData(tx_to, None)
        if flags & ~script_flags.CONSENSUS:
            raise ValueError(f"unknown flags in {flags:#x}")
        if flags & script_flags.WITNESS and not flags & script_flags.P2SH:
            raise ScriptVerifyException(ScriptVerifyStatus.ERROR_INVALID_FLAGS_COMBINATION)
        if not 0 <= input_index < len(tx_to.parsed.outpoints):
            raise ValueError(f"there is no input {input_index}")
        if flags & script_flags.TAPROOT and not data.hasher.complete:
            raise ScriptVerifyException(ScriptVerifyStatus.ERROR_SPENT_OUTPUTS_REQUIRED)
        hasher = data.hasher_for(tx_to, input_index, amount, self.script)
        try:
            verify_input(Machine(flags, data.verifier), hasher, input_index)
        except ScriptError:
            return False
        return True


class TransactionOutput(NamedTuple):
    script_pubkey: ScriptPubkey
    amount: int


class TransactionOutPoint(NamedTuple):
    txid: Txid
    index: int  # type: ignore[assignment]  # hides tuple.index


class TransactionInput(NamedTuple):
    out_point: TransactionOutPoint
    sequence: int


class Transaction:
    """A parsed transaction, with the kernel's accessors."""

    def __init__(self, data: bytes) -> None:
        """As in the kernel, bytes after the transaction are ignored."""
        try:
            self.parsed = transaction.read_transaction(bytes(data), 0)
        except DecodeError as error:
            raise RuntimeError(f"not a transaction: {error}") from None

    @classmethod
    def of(cls, parsed: transaction.Transaction) -> Self:
        wrapper = cls.__new__(cls)
        wrapper.parsed = parsed
        return wrapper

    def __bytes__(self) -> bytes:
        return self.parsed.serialize()

    @property
    def txid(self) -> Txid:
        return Txid(self.parsed.txid)

    @property
    def locktime(self) -> int:
        return self.parsed.locktime

    @property
    def inputs(self) -> list[TransactionInput]:
        return [
            TransactionInput(TransactionOutPoint(Txid(point[:32]), int.from_bytes(point[32:], "little")), n)
            for point, n in zip(self.parsed.outpoints, self.parsed.sequences, strict=True)
        ]

    @property
    def outputs(self) -> list[TransactionOutput]:
        return list(
            map(TransactionOutput, map(ScriptPubkey, self.parsed.script_pubkeys), self.parsed.amounts)
        )


class PrecomputedTransactionData:
    def __init__(self, tx_to: Transaction, spent_outputs: Sequence[TransactionOutput] | None) -> None:
        count = len(tx_to.parsed.outpoints)
        if spent_outputs and len(spent_outputs) != count:
            raise ValueError(f"{len(spent_outputs)} spent outputs for {count} inputs")
        outputs = spent_outputs or [TransactionOutput(ScriptPubkey(b""), 0)] * count
        amounts, scripts = [out.amount for out in outputs], [out.script_pubkey.script for out in outputs]
        self.hasher = SignatureHasher(tx_to.parsed, amounts, scripts, complete=bool(spent_outputs))
        self.verifier = Verifier()
        self._amounts, self._scripts = amounts, scripts

    def hasher_for(self, tx_to: Transaction, index: int, amount: int, script: bytes) -> SignatureHasher:
        """The kernel takes an input's amount and script twice. Here they must agree with each other."""
        if tx_to.parsed.wtxid != self.hasher.tx.wtxid:
            raise ValueError("the precomputed data is that of another transaction")
        if amount < 0:  # Core's mark for "not known"
            raise ValueError(f"the amount is negative: {amount}")
        if not self.hasher.complete:
            self._amounts[index], self._scripts[index] = amount, script
        elif (amount, script) != (self._amounts[index], self._scripts[index]):
            raise ValueError(f"the amount or script is not that of spent output {index}")
        return self.hasher
