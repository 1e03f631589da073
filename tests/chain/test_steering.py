"""The connector's states, ties, and what it does when the fault is ours."""

import random

import pytest

from script.transaction import TxOut
from tests.support.forge import ANYONE, BASE, GENESIS, MATURE, assert_at, churn, extend, feed, mine, spend
from validator.chain import examiner, pipeline
from validator.chain.chain import Chain
from validator.chain.connector import Connector
from validator.chain.events import Connected, Disconnected, FoundDamaged, Rejected
from validator.chain.states import TRANSITIONS
from validator.consensus.networks import REGTEST


@pytest.fixture
def chain(tmp_path):
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line())
        yield chain


def entry_of(chain, block):
    return chain.tree.get(block.hash)


def damage(chain, block):
    (file,) = chain.store.datadir.path.glob("blocks/blk*")
    data = bytearray(file.read_bytes())
    data[data.rindex(block.raw) + len(block.raw) - 1] ^= 1
    file.write_bytes(data)


def test_a_damaged_stale_tip_is_named_and_a_good_copy_frees_the_way(chain):
    stale, best = mine(BASE, spend(MATURE[0])), extend(BASE, 2)
    feed(chain, [stale])
    damage(chain, stale)
    feed(chain, best.line())
    assert chain.obstacle is chain.tip is entry_of(chain, stale) and chain.wants(chain.obstacle)
    feed(chain, [best := mine(best)])  # honest blocks are still taken
    assert entry_of(chain, best).stored and chain.obstacle is chain.tip
    assert not any(entry.failed for entry in chain.tree.entries.values())
    feed(chain, [stale])
    assert chain.obstacle is None
    assert_at(chain, best)


def test_every_transition_is_taken(chain, monkeypatch):
    taken, turn = set(), Connector._turn
    monkeypatch.setattr(Connector, "_turn", lambda self, t: taken.add((self.state, t)) or turn(self, t))
    old, new = extend(BASE, 2), extend(BASE, 3)
    feed(chain, old.line())
    feed(chain, extend(mine(BASE, spend(GENESIS.coinbase)), 2).line())
    feed(chain, new.line()[:-1])
    damage(chain, old)
    damage(chain, new.parent)
    feed(chain, [new])
    assert chain.obstacle is entry_of(chain, old)
    feed(chain, [old])
    assert chain.obstacle is entry_of(chain, new.parent)
    feed(chain, [new.parent])
    with chain.subscribe(lambda event: chain.reconsider(event.entry)):  # in the middle of the rewind
        chain.invalidate(entry_of(chain, new))
        chain.settle()
    assert_at(chain, new)
    assert taken == set(TRANSITIONS)


def test_a_stored_copy_that_no_longer_matches_its_header_condemns_nothing(chain):
    first, rival, events = mine(BASE), mine(BASE), []
    feed(chain, [first, rival])
    entry_of(chain, rival).body = chain.store.blocks.append(rival.with_body(first.coinbase).raw)
    chain.subscribe(events.append)
    feed(chain, [best := mine(rival)])
    assert [type(event) for event in events if isinstance(event, Rejected | FoundDamaged)] == [FoundDamaged]
    assert chain.obstacle is entry_of(chain, rival) and not chain.obstacle.failed
    feed(chain, [rival])
    assert_at(chain, best)


@pytest.mark.parametrize("error", [MemoryError, RecursionError, KeyError])
@pytest.mark.parametrize("place", ["examine", "honoured"])
def test_an_error_of_ours_in_either_step_marks_nothing(tmp_path, monkeypatch, error, place):
    def fail(*_):
        raise error

    block = mine(GENESIS)
    with pytest.raises(error), Chain(tmp_path, REGTEST) as chain, monkeypatch.context() as patch:
        patch.setattr(examiner, place, fail)
        feed(chain, [block])
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, [block])
        assert_at(chain, block)


def test_a_block_that_is_read_back_is_still_blamed_on_its_sender(chain):
    bad, events = mine(BASE, outputs=[TxOut(10**10, ANYONE)]), []
    feed(chain, [mine(BASE)])
    chain.offer(chain.accept_header(bad.raw), bad.raw, "the forger")
    chain.settle()
    chain.subscribe(events.append)
    feed(chain, [mine(bad)])
    assert [event.sender for event in events if isinstance(event, Rejected)] == ["the forger"]


def test_the_last_precious_block_wins_a_tie_but_never_more_work(chain):
    rivals = [mine(BASE) for _ in range(3)]
    feed(chain, rivals)
    for chosen in (rivals[2], rivals[1], rivals[0], rivals[2]):
        chain.prefer(entry_of(chain, chosen))
        chain.settle()
        assert_at(chain, chosen)
    feed(chain, [longer := mine(rivals[1])])
    chain.prefer(entry_of(chain, rivals[0]))
    chain.settle()
    assert_at(chain, longer)


def test_after_a_restart_the_whole_active_chain_wins_its_ties(tmp_path):
    first, second = mine(GENESIS), mine(GENESIS)
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, [first, *extend(second, 2).line()])
    with Chain(tmp_path, REGTEST) as chain:
        chain.invalidate(chain.active[2])
        chain.settle()
        assert_at(chain, second)


def test_ancestors_and_forks_are_those_of_the_plain_walk(chain):
    rng, blocks = random.Random(1), [BASE]
    for _ in range(300):
        blocks.append(mine(rng.choice(blocks[-4:])))
        chain.accept_header(blocks[-1].raw)
    for _ in range(200):
        a, b = rng.sample(blocks, 2)
        height = rng.randrange(a.height + 1)
        assert chain.tree.ancestor(entry_of(chain, a), height).hash == a.line()[height].hash
        shared = [x for x, y in zip(a.line(), b.line(), strict=False) if x is y]
        assert chain.tree.fork(entry_of(chain, a), entry_of(chain, b)).hash == shared[-1].hash


@pytest.mark.parametrize(("seed", "workers"), [(seed, 2 * (seed % 4 == 3)) for seed in range(4)])
def test_the_operator_may_interfere_at_any_moment(tmp_path, monkeypatch, seed, workers):
    """With room for one ticket's coins, so that each further block has to wait for a verdict."""
    monkeypatch.setattr(pipeline, "COIN_BYTES", 1)
    monkeypatch.setattr(pipeline, "JOB_BYTES", 3000)
    rng, blocks, bad = random.Random(seed), [BASE], set()
    for _ in range(50):
        parent = rng.choice(blocks[-5:])
        blocks.append(churn(parent, 1, width=4))
        if rng.random() < 0.2:
            bad.add(mine(parent, spend(GENESIS.coinbase)))
    by_hash = {block.hash: block for block in (*blocks, *bad)}

    def check_coins(event):
        if isinstance(event, Connected | Disconnected):
            expected = by_hash[chain.tip.hash].coins()
            points = [point for block in blocks for tx in block.transactions[1:] for point in tx.outpoints]
            assert [chain.coin(point) for point in points] == list(map(expected.get, points))

    with Chain(tmp_path, REGTEST, workers, dbcache=0.05) as chain:
        feed(chain, BASE.line())
        entries = {block: chain.accept_header(block.raw) for block in (*blocks[1:], *bad)}
        chain.subscribe(check_coins)
        for block in sorted(entries, key=lambda block: block.height + rng.gauss(0, 2)):
            chain.offer(entries[block], block.raw)
            if rng.random() < 0.3:
                rng.choice([chain.invalidate, chain.reconsider, chain.prefer])(
                    entries[rng.choice(blocks[1:])]
                )
            for _ in range(rng.choice([0, 1, 3])):
                chain.step(0.01)
        for block in blocks[1:]:
            chain.reconsider(entries[block])
        feed(chain, blocks[1:])
        assert chain.tip.height == max(block.height for block in blocks)
        assert_at(chain, by_hash[chain.tip.hash])
