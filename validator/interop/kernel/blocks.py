"""Blocks, headers and the context-free check."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum, IntFlag

from script import block
from script.encoding import DecodeError
from validator.consensus import blocks as rules
from validator.consensus.networks import REGTEST, TESTNET3, TESTNET4, Network
from validator.consensus.rejection import Rejection
from validator.interop.kernel.transactions import Hash, Transaction


class ChainType(IntEnum):
    """The kernel's numbers, for the networks that we have."""

    TESTNET = 1
    TESTNET_4 = 2
    REGTEST = 4


class ChainParameters:
    def __init__(self, chain_type: ChainType) -> None:
        networks = {ChainType.TESTNET: TESTNET3, ChainType.TESTNET_4: TESTNET4, ChainType.REGTEST: REGTEST}
        self.consensus_params = networks[ChainType(chain_type)]


class ValidationMode(IntEnum):
    VALID = 0
    INVALID = 1
    INTERNAL_ERROR = 2  # never given: our own failures are exceptions


class BlockValidationResult(IntEnum):
    UNSET = 0
    CONSENSUS = 1
    CACHED_INVALID = 2
    INVALID_HEADER = 3
    MUTATED = 4
    MISSING_PREV = 5
    INVALID_PREV = 6
    TIME_FUTURE = 7
    HEADER_LOW_WORK = 8


_BAD_HEADER = ["high-hash", "bad-diffbits", "time-too-old", "time-timewarp-attack", "bad-version"]
_BAD_WITNESS = ["bad-witness-nonce-size", "bad-witness-merkle-match", "unexpected-witness"]
# Any other reject reason is CONSENSUS.
_RESULTS = {
    **dict.fromkeys(_BAD_HEADER, BlockValidationResult.INVALID_HEADER),
    **dict.fromkeys(["bad-txnmrklroot", "bad-txns-duplicate", *_BAD_WITNESS], BlockValidationResult.MUTATED),
    "duplicate-invalid": BlockValidationResult.CACHED_INVALID,
    "prev-blk-not-found": BlockValidationResult.MISSING_PREV,
    "bad-prevblk": BlockValidationResult.INVALID_PREV,
    "time-too-new": BlockValidationResult.TIME_FUTURE,
}


@dataclass(frozen=True)
class BlockValidationState:
    rejection: Rejection | None = None  # the full reason, which the kernel does not tell

    @property
    def validation_mode(self) -> ValidationMode:
        return ValidationMode.INVALID if self.rejection else ValidationMode.VALID

    @property
    def block_validation_result(self) -> BlockValidationResult:
        if not self.rejection:
            return BlockValidationResult.UNSET
        return _RESULTS.get(self.rejection.reason.partition("(")[0], BlockValidationResult.CONSENSUS)


class BlockCheckFlags(IntFlag):
    BASE = 0
    POW = 1
    MERKLE = 2
    ALL = POW | MERKLE


class BlockHash(Hash):
    pass


class BlockHeader:
    def __init__(self, raw_header: bytes) -> None:
        if len(raw_header) != block.HEADER_SIZE:
            raise ValueError(f"a header has {block.HEADER_SIZE} bytes, not {len(raw_header)}")
        self._raw = bytes(raw_header)
        header = block.Header.parse(self._raw)
        self.block_hash, self.prev_hash = (
            BlockHash(block.block_hash(self._raw)),
            BlockHash(header.parent_hash),
        )
        self.version, self.bits, self.nonce = header.version, header.bits, header.nonce
        self.timestamp = datetime.fromtimestamp(header.time, UTC)

    def __bytes__(self) -> bytes:
        return self._raw


class Block:
    """A parsed block, with the kernel's accessors and its context-free check."""

    def __init__(self, raw_block: bytes) -> None:
        try:
            self.parsed = block.Block.parse(bytes(raw_block))
        except DecodeError as error:
            raise RuntimeError(f"not a block: {error}") from None

    def __bytes__(self) -> bytes:
        return self.parsed.serialize()

    @property
    def block_hash(self) -> BlockHash:
        return BlockHash(self.parsed.hash)

    @property
    def block_header(self) -> BlockHeader:
        return BlockHeader(self.parsed.header.serialize())

    @property
    def transactions(self) -> list[Transaction]:
        return list(map(Transaction.of, self.parsed.transactions))

    def check(self, consensus_params: Network, flags: int = BlockCheckFlags.ALL) -> BlockValidationState:
        """Core's CheckBlock."""
        left_out = None if flags & BlockCheckFlags.MERKLE else rules.matches_merkle_root
        chosen = [rule for rule in rules.BLOCK_RULES if rule is not left_out]
        try:
            rules.check_block(self.parsed, consensus_params, bool(flags & BlockCheckFlags.POW), chosen)
        except Rejection as rejection:
            return BlockValidationState(rejection)
        return BlockValidationState()
