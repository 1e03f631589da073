"""Which branches of the interpreter the test suite's seeded comparisons take. Generating is not counted."""

from itertools import islice
from pathlib import Path

import coverage

import script
from tests.differential.harness import Run, case_from, tapes

CASES = 15_000
MODULES = [
    "interpreter",
    "operations",
    "signatures",
    "script_code",
    "verify",
    "taproot",
    "sighash",
    "numbers",
    "der",
    "curve",
]


def main():
    cases, run = list(map(case_from, islice(tapes(0), CASES))), Run()
    paths = [Path(script.__file__).with_name(f"{name}.py") for name in MODULES]
    meter = coverage.Coverage(data_file=None, branch=True, include=list(map(str, paths)))
    with meter.collect():
        for case in cases:
            run.add(case)
    print(run.summary())
    taken = total = 0
    for path in paths:
        lines = path.read_text().splitlines()
        for number, (exits, used) in sorted(meter.branch_stats(str(path)).items()):
            taken, total = taken + used, total + exits
            if used < exits:
                print(f"{path.name}:{number}: {exits - used} not taken: {lines[number - 1].strip()}")
    print(f"{taken} of {total} branches taken: {taken / total:.1%}")


if __name__ == "__main__":
    main()
