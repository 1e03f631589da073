"""What became of a transaction or a package that was offered to the pool."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from validator.mempool.entry import PoolEntry
from validator.policy.refusal import Refusal


class Fate(Enum):
    ACCEPTED = "accepted"  # or would be, in a test
    REFUSED = "refused"
    # Only in a package
    IN_POOL = "in_pool"
    OTHER_WITNESS = "other_witness"  # the pool has its txid under `other_wtxid`, and that one stood in for it


class Outcome(NamedTuple):
    """`rate` is the modified fee rate by which it was judged, and `rate_wtxids` those who share in that rate.

    A refusal has them only if it is `Category.RECONSIDERABLE`.
    """

    state: Fate
    refusal: Refusal | None = None
    vsize: int = 0
    fee: int = 0
    rate: int = 0
    rate_wtxids: Sequence[bytes] = ()
    replaced: Sequence[PoolEntry] = ()
    other_wtxid: bytes = b""


class PackageOutcome(NamedTuple):
    """`outcomes` is by wtxid. It lacks those of which nothing was decided."""

    refusal: Refusal | None
    outcomes: dict[bytes, Outcome]
