"""A few seeds of the rehearsal, and situations that once went wrong, each in a world of its own."""

import logging
import random

import pytest

from script.hashes import to_hex
from tests.rehearsal import hosts
from tests.rehearsal.history import History
from tests.rehearsal.rehearsal import HEADER_BYTES, Stage, ratios, rehearse
from tests.rehearsal.world import World
from validator.node.standing import State
from validator.node.sync import OUTAGE_TIME, Ending

MEGABIT = 125_000


def small_history(length, *bursts):
    return History(length, bursts, random.Random(1))


@pytest.fixture(scope="module")
def short():
    return small_history(900, (500, 6))


@pytest.fixture(autouse=True)
def quiet():
    logging.disable(logging.INFO)
    yield
    logging.disable(logging.NOTSET)


def test_two_seeds(tmp_path):
    """A lane to the tip, and a sync with one honest peer."""
    for seed in (3, 7):
        result = rehearse(seed, tmp_path / str(seed))
        assert result.faults == [] and result.ratios


@pytest.mark.parametrize("seconds", [25, 600])
def test_an_outage_beside_a_lagging_peer_is_waited_out(tmp_path, short, seconds):
    kinds = [hosts.Honest] * 7 + [hosts.Lagging]
    world = World(1, short, 8 * MEGABIT, kinds, [(4, 4 + seconds)], mining=False)
    list(world.hosts.values())[-1].tip = short.line[-120]
    with Stage(world, tmp_path) as stage:
        assert stage.sync().outcome is Ending.DONE
        assert stage.tip is short.tip
        assert 4 + seconds < world.link.now() < 1.25 * (seconds + 25)


def test_a_named_peer_is_waited_for_through_an_outage_but_not_for_ever(tmp_path, short):
    for back, outcome in ((100, Ending.DONE), (10_000, Ending.NO_PEER)):
        world = World(1, short, 8 * MEGABIT, [hosts.Honest], [(5, back)], mining=False)
        with Stage(world, tmp_path / str(back), connect=list(world.hosts)) as stage:
            assert stage.sync().outcome is outcome
            assert world.link.now() == pytest.approx(min(back, OUTAGE_TIME), abs=15)


def test_peers_that_all_lag_by_days_are_not_the_tip(tmp_path, short):
    world = World(1, short, 100 * MEGABIT, [hosts.Lagging] * 4, mining=False)
    for host in world.hosts.values():
        host.tip = short.line[730]
    world.link.clock.jump(15_000)
    with Stage(world, tmp_path) as stage:
        result = stage.sync()
        assert (result.outcome, stage.tip.height) == (Ending.NO_PEER, 730)
        assert "hours old by our clock" in result.problem


def test_a_few_headers_without_blocks_are_named_and_the_sync_succeeds(tmp_path, short):
    world = World(1, short, 100 * MEGABIT, [hosts.Honest] * 3 + [hosts.Teasing], mining=False)
    decoys = list(world.hosts.values())[-1].tip.chain(after=short.tip.height)
    with Stage(world, tmp_path) as stage:
        result = stage.sync()
        assert (result.outcome, result.standing.state, stage.tip) == (Ending.DONE, State.CURRENT, short.tip)
        assert [entry.hash for entry in result.standing.bodiless] == [block.hash for block in decoys] != []
        assert to_hex(decoys[0].hash) in result.standing.cause


def test_headers_come_once_from_eight_strangers_and_not_again_after_a_stop(tmp_path):
    history = small_history(4_900)
    world = World(1, history, 10 * MEGABIT, [hosts.Honest] * 8, mining=False)
    with Stage(world, tmp_path) as stage:
        for stage.chain.height_limit in (50, 100):
            assert stage.sync().outcome is Ending.DONE
            assert 4_000 < world.link.carried["headers"] / HEADER_BYTES < 4_100


def test_full_blocks_after_a_long_empty_run_are_fetched_once(tmp_path):
    history = small_history(2_100, (2_000, 60))
    world = World(1, history, 20 * MEGABIT, [hosts.Honest] * 8, mining=False)
    with Stage(world, tmp_path) as stage:
        assert stage.sync().outcome is Ending.DONE
        found = ratios(stage)
        assert found["bytes"] < 1.03 and found["bare_time"] < 1.25


def test_a_good_peer_on_a_very_slow_line_stays(tmp_path, short):
    world = World(1, short, MEGABIT / 5, [hosts.Honest], mining=False)
    with Stage(world, tmp_path, connect=list(world.hosts)) as stage:
        result = stage.sync()
        assert (result.outcome, result.stats.reconnects, result.stats.stalls) == (Ending.DONE, 0, 0)
        assert world.link.now() > 240


@pytest.mark.parametrize(
    ("checkpoint", "failures"),
    [
        ({"hash": "11" * 32, "was_tip": True}, 0),
        ({"hash": "11" * 32}, 2),
        ({"was_tip": True}, 1),
    ],
)
def test_a_figure_from_a_tip_counts_only_if_the_chain_still_has_its_block(
    tmp_path, short, checkpoint, failures
):
    history = short
    point = {"height": 800, "hash": to_hex(history.line[800].hash), "txouts": 1} | checkpoint
    lanes = {"network": "regtest", "lanes": [{"gate": "tip", "kind": "tip"}], "checkpoints": [point]}
    with Stage(World(1, history, 100 * MEGABIT, [hosts.Honest] * 3, mining=False), tmp_path) as stage:
        artifact, _ = stage.lane("tip", lanes)
    assert len(artifact["failures"]) == failures
    assert artifact["lane_definition"]["checkpoints"] == [point]
