"""`make mutate [ONLY=TEXT]`: puts each fault into a copy of the tree, and shows that a test fails for it."""

import importlib
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.mutation.equivalent import EQUIVALENT
from tests.mutation.mutants import ROOT, find_mutants

COPIED = ["script", "storage", "p2p", "validator", "benchmarks", "tests", "fixtures"]
RULE_TESTS = [
    f"consensus/test_{name}.py"
    for name in ("blocks", "spending", "headers", "transactions", "inputs", "waiting")
]
BATCH_TESTS = ["script/test_batched_ecdsa.py", "script/test_batch.py"]
KNOWN = "known/test_answers.py"
# The tests that are tried on a mutant, by the first pattern that its file matches
TESTS = {
    **dict.fromkeys(("script/batch.py", "script/multiply.py", "script/points.py"), BATCH_TESTS),
    "script/nonces.py": BATCH_TESTS[:1],
    "script/*": ["script/test_each_error.py", "script/test_*.py", KNOWN, *RULE_TESTS[:2]],
    "validator/chain/examiner.py": [*RULE_TESTS, "chain/test_parallel.py"],
    "validator/chain/scripts.py": ["chain/test_receipts.py"],
    "validator/chain/examined.py": ["chain/test_awaited.py"],
    "validator/chain/submit.py": ["chain/test_awaited.py"],
    "validator/policy/*": ["policy/test_*.py"],
    "validator/consensus/*": [*RULE_TESTS, KNOWN, "chain/test_fork_choice.py", "chain/test_receipts.py"],
    "validator/chain/stats.py": [KNOWN],
    "validator/chain/*": [*RULE_TESTS, "chain/test_fork_choice.py"],
    "*": [KNOWN],
}
SLOW = {"test_batch.py", "test_linear.py"}  # tried only where they are named
# Loaded once here, and not in each fork. None of our own packages may be.
LIBRARIES = ["btclib_secp256k1.dsa", "hypothesis.strategies", "numpy", "click", "trio"]
HANG_SECONDS = 600
SPIN_FACTOR = 3  # a file that takes this many times its usual CPU time is in an endless loop
usual_seconds = {}


class Plugin:
    """Runs the likely tests first, and writes down the one that fails."""

    def __init__(self, likely, note):
        self._likely, self._note = likely, note

    def pytest_collection_modifyitems(self, items):
        items.sort(key=lambda item: item.originalname not in self._likely)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self._note.write_text(report.nodeid)


def failing_test(copy, file, likely=()):
    """Runs one file of tests in a fork, up to its first failure."""
    note = copy / "failed.txt"
    note.write_text(f"{file}::(did not load or end)")
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            signal.alarm(HANG_SECONDS)
            signal.setitimer(signal.ITIMER_PROF, SPIN_FACTOR * usual_seconds.get(file, HANG_SECONDS) + 2)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            options = ["-x", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", f"--basetemp={copy}/tmp"]
            os._exit(pytest.main([file, *options], [Plugin(likely, note)]))
        finally:
            os._exit(1)
    _, status, usage = os.wait4(child, 0)
    usual_seconds.setdefault(file, usage.ru_utime + usage.ru_stime)  # the first run has no mutant
    return note.read_text() if status else None


def enter_copy(copy):
    """From here on, imports find the copy."""
    for name in COPIED:
        if (ROOT / name).exists():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    os.chdir(copy)
    sys.dont_write_bytecode = False  # or each fork would compile everything again
    sys.path[:] = [str(copy), *(path for path in sys.path if Path(path) != ROOT)]
    for name in [name for name in sys.modules if name.partition(".")[0] in COPIED]:
        del sys.modules[name]
    # The tests of a fresh clone must be enough, so they get neither bitcoind nor the public test data.
    os.environ |= dict.fromkeys(["BITCOIND", "T4NODE_TEST_DATA"], str(copy / "none"))
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CI": ""}
    for name in LIBRARIES:
        importlib.import_module(name)


def replace(path, source):
    path.write_bytes(source)
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):  # its date is too coarse to notice
        compiled.unlink()


def tests_for(mutant):
    patterns = next(tests for pattern, tests in TESTS.items() if Path(mutant.file).match(pattern))
    found = [(pattern, path) for pattern in patterns for path in sorted(Path("tests").glob(pattern))]
    return [str(path) for pattern, path in found if path.name not in SLOW or path.name in pattern]


def kill(copy, mutant, killers):
    """The test that fails for the mutant, if any. `killers` are those of earlier ones, latest first."""
    own = tests_for(mutant)
    earlier = [test for other, test in killers if other.file == mutant.file]
    earlier.sort(key=lambda test: not any(o.function == mutant.function and t == test for o, t in killers))
    likely = {f"test_{mutant.function}", *(test.split("::")[1].partition("[")[0] for test in earlier[:3])}
    namesakes = [file for file in own if file.endswith(f"_{Path(mutant.file).name}")]
    files = [*(test.partition("::")[0] for test in earlier), *namesakes, *own]
    path = copy / mutant.file
    source = path.read_bytes()
    replace(path, mutant.apply(source))
    try:
        return next(filter(None, (failing_test(copy, file, likely) for file in dict.fromkeys(files))), None)
    finally:
        replace(path, source)


def main(only):
    started, killers, survivors = time.monotonic(), [], []
    with tempfile.TemporaryDirectory(prefix="t4node-mutate-") as folder:
        enter_copy(copy := Path(folder))
        mutants = [m for m in find_mutants(copy) if not only or any(text in m.name for text in only)]
        for file in {file for mutant in mutants for file in tests_for(mutant)}:
            if test := failing_test(copy, file):
                return f"{test} fails without any mutant"
        for mutant in mutants:
            if mutant.name in EQUIVALENT:
                print(f"equivalent  {mutant.name}  ({EQUIVALENT[mutant.name]})")
            elif test := kill(copy, mutant, killers):
                killers.insert(0, (mutant, test))
                print(f"killed      {mutant.name}  by {test[:120]}")
            else:
                survivors.append(mutant)
                print(f"SURVIVED    {mutant.name}")
    equivalent = len(mutants) - len(killers) - len(survivors)
    print(f"{len(mutants)} mutants in {time.monotonic() - started:.0f} s:", end=" ")
    print(f"{len(killers)} killed, {equivalent} equivalent, {len(survivors)} survived")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
