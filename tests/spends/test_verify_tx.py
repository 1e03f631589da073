import json

import pytest

from script.block import Block
from script.hashes import to_hex
from script.transaction import Transaction
from tests.support.cli import t4node
from tests.support.data import SPENDS, data_bytes, data_path
from tests.support.scripts import BARE, KEYS, NATIVE, Draft, Program, asm
from validator.spends import reader

GOOD = Draft().line()
BAD = Draft(inputs=2).spend(Program(BARE, asm("1 2 EQUALVERIFY")), 1).line()


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def inputs(record):
    return [(txin["valid"], txin["error"]) for txin in record["inputs"]]


def test_all_real_spends():
    text = b"".join(data_bytes(f"spends/{name}.jsonl.xz") for name in SPENDS).decode()
    results = records(t4node("verify-tx", "-", "--json", input=text))
    assert [result["txid"] for result in results] == [json.loads(line)["txid"] for line in text.splitlines()]
    assert all(result["valid"] for result in results)
    assert sum(txin["valid"] for result in results for txin in result["inputs"]) == 23_868


def test_a_packed_file(run):
    assert run("verify-tx", data_path("spends/testnet4.jsonl.xz")).stderr == "563 valid\n"


def test_an_invalid_input_is_named(run):
    good, bad = records(run("verify-tx", "-", "--json", lines=[GOOD, BAD], status=1))
    assert (good["valid"], good["txid"]) == (True, to_hex(Draft().tx.txid))
    assert (bad["valid"], inputs(bad)) == (False, [(True, None), (False, "EQUALVERIFY")])
    assert (
        "INVALID\n  input 1: EQUALVERIFY: Script failed"
        in run("verify-tx", "-", lines=[BAD], status=1).stdout
    )


def test_rules_other_than_scripts(run):
    overspent, twice, heavy = (
        Draft(),
        Draft(inputs=2),
        Draft().spend(Program(NATIVE, asm(2, b"ab"), [bytes(4_000_000)])),
    )
    overspent.tx.amounts[0] = 1001
    twice.tx.outpoints[1] = twice.tx.outpoints[0]
    results = records(
        run("verify-tx", "-", "--json", lines=[d.line() for d in (overspent, twice, heavy)], status=1)
    )
    errors = ["bad-txns-in-belowout", "bad-txns-inputs-duplicate", "bad-blk-weight"]
    assert [(result["valid"], result["error"]) for result in results] == [(False, error) for error in errors]
    assert (inputs(results[0]), inputs(results[2])) == ([(True, None)], [(None, "NOT_RUN")])


def test_a_prevout_that_is_not_given_leaves_no_verdict_where_it_is_needed(run):
    draft = Draft(inputs=4).spend(Program(NATIVE, asm(1, KEYS[0].xonly)), 1)
    draft.scripts[2] = draft.scripts[1]
    for index, hash_type in [(1, 1), (2, 0x81)]:
        draft.tx.witnesses[index] = [
            KEYS[0].schnorr(draft.hasher().taproot(index, hash_type)) + bytes([hash_type])
        ]
    line = draft.line()
    line["prevouts"][3] = None
    (result,) = records(run("verify-tx", "-", "--json", lines=[line]))
    assert result["valid"] is None
    assert inputs(result) == [
        (True, None),
        (None, "PREVOUT_MISSING"),
        (True, None),
        (None, "PREVOUT_MISSING"),
    ]


def with_prevout(**fields):
    return GOOD | {"prevouts": [GOOD["prevouts"][0] | fields]}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"tx": ', "not one whole JSON object"),
        ("[1]", "JSON array"),
        ('{"tx": ' + "[" * 100_000, "nested too deeply"),
        ("words", "tx is not an even number of hex digits"),
        ({"prevouts": []}, "tx is missing"),
        (GOOD | {"tx": GOOD["tx"][:-2]}, "data ends early"),
        (GOOD | {"tx": GOOD["tx"] + "00"}, "bytes follow"),
        (GOOD | {"prevouts": []}, "0 prevouts for 1 inputs"),
        (GOOD | {"prevouts": 5}, "not a list"),
        (GOOD | {"prevouts": ["51"]}, "prevouts[0] is not an object"),
        (with_prevout(amount=1.0), "give whole satoshis"),
        (with_prevout(amount="1,000"), "give whole satoshis"),
        (with_prevout(amount=True), "give whole satoshis"),
        (with_prevout(amount=-1), "give whole satoshis"),
        (with_prevout(amount=2**63), "give whole satoshis"),
        (with_prevout(script_pubkey=None), "script_pubkey is missing"),
        (GOOD["tx"], "no prevouts are given, and there is no chain"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_reported_by_number_and_the_rest_still_run(run, line, problem):
    result = run("verify-tx", "-", "--json", lines=[GOOD, "", line, BAD], status=2)
    assert [(record["line"], record["valid"]) for record in records(result)] == [
        (1, True),
        (3, None),
        (4, False),
    ]
    assert result.stderr.startswith("line 3: ") and problem in result.stderr


def test_an_amount_may_be_quoted(run):
    assert run("verify-tx", "-", lines=[with_prevout(amount="1000")]).stderr == "1 valid\n"


def test_a_line_over_the_limit_is_skipped_whole(run, monkeypatch):
    monkeypatch.setattr(reader, "MAX_LINE_LENGTH", 1000)
    result = run("verify-tx", "-", "--json", lines=["0" * 5000, GOOD], status=2)
    assert [record["valid"] for record in records(result)] == [None, True]
    assert "line 1: the line is longer than 1,000" in result.stderr


def test_a_file_as_windows_saves_it(run, tmp_path):
    shouted = json.dumps(GOOD | {"tx": GOOD["tx"].upper()})
    (tmp_path / "saved.jsonl").write_bytes(f"\ufeff {shouted}\r\n\r\n".encode())
    assert run("verify-tx", tmp_path / "saved.jsonl").stdout == run("verify-tx", "-", lines=[GOOD]).stdout


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("absent", None, "cannot read"),
        ("torn.xz", b"\xfd7zXZ\x00", "cannot read"),
        ("empty", b"", "no transactions"),
    ],
)
def test_an_unusable_file(run, tmp_path, name, content, problem):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert problem in run("verify-tx", tmp_path / name, status=2).stderr


def test_bare_hex_takes_its_prevouts_from_the_chain(run, stored):
    chain, options = stored
    unconfirmed = Block.parse(chain.blocks[102]).transactions[1]
    (result,) = records(run("verify-tx", "-", "--json", *options, lines=[unconfirmed.serialize().hex()]))
    assert inputs(result) == [(True, None)] * 10
    changed = Transaction.parse(unconfirmed.serialize())
    changed.locktime += 1
    (result,) = records(
        run("verify-tx", "-", "--json", *options, lines=[changed.serialize().hex()], status=1)
    )
    assert not any(valid for valid, _ in inputs(result))


def test_confirmed_transactions_need_their_height(run, stored):
    chain, options = stored
    lines = [tx.serialize().hex() for tx in Block.parse(chain.blocks[101]).transactions[1:]]
    assert "give --height" in run("verify-tx", "-", *options, lines=lines, status=2).stderr
    assert run("verify-tx", "-", "--height", 101, *options, lines=lines).stderr == "10 valid\n"
    assert "ends at 101" in run("verify-tx", "-", "--height", 500, *options, lines=lines, status=2).stderr
