"""Small faults for the consensus code, found from its syntax tree so that they follow it as it changes."""

import ast
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# In these files of the chain, only the named functions decide a verdict.
PARTS = {
    "validator/chain/utxos.py": {"Utxos.apply", "Utxos._revert", "Utxos._bip34_block", "_present"},
    "validator/chain/scripts.py": {"honoured"},
    "validator/chain/examined.py": {"examine"},
}
# Conditions and calls are also taken apart here. Elsewhere only refusals and bounds are.
RULES = ["validator/consensus/*.py", "script/batch.py", "script/script_code.py", *PARTS]
RULES += ["validator/policy/*.py", "script/nonces.py", "script/multiply.py", "script/points.py"]
# So are they in these functions, which hold the other shortcuts.
SHORTCUTS = {"verify_input", "_verify_p2wpkh", "signs_key_hash_script", "_could_match", "_signed_part"}
SHORTCUTS |= {"_is_signature_and_key", "_verify_key_hash", "is_p2pkh"}
SHORTCUTS |= {"_false_unless_nullfail", "Leaf.__init__", "Verifier.ecdsa", "coverage_of", "witness_size"}
SHORTCUTS |= {"run_instructions", "split", "codeseparator", "decode_number", "_verify_taproot"}
SHORTCUTS |= {f"SignatureHasher.{name}" for name in ("segwit_message", "taproot", "_output_hash")}
SHORTCUTS |= {f"SignatureHasher.{name}" for name in ("_start_segwit", "_start_taproot")}
SCRIPTS = ["script/*.py"]
NO_RULES = {"script/trace.py", "validator/consensus/rejection.py", "validator/policy/refusal.py"}

# Each error that is a verdict, and which of its arguments is the reason
VERDICTS = {"Rejection": 0, "ScriptError": 0, "DecodeError": 0, "Refusal": 1}
SHIFTED = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
# Each goes up and down by one, as does every constant whose name starts with MAX_ or MIN_.
LIMITS = {"MEDIAN_SPAN", "COINBASE_MATURITY", "SEQUENCE_SECONDS", "WITNESS_SCALE", "BIP30_RESUMES"}
LIMITS |= {"SIGNATURE_COST", "LOCKTIME_THRESHOLD"}
# Checks that come to accept everything, as (file, function)
CREDULOUS = {
    *(("script/curve.py", f"Verifier.{name}") for name in ("ecdsa", "_lax_ecdsa", "schnorr", "tweak")),
    *(("script/batch.py", f"BatchVerifier.{name}") for name in ("schnorr", "tweak", "settle")),
    *(("script/batch.py", f"BatchVerifier.{name}") for name in ("decisive_ecdsa", "_pass_singly")),
    ("script/batch.py", "BatchVerifier._sum_is_zero"),
    ("script/curve.py", "Verifier.decisive_ecdsa"),
    ("script/multiply.py", "sum_is_zero"),
    ("script/der.py", "is_strict_der"),
    ("script/taproot.py", "commits_to"),
    ("script/taproot.py", "is_control_size"),
    ("script/program.py", "is_push_only"),
}
# The pipeline's own part in a verdict: (file, function, the end of the name of a call, what replaces it)
BYPASSED = {
    ("validator/chain/examiner.py", "Examiner._settle", ".settle", "True"),
    ("validator/chain/examiner.py", "Examiner._judge", "check_spending", "None"),
    ("validator/chain/submit.py", "_screen", "examine_ahead", "None"),
    (
        "validator/consensus/examination.py",
        "ExaminedBlock.__init__",
        "check_block",
        "[0] * len(block.transactions)",
    ),
    ("validator/chain/tree.py", "HeaderTree.accept", "check_proof_of_work", "None"),
    ("validator/chain/tree.py", "HeaderTree.accept", "check_header_in_context", "None"),
    (
        "script/batch.py",
        "BatchVerifier._sum_is_zero",
        "urandom",
        "(1).to_bytes(16) * (self.pending - len(rest))",
    ),
    ("script/batch.py", "BatchVerifier._sum_is_zero", "on_curve.all", "True"),
    ("script/nonces.py", "_guess", ".all", "True"),
    ("script/nonces.py", "_cancelling", "fits.sum", "fits.any(axis=(1, 2, 3))"),
    ("script/nonces.py", "_sums", "np.all", "np.full(rows, True)"),
    (
        "script/taproot.py",
        "read_leaf",
        ".get",
        "next((v for k, v in _recent_leaves.items() if k[0] == script), None)",
    ),
    ("script/script_code.py", "ScriptCode.digest", "coverage_of", "0"),
    ("script/sighash.py", "finish_digest", ".copy", "midstate"),
    ("validator/chain/scripts.py", "_Runner.run", "has_valid_scripts", "None"),
    ("validator/chain/scripts.py", "_receipt", "pack_u32", "b''"),
    ("validator/chain/scripts.py", "_receipt", "output_of", "b''"),
}
# Values that nothing but an outside answer can show to be right. Each is changed wherever its file has it.
SPOILED = {
    "p2p/cipher.py": [b"bitcoin_v2_shared_secret", "garbage_terminators", "session_id", 224, 0xFFFF_FFFF],
    "script/batch.py": ["BIP0340/challenge"],
    "script/sighash.py": ["TapSighash", 41, b"\xab"],
    "script/taproot.py": ["TapLeaf", "TapBranch", "TapTweak", b"\x50"],
    "script/templates.py": [b"\x51\x02\x4e\x73"],
    "validator/chain/stats.py": [1_103_717, 384, 50],
    "validator/consensus/networks.py": [
        *("tb", "bcrt", b"\x6f", b"\xc4", "test", "1c163f28", "0b110907", "fabfb5da", 393743547, 414098458),
        *(600, 2016, 144, 210_000, 150, 21_111, 330_776, 581_885, 770_112, 834_624),
    ],
    "validator/consensus/work.py": [256],
    "validator/descriptors/addresses.py": [0x2BC830A3],
}


@dataclass
class Mutant:
    file: str
    function: str  # or the name of a constant
    change: str
    node: ast.AST = field(repr=False)
    replacement: str = field(repr=False)

    @property
    def name(self):
        return f"{self.file} {self.function}: {self.change}"

    def apply(self, source):
        """The file's bytes with the fault."""
        node, lines = self.node, source.splitlines(keepends=True)
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
        return source[:start] + self.replacement.encode() + source[end:]


def _definitions(tree):
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from ((f"{node.name}.{name}", method) for name, method in _definitions(node))
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), node
        elif isinstance(node, ast.AnnAssign) and node.value:
            yield node.target.id, node


def _in_constant(name, value):
    if name.startswith(("MAX_", "MIN_")) or name in LIMITS:
        for step in ("+ 1", "- 1"):
            yield step, value, f"({ast.unparse(value)}) {step}"
    elif name.endswith("_RULES") and isinstance(value, ast.Tuple):
        for rule in value.elts:
            yield f"without {rule.id}", rule, "lambda *_: None"
    elif name.endswith("_RULES"):
        for row in value.args[0].elts:
            rule = ast.unparse(row.args[0])
            yield f"without {rule}", row, f"Row({rule}, since='never')"
            if row.keywords:
                yield f"always with {rule}", row, f"Row({rule})"
    elif name.endswith("_FLAGS"):
        for flag in ast.walk(value):
            if isinstance(flag, ast.Attribute):
                yield f"without {flag.attr}", flag, "0"


def _refusals_and_bounds(node):
    text = ast.unparse
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call) and text(node.exc.func) in VERDICTS:
        yield f"never raises {text(node.exc.args[VERDICTS[text(node.exc.func)]])}", node, "pass"
    elif isinstance(node, ast.Compare):
        for place, operator in enumerate(node.ops):
            if type(operator) in SHIFTED:
                ops = [*node.ops[:place], SHIFTED[type(operator)](), *node.ops[place + 1 :]]
                shifted = text(ast.Compare(node.left, ops, node.comparators))
                yield f"shifted to {shifted}", node, f"({shifted})"


def _called(call):
    return ast.unparse(call.func).rpartition(".")[2]


def _conditions_and_calls(node, rules):
    text = ast.unparse
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            yield f"ignores {text(value)}", value, str(isinstance(node.op, ast.And))
    elif isinstance(node, ast.IfExp) or (
        isinstance(node, ast.If) and not isinstance(node.body[0], ast.Raise)
    ):
        for outcome in (True, False):
            yield f"takes {text(node.test)} as {outcome}", node.test, str(outcome)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _called(node.value) in rules:
        yield f"skips {text(node.value.func)}", node, "pass"


def _in_function(file, name, function, rules):
    if (file, name) in CREDULOUS:
        last = function.body[-1]
        whole = ast.copy_location(ast.Pass(), function.body[0])
        whole.end_lineno, whole.end_col_offset = last.end_lineno, last.end_col_offset
        yield "accepts everything", whole, "return True"
    for node in ast.walk(function):
        if (file, name) in CREDULOUS and isinstance(node, ast.Return) and ast.unparse(node) == "return False":
            yield "accepts in place of a refusal", node, "return True"
        for *place, call, replacement in BYPASSED:
            if place == [file, name] and isinstance(node, ast.Call) and ast.unparse(node.func).endswith(call):
                yield f"bypasses {call}", node, replacement
        if name not in PARTS.get(file, {name}):
            continue
        if any(map(Path(file).match, RULES + SCRIPTS)) or name == "HeaderTree.accept":
            yield from _refusals_and_bounds(node)
        if any(map(Path(file).match, RULES)) or name in SHORTCUTS:
            yield from _conditions_and_calls(node, rules)


def _spoiled(file, tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value in SPOILED.get(file, ()):
            value = node.value
            other = (
                value + 1
                if isinstance(value, int)
                else value[:-1] + ("1" if isinstance(value, str) else b"1")
            )
            yield f"spoils {value!r}", node, repr(other)


def _faults(file, name, node, rules):
    yield from _spoiled(file, node)
    if isinstance(node, ast.FunctionDef):
        yield from _in_function(file, name, node, rules)
    elif not file.startswith("validator/chain") and any(map(Path(file).match, RULES + SCRIPTS)):
        yield from _in_constant(name, node.value)


def find_mutants(root=ROOT):
    files = {str(path.relative_to(root)) for pattern in RULES + SCRIPTS for path in root.glob(pattern)}
    files = sorted(files - NO_RULES | {file for file, *_ in BYPASSED} | SPOILED.keys())
    trees = {file: ast.parse((root / file).read_bytes()) for file in files}
    holders = [file for file in files if file.startswith(("validator/consensus", "validator/policy"))]
    rules = {name for file in holders for name, _ in _definitions(trees[file])}
    mutants, repeats = [], Counter()
    for file, tree in trees.items():
        for name, node in _definitions(tree):
            faults = _faults(file, name, node, rules)
            for change, target, replacement in sorted(faults, key=lambda fault: fault[1].lineno):
                repeats[key := (file, name, change)] += 1
                ordinal = f" ({repeats[key]})" if repeats[key] > 1 else ""
                mutants.append(Mutant(file, name, change + ordinal, target, replacement))
    return mutants
