"""A soak of six nodes on loopback: `python -m benchmarks.soak [--minutes 30]`.

Three are bitcoinds and three are ours. No bitcoind is connected to another, so all that passes between them
passes through us. A seeded regtest chain forks at random. Each block, and before it each of its transactions,
is given to one node and must reach the others. Nodes are restarted, and ours killed, at random, bar one of
ours that shows memory and delay. All must end with one tip, one UTXO hash and one pool, and no bitcoind may
have dropped a peer for what it did.
"""

import json
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.soak_nodes import SoakNode
from script.block import Block
from script.hashes import to_hex
from tests.support.bitcoind import RpcError
from validator.consensus.networks import REGTEST
from validator.evidence.artifact import checks_artifact, write_artifact
from validator.synthetic.chains import SyntheticChain

EVENTS = {"block": 80, "fork": 14, "peer_restart": 2, "our_stop": 2, "our_kill": 2}  # by weight
FORK_DEPTHS = {1: 60, 2: 20, 3: 10, 6: 7, 30: 3}
FIRST_HEIGHT = 120
MEMORY_SAMPLES = 10
COMPARED = ("height", "bestblock", "txouts", "hash_serialized_3")


class Mesh:
    """Each of ours dials two bitcoinds, and is dialled by the third as a peer that it might evict."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        def start(name: str, *extra: str, core: bool = False) -> SoakNode:
            node = SoakNode(folder / name, *extra, core=core)
            stack.callback(node.stop)
            return node

        def dialling(*cores: SoakNode) -> list[str]:
            return [f"-connect={core.address}" for core in cores]

        a, b, c = self.cores = [
            start("core-v1", "-v2transport=0", core=True),
            start("core-v2", core=True),
            start("core-other", core=True),
        ]
        self.steady = start("steady", *dialling(a, b), "-workers=2")
        self.restless = [
            start("tiny-cache", *dialling(b, c), "-workers=1", "-dbcache=1"),
            start("only-v1", *dialling(c, a), "-workers=0", "-v2transport=0"),
        ]
        self.all = [*self.cores, self.steady, *self.restless]
        self._calls = [
            (c, self.steady, "outbound-full-relay"),
            (a, self.restless[0], "outbound-full-relay"),
            (b, self.restless[1], "block-relay-only"),
        ]
        self.redial()

    def redial(self) -> None:
        """Core makes such a connection only once. It does nothing if the last one is still open."""
        for core, ours, connection_type in self._calls:
            core.rpc("addconnection", ours.address, connection_type, core.v2 and ours.v2)


def _pick(rng: random.Random, weights: dict[Any, int]) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]


def _recent_chain(seed: int) -> SyntheticChain:
    """Its blocks are a second apart and end about now, since nodes relay only near the present."""
    chain = SyntheticChain(seed, replace(REGTEST, block_spacing=1))
    chain.add(time=int(time.time()) - FIRST_HEIGHT)
    return chain.grow(FIRST_HEIGHT - 1)


def _broadcast(node: SoakNode, block: bytes) -> set[str]:
    """Returns the ids of the block's transactions that the node took."""
    taken = set()
    for tx in Block.parse(block).transactions[1:]:
        with suppress(RpcError):  # such as a conflict with one from a branch that has lost
            taken.add(node.rpc("sendrawtransaction", tx.serialize().hex()))
    return taken


def _delays_ms(
    announced: dict[bytes, float], validated: dict[bytes, float], tips: list[bytes]
) -> dict[str, float]:
    delays = sorted(
        1000 * (validated[tip] - announced[tip]) for tip in tips if tip in announced and tip in validated
    )
    if len(delays) < 2:
        raise click.ClickException("too few tips were announced to be timed")
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    return {
        "tips": len(delays),
        "median": round(cuts[49], 1),
        "p99": round(cuts[98], 1),
        "max": round(delays[-1], 1),
    }


def _ending(mesh: Mesh, chain: SyntheticChain) -> dict[str, Any]:
    """With all at one tip, the transactions of a block that is never sent must reach every pool."""
    for node in mesh.all:
        node.wait_for_tip(chain.tip.hash)
        node.wait_for_relaying_peers(2)
    sent = _broadcast(mesh.cores[0], chain.grow().tip.raw)
    for node in mesh.all:
        node.wait_for_transactions(sent)
    pools = [set(node.rpc("getrawmempool")) for node in mesh.all]
    expected, *others = [node.rpc("gettxoutsetinfo") for node in mesh.all]
    return {
        "agrees_with_core": all(end[name] == expected[name] for end in others for name in COMPARED),
        **{name: expected[name] for name in COMPARED},
        "one_pool": bool(sent) and all(pool == pools[0] for pool in pools),
        "pool_sizes": {node.name: len(pool) for node, pool in zip(mesh.all, pools, strict=True)},
        "core_complaints": [line for core in mesh.cores for line in core.complaints()],
    }


def soak(folder: Path, seconds: float, pause: float, seed: int) -> dict[str, Any]:
    rng, chain = random.Random(seed), _recent_chain(seed)
    announced: dict[bytes, float] = {}
    validated: dict[bytes, float] = {}  # a node sends an inv only for what it has validated
    timed: list[bytes] = []  # the tips that were given to a bitcoind
    events: Counter[str] = Counter()
    memory: list[list[float]] = []
    with ExitStack() as stack:
        mesh = Mesh(folder, stack)
        for block in chain.blocks[1:]:
            mesh.cores[0].rpc("submitblock", block.hex())
        for node in (*mesh.cores, mesh.steady):
            node.wait_for_tip(chain.tip.hash)
            node.listen_for_tips(announced if node.is_core else validated)

        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds:
            if elapsed >= len(memory) * seconds / MEMORY_SAMPLES:
                memory.append(mesh.steady.resident_mib())
                click.echo(f"{elapsed:5.0f} s: height {chain.tip.height}, {memory[-1]} MiB", err=True)
            events[event := _pick(rng, EVENTS)] += 1
            depth = _pick(rng, FORK_DEPTHS) if event == "fork" else 0
            payer, miner = rng.choice(mesh.all), rng.choice(mesh.all)
            payer.wait_for_tip(old_tip := chain.tip.hash)
            chain = (chain.fork(chain.tip.height - depth) if depth else chain).grow(depth + 1)
            events["transactions"] += len(_broadcast(payer, chain.tip.raw))
            if event not in ("block", "fork"):
                node = rng.choice(mesh.cores if event == "peer_restart" else mesh.restless)
                node.stop(signal.SIGKILL if event == "our_kill" else signal.SIGTERM)
                node.start()
                mesh.redial()
                if node.is_core:
                    node.listen_for_tips(announced)
            time.sleep(pause)
            miner.wait_for_tip(old_tip)
            for mined in chain.mined[-depth - 1 :]:
                if (answer := miner.rpc("submitblock", mined.raw.hex())) not in (None, "inconclusive"):
                    raise click.ClickException(f"{miner.name} refused block {to_hex(mined.hash)}: {answer}")
            timed += [chain.tip.hash] * miner.is_core

        ending = _ending(mesh, chain)
        memory.append(mesh.steady.resident_mib())
    return ending | {
        "events": events,
        "resident_mib": memory,
        "delay_ms": _delays_ms(announced, validated, timed),
    }


@click.command(help=__doc__)
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--pause", default=1.0, show_default=True, help="Seconds between events.")
@click.option("--seed", default=0, show_default=True)
@click.option("--out", type=click.Path(exists=True, file_okay=False, path_type=Path), help="For an artifact.")
@click.option("--keep", type=click.Path(path_type=Path), help="Make this folder, and leave the nodes' in it.")
def main(minutes: float, pause: float, seed: int, out: Path | None, keep: Path | None) -> None:
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="t4node-soak-") as folder:
        result = soak(Path(folder), minutes * 60, pause, seed)
    click.echo(json.dumps(result, indent=2))
    passed = result["agrees_with_core"] and result["one_pool"] and not result["core_complaints"]
    if out:
        restarts = result["events"]["our_stop"] + result["events"]["our_kill"]
        name = (
            f"{restarts} stops and kills in {minutes:g} minutes on synthetic regtest end at Core's UTXO hash"
        )
        row = {"name": name, "capability": "restart soak", "passed": bool(restarts and passed)}
        command = f"python -m benchmarks.soak --minutes {minutes:g} --pause {pause:g} --seed {seed}"
        write_artifact(checks_artifact("soak", command, [row | result], "Days of running."), out, "soak")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
