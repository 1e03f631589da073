"""`make mutate` takes minutes. These show at once that it still fits the code."""

import ast

from tests.consensus.rules_page import rules_by_phase
from tests.mutation.equivalent import EQUIVALENT
from tests.mutation.mutants import BYPASSED, CREDULOUS, LIMITS, ROOT, SHORTCUTS, SPOILED, find_mutants

MUTANTS = find_mutants()
NAMES = {mutant.name for mutant in MUTANTS}


def test_every_mutant_changes_its_file_and_still_parses():
    for mutant in MUTANTS:
        source = (ROOT / mutant.file).read_bytes()
        assert (mutated := mutant.apply(source)) != source and ast.parse(mutated), mutant.name


def test_every_named_fault_finds_its_place():
    assert {f"{file} {name}: accepts everything" for file, name in CREDULOUS} <= NAMES
    assert {f"{file} {name}: bypasses {call}" for file, name, call, _ in BYPASSED} <= NAMES
    assert {mutant.function for mutant in MUTANTS} >= LIMITS | SHORTCUTS
    spoiled = {(mutant.file, mutant.node.value) for mutant in MUTANTS if mutant.change.startswith("spoils")}
    assert spoiled == {(file, value) for file, values in SPOILED.items() for value in values}


def test_every_rule_is_switched_off_in_turn():
    silenced = {mutant.function.split(".")[-1] for mutant in MUTANTS if "never raises" in mutant.change}
    silenced |= {mutant.change.removeprefix("without ") for mutant in MUTANTS}
    assert {rule.name for rules in rules_by_phase().values() for rule in rules} <= silenced


def test_no_excuse_outlives_its_mutant():
    assert not EQUIVALENT.keys() - NAMES
