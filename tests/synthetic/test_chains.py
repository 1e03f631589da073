from dataclasses import replace

import pytest

from script.block import Block
from script.hashes import to_hex
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.cli import t4node_json
from validator.consensus.networks import REGTEST
from validator.synthetic.chains import SyntheticChain, build_chain
from validator.synthetic.locks import ScriptType
from validator.synthetic.mining import mine, write_blocks


def test_a_seed_decides_every_byte():
    assert (
        build_chain(103, seed=1).blocks == build_chain(103, seed=1).blocks != build_chain(103, seed=2).blocks
    )


def test_a_fork_shares_blocks_up_to_its_height_and_spends_the_same_coins():
    chain = build_chain(104)
    fork = chain.fork(102).grow(1)
    assert fork.blocks[:103] == chain.blocks[:103]
    ours, theirs = (Block.parse(side.blocks[103]).transactions[1] for side in (chain, fork))
    assert ours.outpoints == theirs.outpoints and ours.txid != theirs.txid


@pytest.mark.parametrize("bad_height", [100, 111])
def test_a_bad_signature_needs_a_block_with_spends(bad_height):
    with pytest.raises(ValueError, match="from 101 to 110"):
        build_chain(110, bad_height=bad_height)


def test_mining_follows_a_retarget():
    network = replace(REGTEST, retargets=True, retarget_interval=4, block_spacing=1, pow_limit=2**255 - 1)
    chain = SyntheticChain(network=network).grow(4)
    assert chain.mined[4].link.bits < chain.mined[3].link.bits


@needs_bitcoind
def test_core_and_the_node_accept_the_chain_across_a_halving_and_a_fork(tmp_path):
    chain = build_chain(255)
    fork = chain.fork(250).grow(6)
    with running_bitcoind(tmp_path / "core") as core:
        assert set(core.submit(chain.blocks[1:])) == {None}
        core.submit(fork.blocks[251:])
        expected = core.rpc("gettxoutsetinfo")
    assert expected["bestblock"] == to_hex(fork.tip.hash)
    options = ["--network", "regtest", "--datadir", tmp_path / "ours"]
    t4node_json("import", write_blocks(tmp_path / "both.blk", chain.blocks + fork.blocks[251:]), *options)
    assert t4node_json("utxo-stats", *options)["hash_serialized_3"] == expected["hash_serialized_3"]


@needs_bitcoind
def test_core_rejects_each_forgery_and_override_for_its_cause(tmp_path):
    chain = build_chain(102)
    with running_bitcoind(tmp_path) as core:
        core.submit(chain.blocks[1:])
        for script_type in ScriptType:
            [answer] = core.submit([chain.fork(102).grow(forge=script_type).tip.raw])
            assert "script-verify-flag-failed" in answer, script_type
        overrides = {
            "high-hash": {"solved": False},
            "bad-cb-amount": {"extra_reward": 1},
            "time-too-old": {"time": 1},
            "bad-cb-height": {"edit_coinbase": lambda txin, outs: (txin._replace(script_sig=b"ab"), outs)},
        }
        assert core.submit(mine(chain.tip, **fields).raw for fields in overrides.values()) == list(overrides)
