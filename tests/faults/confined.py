"""`make confined`: with default options, three million coins are imported and hashed in 1 GiB.

The limit is on address space, which is stricter than a container's: mapped files and idle stacks count too.
"""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

from script.hashes import sha256
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.cli import command_line
from tests.support.forge import ANYONE, BASE, MATURE, framed, mine

LIMIT, COINS, WIDTH, SPENT = 1 << 30, 3_000_000, 20_000, 50


def write_chain(file):
    """Each block makes many coins, and spends a few from every eighth block before it."""
    file.write(framed(BASE.line()))
    tip, txids = BASE, []
    outputs = [TxOut(0, b"\x00\x20" + sha256(ANYONE))] * WIDTH
    for number in range(COINS // WIDTH + 4):
        points = [
            outpoint(txids[earlier], (number - earlier) * SPENT + index)
            for earlier in range(number - 1, -1, -8)
            for index in range(SPENT)
        ]
        inputs = [TxIn(point, witness=[ANYONE]) for point in points] or [TxIn(outpoint(MATURE[0].txid, 0))]
        tx = Transaction.build(inputs, outputs)
        txids.append(tx.txid)
        tip = mine(tip, tx)
        tip.parent = None
        file.write(framed([tip]))


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (LIMIT, LIMIT))


def main():
    with tempfile.TemporaryDirectory() as folder:
        with (source := Path(folder, "chain.blk")).open("wb") as file:
            write_chain(file)
        for command in (["import", source], ["utxo-stats"]):
            line = command_line(*command, "--network=regtest", "--json", "--datadir", Path(folder, "node"))
            done = subprocess.run(line, preexec_fn=confine, stdout=subprocess.PIPE, check=True)
            coins, peak = json.loads(done.stdout)["txouts"], resource.getrusage(resource.RUSAGE_CHILDREN)
            assert coins >= COINS
            print(
                f"{command[0]}: {coins:,} coins; the largest process so far held {peak.ru_maxrss >> 10} MiB"
            )


if __name__ == "__main__":
    main()
