"""The calls about addresses, descriptors, transactions and proofs answer as bitcoind does, field by field."""

import random

import pytest

from script.hashes import to_hex
from script.transaction import TxOut
from tests.support.bitcoind import needs_bitcoind
from tests.support.forge import BASE, MATURE, mine, raws, spend
from tests.support.rpc import ask, beside_core
from tests.support.tool_requests import (
    ADDRESSES,
    GROUPS,
    KEYS,
    SPENDABLE,
    TPRV,
    TXID,
    WIFS,
    previous_outputs,
    unsigned,
)

pytestmark = needs_bitcoind

FUNDING = spend(MATURE[0], *[TxOut(10**8, outer) for outer, _ in SPENDABLE], TxOut(0, b"\x6a"))
FUNDED = mine(
    BASE,
    FUNDING,
    *[spend(coinbase, TxOut(n * 10**8, b"\x51" * n)) for n, coinbase in enumerate(MATURE[1:], 1)],
)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with beside_core(tmp_path_factory.mktemp("tools")) as pair:
        for client in (pair.ours, pair.cores):
            assert not any(client.call_each("submitblock", [(raw.hex(),) for raw in raws(FUNDED)[1:]]))
        yield pair


@pytest.mark.parametrize("group", GROUPS)
def test_calls_that_read_no_chain(pair, group):
    for request in GROUPS[group]():
        pair.same(*request)


def test_starting_a_psbt(pair):
    for method, *params in GROUPS["transactions"]():
        if method == "createrawtransaction":
            pair.same("createpsbt", *params)
        elif method == "decoderawtransaction":
            for permitted in (False, True):
                pair.same("converttopsbt", params[0], permitted, *params[1:])


def test_signing_in_turns_and_combining(pair):
    txid = to_hex(FUNDING.txid)
    known, in_turns = previous_outputs(txid), unsigned(txid)
    copies = [pair.same("signrawtransactionwithkey", in_turns, [key], known)["hex"] for key in WIFS[1:4]]
    for count in (1, 2, 3):
        pair.same("combinerawtransaction", copies[:count])
    for key in WIFS[3::-1]:  # after the first turn, the inputs themselves show their scripts
        in_turns, known = pair.same("signrawtransactionwithkey", in_turns, [key], known)["hex"], None


def test_scans_and_activity(pair):
    address = pair.same("deriveaddresses", pair.same("getdescriptorinfo", f"wpkh({TPRV}/7)")["descriptor"])[0]
    payment = pair.same("createrawtransaction", [{"txid": to_hex(FUNDING.txid), "vout": 1}], {address: 0.999})
    txid = pair.same("sendrawtransaction", pair.same("signrawtransactionwithkey", payment, WIFS[:1])["hex"])
    for verbosity in range(3):
        pair.same("getrawtransaction", txid, verbosity)
    assert pair.same("getrawtransaction", TXID) == -5

    keys = ",".join(key.hex() for key in KEYS[:4])
    scans = [[], ["raw(51)"], [f"combo({WIFS[0]})"], [f"sh(wsh(multi(3,{keys})))", f"addr({ADDRESSES[5]})"]]
    scans += [
        [{"desc": f"wpkh({TPRV}/*)", "range": 9}],
        [5],
        [{}],
        [{"desc": 5}],
        [{"desc": "x", "range": -1}],
    ]
    for scan in scans:
        pair.same("scantxoutset", "start", scan)
        pair.same("getdescriptoractivity", [to_hex(FUNDED.hash), to_hex(BASE.hash)], scan)
    for action in ("start", "status", "abort", "other"):
        pair.same("scantxoutset", action)
    assert pair.same("getdescriptoractivity", [TXID], []) == -5


def test_block_figures(pair):
    for block in (0, 1, FUNDED.height, to_hex(FUNDED.hash), -1, 500, TXID, "x", None):
        for names in (None, ["time"], ["totalfee", "avgfeerate", "time"], ["other"], [5]):
            pair.same("getblockstats", block, names)


def test_proofs_whole_and_damaged(pair):
    chance, txids = random.Random(1), [to_hex(tx.txid) for tx in FUNDED.transactions]
    for count in (1, 1, 2, 5, len(txids)):
        proof = bytes.fromhex(pair.same("gettxoutproof", chance.sample(txids, count)))
        assert len(pair.same("verifytxoutproof", proof.hex())) == count
        for place in (0, 40, 80, 90, -1):
            damaged = bytearray(proof)
            damaged[place] ^= 1 << chance.randrange(8)
            pair.same("verifytxoutproof", damaged.hex())
    for client in (pair.ours, pair.cores):
        assert ask(client, "verifytxoutproof", proof[:-1].hex())[1]["error"]["code"] == -1
    for params in ([[]], [txids[:1] * 2], [[TXID]], [txids, TXID], [txids, to_hex(BASE.hash)]):
        assert pair.same("gettxoutproof", *params) < 0
