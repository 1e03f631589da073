"""Which of the pool's transactions go into a block: Core's BlockAssembler::addChunks."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from script.piece import Piece
from script.transaction import Transaction
from validator.consensus.sigops import MAX_BLOCK_SIGOPS_COST
from validator.consensus.transactions import MAX_BLOCK_WEIGHT, WITNESS_SCALE, is_final
from validator.mining.options import MiningOptions

COINBASE_SIGOPS = 400  # kept for the miner's outputs
# The search ends once this many chunks in a row have not fitted into a block with less than this room.
MAX_MISSES = 1000
NEARLY_FULL = 4000


class Minable(Piece, Protocol):
    """A transaction as the pool describes it."""

    @property
    def fee(self) -> int: ...
    @property
    def weight(self) -> int: ...
    @property
    def sigops(self) -> int: ...
    @property
    def outpoints(self) -> Sequence[bytes]: ...
    def parse(self) -> Transaction: ...


# The pool's chunk, of transactions that are mined together: fee, weight, transactions and cluster
Chunk = tuple[int, int, Sequence[Minable], Hashable]


def select(chunks: Iterable[Chunk], options: MiningOptions, height: int, median_time: int) -> list[Minable]:
    """Takes each chunk that fits, best first. What follows a skipped chunk in its cluster may need it."""
    chosen: list[Minable] = []
    skipped: set[Hashable] = set()
    room = min(options.max_weight, MAX_BLOCK_WEIGHT) - options.reserved_weight
    sigops_left, misses = MAX_BLOCK_SIGOPS_COST - COINBASE_SIGOPS, 0
    for fee, weight, entries, cluster in chunks:
        if cluster in skipped:
            continue
        if fee * 1000 < options.min_fee_rate * -(-weight // WITNESS_SCALE):
            break
        sigops = sum([entry.sigops for entry in entries])
        if weight < room and sigops < sigops_left and all(_is_final(e, height, median_time) for e in entries):
            chosen += entries
            room -= sum([entry.weight for entry in entries])  # a chunk's own weight counts sigops too
            sigops_left -= sigops
            misses = 0
        else:
            skipped.add(cluster)
            misses += 1
            if misses > MAX_MISSES and room < NEARLY_FULL:
                break
    return chosen


def _is_final(entry: Minable, height: int, median_time: int) -> bool:
    """Nearly every lock time is a past height, which shows in the last four bytes without parsing."""
    return int.from_bytes(entry.raw[-4:], "little") < height or is_final(entry.parse(), height, median_time)
