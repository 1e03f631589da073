"""A worker is often asked about one block twice in a row. It parses and examines it only once.

Why this cannot change a verdict. `examine_block` is a pure function of its four arguments, and its result is
reused only for arguments that are equal, the block's bytes in full among them. A rejection is never kept.
"""

import threading

from validator.consensus.blocks import Position
from validator.consensus.examination import ExaminedBlock, examine_block
from validator.consensus.networks import Network


class _Kept(threading.local):
    """One block at most, and only until another is examined."""

    arguments: tuple[bytes, Position, Network, bool] | None = None
    examined: ExaminedBlock | None = None


_kept = _Kept()


def examine(raw: bytes, position: Position, network: Network, proof_of_work: bool = True) -> ExaminedBlock:
    """`examine_block`, unless `examine_ahead` has just done that."""
    examined = _kept.examined if _kept.arguments == (raw, position, network, proof_of_work) else None
    _kept.arguments = _kept.examined = None
    return examined or examine_block(raw, position, network, proof_of_work)


def examine_ahead(
    raw: bytes, position: Position, network: Network, proof_of_work: bool = True
) -> ExaminedBlock:
    """The same, for a block that is likely to be asked about next."""
    examined = examine(raw, position, network, proof_of_work)
    _kept.arguments, _kept.examined = (raw, position, network, proof_of_work), examined
    return examined
