"""Core's descriptions of one script of each type, recorded so that they are checked even without bitcoind."""

import json
from pathlib import Path

import pytest

from validator.consensus.networks import REGTEST
from validator.node.rpc.scripts import assembly, describe_output_script

RECORDED = json.loads(Path(__file__).with_name("scripts.json").read_text())


@pytest.mark.parametrize("expected", RECORDED, ids=[facts["type"] for facts in RECORDED])
def test_an_output_script(expected):
    assert describe_output_script(bytes.fromhex(expected["hex"]), REGTEST) == expected


def test_only_an_input_script_names_hash_types():
    script = bytes.fromhex("09300602010102010183")
    assert assembly(script, with_hash_types=True) == "3006020101020101[SINGLE|ANYONECANPAY]"
    assert assembly(script) == "300602010102010183"
