"""Runs Bitcoin Core's functional tests against t4noded. docs/conformance.md explains it.

Each test gets a network namespace of its own with only loopback, so it can reach nothing and no two tests
share a port. A test that does not pass keeps its folder.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
SHARED = HERE.parents[2] / "shared/core-tests/functional.tar.xz"
ISOLATED = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid())]
# Some tests allow a single second for an answer, which a busy machine may not keep to.
STEADY = ["--timeout-factor=4", "--randomseed=1"]
OUTCOMES = {0: "passed", 77: "skipped"}  # by the framework's exit status


def groups():
    listed = {}
    for word in (line.partition("#")[0].strip() for line in (HERE / "tests.txt").read_text().splitlines()):
        if word.startswith("["):
            tests = listed[word.strip("[]")] = []
        elif word:
            tests.append(word)
    return listed


def chosen(words):
    """Each word is a group, or the name of any test."""
    known = groups()
    return list(
        dict.fromkeys(test for word in words or known for test in known.get(word, [word.removesuffix(".py")]))
    )


def obstacle(source):
    """Why nothing can run here, if that is so."""
    if source is None:
        return "Core's tests were not found; give CORE=path/to/bitcoin, a checkout of Bitcoin Core 31.99"
    if not shutil.which("unshare"):
        return "each test needs a network namespace, and there is no `unshare` to make one"
    trial = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    return f"each test needs a network namespace: {trial.stderr.strip()}" if trial.returncode else None


def prepare(source, root):
    """Writes the framework's configuration into `root`, and returns the folder that holds the tests."""
    if source.is_file():
        with tarfile.open(source) as archive:
            archive.extractall(root, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
        source, functional = root, root / "functional"
    else:
        functional = source / "test/functional"
    if not (functional / "test_framework").is_dir():
        raise FileNotFoundError(f"there is no test_framework in {functional}")
    settings = {
        "CLIENT_NAME": "Bitcoin Core",
        "CLIENT_BUGREPORT": "",
        "SRCDIR": source,
        "BUILDDIR": root,
        "EXEEXT": "",
        "RPCAUTH": source / "share/rpcauth/rpcauth.py",
    }
    lines = ["[environment]", *(f"{name}={value}" for name, value in settings.items())]
    (root / "config.ini").write_text("\n".join([*lines, "[components]", "ENABLE_BITCOIND=true", ""]))
    return functional


def run_test(test, functional, root, node, seconds):
    name, *options = test.split(",")
    folder, began = root / test, time.monotonic()
    folder.mkdir()
    command = [
        *(*ISOLATED, sys.executable, "-B", HERE / "allowances.py", functional / f"{name}.py"),
        *(f"--configfile={root}/config.ini", f"--cachedir={folder}/cache", f"--tmpdir={folder}/run"),
        *(*STEADY, *options),
    ]
    variables = os.environ | {"BITCOIND": node}
    with (
        (folder / "output.txt").open("w") as output,
        subprocess.Popen(
            command, env=variables, stdout=output, stderr=output, start_new_session=True
        ) as process,
    ):
        try:
            outcome = OUTCOMES.get(process.wait(seconds), "failed")
        except subprocess.TimeoutExpired:
            outcome = "failed"
        finally:
            with suppress(ProcessLookupError):  # a failed test leaves its nodes running
                os.killpg(process.pid, signal.SIGKILL)
    if outcome == "passed":
        shutil.rmtree(folder)
    where = "" if outcome == "passed" else f"  {folder}/output.txt"
    print(f"{outcome:<8}{test} {time.monotonic() - began:.0f} s{where}", flush=True)
    return outcome


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", help="groups of tests.txt, or any tests; by default, all groups")
    parser.add_argument("--core", type=Path, help="a checkout of Core, or an archive of its test/functional")
    parser.add_argument("--node", default=str(Path(sys.executable).with_name("t4noded")), help="what to test")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8) + 1)
    parser.add_argument("--seconds", type=float, default=900, help="the limit for one test")
    parser.add_argument("--list", action="store_true", help="only name the tests")
    options = parser.parse_intermixed_args(arguments)
    tests = chosen(options.tests)
    if options.list:
        print("\n".join(tests))
        return 0
    source = options.core.resolve() if options.core else SHARED if SHARED.exists() else None
    if reason := obstacle(source):
        print(f"skipped: {reason}")
        return 0
    node = os.path.abspath(shutil.which(options.node) or parser.error(f"{options.node} is not a program"))

    root, outcomes = Path(tempfile.mkdtemp(prefix="conformance-")), Counter()
    try:
        functional = prepare(source, root)
        if absent := [test for test in tests if not (functional / f"{test.split(',')[0]}.py").exists()]:
            raise FileNotFoundError(f"{source} has no test {', '.join(absent)}")
        with ThreadPoolExecutor(options.jobs) as threads:
            outcomes.update(
                threads.map(lambda test: run_test(test, functional, root, node, options.seconds), tests)
            )
    except (FileNotFoundError, tarfile.TarError) as error:
        parser.error(str(error))
    finally:
        if not outcomes["failed"] and not outcomes["skipped"]:
            shutil.rmtree(root)
    print(", ".join(f"{outcomes[each]} {each}" for each in ("passed", "failed", "skipped")))
    return int(outcomes["passed"] != len(tests))


if __name__ == "__main__":
    sys.exit(main())
