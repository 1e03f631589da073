import json
from itertools import islice

import pytest

from script.block import Block
from script.flags import CONSENSUS
from script.hashes import to_hex
from script.sighash import SignatureHasher
from script.trace import LAST_STEPS, trace_input
from script.transaction import Transaction
from tests.differential.harness import case_from, tapes
from tests.differential.targets import Spending
from tests.support.scripts import BARE, KEYS, NATIVE, P2SH, P2WSH, TAPSCRIPT, Draft, Program, asm, outcome


@pytest.fixture
def traced(run):
    def trace(program, *options, status=0):
        lines = [Draft().spend(program).line()]
        return json.loads(run("trace", "-", "--json", *options, lines=lines, status=status).stdout)

    return trace


def test_each_step_with_its_stacks(traced):
    trace = traced(Program(P2WSH, asm("TOALTSTACK 0 IF RETURN ELSE FROMALTSTACK ENDIF"), [b"\x07"]))
    assert [(s["op"], s["offset"], s["skipped"], s["stack"], s["altstack"]) for s in trace["steps"]] == [
        ("start", None, False, ["07"], []),
        ("OP_TOALTSTACK", 0, False, [], ["07"]),
        ("OP_0", 1, False, [""], ["07"]),
        ("OP_IF", 2, False, [], ["07"]),
        ("OP_RETURN", 3, True, [], ["07"]),
        ("OP_ELSE", 4, False, [], ["07"]),
        ("OP_FROMALTSTACK", 5, False, ["07"], []),
        ("OP_ENDIF", 6, False, ["07"], []),
    ]
    assert (trace["valid"], trace["failed_step"]) == (True, None)


@pytest.mark.parametrize(
    ("program", "error", "script", "op", "offset"),
    [
        (Program(P2SH, asm("1 2 EQUALVERIFY 1")), "EQUALVERIFY", "redeem_script", "OP_EQUALVERIFY", 2),
        (Program(BARE, asm("1 0x4c")), "BAD_OPCODE", "script_pubkey", "truncated push", 1),
        (Program(BARE, asm(0)), "EVAL_FALSE", "input", "rule", None),
        (Program(NATIVE, asm(1, KEYS[0].xonly), [bytes(64)]), "SCHNORR_SIG", "input", "key path", None),
        (
            Program(NATIVE, asm(1, KEYS[0].xonly), [b"", b"\xc0" + KEYS[0].xonly]),
            *("WITNESS_PROGRAM_MISMATCH", "input", "commitment", None),
        ),
    ],
)
def test_the_exact_failing_step(traced, program, error, script, op, offset):
    trace = traced(program, status=1)
    last = trace["steps"][-1]
    assert (trace["error"], last["script"], last["op"], last["offset"]) == (error, script, op, offset)
    assert trace["failed_step"] == last["step"]


def test_the_table_shows_the_signature_hash(run):
    script = asm(KEYS[0].public, "CHECKSIGVERIFY 1")
    draft = Draft().spend(Program(P2WSH, script, [KEYS[0].ecdsa(bytes(32))]))
    table = run("trace", "-", lines=[draft.line()], status=1).stdout
    assert f"ecdsa check: FAILS\n        sighash      {draft.hasher().segwit(0, script, 1).hex()}" in table
    assert "INVALID at step 2 (OP_CHECKSIGVERIFY at offset 34 of witness_script): CHECKSIGVERIFY" in table


def test_a_long_script_shows_a_window_and_its_end(traced):
    program = Program(TAPSCRIPT, asm(1) * 5 + asm("NOP") * 5000 + asm("RETURN"))
    trace = traced(program, "--from-step", 100, "--steps", 3, "--stack-items", 2, status=1)
    assert [step["step"] for step in trace["steps"]] == [100, 101, 102, *range(5008 - LAST_STEPS, 5008)]
    assert (trace["steps"][0]["stack"], trace["steps"][0]["stack_size"]) == (["01", "01"], 5)


@pytest.mark.parametrize(
    ("program", "why"),
    [
        (Program(NATIVE, asm(2, b"ab")), "witness version"),
        (Program(TAPSCRIPT, asm("RETURN 0x50")), "OP_SUCCESS"),
        (Program(TAPSCRIPT, asm("RETURN"), leaf_version=0xC2), "leaf version"),
    ],
)
def test_a_spend_that_runs_no_script_says_why(run, program, why):
    last_line = run("trace", "-", lines=[Draft().spend(program).line()]).stdout.splitlines()[-1]
    assert last_line.startswith("valid") and why in last_line


def test_tracing_changes_no_outcome():
    for case in map(case_from, islice(tapes("trace"), 1500)):
        if isinstance(case, Spending):
            hasher = SignatureHasher(Transaction.parse(case.data), *zip(*case.prevouts, strict=True))
            error = trace_input(hasher, 0, CONSENSUS).error
            assert (error.name if error else "OK") == outcome(hasher)


def test_choosing_the_transaction_and_input(run):
    second = Draft(inputs=2).spend(Program(BARE, asm("RETURN")), 1)
    lines, txid = [Draft().line(), second.line()], to_hex(Transaction.parse(second.tx.serialize()).txid)
    assert run("trace", "-", "--line", 2, lines=lines, status=1).stdout.startswith("input 1 of")
    run("trace", "-", "--line", 2, "--input", 1, lines=lines, status=1)
    run("trace", "-", "--txid", txid.upper(), "--input", 1, lines=lines, status=1)
    assert "no input 1" in run("trace", "-", "--input", 1, lines=lines, status=2).stderr
    assert "no transaction on line 3" in run("trace", "-", "--line", 3, lines=lines, status=2).stderr
    assert "line 1: tx is not" in run("trace", "-", lines=["zz"], status=2).stderr
    assert "give FILE, or" in run("trace", "--txid", txid, status=2).stderr


def test_from_a_stored_block(run, stored):
    chain, options = stored
    for tx in Block.parse(chain.blocks[101]).transactions[1:]:
        trace = json.loads(
            run("trace", "--txid", to_hex(tx.txid), "--height", 101, "--json", *options).stdout
        )
        assert trace["valid"] and any(step["checks"] for step in trace["steps"])
    absent = run("trace", "--txid", "00" * 32, "--height", 101, *options, status=2)
    assert "no transaction after the coinbase of block 101" in absent.stderr
