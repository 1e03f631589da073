"""A row of figures for each block, for people who study the chain. Workers make them from stored blocks."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from script.block import Block
from script.coin import amount_of, script_of
from script.hashes import to_hex
from script.templates import OutputType, solve
from validator.chain.chain import Chain
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.spending import subsidy

JOB_BYTES = 256 << 10
_BLOCK_OVERHEAD = 1024
_TEXT = re.compile(rb"[ -~]{4,}")

Row = dict[str, int | str]


class _Stored(NamedTuple):
    height: int
    median_time: int
    subsidy: int
    raw: bytes
    undo: list[bytes]


def block_figures(chain: Chain, entries: Iterable[Entry]) -> Iterator[Row]:
    """A row for each of these blocks, in order. They must have been connected."""
    rest, tasks = iter(entries), deque[Task[list[Row]]]()
    while True:
        while len(tasks) < 2 * len(chain.workers) and (task := start_figures(chain, rest)):
            tasks.append(task)
        if not tasks:
            return
        yield from chain.wait_for(tasks.popleft())


def start_figures(chain: Chain, entries: Iterator[Entry]) -> Task[list[Row]] | None:
    """Give a worker the next few blocks. None if there are no more."""
    view, blocks, load = chain.view, [], 0
    while load < JOB_BYTES and (entry := next(entries, None)):
        raw, reward = view.read_block(entry), subsidy(entry.height, chain.network)
        blocks.append(_Stored(entry.height, entry.median_time(), reward, raw, view.read_undo(entry)))
        load += len(raw) + _BLOCK_OVERHEAD
    return chain.delegate(_rows, blocks) if blocks else None


def _rows(blocks: list[_Stored]) -> list[Row]:
    return [_row(block) for block in blocks]


def _row(stored: _Stored) -> Row:
    block = Block.parse(stored.raw)
    coinbase, *others = block.transactions
    coins = coins_of_inputs(block_effects(block, stored.height)[1], stored.undo)
    paid = sum(sum(tx.amounts) for tx in others)
    return {
        "height": stored.height,
        "hash": to_hex(block.hash),
        "time": block.header.time,
        "median_time": stored.median_time,
        "version": block.header.version,
        "bits": f"{block.header.bits:#010x}",  # without the prefix, a spreadsheet reads some as numbers
        "size": block.size,
        "stripped_size": block.base_size,
        "weight": block.weight,
        "transactions": len(block.transactions),
        "segwit_transactions": sum(tx.has_witness for tx in others),
        "inputs": len(coins),
        "outputs": sum(len(tx.amounts) for tx in block.transactions),
        "total_out": paid,
        "fees": sum(map(amount_of, coins)) - paid,
        "subsidy": stored.subsidy,
        "coinbase_out": sum(coinbase.amounts),
        **_by_type("inputs", map(script_of, coins)),
        **_by_type("outputs", (script for tx in block.transactions for script in tx.script_pubkeys)),
        "coinbase_text": b" ".join(_TEXT.findall(coinbase.script_sigs[0])).decode(),
    }


def _by_type(prefix: str, scripts: Iterable[bytes]) -> dict[str, int]:
    counts = dict.fromkeys(OutputType, 0)
    for script, count in Counter(scripts).items():
        counts[solve(script).type] += count
    return {f"{prefix}_{kind.value}": count for kind, count in counts.items()}
