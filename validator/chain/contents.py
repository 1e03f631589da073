"""What consumers need to know of a block's transactions, without parsing it again."""

from collections.abc import Callable, Sequence
from enum import IntFlag
from itertools import accumulate, islice
from typing import NamedTuple

from script.block import Block
from validator.consensus.effects import block_effects, coins_of_inputs


class Need(IntFlag):
    """The parts of `Contents` that the workers are to prepare."""

    NOTHING = 0
    TXIDS = 1
    WTXIDS = 2
    OFFSETS = 4
    SPENDS = 8
    SPENT_COINS = 16
    OUTPUT_SCRIPTS = 32
    EVERYTHING = 63


class Outline(NamedTuple):
    """The lists that a worker sends for `Contents`. Those that nobody needed are empty."""

    has: int
    txids: list[bytes]
    wtxids: list[bytes]
    offsets: list[int]
    spends: list[list[bytes]]
    input_counts: list[int]
    own_coins: list[bytes | None]
    output_scripts: list[list[bytes]]


def outline(block: Block, own_coins: list[bytes | None], needs: int) -> Outline:
    txs, offsets = block.transactions, []
    if needs & Need.OFFSETS:
        sizes = [tx.size for tx in txs]
        offsets = list(accumulate(sizes, initial=block.size - sum(sizes)))
    return Outline(
        needs,
        [tx.txid for tx in txs] if needs & Need.TXIDS else [],
        [tx.wtxid for tx in txs] if needs & Need.WTXIDS else [],
        offsets,
        [[], *(tx.outpoints for tx in txs[1:])] if needs & Need.SPENDS else [],
        [0, *(len(tx.outpoints) for tx in txs[1:])] if needs & Need.SPENT_COINS else [],
        own_coins if needs & Need.SPENT_COINS else [],
        [tx.script_pubkeys for tx in txs] if needs & Need.OUTPUT_SCRIPTS else [],
    )


class Contents:
    """A block's transactions as lists, with one item for each transaction and the coinbase first.

    Every part is always right. One that was asked for in time was made by the worker that parsed the block,
    and costs nothing to read. Any other is made when it is first read, by parsing the block in that thread.
    """

    def __init__(
        self,
        height: int,
        read_block: Callable[[], bytes],
        read_undo: Callable[[], Sequence[bytes]],
        prepared: Outline | None = None,
        raw: bytes = b"",
    ) -> None:
        self._height, self._read_block, self._read_undo = height, read_block, read_undo
        self._outline, self._raw = prepared, raw

    @property
    def raw(self) -> bytes:
        """The whole block, with witnesses."""
        self._raw = self._raw or self._read_block()
        return self._raw

    @property
    def txids(self) -> list[bytes]:
        return self._having(Need.TXIDS).txids

    @property
    def wtxids(self) -> list[bytes]:
        return self._having(Need.WTXIDS).wtxids

    @property
    def offsets(self) -> list[int]:
        """Where in `raw` each transaction starts, and then where the last one ends."""
        return self._having(Need.OFFSETS).offsets

    @property
    def spends(self) -> list[list[bytes]]:
        """The outpoints that each transaction spends. The coinbase has none."""
        return self._having(Need.SPENDS).spends

    @property
    def output_scripts(self) -> list[list[bytes]]:
        return self._having(Need.OUTPUT_SCRIPTS).output_scripts

    def spent_coins(self) -> list[list[bytes]]:
        """The coins that each transaction spends, those made in this block included."""
        parts = self._having(Need.SPENT_COINS)
        coins = iter(coins_of_inputs(parts.own_coins, self._read_undo()))
        return [list(islice(coins, count)) for count in parts.input_counts]

    def transaction(self, index: int) -> bytes:
        """One transaction's bytes. It takes `Need.OFFSETS`."""
        offsets = self.offsets
        return self.raw[offsets[index] : offsets[index + 1]]

    def _having(self, need: Need) -> Outline:
        if self._outline is None or not self._outline.has & need:
            block = Block.parse(self.raw)
            self._outline = outline(block, block_effects(block, self._height)[1], Need.EVERYTHING)
        return self._outline
