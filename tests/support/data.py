"""Public chain data and vectors, read in place from ../shared/data, or from where T4NODE_TEST_DATA points."""

import json
import lzma
import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("T4NODE_TEST_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")

# Bitcoin Core's `gettxoutsetinfo` at the end of each real chain
REAL_CHAINS = {
    "testnet4": {
        "file": "chains/testnet4-0-629.blk",
        "height": 629,
        "bestblock": "00000000a4269078bb30a8a69e4c71c2d612ad11592dfa86b6e0df16f918e779",
        "txouts": 629,
        "hash_serialized_3": "7708fde6642f154a4b994824dab046b6025023d5463182643a3693f0dcc89991",
        "muhash": "7eb064e4e3a699c8ee0cc07ce729a3a9719d76d33723c457f5eaa781bf01ef89",
    },
    "testnet3": {
        "file": "chains/testnet3-0-4000.blk",
        "height": 4000,
        "bestblock": "00000000185b36fa6e406626a722793bea80531515e0b2a99ff05b73738901f1",
        "txouts": 4197,
        "hash_serialized_3": "d47a6ca2d786f0db1f8ce4bb8d56d5b26778c8dff317f62036e56b9d7ea0e82c",
        "muhash": "6a155d607dccdf17321178f9598283ca7d2b05cc7fa64f8cc4293f2533ff7124",
    },
}
STREAMS = ["block-rules", "cltv", "csv", "dersig", "invalid-block", "nulldummy", "segwit", "taproot"]
SPENDS = ["mainnet-300025", "mainnet-866342", "testnet3-928828", "testnet3-928848", "testnet4"]


def data_path(name):
    """Skips the test when the data is absent, except in CI, where that would hide a gap."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no public test data in {DATA}")
    return DATA / name


def data_bytes(name):
    data = data_path(name).read_bytes()
    return lzma.decompress(data) if name.endswith(".xz") else data


def data_json(name):
    return json.loads(data_bytes(name))


def data_lines(name):
    return [json.loads(line) for line in data_bytes(name).splitlines()]


def split_blocks(data):
    """The blocks of a file in Core's framing."""
    blocks, pos = [], 0
    while pos < len(data):
        size = int.from_bytes(data[pos + 4 : pos + 8], "little")
        blocks.append(data[pos + 8 : pos + 8 + size])
        pos += 8 + size
    return blocks


def data_blocks(name):
    return split_blocks(data_bytes(name))
