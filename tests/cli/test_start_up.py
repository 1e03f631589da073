"""What keeps a command's start and end short. `benchmarks/commands.py` times them."""

import signal
import subprocess
import sys

import pytest

from tests.support.cli import ROOT
from validator.cli.session import StopRequest

HEAVY = {"numpy", "jsonschema", "btclib", "jinja2"}
NETWORKING = {"trio", "construct", "cryptography"}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("cli.main cli.rpc cli.running", {*NETWORKING, "plyvel", "coincurve"}),
        ("cli.importing cli.session chain.importing", NETWORKING),
        ("chain.service", {*NETWORKING, "click", "plyvel"}),
        ("cli.daemon cli.serving node.assembly node.web.server", {"cryptography"}),
    ],
    ids=["rpc", "import", "worker", "t4noded"],
)
def test_a_command_loads_no_library_that_it_may_never_use(modules, unwanted):
    code = (
        "".join(f"import validator.{name}; " for name in modules.split()) + "import sys; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not (HEAVY | unwanted).intersection(loaded)


def test_a_signal_wakes_only_work_that_is_still_there():
    woken = []
    with StopRequest() as stop:
        with stop.waking(lambda: woken.append(stop.keep_going())):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert woken == [False]
