"""What the seeded comparison with Core does not reach: a full pool, deep reorganisations, and the workers."""

import gc
import tracemalloc
import weakref

import pytest
import trio

from tests.mempool.traffic import START_TIME
from validator.mempool import follower, screening
from validator.mempool.entry import PoolEntry
from validator.mempool.outcome import Fate
from validator.mempool.pool import Removal
from validator.policy.refusal import Category

SMALL = {"max_bytes": 100_000, "cluster_vsize": 2500}  # room for 29 transactions of 2,000 bytes


async def test_admits_a_payment_and_mines_it(desk):
    async with desk() as d:
        tx, announced = d.spend(0), []
        d.pool.on_submitted.append(lambda entry: announced.append(entry.txid))
        for _ in range(2):
            assert await d.ask("sendrawtransaction", tx.serialize().hex()) == d.name(tx)
        assert announced == [tx.txid] * 2 and d.pool.unbroadcast == {tx.txid}
        (block,) = await d.ask("generatetodescriptor", 1, "raw(51)")
        assert (await d.ask("getblock", block))["tx"][1:] == [d.name(tx)]
        assert (len(d.pool), d.pool.usage, d.pool.unbroadcast, d.pool.spenders) == (0, 0, set(), {})


async def test_refuses_with_cores_reason_and_changes_nothing(desk):
    async with desk() as d:
        first = d.add(0)
        for tx, code, message in [
            (d.spend(1, fee=9), -26, "min relay fee not met, 9 < 10"),
            (d.spend(30), -26, "bad-txns-premature-spend-of-coinbase, tried to spend coinbase at depth 90"),
            (d.spend(d.spend(1)), -25, "bad-txns-inputs-missingorspent"),
            (d.spend(0, fee=1001), -26, "insufficient fee, rejecting replacement"),
            (d.spend(1, witness=[b"\x52"]), -26, "mempool-script-verify-flag-failed (Witness program hash"),
            (d.spend(1, fee=10**7), -25, "Fee exceeds maximum configured by user"),
        ]:
            error = await d.ask("sendrawtransaction", tx.serialize().hex())
            assert error["code"] == code and error["message"].startswith(message)
        assert d.admission.accept(d.spend(1, witness=[])).refusal.category is Category.WITNESS_STRIPPED
        assert d.holds(first)


async def filled(d):
    """Returns a confirmed transaction with outputs to spare, and those of the full pool, the best first."""
    await d.mine(source := d.spend(0, outputs=50))
    txs = [d.add((source, n), fee=10_000 * (n + 1), padding=2000) for n in range(33)]
    return source, txs[::-1]


async def test_a_full_pool_evicts_the_worst_and_asks_more(desk):
    async with desk(**SMALL) as d:
        source, txs = await filled(d)
        kept = len(d.pool)
        assert kept < len(txs) and d.holds(*txs[:kept]) and 96_000 < d.pool.usage <= 100_000
        evicted_fee, vsize = 10_000 * (len(txs) - kept), d.pool.by_txid[txs[0].txid].vsize
        assert d.pool.min_fee() == evicted_fee * 1000 // vsize + 100
        assert d.why_not(d.spend((source, 40), fee=evicted_fee, padding=2000)) == "mempool min fee not met"
        assert d.why_not(d.spend((source, 40), fee=evicted_fee + 5000, padding=2000)) == "mempool full"

        parent = d.spend((source, 41), fee=0, padding=2000)
        child = d.spend(parent, fee=10**6)
        assert d.admission.accept_package([parent, child]).refusal is None
        assert [entry.txid for entry in next(d.pool.chunks()).entries] == [parent.txid, child.txid]


async def test_the_minimum_decays_only_after_a_block(desk):
    async with desk(**SMALL) as d:
        await filled(d)
        start, clock = d.pool.min_fee(), d.node.clock
        clock.mock_time += 12 * 3600
        assert d.pool.min_fee() == start
        await d.mine()
        clock.mock_time += 12 * 3600
        assert d.pool.min_fee() == int(start / 2 + 0.5)
        await d.ask("generatetodescriptor", 1, "raw(51)")
        clock.mock_time += 3 * 3600  # in an empty pool it halves four times as fast
        assert d.pool.min_fee() == int(start / 4 + 0.5)
        clock.mock_time += 3 * 86_400
        assert d.pool.min_fee() == 0


async def test_expiry_takes_descendants_too(desk):
    async with desk(expiry_seconds=7200) as d:
        gone, parent = [], d.add(0)
        d.pool.on_removed.append(lambda entries, why: gone.extend((entry.txid, why) for entry in entries))
        d.node.clock.mock_time = START_TIME + 7200
        child = d.add(parent)
        d.node.clock.mock_time += 1
        assert d.holds(d.add(1)) and gone == [(parent.txid, Removal.EXPIRY), (child.txid, Removal.EXPIRY)]


async def test_a_reorganisation_trims_a_cluster_that_has_grown_too_large(desk):
    async with desk(cluster_count=3) as d:
        parent = d.spend(0, outputs=4)
        block = await d.mine(parent)
        children = [d.add((parent, n), fee=900 - 100 * n) for n in range(4)]
        await d.ask("invalidateblock", block)
        assert d.holds(parent, *children[:2]) and d.pool.by_txid[parent.txid].sequence == 0


async def test_a_deep_invalidation_takes_back_only_ten_blocks(desk):
    async with desk() as d:
        txs = [d.spend(n, fee=1000 + n) for n in range(11)]
        blocks = [await d.mine(tx) for tx in txs]
        d.add(txs[0])
        await d.ask("invalidateblock", blocks[0])
        assert d.holds(*txs[:0:-1])


async def test_a_reorganisation_holds_a_bounded_number_of_bytes(desk, monkeypatch):
    monkeypatch.setattr(follower, "MAX_DISCONNECTED_BYTES", 7000)
    async with desk() as d:
        txs = [d.spend(n, fee=9000 - n, padding=2000) for n in range(3)]
        block = await d.mine(*txs)
        d.add(txs[2])
        await d.ask("invalidateblock", block)
        assert d.holds(*txs[:2])


@pytest.mark.parametrize("workers", [0, 1])
async def test_an_invalidation_in_turns_goes_block_by_block(desk, monkeypatch, workers):
    monkeypatch.setattr(follower, "BATCH_BYTES", 1500)
    async with desk(workers=workers, cluster_count=3) as d:
        parent = d.spend(0, outputs=3, fee=9000, padding=2000)
        children = [d.spend((parent, n), fee=1000 + n, padding=2000) for n in range(3)]
        block, _ = await d.mine(parent), await d.mine(*children)
        await d.ask("invalidateblock", block)
        # Offered together, the first two children would have filled the cluster.
        assert await d.ask("getrawmempool") == [d.name(tx) for tx in (parent, children[2], children[1])]


async def test_the_tip_waits_while_transactions_come_back_and_calls_go_on(desk, monkeypatch):
    monkeypatch.setattr(follower, "BATCH_BYTES", 1)
    async with desk() as d:
        longer = [await d.mine() for _ in range(3)]
        await d.ask("invalidateblock", longer[0])
        await d.mine(parent := d.spend(0))
        child = d.add(parent, fee=500)
        prepare, paused, go_on = d.admission.prepare, trio.Event(), trio.Event()

        async def prepare_when_told(batch):
            paused.set()
            await go_on.wait()
            await prepare(batch)

        monkeypatch.setattr(d.admission, "prepare", prepare_when_told)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(d.ask, "reconsiderblock", longer[0])
            await paused.wait()
            assert await d.ask("getbestblockhash") == longer[1]
            go_on.set()
            assert await d.ask("getrawmempool") == [d.name(parent), d.name(child)]
        assert await d.ask("getbestblockhash") == longer[2]


async def test_stopping_loses_nothing_that_was_yet_to_come_back(desk, monkeypatch):
    monkeypatch.setattr(follower, "BATCH_BYTES", 1)
    async with desk() as d:
        block = await d.mine(parent := d.spend(0))
        child = d.add(parent, fee=500)
        monkeypatch.setattr(d.admission, "prepare", lambda _: trio.Event().wait())
        await d.ask("invalidateblock", block)
    async with desk() as d:
        assert d.holds(parent, child)


async def test_a_refused_transaction_leaves_no_table_of_its_outputs_behind(desk):
    async with desk() as d:
        tracemalloc.start()
        reasons = {d.why_not(tx) for tx in (d.spend(0, fee=0, outputs=1000 + n) for n in range(6))}
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert reasons == {"min relay fee not met"} and held < 12_000


async def test_no_script_runs_for_a_package_that_is_too_large(desk):
    async with desk() as d:
        package = [d.spend(n, fee=50_000, padding=60_000).serialize().hex() for n in range(2)]
        assert (await d.ask("testmempoolaccept", package))[0]["package-error"] == "package-too-large"
        assert not d.node.chain.scripts  # it has no receipt


async def test_a_reorganisation_drops_what_is_no_longer_due(desk):
    async with desk() as d:
        block = await d.mine()
        d.add(21), d.add(d.add(1, locktime=121, sequence=0)), d.add(2, sequence=119)
        fine = d.add(3, locktime=120, sequence=0)
        await d.ask("invalidateblock", block)
        assert d.holds(fine)


@pytest.mark.parametrize("workers", [0, 1])
async def test_preparing_changes_no_outcome(desk, workers):
    async with desk(workers=workers) as d:
        parent, rival = d.spend(0, padding=2000), d.spend(1, fee=5000)
        child, bad, cheap, raised = (
            d.spend(parent),
            d.spend(2, witness=[b"\x52"]),
            d.spend(1),
            d.spend(3, fee=0),
        )
        await d.node.prepare_for([parent, child, bad, cheap, raised])
        assert d.why_not(rival) is None
        d.pool.prioritise(raised.txid, 100)
        assert [d.why_not(tx) for tx in (child, parent, child, cheap, raised)] == [
            "bad-txns-inputs-missingorspent",
            None,
            None,
            "insufficient fee",
            None,
        ]
        assert d.why_not(bad).startswith("mempool-script-verify-flag-failed")

        late = d.spend(4, padding=2000)
        await d.node.prepare_for([late])
        await d.mine(d.spend(4))
        assert d.admission.accept(late).state is Fate.REFUSED


async def test_prepared_scripts_do_not_run_on_the_loop(desk, monkeypatch):
    async with desk() as d:
        tx = d.spend(0, padding=2000)
        monkeypatch.delattr(type(d.node.chain.scripts), "check")
        assert await d.ask("sendrawtransaction", tx.serialize().hex()) == d.name(tx)


async def test_what_never_comes_or_has_left_is_freed_without_the_collector(desk, monkeypatch):
    class Watched(PoolEntry):
        __slots__ = ("__weakref__",)

        def __init__(self, *arguments):
            super().__init__(*arguments)
            alive.add(self)

    alive = weakref.WeakSet()
    monkeypatch.setattr(screening, "PoolEntry", Watched)
    monkeypatch.setattr(screening, "MAX_AHEAD_BYTES", 5000)
    async with desk() as d:
        gc.disable()
        try:
            for fee in range(10):
                await d.node.prepare_for([d.spend(5, fee=fee, padding=2000)])
            assert len(alive) == 2
            d.add(d.add(d.add(0)))
            assert d.why_not(d.spend(0, fee=1001)) == "insufficient fee"
            d.add(0, fee=9000)
            assert len(alive) == 3
        finally:
            gc.enable()
