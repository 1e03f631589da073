"""Known answers of the calls about addresses, descriptors, transactions and proofs. No bitcoind is needed."""

import json
from contextlib import closing
from decimal import Decimal
from threading import Thread

import pytest

from script.hashes import sha256, to_hex
from script.transaction import TxOut
from tests.support.forge import BASE, MATURE, mine, raws, spend
from tests.support.rpc import ask
from tests.support.running import running, wait_until
from tests.support.tool_requests import ADDRESSES, GROUPS, LONG_WIF, P2WPKH, TPUB, WIFS
from validator.descriptors.checksums import with_checksum
from validator.node.rpc.errors import RpcError

# Of bitcoind's answers to each group. test_tools_beside_core.py shows which answer differs, and how.
DIGESTS = {
    "addresses": "bfed0b4cd0db7c31",
    "scripts": "2245f12f0633ba31",
    "descriptors": "646c7405730b8b8e",
    "messages": "9c20cb8cb7c4a267",
    "transactions": "fa7cc20170cef499",
    "signing": "8b2b307231fca567",
}
PARENT = spend(MATURE[0], TxOut(10**8, P2WPKH), TxOut(49 * 10**8 - 1000, b"\x51"))
CHILD = spend(PARENT, TxOut(49 * 10**8 - 7000, b"\x51"), TxOut(0, b"\x6a"), index=1)
TIP = mine(BASE, PARENT, CHILD)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running(tmp_path_factory.mktemp("tools") / "node", "--workers", 0) as node:
        with closing(node.client()) as client:
            assert not any(client.call_each("submitblock", [(raw.hex(),) for raw in raws(TIP)[1:]]))
        yield node


@pytest.mark.parametrize("group", GROUPS)
def test_the_answers_are_bitcoinds(client, group):
    answers = [ask(client, *request) for request in GROUPS[group]()]
    assert sha256(json.dumps(answers).encode()).hex()[:16] == DIGESTS[group]


def test_two_typos_are_located(client):
    address = ADDRESSES[1]
    mistyped = address[:10] + "qp"[address[10] == "q"] + address[11:-1] + "qp"[address[-1] == "q"]
    expected = {"isvalid": False, "error_locations": [10, 43], "error": "Invalid Bech32 checksum"}
    assert client.call("validateaddress", mistyped) == expected


def test_a_message_verifies_only_for_its_own_key_and_text(client):
    signature = client.call("signmessagewithprivkey", WIFS[0], "text")
    assert client.call("verifymessage", ADDRESSES[0], signature, "text")
    assert not client.call("verifymessage", ADDRESSES[0], signature, "other")
    uncompressed = client.call("signmessagewithprivkey", LONG_WIF, "text")
    assert not client.call("verifymessage", ADDRESSES[0], uncompressed, "text")


def test_a_scan_finds_a_coin_and_names_its_key(client):
    found = client.call("scantxoutset", "start", [f"combo({WIFS[0]})"])
    assert (found["success"], found["txouts"], found["total_amount"]) == (True, TIP.height + 1, Decimal(1))
    (coin,) = found["unspents"]
    assert (coin["txid"], coin["vout"], coin["blockhash"]) == (to_hex(PARENT.txid), 0, to_hex(TIP.hash))
    assert coin["desc"].startswith(f"wpkh([{P2WPKH[2:6].hex()}]0")


def test_a_long_scan_lets_other_calls_through_and_can_be_aborted(node, client):
    results = []
    with closing(node.client()) as other:
        wide = [{"desc": f"wpkh({TPUB}/*)", "range": 999_999}]
        scanning = Thread(target=lambda: results.append(other.call("scantxoutset", "start", wide)))
        scanning.start()
        wait_until(lambda: client.call("scantxoutset", "status") == {"progress": 0}, step=0.01)
        with pytest.raises(RpcError, match="Scan already in progress"):
            client.call("scantxoutset", "start", [])
        assert client.call("scantxoutset", "abort") is True
        scanning.join()
    assert (results[0]["success"], results[0]["unspents"]) == (False, [])
    assert client.call("scantxoutset", "status") is None


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            ["deriveaddresses", with_checksum(f"pkh({TPUB}/<0;1;2;3;4>/*)"), 999_999],
            "at most 4000000 indexes",
        ),
        (["getdescriptorinfo", f"pkh({TPUB}/<{';'.join(map(str, range(999)))}>)"], "1000000 characters"),
        (["getdescriptorinfo", "wsh(" * 20_000 + ")" * 20_000], "Can only have wsh"),
        (["getdescriptorinfo", f"wsh({'and_v(v:1,' * 3000}pk({TPUB}){')' * 3001}"], "too large"),
        (["combinerawtransaction", ["00" * 4_000_001]], "at most 4000000 bytes"),
        (["signrawtransactionwithkey", spend(PARENT, bytes(10**6)).serialize().hex(), []], "any block"),
    ],
    ids=["derivations", "paths", "nesting", "miniscript", "size", "weight"],
)
def test_requests_past_a_limit_are_refused(client, params, message):
    with pytest.raises(RpcError, match=message):
        client.call(*params)


def test_the_figures_of_a_block(client):
    figures = client.call("getblockstats", TIP.height)
    assert (figures["totalfee"], figures["minfee"], figures["medianfee"]) == (7000, 1000, 3500)
    assert (figures["ins"], figures["outs"], figures["utxo_increase_actual"]) == (2, 5, 2)
    low, high = 1000 // PARENT.size, 6000 // CHILD.size
    assert figures["feerate_percentiles"] == [low, low, low, high, high]


def test_a_proof_shows_just_its_transactions(client):
    txids = [to_hex(PARENT.txid), to_hex(CHILD.txid)]
    proof = client.call("gettxoutproof", txids)
    assert client.call("verifytxoutproof", proof) == txids
    # Four transactions, the last of them twice, have the same merkle root as three.
    leaves = b"".join(tx.txid for tx in [*TIP.transactions, CHILD])
    assert client.call("verifytxoutproof", proof[:160] + "0400000004" + leaves.hex() + "017f") == []
