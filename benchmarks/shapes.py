"""The benchmark chains: synthetic regtest chains with the proportions of testnet4.

`python -m benchmarks.shapes FOLDER NAME...` builds them ahead of time.
"""

import gc
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.heavy_blocks import WORST_BLOCKS
from benchmarks.traffic import Era, Traffic
from validator.synthetic.locks import ScriptType
from validator.synthetic.mining import write_blocks

_MATURING = Era(blocks=100)
# Testnet4's first 100,000 blocks, from RosettaBitcoin's published counters
_TO_5K = Era(4900, 4900, 18_234, 104_068, 103_642, same_block=0.7, spread=0.9)
_TO_50K = Era(
    blocks=45_000,
    busy_blocks=23_748,
    transactions=789_171,
    inputs=1_281_564,
    outputs=1_800_845,
    abandoned=440_000,
    same_block=0.18,
    mix={ScriptType.P2WPKH: 86, ScriptType.P2PKH: 8, ScriptType.KEY_PATH: 3.3, ScriptType.TAPSCRIPT: 2.7},
    spread=0.9,
    inscription=520,
)
_TO_100K = Era(
    blocks=50_000,
    busy_blocks=28_674,
    transactions=10_919_943,
    inputs=26_432_669,
    outputs=38_968_805,
    abandoned=10_650_000,
    same_block=0.265,
    mix={ScriptType.P2WPKH: 32, ScriptType.P2PKH: 1, ScriptType.KEY_PATH: 37.6, ScriptType.TAPSCRIPT: 29.4},
    spread=0.9,
    inscription=185,
)


class Shape(NamedTuple):
    eras: Sequence[Era]
    reuse: float = 0.0  # of outputs, those that go to 300 keys


def _scaled(era: Era, factor: float) -> Era:
    """Fewer or more blocks of the same kind."""
    counts = ("blocks", "busy_blocks", "transactions", "inputs", "outputs", "abandoned")
    return replace(era, **{name: round(getattr(era, name) * factor) for name in counts})


def _mix(reuse: float) -> Shape:
    """100 full blocks and 360,000 inputs, in the proportions of all 100,000 blocks."""
    mix = {ScriptType.P2WPKH: 35, ScriptType.P2PKH: 1, ScriptType.KEY_PATH: 36, ScriptType.TAPSCRIPT: 28}
    busy = replace(
        _scaled(_TO_100K, 360_000 / _TO_100K.inputs), blocks=100, busy_blocks=100, spread=0, mix=mix
    )
    return Shape([_MATURING, Era(1, 1, 1, 1, 10_000, mix=mix), busy], reuse)


def _worst(height: int) -> Shape:
    return Shape([_MATURING, Era(blocks=2, worst={1: WORST_BLOCKS[height]})])


def _for_calls() -> Shape:
    """A block of the usual mix at height 102, and one of many small transactions at 104."""
    *start, busy = _mix(0.0).eras
    large = Era(blocks=2, worst={1: WORST_BLOCKS[85634]})
    return Shape([*start, _scaled(busy, 0.01), large])


def _whole(factor: float) -> Shape:
    """All three eras, each with its worst blocks, whose counts come out of the era's own."""
    eras, start = [_MATURING, _TO_5K], 5001
    for era in (_TO_50K, _TO_100K):
        worst = {h - start: block for h, block in WORST_BLOCKS.items() if 0 <= h - start < era.blocks}
        start += era.blocks
        era = _scaled(era, factor)
        eras.append(
            replace(
                era,
                transactions=era.transactions - sum(1 + block.transactions for block in worst.values()),
                inputs=era.inputs - sum(1 + block.coins for block in worst.values()),
                outputs=era.outputs - sum(b.coins + b.transactions * b.outputs_each for b in worst.values()),
                worst={round(place * factor): block for place, block in worst.items()},
            )
        )
    return Shape(eras, reuse=0.5)


SHAPES = {
    "mix-reused": _mix(0.8),
    "mix-fresh": _mix(0.0),
    "5k": Shape([_MATURING, _TO_5K]),
    **{f"like-{height}": _worst(height) for height in WORST_BLOCKS},
    "calls": _for_calls(),
    "empty": Shape([Era(blocks=150_000)]),
    "tenth": _whole(0.1),
    "full": _whole(1),
}


def block_file(folder: Path, name: str) -> Path:
    """The chain's file in `folder`, built if it is not there yet."""
    path = folder / f"{name}.blk"
    if not path.exists():
        print(f"building {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        gc.disable()  # it would walk millions of coins again and again
        try:
            eras, reuse = SHAPES[name]
            write_blocks(path.with_suffix(".part"), Traffic(reuse).blocks(eras)).rename(path)
        finally:
            gc.enable()
    return path


def blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while frame := file.read(8):
            yield file.read(int.from_bytes(frame[4:], "little"))


if __name__ == "__main__":
    for shape in sys.argv[2:]:
        block_file(Path(sys.argv[1]), shape)
