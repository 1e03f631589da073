"""A seeded search for the valid spends that cost us most beside the kernel: python -m benchmarks.search

It keeps the costliest recipe in each class, and mutates those. Without classes it would find only the
cheapest opcode, where the ratio is highest and the time is least.
"""

import random
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click

from benchmarks.kernel import Timing, time_both
from benchmarks.report import heading, row
from script.flags import CONSENSUS
from script.sighash import SignatureHasher
from tests.support import costly
from tests.support.costly import Recipe
from tests.support.scripts import BARE, P2SH, P2WSH, TAPSCRIPT
from validator.consensus.sigops import MAX_BLOCK_SIGOPS_COST, transaction_cost
from validator.consensus.transactions import MAX_BLOCK_WEIGHT

WRAPPERS = (BARE, P2SH, P2WSH, TAPSCRIPT)
LEAST_SECONDS = 0.0005  # of the kernel's. Below this, the calls into it are much of what is timed.
HEAVY_SECONDS = 0.25  # of the kernel's for a block: about what a full block of plain payments takes
MOST_STEPS = 5000


class Find(NamedTuple):
    recipe: Recipe
    timing: Timing
    per_block: float  # how many such transactions fill a block


def _scaled(number: int, chance: random.Random, most: int) -> int:
    return max(1, min(most, round((number + 1) * 4 ** chance.uniform(-1, 1.3))))


def _other_steps(recipe: Recipe, chance: random.Random) -> tuple[str, ...]:
    steps = list(recipe.steps)
    place = chance.randrange(len(steps))
    kind = chance.choice([costly.SIGNING, costly.SIGNING, ["CODESEPARATOR"], costly.HASHING, costly.CHEAP])
    steps[place : place + chance.randrange(2)] = [chance.choice(kind)] * chance.randrange(2)
    return tuple(steps[:4]) or recipe.steps


_MUTATIONS: dict[str, Callable[[Recipe, random.Random], Any]] = {
    "wrapper": lambda recipe, chance: chance.choice(WRAPPERS),
    "steps": _other_steps,
    "repeats": lambda recipe, chance: _scaled(recipe.repeats, chance, MOST_STEPS),
    "key": lambda recipe, chance: chance.choice(list(costly.ECDSA_KEYS)),
    "numbers": lambda recipe, chance: chance.choice(list(costly.ECDSA_NUMBERS)),
    "hash_types": lambda recipe, chance: tuple(
        chance.choice([1, 2, 3, 0x81, 0x82, 0x83, chance.randrange(256)]) for _ in range(chance.randint(1, 7))
    ),
    "padding": lambda recipe, chance: chance.choice(list(costly.PADDINGS)),
    "padding_size": lambda recipe, chance: chance.choice([0, 400, 2000, 5000, 9000, 50_000]),
    "item_size": lambda recipe, chance: chance.choice([1, 32, 520]),
    "inputs": lambda recipe, chance: _scaled(recipe.inputs, chance, 50),
    "outputs": lambda recipe, chance: chance.choice([1, 100, 10_000]),
    "output_bytes": lambda recipe, chance: chance.choice([1, 10_000, 100_000, 900_000]),
}


def mutate(recipe: Recipe, chance: random.Random) -> Recipe:
    for name in chance.sample(list(_MUTATIONS), chance.randint(1, 3)):
        recipe = recipe._replace(**{name: _MUTATIONS[name](recipe, chance)})
    return recipe


def class_of(find: Find) -> str:
    """What the script does, and how long the kernel takes for a block of it."""
    steps, seconds = set(find.recipe.steps), find.timing.kernel * find.per_block
    is_idle = find.recipe.padding_size and find.recipe.padding != "long pushes"
    if steps & set(costly.SIGNING):
        work = "signatures among cheap opcodes" if is_idle else "signatures"
    else:
        work = "hashing" if steps <= set(costly.HASHING) and not is_idle else "cheap opcodes"
    return f"{work}, {'heavy' if seconds >= HEAVY_SECONDS else 'light'}"


def _per_block(spend: SignatureHasher) -> float:
    sigops = transaction_cost(spend.tx, list(spend.scripts), CONSENSUS)
    return min(MAX_BLOCK_WEIGHT / spend.tx.weight, MAX_BLOCK_SIGOPS_COST / max(sigops, 1))


def _is_record(find: Find, best: dict[str, Find]) -> bool:
    holder = best.get(class_of(find))
    return holder is None or find.timing.ratio > holder.timing.ratio


def search(seed: int, seconds: float) -> dict[str, Find]:
    chance, end = random.Random(seed), time.process_time() + seconds
    best: dict[str, Find] = {}
    starts = [
        Recipe(wrapper, (step,), repeats=10, inputs=40, padding_size=400 * (wrapper == TAPSCRIPT))
        for wrapper in WRAPPERS
        for step in ("checksig from the stack", "checksig", "SHA256", "NOP")
    ]
    while time.process_time() < end:
        recipe = mutate(chance.choice([*starts, *[find.recipe for find in best.values()] * 3]), chance)
        if recipe.inputs * recipe.repeats * len(recipe.steps) > MOST_STEPS:
            continue
        spend = recipe.spend()
        if _per_block(spend) < 1 or not (timing := time_both(spend)) or timing.kernel < LEAST_SECONDS:
            continue
        find = Find(recipe, timing, _per_block(spend))
        if _is_record(find, best):
            # One timing may be lucky, so the best of three decides.
            again = [timing, *filter(None, (time_both(spend) for _ in range(2)))]
            find = find._replace(timing=Timing(*map(min, zip(*again, strict=True))))
            if _is_record(find, best):
                best[class_of(find)] = find
    return best


def report(best: dict[str, Find]) -> Iterator[str]:
    yield heading("Class", "Ratio", "A full block, ours", "The kernel", "Recipe")
    for name, (recipe, timing, count) in sorted(best.items()):
        changed = [f"{k}={v!r}" for k, v in recipe._asdict().items() if v != Recipe._field_defaults[k]]
        times = [f"{seconds * count:.2f} s" for seconds in timing]
        yield row(name, f"{timing.ratio:.1f}x", *times, f"`Recipe({', '.join(changed)})`")


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("--seconds", default=120.0, show_default=True, help="Of CPU time.")
def main(seed: int, seconds: float) -> None:
    click.echo("\n".join(report(search(seed, seconds))))


if __name__ == "__main__":
    main()
