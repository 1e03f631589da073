"""The one error that a policy rule raises."""

from enum import Enum


class Category(Enum):
    """Core's TxValidationResult, from which relay decides what to remember of a refused transaction."""

    CONSENSUS = "consensus"
    INPUTS_NOT_STANDARD = "inputs_not_standard"  # true of every transaction with this txid
    NOT_STANDARD = "not_standard"
    MISSING_INPUTS = "missing_inputs"  # it may be an orphan
    PREMATURE_SPEND = "premature_spend"
    WITNESS_MUTATED = "witness_mutated"
    WITNESS_STRIPPED = "witness_stripped"
    CONFLICT = "conflict"  # we have it already
    MEMPOOL_POLICY = "mempool_policy"
    RECONSIDERABLE = "reconsiderable"  # its fee is too low, but a child may pay for it
    # Of a package as a whole (Core's PackageValidationResult)
    PACKAGE_POLICY = "package_policy"
    PACKAGE_MEMBER = "package_member"  # one of its transactions was refused


class Refusal(Exception):
    """Why the pool does not take a transaction or a package. `reason` and `detail` are worded as Core's."""

    def __init__(self, category: Category, reason: str, detail: str = "") -> None:
        super().__init__(category, reason, detail)
        self.category = category
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}, {self.detail}" if self.detail else self.reason
