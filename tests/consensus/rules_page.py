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
}
INTRODUCTION = """\
# Consensus rules

`make rules` writes this page from the code. Each section is a function of Bitcoin Core, with our rules in the
order that they run. Each rule's test runs on our chain and, where `bitcoind` is installed and regtest can
reach the case, on Core's too. [Mutation testing](mutation.md) shows that weakening a rule fails a test.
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
        found |= {node.name: (node, file) for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        found |= {
            ast.unparse(node.targets[0]): (node, file) for node in tree.body if isinstance(node, ast.Assign)
        }
    return found


CODE = definitions("validator/chain/tree.py", "validator/consensus/*.py")
TESTS = definitions("tests/consensus/test_*.py")


def _in_order(node, kind):
    return sorted((n for n in ast.walk(node) if isinstance(n, kind)), key=lambda n: (n.lineno, n.col_offset))


def reasons_of(node):
    assigned = {ast.unparse(n.targets[0]): n.value for n in _in_order(node, ast.Assign)}
    reasons = []
    for call in _in_order(node, ast.Call):
        if ast.unparse(call.func) == "Rejection":
            text = assigned.get(ast.unparse(call.args[0]), call.args[0])
            parts = text.values if isinstance(text, ast.JoinedStr) else [text]
            reasons.append("".join(part.value if isinstance(part, ast.Constant) else "…" for part in parts))
    return list(dict.fromkeys(reasons))


def rules_from(name, seen):
    node, file = CODE[name]
    if reasons := reasons_of(node):
        yield Rule(name, file, ast.get_docstring(node).partition("\n\n")[0].replace("\n", " "), reasons)
    for used in _in_order(node, ast.Name):
        if used.id in CODE and used.id not in seen:
            seen.add(used.id)
            yield from rules_from(used.id, seen)


def rules_by_phase():
    seen = {name for names in PHASES.values() for name in names}
    return {
        core: [rule for name in names for rule in rules_from(name, seen)] for core, names in PHASES.items()
    }


def page():
    lines = [INTRODUCTION]
    for core, rules in rules_by_phase().items():
        lines += [
            f"## {core}",
            "",
            "| Rule | Requires | BIP | Reject reason | Test |",
            "|---|---|---|---|---|",
        ]
        for name, file, requirement, reasons in rules:
            bips = ", ".join(sorted(set(re.findall(r"BIP(\d+)", requirement)), key=int))
            listed = ", ".join(f"`{reason}`" for reason in reasons)
            test = f"[`test_{name}`](../{TESTS[f'test_{name}'][1]})"
            lines.append(f"| [`{name}`](../{file}) | {requirement} | {bips} | {listed} | {test} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
