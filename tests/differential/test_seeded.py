"""The seeded comparisons that every test run makes, and proof that they can fail."""

import json
import random
from itertools import islice

import pytest

from script import interpreter, operations, sighash, signatures
from script.batch import BatchVerifier
from script.curve import Verifier
from script.errors import ScriptErrorCode
from script.transaction import Transaction
from tests.differential import harness
from tests.differential.harness import FIXTURES, Disagreement, Run, case_from, compare, tapes
from tests.differential.spends import LEGAL_FLAG_SETS, any_flag_sets, case_of, change_one_thing
from tests.differential.tape import Tape
from tests.differential.targets import BlockBytes, Spending, from_json, to_json
from tests.support.data import SPENDS, data_blocks, data_lines
from tests.support.scripts import Draft
from tests.support.work import need_source
from validator.synthetic.chains import build_chain

COMPARISONS = 150_000
POLICY = {"MINIMALDATA", "MINIMALIF", "NULLFAIL", "PUBKEYTYPE", "WITNESS_PUBKEYTYPE", "OP_CODESEPARATOR"}
POLICY |= {"SIG_HASHTYPE", "SIG_HIGH_S", "SIG_FINDANDDELETE"}


def run_until(comparisons):
    run, source = Run(), tapes(0)
    while run.comparisons.total() < comparisons:
        run.add(case_from(next(source)))
    run.settle()
    return run


def test_no_disagreement():
    run = run_until(COMPARISONS)
    print(run.summary())
    # The generators must stay deep.
    assert 0.6 < run.accepted["scripts"] / run.cases["scripts"] < 0.8
    assert all(run.accepted[target] > run.cases[target] / 10 for target in ("transactions", "blocks"))
    assert run.full_batches
    unseen = (
        {code.name for code in ScriptErrorCode if "DISCOURAGE" not in code.name} - POLICY - set(run.outcomes)
    )
    assert unseen <= {"SCHNORR_SIG"} and run.outcomes["deferred check"] and len(LEGAL_FLAG_SETS) == 96


@pytest.mark.parametrize("name", SPENDS)
def test_real_spends_with_one_thing_changed(name):
    run, source = Run(), random.Random(name)
    small = [line for line in data_lines(f"spends/{name}.jsonl.xz") if len(line["tx"]) < 1500]
    for line in source.sample(small, min(len(small), 200)):
        draft, tape = Draft(), Tape(source.randbytes(32))
        draft.tx = Transaction.parse(bytes.fromhex(line["tx"]))
        draft.amounts = [out["amount"] for out in line["prevouts"]]
        draft.scripts = [bytes.fromhex(out["script_pubkey"]) for out in line["prevouts"]]
        change_one_thing(tape, draft)
        run.add(case_of(draft, any_flag_sets(tape)[:3]))
    run.settle()
    assert run.accepted["scripts"] < run.cases["scripts"]


def test_real_blocks():
    blocks = data_blocks("chains/testnet4-isolated.blk") + data_blocks("chains/testnet3-0-4000.blk")[::40]
    assert {compare(BlockBytes(raw))["check", 3] for raw in blocks} == {"VALID"}


@pytest.mark.parametrize(("size", "expected"), [(1_000_000, "VALID"), (1_000_001, "CONSENSUS")])
def test_the_block_size_limit(size, expected):
    def block(padding):
        return build_chain(0).add(pay_to=b"\x6a\x4e" + bytes([255] * padding)).raw

    raw = block(900_000 + size - len(block(900_000)))
    assert (len(raw), compare(BlockBytes(raw))["check", 3]) == (size, expected)


def test_the_fuzzing_corpus_and_past_findings():
    kept = [case_from(bytes.fromhex(line)) for line in (FIXTURES / "corpus.txt").read_text().split()]
    found = [from_json(json.loads(path.read_text())) for path in FIXTURES.glob("findings/*.json")]
    run = Run()
    for case in kept + found:
        assert from_json(to_json(case)) == case
        run.add(case)
    run.settle()
    assert len(run.cases) == 3


FAULTS = {
    "false is 00": (signatures, "FALSE", b"\x00"),
    "negative zero is true": (operations, "is_true", any),
    "one more operation": (interpreter, "MAX_OPS", 202),
    "SINGLE signs zero": (sighash, "_ONE", bytes(32)),
    "separators are signed": (sighash, "_CODESEPARATOR", b""),
    "any DER will do": (signatures, "is_strict_der", bool),
    "any Schnorr signature will do": (Verifier, "schnorr", lambda *_: True),
    "any batch will do": (BatchVerifier, "_sum_is_zero", lambda *_: True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(monkeypatch, fault):
    need_source()
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(Disagreement):
        run_until(COMPARISONS)


def test_a_finding_is_shrunk_into_a_fixture(monkeypatch, tmp_path):
    need_source()
    with monkeypatch.context() as faulty:
        faulty.setattr(*FAULTS["negative zero is true"])
        tape = next(filter(harness.fails, islice(tapes(0), 20_000)))
        case = from_json(json.loads(harness.keep_finding(tape, tmp_path).read_text()))
        with pytest.raises(Disagreement):
            compare(case)
    assert isinstance(case, Spending) and len(case.data) <= len(case_from(tape).data)
    assert compare(case)
