"""The pieces of a new block, as pure functions."""

from collections.abc import Sequence

from script.block import Header, merkle_root, serialize_block
from script.hashes import hash256
from script.piece import Piece
from script.transaction import Transaction, TxOut, pack_u32
from validator.consensus.blocks import COMMITMENT_PREFIX, commit_to_witnesses
from validator.consensus.headers import MAX_TIMEWARP, Link, required_bits
from validator.consensus.networks import Network
from validator.consensus.work import target_from_bits

WITNESS_NONCE = bytes(32)
NONCES = 1 << 32


def commitment_output(wtxids: list[bytes]) -> TxOut:
    """BIP141's output for a coinbase whose witness is `WITNESS_NONCE`, given the wtxids that follow it."""
    return TxOut(0, COMMITMENT_PREFIX + commit_to_witnesses(wtxids, WITNESS_NONCE))


def earliest_time(parent: Link, network: Network) -> int:
    """Core's GetMinimumTime. Like Core, it keeps BIP94's limit even on networks that do not enforce it."""
    earliest = parent.median_time() + 1
    starts_period = (parent.height + 1) % network.retarget_interval == 0
    return max(earliest, parent.time - MAX_TIMEWARP) if starts_period else earliest


def time_and_bits(parent: Link, now: float, network: Network) -> tuple[int, int]:
    """They go together, since by the 20-minute rule a later time may lower the difficulty."""
    time = max(earliest_time(parent, network), int(now))
    return time, required_bits(parent, time, network)


def root_of(coinbase: Transaction, txids: Sequence[bytes]) -> bytes:
    return merkle_root([coinbase.txid, *txids])[0]


def assemble(header: Header, coinbase: Transaction, transactions: Sequence[Piece]) -> bytes:
    return serialize_block(header, [coinbase.serialize(), *[tx.raw for tx in transactions]])


def find_nonce(header: Header, nonces: range = range(NONCES), meets_target: bool = True) -> int | None:
    """The first of these nonces whose hash meets the header's target, or misses it if that is asked for."""
    target, start = target_from_bits(header.bits), header.serialize()[:-4]
    for nonce in nonces:
        if (int.from_bytes(hash256(start + pack_u32(nonce)), "little") <= target) == meets_target:
            return nonce
    return None
