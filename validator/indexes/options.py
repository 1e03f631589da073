"""Which indexes to keep, under Core's names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class IndexOptions:
    txindex: bool = False
    txospenderindex: bool = False
    blockfilterindex: bool = False
    peerblockfilters: bool = False  # serve the filters to peers

    def __post_init__(self) -> None:
        if self.peerblockfilters and not self.blockfilterindex:
            raise ValueError("Cannot set -peerblockfilters without -blockfilterindex.")
