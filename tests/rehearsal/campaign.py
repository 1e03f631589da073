"""Many rehearsals: python -m tests.rehearsal.campaign FIRST END [--results FILE] [--job JOB]

Seeds that are in the results file already are not run again, so a campaign can be stopped and resumed.
"""

import argparse
import json
import logging
import sys
import time
from dataclasses import asdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.rehearsal import rehearsal
from validator.cli.collector import tuned_collector


def run_seed(seed, full_blocks, job):
    started = time.process_time()
    with TemporaryDirectory(prefix="t4node-rehearsal-") as folder:
        row = asdict(rehearsal.rehearse(seed, Path(folder), full_blocks, job))
    return row | {"cpu_seconds": round(time.process_time() - started, 1)}


def summarise(rows):
    reached = [row for row in rows if row["ratios"]]
    bounds = {"bytes": rehearsal.MOST_BYTES, "headers": rehearsal.MOST_HEADERS, "time": rehearsal.MOST_TIME}
    print(f"\n{'Ratio':10} {'Median':>7} {'Worst':>7} {'Seed':>5} {'Bound':>6}")
    for name in reached[0]["ratios"] if reached else ():
        worst = max(reached, key=lambda row: row["ratios"][name])
        middle = median(row["ratios"][name] for row in reached)
        most, bound = worst["ratios"][name], bounds.get(name, "")
        print(f"{name:10} {middle:7.2f} {most:7.2f} {worst['seed']:5} {bound:>6}")
    failed = [row["seed"] for row in rows if row["faults"]]
    barren, cpu = sum(not row["honest_peers"] for row in rows), sum(row["cpu_seconds"] for row in rows)
    print(f"{len(rows)} seeds, {barren} without an honest peer, {cpu:.0f} CPU-seconds")
    print(f"Failed: {failed or 'none'}")
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, help="the first seed that is not run")
    parser.add_argument("--results", type=Path, help="a file of JSON lines, one for each seed")
    parser.add_argument("--full-blocks", type=int, default=60, help="how many blocks of 1 MB the chain has")
    parser.add_argument("--job", choices=["run", *set(rehearsal.JOBS)], help="in place of each seed's own")
    parser.add_argument("--verbose", action="store_true", help="print every seed's result")
    options = parser.parse_args()
    logging.disable()

    lines = options.results.read_text().splitlines() if options.results and options.results.exists() else []
    rows = {row["seed"]: row for row in map(json.loads, lines)}
    seeds = range(options.first, options.end)
    with tuned_collector():
        for seed in seeds:
            if seed not in rows:
                rows[seed] = run_seed(seed, options.full_blocks, options.job)
                if options.results:
                    with options.results.open("a") as file:
                        print(json.dumps(rows[seed]), file=file)
            if options.verbose or rows[seed]["faults"]:
                print(json.dumps(rows[seed]), flush=True)
    sys.exit(1 if summarise([rows[seed] for seed in seeds]) else 0)


if __name__ == "__main__":
    main()
