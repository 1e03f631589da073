"""Variables, the default data directory, logs, completion and ports."""

import json
import logging
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.cli import COMMAND, t4node, t4node_json
from tests.support.running import running
from validator.chain.chain import Chain
from validator.cli import logs
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.settings import NodeSettings
from validator.node.web.options import RpcOptions
from validator.node.web.server import serving


def test_options_come_from_variables_and_the_command_line_wins(tmp_path):
    environment = os.environ | {
        "T4NODE_NETWORK": "regtest",
        "T4NODE_DATADIR": str(tmp_path),
        "T4NODE_JSON": "1",
    }
    status = json.loads(t4node("status", env=environment).stdout)
    assert status["chainstate_backend_path"] == str(tmp_path / "regtest/coins")
    assert t4node_json("status", "--network", "testnet3", env=environment)["network"] == "testnet3"
    assert "--dbcache" in t4node("status", env=environment | {"T4NODE_DBCACHE": "lots"}, status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the convention is Linux's")
def test_the_default_datadir_is_the_platforms(tmp_path):
    status = t4node_json("status", env=os.environ | {"HOME": str(tmp_path), "XDG_DATA_HOME": ""})
    assert status["chainstate_backend_path"] == str(tmp_path / ".local/share/t4node/testnet4/coins")


def test_json_logs_hold_every_line_and_the_failure(tmp_path):
    file = tmp_path / "logs/t4node.log"
    options = (
        "--network",
        "regtest",
        "--datadir",
        tmp_path / "node",
        "--log-format",
        "json",
        "--log-file",
        file,
    )
    done = t4node("sync", "--connect", "127.0.0.1:0", *options, status=3)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert done.stderr == file.read_text()
    assert {frozenset(line) for line in lines} == {frozenset(["time", "level", "logger", "message"])}
    assert (lines[0]["level"], lines[-1]["level"]) == ("WARNING", "ERROR")
    assert lines[-1]["message"].startswith("no peer is reachable")


def test_a_text_log_has_times_and_the_failure_is_shown_once(tmp_path):
    done = t4node("utxo-stats", "--datadir", tmp_path, "--log-file", tmp_path / "log", status=2)
    assert done.stderr.count("there is no chain") == 1
    assert (tmp_path / "log").read_text().split()[1:5] == ["ERROR", "there", "is", "no"]


def test_a_log_file_may_not_spoil_the_nodes_directory(tmp_path):
    t4node("status", "--datadir", tmp_path, "--log-file", tmp_path / "testnet4/t4node.json", status=2)
    assert not any(tmp_path.iterdir())


def test_the_log_file_rotates(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "FILE_BYTES", 200)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setattr(logs._failures, "handlers", [])
    logs.start_logging(file=tmp_path / "log")
    for number in range(100):
        logging.info("line %d", number)
    logging.root.handlers[1].close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", *(f"log.{n}" for n in range(1, 6))]
    assert (tmp_path / "log").read_text().endswith("line 99\n")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("utx", "utxo-stats"), ("run --rpcpo", "--rpcport"), ("sync --network reg", "regtest")],
)
def test_bash_completes(tmp_path, typed, offered):
    program = tmp_path / "t4node"
    program.write_text(f"#!{COMMAND[0]}\n{COMMAND[2]}\n")
    program.chmod(0o755)
    script = (
        'eval "$(_T4NODE_COMPLETE=bash_source t4node)"; COMP_WORDS=(t4node "$@"); COMP_CWORD=$#; '
        '_t4node_completion t4node; echo "${COMPREPLY[@]}"'
    )
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output(
        ["bash", "-c", script, "-", *typed.split()], env=environment, text=True
    ).split() == [offered]


def test_a_named_port_that_is_taken_exits_3(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = t4node(
            "run",
            "--network",
            "regtest",
            "--datadir",
            tmp_path,
            "--rpcport",
            taken.getsockname()[1],
            status=3,
        )
    assert "address already in use" in done.stderr and not (tmp_path / "regtest/.cookie").exists()


async def test_the_usual_port_gives_way_if_it_is_taken(tmp_path, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with Chain(tmp_path, REGTEST) as chain:
            chain.network = replace(REGTEST, rpc_port=port)
            settings = NodeSettings(REGTEST, tmp_path, rpc=RpcOptions(port_may_move=True))
            async with open_full_node(chain, settings) as node, serving(node) as address:
                assert address.port != port and f"RPC is on port {address.port} instead" in caplog.text


def test_rpc_listens_only_on_loopback_unless_told(tmp_path):
    with running(tmp_path / "node", "--workers", 0) as node:
        assert node.address.host == "127.0.0.1"
        with pytest.raises(ConnectionRefusedError):  # this too is loopback, but only a wildcard would answer
            socket.create_connection(("127.0.0.2", node.address.port))
    assert "is no IP address" in t4node("run", "--network", "regtest", "--rpcbind", "a b", status=2).stderr


def test_a_closed_pipe_is_no_verdict(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "status", "--datadir", tmp_path], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
