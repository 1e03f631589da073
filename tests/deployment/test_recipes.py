"""The commands in deploy/, run on this host: on regtest and loopback, with paths under a temporary folder."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from script.hashes import to_hex
from tests.support.bitcoind import ISOLATED, find_bitcoind, free_ports, needs_bitcoind
from tests.support.cli import COMMAND, ROOT
from tests.support.running import wait_until
from validator.chain.status import read_status
from validator.synthetic.chains import build_chain
from validator.synthetic.mining import write_blocks

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
UNIT = ROOT / "deploy/t4node.service"


def instruction(name):
    return json.loads(re.search(rf"^{name} [^[]*(\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


def image_environment(volume):
    settings = dict(pair.split("=") for pair in re.search(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)[1].split())
    assert f"VOLUME {settings['XDG_DATA_HOME']}\n" in DOCKERFILE
    return os.environ | settings | {"PATH": os.environ["PATH"], "XDG_DATA_HOME": str(volume)}


def on_this_host(words):
    program = os.path.basename(words[0])
    return [*{"t4node": COMMAND, "python": COMMAND[:1]}[program], *map(str, words[1:])]


@contextmanager
def service(command, **options):
    """Stops it as docker and systemd do."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_images_command_and_health_check(tmp_path):
    changes = {"T4NODE_NETWORK": "regtest", "T4NODE_RPCPORT": str(free_ports(1)[0])}
    environment = image_environment(tmp_path) | changes

    def health():
        return subprocess.run(
            on_this_host(instruction("HEALTHCHECK")), env=environment, capture_output=True
        ).returncode

    assert health() == 1
    with service(on_this_host(instruction("ENTRYPOINT") + instruction("CMD")), env=environment):
        wait_until(lambda: read_status(tmp_path / "t4node", "regtest").get("rpc_address"))
        assert health() == 0


@needs_bitcoind
def test_the_compose_files_commands(tmp_path):
    core_port, rpc_port = free_ports(2)
    variables = {"NETWORK": "regtest", "CORE_PORT": core_port, "RPC_PORT": rpc_port, "PWD": tmp_path}
    text = (ROOT / "deploy/compose.yaml").read_text()
    text = re.sub(r"\$\{(\w+)(?::-(.*?))?\}", lambda match: str(variables.get(match[1], match[2])), text)
    core, node, lane = yaml.safe_load(text)["services"].values()
    environment = image_environment(tmp_path) | {
        name: str(value) for name, value in node["environment"].items()
    }

    chain = build_chain(105)
    tip, blocks = to_hex(chain.tip.hash), write_blocks(tmp_path / "chain.blk", chain.blocks)
    lanes = tmp_path / "lanes.json"
    lanes.write_text(
        json.dumps({"network": "regtest", "lanes": [{"gate": "short", "height": 105, "hash": tip}]})
    )
    (tmp_path / "core").mkdir()
    only_here = [f"-datadir={tmp_path / 'core'}", f"-loadblock={blocks}", "-connect=0", *ISOLATED]
    with (
        service([find_bitcoind(), *core["command"], *only_here]),
        service(on_this_host(instruction("ENTRYPOINT") + instruction("CMD")), env=environment),
    ):
        wait_until(lambda: read_status(tmp_path / "t4node", "regtest")["validated_hash"] == tip)
        command = on_this_host([*lane["entrypoint"], "short", "--lanes", lanes])
        subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    (artifact,) = (tmp_path / "artifacts").iterdir()
    assert json.loads(artifact.read_text())["result"] == "passed"


def unit_setting(name):
    return re.search(rf"^{name}=(.*)", UNIT.read_text(), re.MULTILINE)[1]


def test_the_units_command(tmp_path):
    name, datadir = unit_setting("Environment").split("=")
    assert datadir == f"/var/lib/{unit_setting('StateDirectory')}"
    environment = os.environ | {name: str(tmp_path), "T4NODE_NETWORK": "regtest", "T4NODE_RPCPORT": "0"}
    with service(on_this_host(unit_setting("ExecStart").split()), env=environment):
        wait_until(lambda: read_status(tmp_path, "regtest").get("rpc_address"))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd-analyze")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace("/opt/t4node/bin/t4node", COMMAND[0]))  # it must exist
    done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert done.returncode == 0 and UNIT.name not in done.stderr, done.stderr
