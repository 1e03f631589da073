"""The pytest fixture, as another project would use it."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from pytest_t4node import NodeError, RegtestNode, RpcError
from tests.support.running import wait_until
from tests.support.tool_requests import ADDRESSES

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with RegtestNode(tmp_path_factory.mktemp("shared")) as node:
        yield node


def test_it_pays_every_kind_of_address(node):
    for address, btc in zip(ADDRESSES, ["0.5", 1, 0.1 + 0.2, Decimal("0.00001"), 120] * 3, strict=False):
        output = node.rpc("gettxout", node.pay(address, btc), 0)
        assert (output["scriptPubKey"]["address"], output["value"]) == (address, round(Decimal(btc), 8))
    node.mine()
    assert node.rpc("getrawmempool") == []


def test_more_payments_can_wait_than_one_cluster_holds(node):
    txids = {node.pay(ADDRESSES[1], "0.01") for _ in range(70)}
    assert txids < set(node.rpc("getblock", node.mine()[0])["tx"])


def test_a_payment_that_cannot_be_made_says_why_and_loses_no_coin(node):
    for amount in (0, -1, "0.000000001", "x", float("nan"), float("inf")):
        with pytest.raises(ValueError, match="not a positive amount"):
            node.pay(ADDRESSES[1], amount)
    with pytest.raises(NodeError, match="can spend only"):
        node.pay(ADDRESSES[1], 100_000)
    with pytest.raises(RpcError, match="Invalid Bitcoin address") as refusal:
        node.pay("tb1q", 500)
    assert refusal.value.code == -5
    assert node.pay(ADDRESSES[1], 500) in node.rpc("getrawmempool")


def test_a_reorganisation_unconfirms_a_payment(node):
    txid = node.pay(ADDRESSES[0], 1)
    old, height = node.mine(12), node.height
    new = node.reorganise(12)
    assert (node.height, node.rpc("getbestblockhash"), len(new)) == (height + 1, new[-1], 13)
    assert node.rpc("getblockheader", old[0])["confirmations"] == -1
    assert txid in node.rpc("getrawmempool")
    assert node.broadcast(bytes.fromhex(node.rpc("getrawtransaction", txid))) == txid
    node.mine()
    assert node.rpc("getrawtransaction", txid, verbose=True)["confirmations"] == 1


def test_blocks_take_the_time_that_is_set(tmp_path):
    with RegtestNode(tmp_path, funded=False) as node:  # its tip would leave a shared node in the future
        node.set_time(datetime(2090, 1, 1, tzinfo=UTC))
        assert node.rpc("getblockheader", node.mine()[0])["time"] == 3786912000


def test_a_node_that_cannot_start_says_why(tmp_path):
    with pytest.raises(NodeError, match="nosuchoption"):
        RegtestNode(tmp_path, "-nosuchoption")


def users_pytest(folder, source, *options):
    """Runs in a project that has modules named like ours, and finds the plugin as an entry point would."""
    for name in ("script", "storage", "p2p", "validator"):
        (folder / f"{name}.py").write_text("THEIRS = True\n")
    (folder / "test_theirs.py").write_text(source)
    paths = os.pathsep.join(map(str, [folder, ROOT]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "pytest_t4node.plugin",
        f"--basetemp={folder / 'tmp'}",
        *options,
    ]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_manuals_examples_under_xdist_beside_modules_of_our_names(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    theirs = "def test_theirs():\n    import p2p, script, storage, validator\n"
    theirs += "    assert p2p.THEIRS and script.THEIRS and storage.THEIRS and validator.THEIRS\n"
    result = users_pytest(tmp_path, "\n".join([*examples, theirs]), "-p", "xdist.plugin", "-n", "2")
    assert result.returncode == 0 and "4 passed" in result.stdout, result.stdout
    assert not list(tmp_path.rglob("bitcoind.pid"))


def test_no_node_outlives_a_pytest_that_is_killed(tmp_path):
    source = "import os\ndef test_dies(t4node):\n"
    source += (
        "    print(t4node.process.pid, file=open('pid', 'w'), flush=True)\n    os.kill(os.getpid(), 9)\n"
    )
    assert users_pytest(tmp_path, source).returncode == -9

    def is_gone():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)
