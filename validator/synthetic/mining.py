"""Mining one block on any parent, for networks whose proof of work is easy."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from script.block import Header, block_hash, serialize_block
from script.program import push, push_number
from script.transaction import NULL_OUTPOINT, Transaction, TxIn, TxOut, pack_u32
from validator.consensus.headers import Link, required_bits
from validator.consensus.networks import REGTEST, Network
from validator.consensus.spending import subsidy
from validator.consensus.work import target_from_bits
from validator.mining.blocks import WITNESS_NONCE, commitment_output, find_nonce, root_of
from validator.synthetic.payments import Payment

ANYONE_CAN_SPEND = b"\x51"
VERSION = 0x2000_0000


class Mined(NamedTuple):
    """A block, with all that it takes to build on it."""

    raw: bytes
    hash: bytes
    link: Link
    network: Network
    coinbase: Transaction

    @property
    def height(self) -> int:
        return self.link.height


def genesis(network: Network = REGTEST) -> Mined:
    header = Header.parse(network.genesis)
    link = Link(None, 0, header.time, header.bits, network)
    return Mined(
        network.genesis, network.genesis_hash, link, network, Transaction.parse(network.genesis[81:])
    )


def mine(
    parent: Mined,
    transactions: Sequence[Transaction | Payment] = (),
    *,
    pay_to: bytes = ANYONE_CAN_SPEND,
    extra_reward: int = 0,
    tag: bytes = b"",
    edit_coinbase: Callable[[TxIn, list[TxOut]], tuple[TxIn, list[TxOut]]] | None = None,
    solved: bool = True,
    **header_fields: Any,
) -> Mined:
    """A valid child of `parent`, unless told otherwise.

    The coinbase claims the subsidy, the fee of each Payment and `extra_reward`. It commits to witnesses if
    there are any. `tag` tells siblings apart, and `header_fields` replace those of the Header.
    """
    network, height = parent.network, parent.height + 1
    fees = sum(tx.fee for tx in transactions if isinstance(tx, Payment))
    txin = TxIn(NULL_OUTPOINT, push_number(height) + push(tag))
    outputs = [TxOut(subsidy(height, network) + fees + extra_reward, pay_to)]
    txids, wtxids = [tx.txid for tx in transactions], [tx.wtxid for tx in transactions]
    if txids != wtxids:
        txin = txin._replace(witness=[WITNESS_NONCE])
        outputs.append(commitment_output(wtxids))
    if edit_coinbase:
        txin, outputs = edit_coinbase(txin, outputs)
    coinbase = Transaction.build([txin], outputs)

    time = header_fields.get("time", parent.link.time + network.block_spacing)
    root = root_of(coinbase, txids)
    header = Header(VERSION, parent.hash, root, time, required_bits(parent.link, time, network), 0)
    header = with_nonce(header._replace(**header_fields), solved)
    raw = serialize_block(header, [coinbase.serialize(), *[tx.serialize() for tx in transactions]])
    link = Link(parent.link, height, header.time, header.bits, network)
    return Mined(raw, block_hash(raw), link, network, coinbase)


def with_nonce(header: Header, solved: bool = True) -> Header:
    """The header with the first nonce that meets its target, or that misses it if not `solved`."""
    target = target_from_bits(header.bits)
    if not 2**232 <= target < 2**256 - 2**232:  # no nonce would be found in reasonable time, or none matters
        return header
    return header._replace(nonce=find_nonce(header, meets_target=solved) or 0)


def write_blocks(path: Path, blocks: Iterable[bytes], network: Network = REGTEST) -> Path:
    """Writes a block file in Core's framing, one block at a time."""
    with path.open("wb") as file:
        for raw in blocks:
            file.writelines((network.magic, pack_u32(len(raw)), raw))
    return path
