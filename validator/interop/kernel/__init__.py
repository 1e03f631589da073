"""The interface of libbitcoinkernel, as py-bitcoinkernel (`pbk`) spells it, answered by this validator.

Code that is handed either module makes the same calls on both.
"""

from validator.interop.kernel.blocks import (
    Block,
    BlockCheckFlags,
    BlockHash,
    BlockHeader,
    BlockValidationResult,
    BlockValidationState,
    ChainParameters,
    ChainType,
    ValidationMode,
)
from validator.interop.kernel.chainstate import (
    BlockTreeEntry,
    ChainstateManager,
    ProcessBlockException,
    ProcessBlockHeaderException,
    ValidationInterfaceCallbacks,
    load_chainman,
)
from validator.interop.kernel.transactions import (
    KernelException,
    PrecomputedTransactionData,
    ScriptPubkey,
    ScriptVerificationFlags,
    ScriptVerifyException,
    ScriptVerifyStatus,
    Transaction,
    TransactionOutput,
    Txid,
)

__all__ = [
    "Block",
    "BlockCheckFlags",
    "BlockHash",
    "BlockHeader",
    "BlockTreeEntry",
    "BlockValidationResult",
    "BlockValidationState",
    "ChainParameters",
    "ChainType",
    "ChainstateManager",
    "KernelException",
    "PrecomputedTransactionData",
    "ProcessBlockException",
    "ProcessBlockHeaderException",
    "ScriptPubkey",
    "ScriptVerificationFlags",
    "ScriptVerifyException",
    "ScriptVerifyStatus",
    "Transaction",
    "TransactionOutput",
    "Txid",
    "ValidationInterfaceCallbacks",
    "ValidationMode",
    "load_chainman",
]
