"""Every form that the reader takes, clean and as people save it."""

import base64
import json
import textwrap

import pytest

from script.block import Block
from script.encoding import with_length
from script.hashes import to_hex
from script.templates import PAY_TO_ANCHOR
from script.transaction import (
    Transaction,
    TxIn,
    TxOut,
    outpoint,
    pack_u32,
    serialize_output,
    serialize_witness,
)
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.scripts import NESTED_P2WSH, Draft, Program, asm
from validator.spends import inquiry
from validator.spends.reader import read_spends

DRAFT = Draft(outputs=2, locktime=7).spend(Program(NESTED_P2WSH, asm("2 EQUAL"), [b"\x02"]))
DRAFT.amounts[0] = 2_099_999_997_690_001  # a float times 1e8 may be one satoshi out
RAW = DRAFT.tx.serialize()
TX, SPENT = Transaction.parse(RAW), TxOut(DRAFT.amounts[0], DRAFT.scripts[0])
WITNESS = [item.hex() for item in TX.witnesses[0]]


def psbt_of(*maps):
    return b"psbt\xff" + b"".join(
        b"".join(with_length(bytes([key])) + with_length(value) for key, value in pairs.items()) + b"\0"
        for pairs in maps
    )


UNSIGNED = Transaction.build(
    [TxIn(TX.outpoints[0], sequence=0)], [TxOut(0, b""), TxOut(1, b"Q")], 2, 7
).serialize()
FINAL = {1: serialize_output(*SPENT), 7: TX.script_sigs[0], 8: serialize_witness(TX.witnesses[0])}
PSBT = psbt_of({0: UNSIGNED}, FINAL, {}, {})
PSBT_2 = psbt_of(
    {2: pack_u32(2), 4: b"\1", 5: b"\2", 0xFB: pack_u32(2)},
    FINAL | {0x0E: TX.outpoints[0][:32], 0x0F: bytes(4), 0x10: bytes(4), 0x12: pack_u32(7)},
    {3: bytes(8), 4: b""},
    {3: (1).to_bytes(8, "little"), 4: b"Q"},
)
POINT = {"txid": to_hex(TX.outpoints[0][:32]), "vout": 0, "sequence": 0}
ESPLORA = {
    "txid": to_hex(TX.txid),
    "version": 2,
    "locktime": 7,
    "vin": [
        POINT
        | {
            "scriptsig": TX.script_sigs[0].hex(),
            "witness": WITNESS,
            "prevout": {"value": SPENT.amount, "scriptpubkey": SPENT.script_pubkey.hex()},
        }
    ],
    "vout": [{"value": 0, "scriptpubkey": ""}, {"value": 1, "scriptpubkey": "51"}],
}
COINS = {"value": 20999999.97690001, "scriptPubKey": {"hex": SPENT.script_pubkey.hex()}}
DECODED = {
    "version": 2,
    "locktime": 7,
    "vin": [
        POINT | {"scriptSig": {"hex": TX.script_sigs[0].hex()}, "txinwitness": WITNESS, "prevout": COINS}
    ],
    "vout": [{"value": 0.0, "scriptPubKey": {"hex": ""}}, {"value": 1e-8, "scriptPubKey": {"hex": "51"}}],
}
DECODED_PSBT = {
    "tx": DECODED | {"vin": [POINT]},
    "inputs": [
        {
            "witness_utxo": COINS,
            "final_scriptSig": {"hex": TX.script_sigs[0].hex()},
            "final_scriptwitness": WITNESS,
        }
    ],
}
DOCUMENTS = {
    "ours": DRAFT.line(),
    "esplora": ESPLORA,
    "core": DECODED | {"hex": RAW.hex()},
    "core without hex": DECODED,
    "reply": {"result": DECODED, "error": None, "id": 1},
    "array": [ESPLORA],
    "getblock": {"hash": "11" * 32, "tx": [DECODED]},
    "decodepsbt": DECODED_PSBT,
    "walletprocesspsbt": {"psbt": base64.b64encode(PSBT).decode(), "complete": True},
}
TEXTS = {
    **{name: json.dumps(value) for name, value in DOCUMENTS.items()},
    **{f"{name}, indented": json.dumps(value, indent=2) for name, value in DOCUMENTS.items()},
    "psbt base64": base64.b64encode(PSBT).decode(),
    "psbt hex": PSBT.hex(),
    "psbt upper-case hex": PSBT.hex().upper(),
    "psbt 2": PSBT_2.hex(),
}


def folded(text, width):
    return "\n".join(line[n : n + width] for line in text.splitlines() for n in range(0, len(line), width))


@pytest.fixture
def read(tmp_path):
    def records(content):
        (tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_spends(tmp_path / "input"))

    return records


def facts(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", TEXTS)
def test_each_form_gives_the_same_spend_however_it_is_saved(read, name):
    for text in (TEXTS[name], folded(TEXTS[name], 64), folded(TEXTS[name], 75)):
        for saved in (text, "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"):
            assert [(line.raw, line.prevouts) for line in read(saved)] == [(RAW, [SPENT])]
        assert [line.raw for line in read(f"# two\n```json\n{text}\n{text}\n```")] == [RAW, RAW]


def test_bytes_and_bare_hex(read):
    assert [(line.raw, line.prevouts) for line in read(PSBT)] == [(RAW, [SPENT])]
    for content in (RAW, "0x" + RAW.hex(), RAW.hex(" "), f'"{RAW.hex()}"', folded(RAW.hex().upper(), 64)):
        assert [(line.raw, line.prevouts) for line in read(content)] == [(RAW, None)]
    wrapped = folded(RAW.hex(), 60)
    assert [line.number for line in read(f"{wrapped}\n{wrapped}")] == [1, wrapped.count("\n") + 2]
    assert [record.txid for record in read(f"{to_hex(TX.txid)}\n" * 2)] == [TX.txid] * 2


def test_the_text_itself_as_the_argument(run):
    for name in ("psbt base64", "psbt hex", "esplora, indented"):
        assert run("verify-tx", TEXTS[name]).stderr == "1 valid\n"
        assert run("trace", TEXTS[name]).stdout.endswith("\nvalid\n")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (
            psbt_of({0: UNSIGNED}, {1: FINAL[1]}, {}, {}),
            "PSBT that is not final: there is no final script or witness for input 0",
        ),
        (json.dumps(DECODED_PSBT | {"inputs": [{}]}, indent=1), "PSBT that is not final"),
        (psbt_of({0: UNSIGNED}, FINAL | {0: RAW}, {}, {}), "not the one it spends"),
        (PSBT[:-9], "damaged PSBT: data ends early"),
        (folded(TEXTS["psbt base64"][:-40], 64), "damaged PSBT"),
        (folded(RAW.hex()[:-8], 60), "data ends early"),
        (TEXTS["esplora, indented"][:-30], "not one whole JSON object"),
        (TEXTS["esplora, indented"].replace('"version": 2,', '"version": 2'), "at line 4, column 3"),
        (json.dumps([{"name": 1}] * 3, indent=1), "of no known form"),
        (json.dumps({"result": None, "error": {"code": -5}}), "RPC reply without a result"),
        (TEXTS["esplora"].replace('"value": 1,', '"value": 1.0,'), "give whole satoshis"),
        (TEXTS["core"].replace("20999999.97690001", "0.000000001"), "to 8 decimals"),
        (textwrap.fill("Some prose, and more of it. " * 20), "nothing from here to line 9 is a transaction"),
        (RAW.hex().encode("utf-16"), "not UTF-8 text"),
        (TEXTS["core"].encode("utf-16"), "UTF-16, as Windows PowerShell's > writes it; save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_judged_gets_one_message(read, content, problem):
    (record,) = read(content)
    assert problem in record.problem


def test_an_anchor_needs_no_final_field(read):
    (line,) = read(psbt_of({0: UNSIGNED}, {1: serialize_output(240, PAY_TO_ANCHOR)}, {}, {}))
    assert line.raw == UNSIGNED


def test_an_edited_transaction_is_judged_as_it_stands(run):
    result = run("verify-tx", json.dumps(ESPLORA | {"locktime": 8}))
    assert "its txid field is not that of its contents" in result.stderr


def test_a_parent_supplies_its_child_from_before_or_after(run, monkeypatch):
    child = Transaction.build([TxIn(outpoint(TX.txid, 1))], [TxOut(1, b"")]).serialize().hex()
    for lines in ([DRAFT.line(), child], [child, DRAFT.line()], [json.dumps([child, ESPLORA])]):
        assert run("verify-tx", "-", lines=lines).stderr == "2 valid\n"
    assert run("trace", "-", lines=[child, DRAFT.line()]).stdout.endswith("\nvalid\n")
    monkeypatch.setattr(inquiry, "WINDOW_BYTES", 100)
    assert "no prevouts are given" in run("verify-tx", "-", lines=[DRAFT.line(), child], status=2).stderr


def test_a_raw_block(run, stored, tmp_path):
    chain, options = stored
    (tmp_path / "block").write_bytes(chain.blocks[101])
    confirmed = facts(run("verify-tx", tmp_path / "block", "--json", *options))
    assert [(each["item"], each["valid"], each["confirmed_at"]) for each in confirmed] == [
        (n, True, 101) for n in range(11)
    ]
    assert {
        each["valid"] for each in facts(run("verify-tx", chain.blocks[102].hex(), "--json", *options))
    } == {True}
    assert run("trace", tmp_path / "block", *options).stdout.endswith("confirmed at height 101\nvalid\n")
    assert run("verify-tx", tmp_path / "block", status=2).stderr.count("there is no chain") == 1


@needs_bitcoind
def test_what_core_really_prints(run, stored, tmp_path):
    chain, _ = stored
    with running_bitcoind(tmp_path / "core") as core:
        core.submit(chain.blocks[1:102])
        block = core.rpc("getblock", core.rpc("getbestblockhash"), 3)
        decoded = core.rpc("decodepsbt", TEXTS["psbt base64"])
    assert run("verify-tx", json.dumps(block, default=float)).stderr == "11 valid\n"
    for tx in block["tx"]:
        del tx["hex"]
    assert run("verify-tx", json.dumps(block, default=float)).stderr == "11 valid\n"
    assert run("verify-tx", json.dumps(decoded, default=float)).stderr == "1 valid\n"


def test_a_loose_coinbase_is_named(run, stored):
    chain, options = stored
    coinbase = Block.parse(chain.blocks[102]).transactions[0].serialize().hex()
    for where in ([], options):
        (record,) = facts(run("verify-tx", coinbase, "--json", *where, status=1))
        assert (record["valid"], record["error"]) == (False, "coinbase")
        assert "coinbase" in run("trace", coinbase, *where, status=1).stderr


def test_an_argument_in_quotes_and_a_long_one_of_no_known_form(run):
    assert " valid" in run("verify-tx", f"'{PSBT.hex()}'").stdout
    said = run("verify-tx", "z" + RAW.hex() * 3, status=2).stderr
    assert "neither a file's name nor a transaction" in said and len(said) < 200
