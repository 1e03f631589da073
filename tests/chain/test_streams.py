"""Blocks from Bitcoin Core's functional tests, with the answer that Core gave to each."""

from itertools import groupby, islice

import pytest

from script.block import block_hash
from script.hashes import from_hex, to_hex
from tests.support.cli import t4node_json
from tests.support.data import STREAMS, data_blocks, data_json, data_path
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.chain.stats import utxo_stats
from validator.chain.submit import submit_block
from validator.consensus.networks import REGTEST
from validator.synthetic.mining import write_blocks


@pytest.mark.parametrize("name", STREAMS)
def test_each_answer_and_tip_is_cores(name, tmp_path):
    stream, blocks = data_json(f"streams/{name}.json"), iter(data_blocks(f"streams/{name}.blk.xz"))
    with Chain(tmp_path, REGTEST.with_activations(stream["testactivationheight"])) as chain:
        for number, step in enumerate(stream["steps"]):
            if "invalidate" in step:
                chain.invalidate(chain.tree.get(from_hex(step["invalidate"])))
                chain.settle()
            else:
                raw = next(blocks)
                assert to_hex(block_hash(raw)) == step["hash"]
                assert submit_block(chain, raw) == step["result"], f"step {number}"
            assert to_hex(chain.tip.hash) == step["tip"], f"step {number}"
        assert next(blocks, None) is None
        chain.commit()
        stats = utxo_stats(chain.store.coins.snapshot(), muhash=True)
        assert {key: getattr(stats, key) for key in stream["final"]} == stream["final"]
        assert chain.coin_count == stats.txouts


# csv calls `invalidateblock`, which a file of blocks cannot express.
@pytest.mark.parametrize("name", [name for name in STREAMS if name != "csv"])
def test_importing_in_one_go_ends_in_cores_state(name, tmp_path):
    stream = data_json(f"streams/{name}.json")
    options = ["--network", "regtest", "--datadir", tmp_path]
    options += [f"--testactivationheight={setting}" for setting in stream["testactivationheight"]]
    result = t4node_json("import", data_path(f"streams/{name}.blk.xz"), "--workers", 2, *options, status=1)
    stats = t4node_json("utxo-stats", "--muhash", *options)
    assert {key: stats[key] for key in stream["final"]} == stream["final"]

    answers = {}
    for step in stream["steps"]:
        answers.setdefault(step["hash"], set()).add(step["result"])
    for rejection in result["rejections"]:
        given = answers[rejection["block_hash"]]
        # Core names no reason for a block that it stored first and judged during a later call.
        assert rejection["reason"] in given or "inconclusive" in given, (rejection, given)


def test_the_csv_stream_in_one_go_between_its_invalidations(tmp_path):
    stream, blocks = data_json("streams/csv.json"), iter(data_blocks("streams/csv.blk.xz"))
    network = REGTEST.with_activations(stream["testactivationheight"])
    with Chain(tmp_path / "node", network, workers=2) as chain:
        for invalidating, group in groupby(stream["steps"], lambda step: "invalidate" in step):
            steps = list(group)
            if invalidating:
                for step in steps:
                    chain.invalidate(chain.tree.get(from_hex(step["invalidate"])))
                chain.settle()
            else:
                file = write_blocks(tmp_path / "part.blk", islice(blocks, len(steps)))
                reasons = {to_hex(r.block_hash): r.reason for r in import_blocks(chain, [file]).rejections}
                # A sibling with equal work may never come to be judged.
                assert reasons.items() <= {(step["hash"], step["result"]) for step in steps}
            assert to_hex(chain.tip.hash) == steps[-1]["tip"]
        chain.commit()
        stats = utxo_stats(chain.store.coins.snapshot(), muhash=True)
        assert {key: getattr(stats, key) for key in stream["final"]} == stream["final"]
