"""What an operator can say about the blocks that the node makes. The defaults are Core's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MiningOptions:
    max_weight: int = 4_000_000
    reserved_weight: int = 8000  # of the above, for the header and the miner's coinbase
    min_fee_rate: int = 1  # sat/kvB
    version: int | None = None  # replaces the version that BIP9 gives, where blocks are mined on demand
