"""One rehearsal: `sync` or a lane, with default options, in the world of one seed, held to its bounds."""

import math
import random
from dataclasses import dataclass, field
from unittest import mock

import trio
from trio._core import _run as trio_internals

from p2p.options import PeerOptions
from script.hashes import to_hex
from tests.rehearsal.world import World
from validator.chain.chain import Chain
from validator.chain.stats import utxo_stats
from validator.chain.status import StatusPublisher
from validator.clock import Clock
from validator.consensus.networks import NETWORKS
from validator.evidence.lanes import own_lanes
from validator.evidence.runner import LaneRun, Plan
from validator.evidence.sources import Peers
from validator.node.assembly import open_full_node
from validator.node.node import PeerSettings
from validator.node.settings import NodeSettings
from validator.node.standing import State
from validator.node.sync import Ending, sync_chain
from validator.policy.options import PoolOptions

MOST_BYTES, MOST_HEADERS, MOST_TIME = 1.15, 3.0, 1.25
JOBS = ("sync", "height", "sync", "tip", "sync", "resume", "maintenance")  # all but sync are kinds of lane
WINDOW = 120.0  # of a maintenance lane
HEADER_BYTES = 81
NEWS_TIME = 5.0  # a block mined this shortly before the end need not have reached the node
LONGEST_RUN = 20_000


@dataclass
class Result:
    seed: int
    job: str
    honest_peers: int
    megabits: float
    seconds: float = 0.0
    problem: str = ""  # why the node gave up
    ratios: dict = field(default_factory=dict)
    faults: list = field(default_factory=list)


class Stage:
    """A fresh data directory in a world. All is as a user has it, bar the dialer, resolver and clock."""

    def __init__(self, world, folder, connect=()):
        self.world, self.link, self.legs = world, world.link, 0
        self.chain = Chain(folder, world.history.network, clock=Clock(world.time, world.link.now))
        self.settings = PeerSettings(connect, dialer=world.dial, resolver=world.resolve)
        self._patches = [
            mock.patch.object(trio, "run", self._run),
            mock.patch.dict(NETWORKS, regtest=world.history.network),
            mock.patch.object(trio_internals, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
            mock.patch.object(trio_internals._r, "shuffle", lambda tasks: None),
            mock.patch("secrets.randbelow", random.randrange),  # the length of a v2 handshake
        ]

    def __enter__(self):
        self._random_state = random.getstate()
        random.seed(self.world.rng.random())
        for patch in self._patches:
            patch.start()
        return self

    def __exit__(self, *error):
        for patch in self._patches:
            patch.stop()
        random.setstate(self._random_state)
        self.chain.close()

    def _run(self, main):
        async def in_time():
            with trio.fail_at(LONGEST_RUN):
                return await main()

        self.legs += 1
        return self.link.run(in_time)

    @property
    def tip(self):
        return self.world.blocks[self.chain.tip.hash]

    def sync(self, **options):
        return sync_chain(self.chain, self.settings, **options)

    def lane(self, gate, document=None):
        """Returns the artifact, and whether the command would exit 3."""
        lane = own_lanes(document or lane_file(self.world.history), "the rehearsal's lanes")[gate]
        source, artifacts, status = Peers(()), [], StatusPublisher(self.chain)
        source.settings = self.settings
        run = LaneRun(Plan(lane, source, window=WINDOW), self.chain, status, {"workers": 0}, artifacts.append)
        run.run()
        return artifacts[-1], run.lacked_peer


def lane_file(history):
    """A stop below the minimum work, and a fixed lane above all that a lagging peer has."""
    stop, goal = (
        {"height": block.height, "hash": to_hex(block.hash), "hash_serialized_3": block.utxo_hash()}
        for block in (history.line[2_000], history.line[-10])
    )
    others = [{"gate": kind, "kind": kind} for kind in ("tip", "maintenance")]
    others.append({"gate": "resume", "kind": "resume", "resumes": "height"})
    return {"network": "regtest", "lanes": [{"gate": "height"} | goal, *others], "checkpoints": [stop]}


def rehearse(seed, folder, full_blocks=60, job=None):
    world = World.of_seed(seed, full_blocks)
    result = Result(
        seed, job or JOBS[seed % len(JOBS)], len(world.honest), round(world.link.rate / 125_000, 1)
    )
    with Stage(world, folder) as stage:
        _perform(stage, result)
        result.seconds = round(result.seconds or world.link.now(), 2)
        if not world.honest:
            if not result.problem.startswith("no peer"):
                result.faults.append(f"it should have given up, but ended at {stage.tip}: {result.problem}")
        elif result.problem:
            result.faults.append(f"it gave up: {result.problem}")
        else:
            result.faults += _wrong_ending(stage, result.job)
            result.ratios = ratios(stage, WINDOW if result.job == "maintenance" else 0.0, result.seconds)
    for name, bound in (("bytes", MOST_BYTES), ("headers", MOST_HEADERS), ("time", MOST_TIME)):
        if result.ratios.get(name, 0) > bound:
            result.faults.append(f"{name}: {result.ratios[name]} is more than {bound}")
    return result


async def _run_full_node(stage, result):
    """`t4node run`: it reaches the tip, and stays there while transactions and compact blocks come."""
    world, link, chain = stage.world, stage.link, stage.chain
    settings = NodeSettings(
        chain.network,
        chain.store.datadir.path.parent,
        peers=PeerOptions(serve=True, relay_transactions=True),
        pool=PoolOptions(require_standard=False),  # the chain's coins have a bare script
    )
    async with open_full_node(chain, settings, world.dial, world.resolve) as node:
        with trio.move_on_at(math.inf if world.honest else 2_000):
            await node.until(
                lambda: stage.tip.work >= world.best.work and node.standing.state is State.CURRENT
            )
        result.seconds = link.now()
        if not world.honest:
            await node.until(lambda: not node.standing.is_busy)
            result.problem = node.standing.cause
            return
        await trio.sleep_until(max([link.now(), *(end + 60 for _, end in link.outages)]))
        payments = [world.pay(height) for height in range(1, 6)]
        await trio.sleep(WINDOW)
        if node.pool.by_txid.keys() != {payment.txid for payment in payments}:
            result.faults.append(f"the pool has {len(node.pool)} of {len(payments)} transactions")


def _perform(stage, result):
    if result.job == "run":
        trio.run(lambda: _run_full_node(stage, result))
        return
    if result.job == "sync":
        ending = stage.sync()
        result.problem = ending.problem
        if ending.outcome not in (Ending.DONE, Ending.NO_PEER):
            result.faults.append(f"the outcome is {ending.outcome}")
        return
    for gate in ("height", "resume") if result.job == "resume" else (result.job,):
        artifact, lacked_peer = stage.lane(gate)
        if lacked_peer:
            result.problem = artifact["failures"][0]
            return
        result.faults += artifact["failures"]


def _wrong_ending(stage, job):
    world, tip = stage.world, stage.tip
    best = world.history.line[-10] if job == "height" else world.best_at(world.link.now() - NEWS_TIME)
    if tip.work < best.work or not (tip.line or tip in world.relayed):
        yield f"it ended at {tip}, but the best chain ends at {best}"
    stage.chain.save()
    if utxo_stats(stage.chain.store.coins.snapshot()).hash_serialized_3 != tip.utxo_hash():
        yield "the UTXO hash is wrong"


def ratios(stage, window=0.0, seconds=None):
    """Each cost over what was needed. Bytes are those on the wire, with framing and unfinished blocks.

    `bare_time` holds the run to the blocks and one copy of the headers at the link's full rate, plus the
    outages. No node can reach that, since it must also find its peers and wait for their answers. `time`
    adds an allowance for that, which does not grow with the blocks' bytes.
    """
    world, link, blocks = stage.world, stage.link, stage.tip.chain()
    seconds = seconds or link.now()
    block_bytes = sum(len(block.raw) for block in blocks)
    header_bytes = HEADER_BYTES * max(len(blocks), world.history.tip.height)
    bare = (block_bytes + header_bytes) / link.rate + link.downtime(seconds) + window
    found = {
        "bytes": (link.carried["block"] + link.carried["cmpctblock"]) / block_bytes,
        "headers": link.carried["headers"] / header_bytes,
        "time": seconds / (bare + _allowance(stage, seconds)),
        "bare_time": seconds / bare,
    }
    return {name: round(ratio, 3) for name, ratio in found.items()}


def _allowance(stage, seconds):
    """The waiting that a node cannot avoid when it knows nothing of its peers in advance.

    Each time that it starts or the link comes back, it needs ten round trips to look up, dial, shake hands
    and ask. And it cannot tell a dead peer from a distant one in less than a dial's timeout, so it may need
    that long for each eight addresses that it has to try for one honest peer, and once more at the end.
    """
    world = stage.world
    starts = stage.legs + sum(start < seconds for start, _ in world.link.outages)
    rounds = math.ceil(len(world.hosts) / len(world.honest) / 8)
    return starts * (10 * world.LONGEST_ROUND_TRIP + 5.0) + rounds * 5.0
