"""Proofs that a block holds some transactions: a header and a partial merkle tree (BIP37)."""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import NamedTuple

import trio

from script.block import HEADER_SIZE, Header, block_hash, header_of
from script.coin import height_of
from script.encoding import DecodeError, compact_size, read_compact_size, with_length
from script.hashes import hash256, to_hex
from script.transaction import outpoint, pack_u32
from validator.chain.tree import Entry
from validator.consensus.transactions import MAX_BLOCK_WEIGHT
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.stored import open_block
from validator.node.rpc.values import parse_hash, parse_hex
from validator.node.rpc.work import work_on

_MAX_TRANSACTIONS = MAX_BLOCK_WEIGHT // 240  # a block's weight over the least that a transaction weighs
_MAX_OUTPUTS = MAX_BLOCK_WEIGHT // 36
_PROBES = 1000  # coins looked up before other tasks get the loop


class _Tree(NamedTuple):
    """The nodes in depth-first order. One with a wanted txid below it has a set flag, and is opened; any
    other node, and any leaf, has its hash listed."""

    tx_count: int
    hashes: list[bytes]
    flags: bytes  # the lowest bit of each byte comes first

    @staticmethod
    def of(txids: list[bytes], wanted: set[bytes]) -> "_Tree":
        levels = [txids]
        marked = [{place for place, txid in enumerate(txids) if txid in wanted}]
        while len(level := levels[-1]) > 1:
            levels.append(list(map(hash256, map(add, level[::2], [*level[1::2], level[-1]]))))
            marked.append({place // 2 for place in marked[-1]})
        hashes, bits, pending = [], list[bool](), [(len(levels) - 1, 0)]
        while pending:
            height, place = pending.pop()
            bits.append(place in marked[height])
            if height and bits[-1]:
                pending += [
                    (height - 1, n) for n in (2 * place + 1, 2 * place) if n < len(levels[height - 1])
                ]
            else:
                hashes.append(levels[height][place])
        flags = (sum(bit << n for n, bit in enumerate(bits[at : at + 8])) for at in range(0, len(bits), 8))
        return _Tree(len(txids), hashes, bytes(flags))

    @staticmethod
    def parse(data: bytes) -> "_Tree":
        count, start = read_compact_size(data, 4)
        size, flags = read_compact_size(data, end := start + 32 * count)
        if flags + size > len(data):
            raise DecodeError("data ends early")
        hashes = [data[at : at + 32] for at in range(start, end, 32)]
        return _Tree(int.from_bytes(data[:4], "little"), hashes, data[flags : flags + size])

    def serialize(self) -> bytes:
        return b"".join(
            [pack_u32(self.tx_count), compact_size(len(self.hashes)), *self.hashes, with_length(self.flags)]
        )

    def proven(self, root: bytes) -> list[bytes] | None:
        """The txids that it shows to be under this merkle root, or None if it is malformed or of another
        root."""
        if not 0 < self.tx_count <= _MAX_TRANSACTIONS:
            return None
        flags, hashes, txids = iter(self.flags), iter(self.hashes), []
        bits = (byte >> n & 1 for byte in flags for n in range(8))

        def node(height: int, place: int) -> bytes:
            if not (bit := next(bits)) or not height:
                found = next(hashes)
                if bit:
                    txids.append(found)
                return found
            left = right = node(height - 1, 2 * place)
            if (2 * place + 1) << (height - 1) < self.tx_count:
                right = node(height - 1, 2 * place + 1)
                if (
                    right == left
                ):  # it would prove a transaction at a place where there is none (CVE-2012-2459)
                    raise DecodeError("equal siblings")
            return hash256(left + right)

        try:
            is_of_root = node((self.tx_count - 1).bit_length(), 0) == root
        except (StopIteration, DecodeError):
            return None
        return txids if is_of_root and _is_used_up(flags) and _is_used_up(hashes) else None


def _is_used_up(items: Iterator[object]) -> bool:
    return next(items, None) is None


async def gettxoutproof(context: Context, txids: list[str], blockhash: str | None = None) -> str:
    """A proof, in hex, that one block holds all these transactions. Without `blockhash` or -txindex, the
    block is found only while one of them has an unspent output."""
    if not txids:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Parameter 'txids' cannot be empty")
    wanted: set[bytes] = set()
    for text in txids:
        if (txid := parse_hash(text, "txid")) in wanted:
            raise RpcError(ErrorCode.INVALID_PARAMETER, f"Invalid parameter, duplicated txid: {text}")
        wanted.add(txid)
    entry = await _block_of(context, sorted(wanted)) if blockhash is None else context.entry(blockhash)
    stored = open_block(context, entry)

    def prove() -> str:
        held = stored.columns.txids
        if not wanted.issubset(held):
            raise RpcError(ErrorCode.NOT_FOUND, "Not all transactions found in specified or retrieved block")
        return (header_of(stored.raw) + _Tree.of(held, wanted).serialize()).hex()

    return await work_on(context, len(stored.raw) // 20, prove)


async def _block_of(context: Context, txids: list[bytes]) -> Entry:
    """As in Core, an active block that holds any of them comes before a stale one that holds the first."""
    view, index = context.view, context.node.indexes.txids
    # Looking for a coin that does not exist is slow, and what waits in the mempool has none.
    candidates = [txid for txid in txids[:_MAX_TRANSACTIONS] if txid not in context.node.pool.by_txid]
    is_ready = index is not None and await context.node.caught_up(index)
    indexed = found.block if index is not None and (found := index.find(txids[0])) else None
    if indexed and view.is_active(indexed):
        return indexed
    if is_ready and len(txids) == 1:  # nor has what the index knows to be in no active block
        candidates = []
    for start in range(0, _MAX_OUTPUTS, _PROBES):  # any output that a transaction could have
        for txid in candidates:
            points = map(partial(outpoint, txid), range(start, start + _PROBES))
            if coin := next(filter(None, map(view.coin, points)), None):
                return view.active[height_of(coin)]
            await trio.lowlevel.checkpoint()
    if indexed is None:
        raise RpcError(ErrorCode.NOT_FOUND, "Transaction not yet in block")
    return indexed


async def verifytxoutproof(context: Context, proof: str) -> list[str]:
    """The txids that a proof shows to be in a block of the active chain, or none if the proof is not
    sound."""
    raw = parse_hex(proof, "proof")

    def check() -> tuple[int, list[bytes] | None]:
        root, tree = Header.parse(raw).merkle_root, _Tree.parse(raw[HEADER_SIZE:])
        return tree.tx_count, tree.proven(root)

    try:
        tx_count, txids = await work_on(context, len(raw) // 10, check)
    except DecodeError as error:
        raise RpcError(ErrorCode.MISC, f"The proof does not decode: {error}") from None
    if txids is None:
        return []
    entry = context.view.lookup(block_hash(raw))
    if entry is None or not context.view.is_active(entry):
        raise RpcError(ErrorCode.NOT_FOUND, "Block not found in chain")
    # With another count, an inner node of the tree could pass for a transaction.
    return list(map(to_hex, txids)) if entry.tx_count == tx_count else []


CALLS = [Call(gettxoutproof, lasting=True, reads_pool=True), Call(verifytxoutproof)]
