"""The chainstate manager, over the node's own chain."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from script.coin import Coin as StoredCoin
from validator.chain import chain as node_chain
from validator.chain.events import Connected, Disconnected, Event, Rejected
from validator.chain.importing import import_blocks
from validator.chain.tree import Entry
from validator.consensus.blocks import check_block
from validator.consensus.rejection import Rejection
from validator.interop.kernel.blocks import (
    Block,
    BlockHash,
    BlockHeader,
    BlockValidationState,
    ChainParameters,
    ChainType,
)
from validator.interop.kernel.transactions import KernelException, ScriptPubkey, TransactionOutput
from validator.spends.lookup import spent_coins

Key = TypeVar("Key")
Value = TypeVar("Value")


class ProcessBlockException(KernelException):
    """The block was not stored. One that is stored may still be invalid: listen to `block_checked`."""


class ProcessBlockHeaderException(KernelException):
    pass


@dataclass(frozen=True)
class ValidationInterfaceCallbacks:
    user_data: Any = None
    block_checked: Callable[[Any, Block, BlockValidationState], None] | None = None
    block_connected: Callable[[Any, Block, "BlockTreeEntry"], None] | None = None
    block_disconnected: Callable[[Any, Block, "BlockTreeEntry"], None] | None = None


@dataclass(frozen=True)
class BlockTreeEntry:
    entry: Entry

    @property
    def height(self) -> int:
        return self.entry.height

    @property
    def block_hash(self) -> BlockHash:
        return BlockHash(self.entry.hash)

    @property
    def block_header(self) -> BlockHeader:
        return BlockHeader(self.entry.header)

    @property
    def previous(self) -> "BlockTreeEntry":
        if self.entry.parent is None:
            raise ValueError("the genesis block has no parent")
        return BlockTreeEntry(self.entry.parent)


class Chain:
    """A view that follows the active chain."""

    def __init__(self, chain: node_chain.Chain) -> None:
        self._chain = chain

    @property
    def height(self) -> int:
        return self._chain.tip.height

    @property
    def block_tree_entries(self) -> list[BlockTreeEntry]:
        return list(map(BlockTreeEntry, self._chain.active))

    def __len__(self) -> int:
        return self.height + 1


class Coin(NamedTuple):
    confirmation_height: int
    is_coinbase: bool
    output: TransactionOutput


class TransactionSpentOutputs(NamedTuple):
    coins: list[Coin]


class BlockSpentOutputs(NamedTuple):
    transactions: list[TransactionSpentOutputs]


class _Lookup(Generic[Key, Value]):
    def __init__(self, find: Callable[[Key], Value]) -> None:
        self._find = find

    def __getitem__(self, key: Key) -> Value:
        return self._find(key)

    def __contains__(self, key: Key) -> bool:
        with suppress(LookupError):
            self._find(key)
            return True
        return False


class ChainstateManager:
    """Close it, or use it in a `with`, to save its state and free the directory."""

    def __init__(
        self, chain: node_chain.Chain, callbacks: ValidationInterfaceCallbacks | None = None
    ) -> None:
        self.chain = chain  # for what the kernel lacks: coin lookup, invalidation, the clock
        self._callbacks = callbacks or ValidationInterfaceCallbacks()
        self._offered: Block | None = None
        self.block_tree_entries = _Lookup(self._entry)
        self.blocks = _Lookup(self._block)
        self.block_spent_outputs = _Lookup(self._spent_outputs)
        chain.listeners.append(self._hear)
        chain.settle()

    def get_active_chain(self) -> Chain:
        return Chain(self.chain)

    @property
    def best_entry(self) -> BlockTreeEntry:
        return BlockTreeEntry(self.chain.tree.best_header)

    def process_block(self, block: Block) -> bool:
        """Core's ProcessNewBlock. True if the block is new."""
        chain, raw = self.chain, bytes(block)
        try:
            check_block(block.parsed, chain.network)
            entry = chain.accept_header(raw)
        except Rejection as rejection:
            self._checked(block, rejection)
            raise ProcessBlockException(str(rejection)) from None
        if entry.stored:
            return False
        self._offered = block
        chain.offer(entry, raw)
        chain.stop_waiting()
        chain.settle()
        if not entry.stored:
            raise ProcessBlockException(f"{entry} was refused")
        return True

    def process_block_header(self, header: BlockHeader) -> BlockValidationState:
        try:
            self.chain.accept_header(bytes(header))
        except Rejection as rejection:
            raise ProcessBlockHeaderException(str(rejection)) from None
        return BlockValidationState()

    def import_blocks(self, paths: Iterable[Path]) -> int:
        """Returns 0, as the kernel does on success."""
        import_blocks(self.chain, map(Path, paths))
        return 0

    def close(self) -> None:
        self.chain.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _entry(self, block_hash: BlockHash) -> BlockTreeEntry:
        return BlockTreeEntry(self.chain.tree.entries[bytes(block_hash)])

    def _block(self, entry: BlockTreeEntry) -> Block:
        return Block(self.chain.read_block(entry.entry))

    def _spent_outputs(self, entry: BlockTreeEntry) -> BlockSpentOutputs:
        if entry.height == 0:
            raise KeyError("the genesis block spends nothing")
        spent = spent_coins(self.chain, entry.entry)
        return BlockSpentOutputs([TransactionSpentOutputs(list(map(_coin, coins))) for _, coins in spent])

    def _checked(self, block: Block, rejection: Rejection | None) -> None:
        if self._callbacks.block_checked:
            self._callbacks.block_checked(self._callbacks.user_data, block, BlockValidationState(rejection))

    def _hear(self, event: Event) -> None:
        callbacks, entry = self._callbacks, BlockTreeEntry(event.entry)
        if isinstance(event, Connected | Rejected) and callbacks.block_checked:
            rejection = event.rejection if isinstance(event, Rejected) else None
            if event.entry.stored:
                self._checked(self._block(entry), rejection)
            elif self._offered and self._offered.block_hash == entry.block_hash:
                self._checked(self._offered, rejection)
        if isinstance(event, Connected) and callbacks.block_connected:
            callbacks.block_connected(callbacks.user_data, self._block(entry), entry)
        if isinstance(event, Disconnected) and callbacks.block_disconnected:
            callbacks.block_disconnected(callbacks.user_data, self._block(entry), entry)


def load_chainman(
    datadir: Path | str,
    chain_type: ChainType = ChainType.REGTEST,
    validation_callbacks: ValidationInterfaceCallbacks | None = None,
) -> ChainstateManager:
    network = ChainParameters(chain_type).consensus_params
    return ChainstateManager(node_chain.Chain(Path(datadir), network), validation_callbacks)


def _coin(coin: StoredCoin) -> Coin:
    output = TransactionOutput(ScriptPubkey(coin.script_pubkey), coin.amount)
    return Coin(coin.height, coin.is_coinbase, output)
