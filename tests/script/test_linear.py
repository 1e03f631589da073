"""Work grows in proportion to size. It is counted here; `benchmarks/scripts.py` times it."""

import tracemalloc

import pytest

from script.flags import CONSENSUS
from script.machine import Machine
from tests.support.costly import TAPSCRIPTS, tapscript_spend
from tests.support.scripts import BARE, KEYS, P2WSH, TAPSCRIPT, Draft, Program, asm, der, outcome
from tests.support.work import Digests, lines_run


@pytest.mark.parametrize("shape", TAPSCRIPTS)
def test_ten_times_the_script_runs_ten_times_the_code(shape):
    small, large = (lines_run(tapscript_spend(shape, size)) for size in (4000, 40_000))
    assert large < 11 * small


def test_a_tapscript_that_fills_a_block_is_held_in_memory_a_few_times_only():
    hasher = tapscript_spend("pushes", 3_990_000)
    tracemalloc.start()
    result, (_, peak) = outcome(hasher), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == "OK" and peak < 4 * 3_990_000


def test_a_block_full_of_nested_branches():
    assert outcome(tapscript_spend("nested IF", 3_990_000)) == "OK"


@pytest.mark.parametrize(
    "program",
    [
        Program(
            TAPSCRIPT,
            asm(KEYS[0].xonly, "2DUP CHECKSIGVERIFY " * 99, "CHECKSIG"),
            [bytes(64) + b"\x03"],
            b"P" * 5000,
        ),
        Program(P2WSH, asm(KEYS[0].public, "2DUP CHECKSIG DROP " * 60, "CHECKSIG NOT"), [der(1, 1, 3)]),
        Program(BARE, asm(1, *[KEYS[0].public] * 20, "20 CHECKMULTISIG NOT"), [b"", der(1, 1)]),
    ],
    ids=["tapscript SINGLE", "segwit SINGLE", "legacy multisig"],
)
def test_a_large_output_is_not_hashed_for_each_check(program, hashed):
    draft = Draft().spend(program)
    draft.tx.outputs[0] = bytes(100_000)
    assert outcome(draft.hasher(), machine=Machine(CONSENSUS, Digests())) == "OK"
    assert 100_000 < sum(hashed) < 250_000


@pytest.mark.parametrize("digest", [lambda h, n: h.segwit(n, b"", 1), lambda h, n: h.taproot(n, 0)])
def test_what_inputs_share_is_hashed_once(hashed, digest):
    hasher = Draft(inputs=200, outputs=50).hasher()
    hashed.clear()
    assert len({digest(hasher, index) for index in range(200)}) == 200
    assert 0 < sum(hashed) < 200 * 400
