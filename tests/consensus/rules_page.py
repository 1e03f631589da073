"""Writes docs/rules.md from the rules' own code: `make rules`."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]

# Where checking starts for each of Core's functions, in the order that a block meets them
PHASES = {
    "CheckBlockHeader": ["check_proof_of_work"],
    "AcceptBlockHeader": ["accept"],
    "ContextualCheckBlockHeader": ["check_header_in_context"],
    "CheckBlock": ["parse_block", "check_block"],
    "CheckTransaction": ["check_transaction"],
    "ContextualCheckBlock": ["check_block_in_context"],
    "ConnectBlock": ["overwrites_no_coin", "check_spending"],
    "CheckTxInputs": ["check_inputs"],
}
# Each error that a rule raises, and which of its arguments is the reason
REASON_PLACE = {"Rejection": 0, "Refusal": 1}
INTRODUCTION = """\
# Rules

`make rules` writes this page from the code. [Mutation testing](mutation.md) shows that weakening a rule makes
a test fail.

## Consensus

Each section is a function of Bitcoin Core, with our rules in the order that they run. `CheckBlock` runs
`CheckTransaction` on each transaction. `ConnectBlock` starts each one but the coinbase with `CheckTxInputs`.
A rule applies from genesis unless its row names a soft fork, and each network's table says when that starts.
Each rule's test runs on our chain and, where `bitcoind` is installed and regtest can reach the case, on
Core's too.
"""
POLICY_INTRODUCTION = """\
## Relay policy

These rules decide what the mempool takes. They never decide whether a block is valid.
"""


class Rule(NamedTuple):
    name: str
    file: str
    requirement: str
    reasons: list[str]


def definitions(*patterns):
    """Each function and table in these files, by name, with its file."""
    found = {}
    for path in sorted(path for pattern in patterns for path in ROOT.glob(pattern)):
        tree, file = ast.parse(path.read_bytes()), str(path.relative_to(ROOT))
        found |= {node.name: (node, file) for node in _in_order(tree, ast.FunctionDef)}
        for node in tree.body:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                found[ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)] = (
                    node,
                    file,
                )
    return found


def _in_order(node, kind):
    return sorted((n for n in ast.walk(node) if isinstance(n, kind)), key=lambda n: (n.lineno, n.col_offset))


CODE = definitions("validator/chain/tree.py", "validator/consensus/*.py")
del CODE["__init__"]
CODE |= definitions("validator/consensus/spending.py")  # a method has the name of its `check_spending`
TESTS = definitions("tests/consensus/test_*.py")
POLICY_TESTS = definitions("tests/policy/test_*.py", "tests/mempool/test_*.py")


def reasons_of(node, code=CODE):
    """Those that a function gives itself, or through the private functions that it calls."""
    assigned = {ast.unparse(n.targets[0]): n.value for n in _in_order(node, ast.Assign)}
    reasons, raised = [], [statement.exc for statement in _in_order(node, ast.Raise)]
    for call in _in_order(node, ast.Call):
        name = ast.unparse(call.func)
        if name in REASON_PLACE and call in raised:
            text = call.args[REASON_PLACE[name]]
            text = assigned.get(ast.unparse(text), text)
            parts = text.values if isinstance(text, ast.JoinedStr) else [text]
            reasons.append("".join(part.value if isinstance(part, ast.Constant) else "…" for part in parts))
        elif name.startswith("_") and name in code and code[name][0] is not node:
            reasons += reasons_of(code[name][0], code)
    return [reason for reason in dict.fromkeys(reasons) if not reason.startswith("…")]


def as_rule(name, code=CODE):
    node, file = code[name]
    if name.startswith(("_", "is_mutated")) or not (reasons := reasons_of(node, code)):
        return None
    return Rule(name, file, (ast.get_docstring(node) or "").partition("\n\n")[0].replace("\n", " "), reasons)


def rules_from(name, seen):
    if rule := as_rule(name):
        yield rule
    for used in _in_order(CODE[name][0], ast.Name):
        if used.id in CODE and used.id not in seen:
            seen.add(used.id)
            yield from rules_from(used.id, seen)


def rules_by_phase():
    seen = {name for names in PHASES.values() for name in names}
    return {
        core: [rule for name in names for rule in rules_from(name, seen)] for core, names in PHASES.items()
    }


def policy_by_file():
    """Each module's opening sentence, with its rules in the order that they are written."""
    for path in sorted(ROOT.glob("validator/policy/*.py")):
        code = definitions(str(path.relative_to(ROOT)))
        if rules := [rule for name in code if (rule := as_rule(name, code))]:
            yield path, ast.get_docstring(ast.parse(path.read_bytes())).partition("\n\n")[0], rules


def activations():
    """When each rule applies: by its row in a table, or by an `if "fork" in forks` around its call."""
    found = {}
    for node, _ in CODE.values():
        for call in _in_order(node, ast.Call):
            if ast.unparse(call.func) == "Row":
                when = [f"{keyword.arg} `{keyword.value.value}`" for keyword in call.keywords]
                found[ast.unparse(call.args[0])] = ", ".join(when)
        for branch in _in_order(node, ast.If):
            if fork := re.fullmatch(r"'(\w+)' in forks", ast.unparse(branch.test)):
                found |= {
                    ast.unparse(call.func): f"since `{fork[1]}`" for call in _in_order(branch, ast.Call)
                }
    return found


def _table(columns, rows):
    return [
        f"| {' | '.join(columns)} |",
        "|---" * len(columns) + "|",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
    ]


def _cells(rule, test_file):
    name, file, requirement, reasons = rule
    test = f"[test](../{test_file})" if test_file else ""
    return f"[`{name}`](../{file})", requirement, ", ".join(f"`{reason}`" for reason in reasons), test


def page():
    lines, when, columns = [INTRODUCTION], activations(), ["Rule", "Requires", "Reject reason", "Test"]
    for core, rules in rules_by_phase().items():
        rows = [(*_cells(rule, TESTS[f"test_{rule.name}"][1]), when.get(rule.name, "")) for rule in rules]
        lines += [f"### {core}", "", *_table([*columns, "Applies"], rows)]
    lines += ["### GetBlockScriptFlags", ""]
    lines += ["`P2SH`, `WITNESS` and `TAPROOT` apply from genesis, except in testnet3's block 394.", ""]
    flags = [(f"`{name.partition('.')[2]}`", when[name]) for name in when if name.startswith("script_flags.")]
    lines += [*_table(["Flag", "Applies"], flags), POLICY_INTRODUCTION]
    for path, summary, rules in policy_by_file():
        rows = [_cells(rule, POLICY_TESTS.get(f"test_{rule.name}", (None, None))[1]) for rule in rules]
        lines += [f"### `{path.name}`", "", summary, "", *_table(columns, rows)]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
