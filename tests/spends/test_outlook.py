"""The next block and relay, from a stored chain and from a running node."""

import json
from contextlib import closing, contextmanager

import pytest

from script.block import Block
from script.curve import ORDER
from script.hashes import to_hex
from script.sighash import SignatureHasher
from script.transaction import SEQUENCE_IS_TIME, Transaction, TxIn, TxOut, outpoint
from tests.support.cli import t4node
from tests.support.running import running
from tests.support.scripts import BARE, KEYS, P2WSH, Draft, Program, asm, der
from validator.node.rpc.errors import RpcError

ANYONE, _, WITNESS = Program(P2WSH, asm(1)).wrapped()
REWARD = 50 * 10**8


def paying(parent, fee=1000, sequence=0, locktime=0, script=ANYONE, version=2):
    txin = TxIn(outpoint(parent.txid, 0), b"", sequence, WITNESS)
    return Transaction.build([txin], [TxOut(parent.amounts[0] - fee, script)], version, locktime)


def mined(client, count):
    hashes = client.call("generatetodescriptor", count, f"raw({ANYONE.hex()})")
    return [Block.parse(bytes.fromhex(client.call("getblock", each, 0))).transactions[0] for each in hashes]


@pytest.fixture
def judged(run):
    def judge(options, *transactions, status=0):
        lines = [tx if isinstance(tx, str | dict) else tx.serialize().hex() for tx in transactions]
        result = run("verify-tx", "-", "--json", *options, lines=lines, status=status)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return judge


@contextmanager
def funded_node(folder):
    with running(folder, "--workers", 0, "--txindex") as node, closing(node.client()) as client:
        yield client, mined(client, 110), ["--network", "regtest", "--datadir", folder]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Tests that share it leave its tip and its pool as they are."""
    with funded_node(tmp_path_factory.mktemp("live") / "node") as node:
        yield node


@pytest.fixture
def private(tmp_path):
    with funded_node(tmp_path / "node") as node:
        yield node


@pytest.fixture(scope="module")
def stopped(tmp_path_factory, live):
    """The same chain, with no node."""
    folder = tmp_path_factory.mktemp("stopped")
    t4node("export", folder / "chain.blk", *live[2])
    options = ["--network", "regtest", "--datadir", folder]
    t4node("import", folder / "chain.blk", "--workers", 0, "--txindex", *options)
    return options


@pytest.fixture(params=["running", "stored"])
def options(request, live, stopped):
    return live[2] if request.param == "running" else stopped


def test_locks_and_when_they_open(judged, run, live, options):
    client, rewards, _ = live
    tip_time = client.call("getblockchaininfo")["mediantime"]
    coin_time = client.call("getblockheader", client.call("getblockhash", 0))["mediantime"]
    young = "bad-txns-premature-spend-of-coinbase"
    for tx, reason, relay, height, time in [
        (paying(rewards[11]), young, young, 112, None),
        (paying(rewards[0], locktime=111), "bad-txns-nonfinal", "non-final", 112, None),
        (paying(rewards[20], locktime=111), "bad-txns-nonfinal", "non-final", 121, None),
        (paying(rewards[0], locktime=tip_time), "bad-txns-nonfinal", "non-final", None, tip_time + 1),
        (paying(rewards[0], sequence=111), "bad-txns-nonfinal", "non-BIP68-final", 112, None),
    ]:
        (record,) = judged(options, tx, status=1)
        block = record["next_block"]
        assert (record["valid"], record["error"], block["reason"], record["relay"]["reason"]) == (
            False,
            reason,
            reason,
            relay,
        )
        assert (block["opens_at_height"], block["opens_at_time"]) == (height, time)
        assert (
            f"INVALID, although the scripts of input 0 pass: {reason}"
            in run("trace", tx.serialize().hex(), *options, status=1).stdout
        )
    (record,) = judged(options, paying(rewards[1], sequence=SEQUENCE_IS_TIME | 9), status=1)
    assert record["next_block"]["opens_at_time"] > tip_time > coin_time
    for tx in (paying(rewards[10]), paying(rewards[0], locktime=110), paying(rewards[0], sequence=110)):
        (record,) = judged(options, tx)
        assert record["next_block"]["allowed"] and record["relay"]["allowed"] and not record["unchecked"]


def test_relay_is_a_separate_answer(judged, live, options):
    reward = live[1][0]
    (odd,) = judged(options, paying(reward, version=9))
    assert (odd["valid"], odd["next_block"]["allowed"], odd["relay"]["reason"]) == (True, True, "version")
    (cheap,) = judged(options, paying(reward, fee=3))
    assert (cheap["relay"]["reason"], cheap["relay"]["missing_fee"]) == ("min relay fee not met", 7)
    assert judged(options, paying(reward, fee=10))[0]["relay"]["allowed"]


def test_ancestors_in_the_input(judged, live, options):
    family = [paying(live[1][0])]
    for _ in range(3):
        family.append(paying(family[-1]))
    for order in (family, family[::-1]):
        assert all(
            each["next_block"]["allowed"] and each["relay"]["allowed"] for each in judged(options, *order)
        )
    locked = paying(family[0], sequence=1)
    assert judged(options, family[0], locked, status=1)[1]["next_block"]["opens_at_height"] == 112
    young = paying(live[1][50])
    assert judged(options, young, paying(young), status=1)[1]["next_block"]["allowed"] is False
    free = paying(live[1][0], fee=0)
    assert "submitpackage" in judged(options, free, paying(free))[1]["relay"]["advice"]


def test_a_high_s_is_valid_and_not_relayed(judged, live, options):
    script = asm(KEYS[0].public, "CHECKSIG")
    parent = paying(live[1][0], script=Program(P2WSH, script).wrapped()[0])
    tx = paying(parent)
    r, s = KEYS[0].numbers(SignatureHasher(tx, parent.amounts, parent.script_pubkeys).segwit(0, script, 1))
    tx.witnesses[0] = [der(r, ORDER - s), script]
    record = judged(options, parent, tx)[1]
    assert record["valid"] and "has a high S" in record["relay"]["advice"]


def test_prevouts_that_the_chain_lacks_or_contradicts(judged, run, live, options):
    (foreign,) = judged(options, Draft(locktime=800_000).line())
    assert foreign["valid"] and foreign["next_block"]["allowed"] is False
    line = {"tx": paying(live[1][50]).serialize().hex(), "prevouts": [{"amount": 1, "script_pubkey": "51"}]}
    assert f"the chain has {REWARD} sat" in run("verify-tx", "-", *options, lines=[line], status=1).stderr
    line["prevouts"] = [{"amount": REWARD, "script_pubkey": ANYONE.hex()}]
    assert judged(options, line, status=1)[0]["valid"] is False
    assert "coinbase_maturity" in judged([*options, "--no-chain"], line)[0]["unchecked"]


def test_a_txid_through_the_index(judged, run, live, options):
    assert judged(options, to_hex(live[1][4].txid))[0]["confirmed_at"] == 5
    assert "neither the pool nor a txid index" in run("verify-tx", "11" * 32, *options, status=2).stderr


def test_the_pool_and_what_a_replacement_lacks(judged, run, private):
    client, rewards, options = private
    first = paying(rewards[5], fee=5000)
    client.call("sendrawtransaction", first.serialize().hex())
    assert judged(options, to_hex(first.txid), paying(first))[1]["relay"]["allowed"]
    assert run("trace", "--txid", to_hex(first.txid), *options).stdout.endswith(
        "txn-already-in-mempool\nvalid\n"
    )
    for script, fee, reason in [
        (ANYONE, 2000, "insufficient fee"),
        (asm("RETURN", bytes(200)), 5100, "replacement-failed"),
    ]:

        def rival(fee, script=script):
            outputs = [TxOut(REWARD - fee - 1000, ANYONE), TxOut(1000, script)]
            return Transaction.build([TxIn(first.outpoints[0], b"", 0, WITNESS)], outputs)

        relay = judged(options, rival(fee))[0]["relay"]
        assert relay["reason"] == reason
        assert not judged(options, rival(fee + relay["missing_fee"] - 1))[0]["relay"]["allowed"]
        assert judged(options, rival(fee + relay["missing_fee"]))[0]["relay"]["allowed"]
    assert client.call("getrawmempool") == [to_hex(first.txid)]
    with pytest.raises(RpcError, match="TX decode failed"):
        client.call("getoutlook", "zz", [])


def test_trace_never_calls_a_bad_transaction_valid(run):
    overspent, second = Draft(), Draft(inputs=2).spend(Program(BARE, asm("RETURN")), 1)
    overspent.tx.amounts[0] = 1001
    for draft, error in ((overspent, "bad-txns-in-belowout"), (second, "OP_RETURN")):
        for choice in ([], ["--input", 0]):
            text = run("trace", "-", *choice, lines=[draft.line()], status=1).stdout
            assert "valid" not in text and error in text.splitlines()[-1]
            record = json.loads(run("trace", "-", "--json", *choice, lines=[draft.line()], status=1).stdout)
            assert (record["valid"], record["error"]) == (False, error)


def test_a_trace_fits_80_columns(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    script = asm(2, *[key.uncompressed for key in KEYS], "4 CHECKMULTISIGVERIFY")
    draft = Draft().spend(Program(P2WSH, script, [b"", *[KEYS[0].ecdsa(bytes(32))] * 2]))
    text = run("trace", "-", lines=[draft.line()], status=1).stdout
    assert max(map(len, text.splitlines())) <= 80 and draft.hasher().segwit(0, script, 1).hex() in text


def test_a_coin_that_an_ancestor_spends_too(judged, private):
    client, rewards, options = private
    parent = paying(rewards[7])
    middle = paying(parent)
    points = [outpoint(middle.txid, 0), parent.outpoints[0]]
    child = Transaction.build([TxIn(point, b"", 0, WITNESS) for point in points], [TxOut(REWARD, ANYONE)])
    from_the_input = judged(options, parent, middle, child, status=1)[2]
    for tx in (parent, middle):
        client.call("sendrawtransaction", tx.serialize().hex())
    for record in (from_the_input, *judged(options, child, status=1)):
        assert record["error"] == record["next_block"]["reason"] == "bad-txns-inputs-missingorspent"
        assert not record["relay"]["allowed"]


def test_signature_operations_are_counted_before_locks(judged, live, stopped):
    tx = paying(live[1][0], locktime=111, script=asm("CHECKMULTISIG") * 1001)
    assert judged(stopped, tx, status=1)[0]["next_block"]["reason"] == "bad-blk-sigops"


def test_given_prevouts_hide_neither_a_confirmation_nor_a_double_spend(judged, run, private):
    client, rewards, options = private
    paid, rival = paying(rewards[9]), paying(rewards[9], fee=2000)
    block = client.call("generateblock", f"raw({ANYONE.hex()})", [paid.serialize().hex()])["hash"]
    prevouts = [{"amount": REWARD, "script_pubkey": ANYONE.hex()}]
    paid, rival = ({"tx": tx.serialize().hex(), "prevouts": prevouts} for tx in (paid, rival))
    assert judged(options, paid)[0]["confirmed_at"] == client.call("getblockcount")
    for command in ("verify-tx", "trace"):
        assert "valid only with the prevouts" in run(command, "-", *options, lines=[rival]).stdout
    assert "not a txid but the hash of block" in run("verify-tx", block, *options, status=2).stderr
