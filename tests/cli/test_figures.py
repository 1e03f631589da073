"""`t4node figures`, on a stored chain and beside a running node."""

import csv
import json

import pytest

from script.hashes import sha256, to_hex
from script.program import push, push_number
from script.transaction import TxOut
from tests.support.cli import t4node
from tests.support.forge import ANYONE, BASE, MATURE, coinbase, feed, mine, seal, spend
from tests.support.running import running
from validator.chain.chain import Chain
from validator.consensus.networks import COIN, REGTEST

FUNDING = spend(MATURE[0], TxOut(49 * COIN, b"\x00\x20" + sha256(ANYONE)), TxOut(0, b"\x6a"))
BUSY = mine(BASE, FUNDING, spend(FUNDING, TxOut(48 * COIN + 7, b"\x51\x02\x4e\x73"), witness=[ANYONE]))
TAG = b'=HYPERLINK("x");=1+1,\n@SUM(A1)'
TIP = seal(BUSY, [coinbase(111, script_sig=push_number(111) + b"\x00" + push(TAG))])


@pytest.fixture(scope="module")
def datadir(tmp_path_factory):
    with Chain(root := tmp_path_factory.mktemp("figures") / "node", REGTEST) as chain:
        feed(chain, TIP.line())
    return root


def figures(datadir, *options):
    return t4node("figures", "--network=regtest", "--workers=1", "--datadir", datadir, *options).stdout


def test_json_lines_at_rest_and_beside_a_running_node(datadir):
    output = figures(datadir, "--json")
    rows = [json.loads(line) for line in output.splitlines()]
    assert [row["hash"] for row in rows] == [to_hex(block.hash) for block in TIP.line()]
    base_size = 81 + sum(tx.base_size for tx in BUSY.transactions)
    assert {name: value for name, value in rows[110].items() if value and name != "coinbase_text"} == {
        "height": 110,
        "hash": to_hex(BUSY.hash),
        "time": BUSY.header.time,
        "median_time": BUSY.median_time(),
        "version": 4,
        "bits": "0x207fffff",
        "size": len(BUSY.raw),
        "stripped_size": base_size,
        "weight": 3 * base_size + len(BUSY.raw),
        "transactions": 3,
        "segwit_transactions": 1,
        "inputs": 2,
        "outputs": 5,
        "total_out": 97 * COIN + 7,
        "fees": 2 * COIN - 7,
        "subsidy": 50 * COIN,
        "coinbase_out": 50 * COIN,
        "inputs_nonstandard": 1,
        "inputs_witness_v0_scripthash": 1,
        "outputs_nonstandard": 1,
        "outputs_nulldata": 2,
        "outputs_anchor": 1,
        "outputs_witness_v0_scripthash": 1,
    }
    assert rows[111]["coinbase_text"] == TAG.decode().replace("\n", " ")
    with running(datadir, "--workers=0", "--connect=127.0.0.1:0") as node:
        assert node.address and figures(datadir, "--json") == output


def test_a_miners_text_stays_text_in_csv(datadir):
    (row,) = csv.DictReader(figures(datadir, "--from=111").splitlines())
    assert (row["height"], row["fees"]) == ("111", "0")
    assert row["coinbase_text"] == "'" + r'=HYPERLINK("x")\x3b=1+1, @SUM(A1)'
