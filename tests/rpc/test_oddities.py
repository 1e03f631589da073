"""Corners of Core's calls that are easy to miss."""

from base64 import b64decode
from contextlib import closing

import pytest

from script.hashes import to_hex
from script.transaction import TxOut
from tests.support.forge import BASE, MATURE, mine, raws, spend
from tests.support.rpc import ask
from tests.support.running import running

PAYMENT = spend(MATURE[0], TxOut(49 * 10**8, b"\x51" * 100))
TIP = mine(BASE, PAYMENT)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("stale") / "node", "--workers", 0, "--txindex", "--acceptnonstdtxn"
    ) as node:
        with closing(node.client()) as client:
            assert not any(client.call_each("submitblock", [(raw.hex(),) for raw in raws(TIP)[1:]]))
        yield node


def test_a_stale_block_proves_a_transaction_that_is_back_in_the_mempool(client):
    txids = [to_hex(PAYMENT.txid)]
    proof = client.call("gettxoutproof", txids)
    client.call("invalidateblock", to_hex(TIP.hash))
    assert client.call("getrawmempool") == txids
    assert client.call("gettxoutproof", txids) == proof
    assert ask(client, "gettxoutproof", ["11" * 32])[1]["error"]["message"] == "Transaction not yet in block"


def test_a_null_is_not_a_missing_list_of_scan_objects(client):
    assert ask(client, "scantxoutset", "start")[1]["error"]["code"] == -1
    assert ask(client, "scantxoutset", "start", None)[1]["error"]["code"] == -3
    assert client.call("scantxoutset", "status", None) is None


def test_the_unused_priority_is_a_number_or_null(client):
    txid = "11" * 32
    assert "Position 2 (dummy)" in ask(client, "prioritisetransaction", txid, "0", 5)[1]["error"]["message"]
    assert ask(client, "prioritisetransaction", txid=txid, fee_delta=5)[1]["result"] is True


def test_a_psbt_may_start_without_inputs(client):
    unsigned = client.call("createrawtransaction", [], {"data": "00"})
    psbt = client.call("createpsbt", [], {"data": "00"})
    assert b64decode(psbt).hex() == f"70736274ff010016{unsigned}0000"
    assert client.call("converttopsbt", unsigned) == psbt
