"""The steps that the slowest rows cannot do without, each timed alone in this process."""

import zlib
from collections import deque
from collections.abc import Callable
from itertools import repeat
from timeit import repeat as time_repeatedly

import click
from btclib_wallet import descriptors

from benchmarks.report import heading, row
from benchmarks.rpc.offline import RANGED, TREE
from script.block import merkle_root, read_transactions
from script.transaction import txid_at
from validator.consensus.networks import REGTEST
from validator.node.rpc.columns import Columns
from validator.node.rpc.scripts import describe_output_script


def _steps_on_block(raw: bytes) -> dict[str, Callable[[], object]]:
    columns = Columns(raw)
    spans, scripts = (columns.starts, columns.sizes, columns.base_sizes), columns.scripts[:1000]
    return {
        "Check a block's CRC-32": lambda: zlib.crc32(raw),
        "Parse it, with no hashing": lambda: deque(read_transactions(raw, with_ids=False), 0),
        "Hash its txids": lambda: list(map(txid_at, repeat(raw), *spans)),
        "Hash its merkle tree": lambda: merkle_root(columns.txids),
        "Describe 1,000 of its scripts": lambda: [describe_output_script(each, REGTEST) for each in scripts],
    }


def show(blocks: dict[str, bytes]) -> None:
    steps = {
        f"{name}, {size}": step for size in blocks for name, step in _steps_on_block(blocks[size]).items()
    }
    one_key, tree = (descriptors.parse(text, "regtest") for text in (RANGED, TREE))
    steps |= {
        "The library reads one key": lambda: descriptors.parse(RANGED, "regtest"),
        "It derives a script from that": lambda: one_key.script_pub_keys(0),
        "The library reads a script tree": lambda: descriptors.parse(TREE, "regtest"),
        "It derives a script from the tree": lambda: tree.script_pub_keys(0),
    }
    click.echo(heading("Step", "ms"))
    for name, step in steps.items():
        click.echo(row(name, f"{1000 * min(time_repeatedly(step, number=1, repeat=7)):.2f}"))
