"""Each chain call gives what bitcoind gives on the same chain, field by field and digit by digit."""

import json
import random
import time
from pathlib import Path

import pytest

from script.hashes import to_hex
from script.program import push, push_number
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.bitcoind import needs_bitcoind
from tests.support.data import REAL_CHAINS, SPENDS, data_blocks, data_json, data_lines
from tests.support.forge import BASE, MATURE, extend, mine, raws, spend
from tests.support.rpc import beside_core

pytestmark = needs_bitcoind

UNKNOWN = "ab" * 32


@pytest.fixture
def pair(tmp_path):
    with beside_core(tmp_path) as pair:
        yield pair


def submit(pair, blocks):
    return [pair.same("submitblock", raw.hex()) for raw in blocks]


def compare_state(pair):
    for method in (
        "getblockchaininfo",
        "getblockcount",
        "getbestblockhash",
        "getchaintips",
        "gettxoutsetinfo",
    ):
        pair.same(method)


def compare_block(pair, block_hash, transactions=3):
    for verbose in (False, True):
        pair.same("getblockheader", block_hash, verbose)
    block = [pair.same("getblock", block_hash, verbosity) for verbosity in range(4)][1]
    for txid in block["tx"][:transactions] if isinstance(block, dict) else ():
        # Where there is no undo data Core fails at verbosity 2, and we leave the prevouts out.
        for verbosity in range(3 if block["confirmations"] > 0 else 2):
            pair.same("getrawtransaction", txid, verbosity, block_hash)
        for index in range(3):
            pair.same("gettxout", txid, index)


def test_every_script_type_through_a_reorganisation(pair, synthetic):
    compare_state(pair)
    fork = synthetic.fork(107).grow(4)
    assert submit(pair, synthetic.blocks[1:] + fork.blocks[108:])[-2:] == ["inconclusive", None]
    compare_state(pair)
    for block in synthetic.mined[:2] + synthetic.mined[100:] + fork.mined[108:]:
        compare_block(pair, to_hex(block.hash), transactions=20)
        pair.same("getblockhash", block.height)
    for hash_type in ("muhash", "none"):
        assert pair.same("gettxoutsetinfo", hash_type)["height"] == 111


def test_every_status_of_a_tip_and_every_change(pair):
    submit(pair, raws(BASE)[1:])
    stale, best = extend(BASE, 1), extend(BASE, 3)
    unjudged, greedy = mine(BASE, spend(MATURE[0])), mine(best, outputs=[TxOut(10**10, b"")])
    headed = extend(BASE, 2)
    submit(pair, [stale.raw, *raws(best)[-3:], unjudged.raw, greedy.raw, greedy.raw, best.raw])
    for block in (headed, headed.parent, headed, headed, greedy, mine(greedy), mine(best, solved=False)):
        pair.same("submitheader", block.raw[:80].hex())
    statuses = {tip["status"] for tip in pair.same("getchaintips")}
    assert statuses == {"active", "invalid", "valid-fork", "valid-headers", "headers-only"}
    for block in (stale, unjudged, greedy, headed):
        compare_block(pair, to_hex(block.hash))
    assert pair.same("getrawtransaction", UNKNOWN, 0, to_hex(headed.hash)) == -1

    for method, block in [
        ("invalidateblock", best),
        ("invalidateblock", best.parent.parent),
        ("reconsiderblock", best),
        ("reconsiderblock", greedy),
        ("invalidateblock", BASE.line()[0]),
        ("invalidateblock", BASE.line()[5]),
        ("reconsiderblock", BASE.line()[5]),
    ]:
        assert pair.same(method, to_hex(block.hash)) is None
        compare_state(pair)

    submit(pair, [mine(best, time=int(time.time())).raw])
    assert pair.same("getblockchaininfo")["initialblockdownload"] is False
    assert pair.same("waitforblockheight", 5)["height"] == pair.same("waitforblockheight", 500, 1)["height"]


def test_bad_arguments_get_cores_errors(pair):
    submit(pair, raws(BASE)[1:3])
    known = to_hex(BASE.line()[1].hash)
    hashes = [UNKNOWN, known.upper(), "ab", "zz" * 32, " " + known[1:], "é" * 32, "", 5, None, [], True]
    numbers = [-1, 0, 2, 3, 2**31, 2**32, 2**70, 1.5, "1", True, False, None, {}]
    for value in hashes:
        for method in ("getblock", "getblockheader", "reconsiderblock", "submitblock", "submitheader"):
            pair.same(method, value)
        pair.same("gettxout", value, 0)
        pair.same("getrawtransaction", value, 0, known)
        pair.same("getrawtransaction", UNKNOWN, 0, "" if value is None else value)
    for value in numbers:
        pair.same("getblockhash", value)
        pair.same("getblock", known, value)
        pair.same("getblock", UNKNOWN, value)
        pair.same("getblockheader", known, value)
        pair.same("gettxout", known, value)
        pair.same("gettxoutsetinfo", value)
        pair.same("gettxoutsetinfo", "none", value)
        pair.same("waitforblockheight", 1, value)
    raw = BASE.line()[3].raw.hex()
    for text in (raw + "\n", raw[:-2], raw[:-1], raw[:160] + "00", raw.upper() + "00"):
        pair.same("submitblock", text)
    assert pair.same("invalidateblock", UNKNOWN) == -5
    assert pair.same("getblock", blockhash=known, verbose=0) == BASE.line()[1].raw.hex()
    assert pair.same("getblock", args=[known], verbosity=2)["height"] == 1
    assert pair.same("getblock", args=[known, 1], verbosity=2) == -8
    assert pair.same("getblock", blockhash=known, colour=1) == -8
    assert pair.same("getblock", verbosity=1) == -3
    assert pair.same("addnode", "127.0.0.1:1", "remove") == -24


def odd_scripts():
    """Each template, near misses of it, and noise."""
    rng = random.Random(1)
    keys = [bytes([first]) + rng.randbytes(size) for first in range(1, 9) for size in (32, 64)]
    scripts = [b"", bytes.fromhex("51024e73"), b"\x6a" + push(bytes(9000)), *(bytes([n]) for n in range(256))]
    scripts += [b"\x76\xa9\x14" + bytes(20) + b"\x88\xac", b"\xa9\x14" + bytes(20) + b"\x87"]
    scripts += [push(key) + b"\xac" for key in keys]
    scripts += [
        push_number(v) + push(rng.randbytes(n)) for v in (0, 1, 1, 1, 2, 16) for n in (1, 2, 20, 32, 40, 41)
    ]
    for required, count in [(0, 1), (1, 1), (2, 1), (2, 3), (16, 16), (17, 20), (1, 21)]:
        for key in (keys[2], keys[7], keys[11]):
            scripts.append(push_number(required) + push(key) * count + push_number(count) + b"\xae")
    scripts += [b"\x01\x01" + push(keys[2]) + b"\x51\xae", b"\x51\x4c\x21" + keys[2] + b"\x51\xae"]
    for script in rng.choices(scripts[259:], k=1500):
        at = rng.choice([0, 1, len(script) - 2, len(script) - 1, len(script), rng.randrange(len(script))])
        scripts.append(script[:at] + rng.randbytes(rng.randrange(2)) + script[at + rng.randrange(2) :])
    return scripts + [rng.choice([b"", b"\x6a"]) + rng.randbytes(rng.randrange(12)) for _ in range(500)]


def compare_on_a_side_chain(pair, transactions):
    """A block that is stored but never connected may hold any transaction."""
    submit(pair, raws(extend(BASE.line()[0], 1))[1:])
    block = mine(BASE.line()[0], *transactions)
    assert submit(pair, [block.raw]) == ["inconclusive"]
    described = pair.same("getblock", to_hex(block.hash), 2)
    assert len(described["tx"]) == 1 + len(transactions)
    return described


def test_odd_scripts_are_described_alike(pair):
    scripts = odd_scripts()
    signature = bytes.fromhex("3006020101020101")
    unlocking = [start + push(signature + bytes([n])) for n in range(256) for start in (b"", b"\x6a")]
    for start in range(0, len(scripts), 500):  # within a block's limit on signature operations
        inputs = [
            TxIn(outpoint(bytes(32), n), s) for n, s in enumerate(scripts[start : start + 500] + unlocking)
        ]
        outputs = [TxOut(n**5 // 100, script) for n, script in enumerate(scripts[start : start + 500])]
        compare_on_a_side_chain(pair, [Transaction.build(inputs, outputs, version=2**32 - 1)])


def test_the_recorded_scripts_are_cores(pair):
    recorded = json.loads(Path(__file__).with_name("scripts.json").read_text())
    outputs = [TxOut(0, bytes.fromhex(facts["hex"])) for facts in recorded]
    block = compare_on_a_side_chain(pair, [Transaction.build([TxIn(bytes(36))], outputs)])
    assert [output["scriptPubKey"] for output in block["tx"][1]["vout"]] == recorded


def test_real_transactions_are_described_alike(pair):
    for name in SPENDS:
        lines = data_lines(f"spends/{name}.jsonl.xz")
        transactions = [Transaction.parse(bytes.fromhex(line["tx"])) for line in lines]
        compare_on_a_side_chain(
            pair, [tx for tx in transactions if tx.size < 2000 and not tx.locktime][:1000]
        )


@pytest.mark.parametrize("network", REAL_CHAINS)
def test_real_chains(tmp_path, network):
    blocks = data_blocks(REAL_CHAINS[network]["file"])[:600]
    with beside_core(tmp_path, network=network) as pair:
        submit(pair, blocks[1:])
        compare_state(pair)
        for height in [0, 599, *sorted(range(600), key=lambda height: -len(blocks[height]))[:15]]:
            compare_block(pair, pair.same("getblockhash", height))


@pytest.mark.parametrize("name", ["invalid-block", "nulldummy", "segwit"])
def test_the_state_that_a_stream_leaves(tmp_path, name):
    stream, blocks = data_json(f"streams/{name}.json"), iter(data_blocks(f"streams/{name}.blk.xz"))
    with beside_core(tmp_path, stream["testactivationheight"]) as pair:
        for step in stream["steps"]:
            assert submit(pair, [next(blocks)]) == [step["result"]]
        compare_state(pair)
        for tip in pair.same("getchaintips")[:10]:
            compare_block(pair, tip["hash"], transactions=2)
