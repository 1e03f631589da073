"""`make pool-differential [COUNT=N] [SEED=N]`: the same calls for t4node and bitcoind, and equal answers.

With `--record` it rewrites the recording of Core's answers that `make test` replays.
"""

import argparse
import json
import re
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import asynccontextmanager, closing
from pathlib import Path

import trio

from tests.mempool.traffic import START_TIME, Traffic
from tests.support.bitcoind import running_bitcoind
from tests.support.pool import local_node, reply_of, request
from tests.support.rpc import client_of

RECORDING = Path(__file__).with_name("recording.json")
RECORDED = {0: 2500, 3: 700}  # transactions, by seed
SESSION = 10_000  # transactions for each pair of fresh nodes

# Sessions take these in turn, by their seed: bitcoind's arguments, and ours.
SETTINGS = [
    ([], {}),
    ([], {}),
    (["-acceptnonstdtxn"], {"require_standard": False}),
    (
        ["-limitclustercount=9", "-limitclustersize=12", "-datacarriersize=83", "-permitbaremultisig=0"],
        {"cluster_count": 9, "cluster_vsize": 12_000, "max_data_carrier": 83, "permit_bare_multisig": False},
    ),
    (
        ["-minrelaytxfee=0", "-incrementalrelayfee=0.00001", "-bytespersigop=50", "-mempoolexpiry=1"],
        {"min_relay_fee": 0, "incremental_relay_fee": 1000, "bytes_per_sigop": 50, "expiry_seconds": 3600},
    ),
]


class Difference(Exception):
    pass


def comparable(method, answer):
    """The answer as text, fields in their order. Each node measures its own memory."""
    if method == "getmempoolinfo":
        answer = {name: value for name, value in answer.items() if name != "usage"}
    elif method == "generateblock" and "code" in answer:  # each explains the reject reason in its own words
        answer = answer | {"message": re.sub(r"(failed: [\w-]+).*", r"\1", answer["message"])}
    return json.dumps(answer)


def digest(text):
    return f"{zlib.crc32(text.encode()):08x}"


def verdicts(method, answer):
    if method == "sendrawtransaction":
        yield answer["message"].partition(", ")[0] if isinstance(answer, dict) else "accepted"
    elif method == "submitpackage":
        yield "package: " + answer.get("package_msg", answer.get("message")).partition(", ")[0]


@asynccontextmanager
async def our_node(folder, seed):
    async with local_node(folder, START_TIME, **SETTINGS[seed % len(SETTINGS)][1]) as local:
        yield local


async def session(folder, seed, count, tally, digests=None):
    """Raises Difference at the first answer that differs. Returns how many transactions were offered."""
    arguments = [f"-mocktime={START_TIME}", "-par=1", *SETTINGS[seed % len(SETTINGS)][0]]
    with running_bitcoind(folder / "core", *arguments) as core, closing(client_of(core)) as client:
        async with our_node(folder / "ours", seed) as local:

            async def ask(method, *params):
                cores = comparable(method, reply_of(client.post(request(method, params))[1]))
                answer = await local.ask(method, *params)
                if (ours := comparable(method, answer)) != cores:
                    at = next((n for n, (a, b) in enumerate(zip(ours, cores, strict=False)) if a != b), 0)
                    ours, cores = (text[max(at - 300, 0) : at + 300] for text in (ours, cores))
                    where = f"seed {seed}, after {traffic.offered}: {method} {str(params)[:600]}"
                    raise Difference(f"{where}\nours:   {ours}\nCore's: {cores}")
                tally.update([f"call {method}", *verdicts(method, answer)])
                if digests is not None:
                    digests.append(digest(cores))
                return answer

            traffic = Traffic(seed, local, ask)
            await traffic.run(count)
            return traffic.offered


def run_session(*arguments):
    with tempfile.TemporaryDirectory(prefix="t4node-pool-") as folder:
        return trio.run(session, Path(folder), *arguments)


def record():
    recording = {}
    for seed, count in RECORDED.items():
        run_session(seed, count, Counter(), digests := [])
        recording[seed] = re.findall(".{1,96}", "".join(digests))
    RECORDING.write_text(json.dumps(recording, indent=0) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200_000, help="transactions to offer")
    parser.add_argument("--seed", type=int, default=0, help="of the first session")
    parser.add_argument("--session", type=int, default=SESSION, help="transactions for each seed")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    if options.record:
        return record()
    started, tally, offered, differences = time.monotonic(), Counter(), 0, 0
    for seed, done in enumerate(range(0, options.count, options.session), options.seed):
        try:
            offered += run_session(seed, min(options.session, options.count - done), tally)
        except Difference as difference:
            differences += 1
            print(difference, flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:8,}  {name}")
    calls = sum(count for name, count in tally.items() if name.startswith("call "))
    print(f"{offered:,} transactions in whole sessions and {calls:,} equal answers", end=" ")
    print(f"in {time.monotonic() - started:.0f} s; {differences} sessions ended at a difference")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
