"""`t4noded` and `t4node rpc`, as whatever launches bitcoind would use them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from tests.support.cli import COMMAND, t4node
from tests.support.forge import GENESIS, extend, framed
from tests.support.running import running, wait_until
from validator.chain.status import read_status

DAEMON = [sys.executable, "-c", COMMAND[-1].replace("cli.main", "cli.daemon")]
CONF = "regtest=1\r\npar=1\r\n[regtest]\r\nrpcport=0\r\nconnect=0\r\nuacomment=from the file\r\n"


def t4noded(datadir, *arguments):
    line = [*DAEMON, f"-datadir={datadir}", *arguments]
    return subprocess.run(line, capture_output=True, text=True, timeout=120)


@contextmanager
def in_background(datadir, *arguments):
    done = t4noded(datadir, "-daemon", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    pid_file = datadir / "regtest/bitcoind.pid"
    pid = int(pid_file.read_text())
    os.kill(pid, signal.SIGHUP)
    try:
        yield lambda *words, **options: t4node("rpc", "--datadir", datadir, *words, **options)
    finally:
        if pid_file.exists():
            os.kill(pid, signal.SIGTERM)
        # The lock outlasts the file, and would keep the next start out.
        wait_until(lambda: read_status(datadir, "regtest")["lock_status"] == "unlocked")
        assert not pid_file.exists()


def test_a_life_in_the_background(tmp_path):
    (tmp_path / "bitcoin.conf").write_text(CONF)
    (tmp_path / "chain.blk").write_bytes(framed(extend(GENESIS, 3).line()))
    heard, folder = tmp_path / "heard", tmp_path / "regtest"
    arguments = [
        f"-loadblock={tmp_path}/chain.blk",
        f"-blocknotify=echo %s >> {heard}",
        "-rpccookiefile=secret",
    ]
    with in_background(tmp_path, *arguments, f"-shutdownnotify=touch {tmp_path}/bye") as rpc:
        (mined,) = json.loads(rpc("generatetodescriptor", 1, "descriptor=raw(51)").stdout)
        assert rpc("getblockhash", 4).stdout == mined + "\n"
        wait_until(lambda: heard.exists() and heard.read_text() == mined + "\n")
        assert json.loads(rpc("decodescript", "-", input="51\r\n").stdout)["asm"] == "1"  # hex, not a number
        assert rpc("echo", "1.10", "[null]", "text", "--json").stdout == '[1.10,[null],"text"]\n'
        assert "Block height out of range (code -8)" in rpc("getblockhash", -1, status=2).stderr
        assert (folder / "secret").exists() and not (folder / ".cookie").exists()
    assert (tmp_path / "bye").exists() and "RPC, the status page" in (folder / "debug.log").read_text()
    assert "no node is serving RPC" in t4node("rpc", "uptime", "--datadir", tmp_path, status=3).stderr

    # Each start places the soft forks anew, and a clean run says nothing on standard error.
    done = t4noded(tmp_path, "-testactivationheight=csv@9", "-stopatheight=4")
    assert (done.returncode, done.stderr) == (0, "") and "RPC, the status page" in done.stdout
    assert json.loads((folder / "t4node.json").read_text())["csv"] == 9
    assert "hours in the future" in t4noded(tmp_path, "-mocktime=1").stderr


def test_a_refusal_is_one_line_and_status_1(tmp_path):
    done = t4noded(tmp_path / "absent", "-regtest")
    assert (done.returncode, done.stderr) == (
        1,
        f'Error: Specified data directory "{tmp_path}/absent" does not exist.\n',
    )
    assert not any(tmp_path.iterdir())


def test_ctrl_c_during_the_start_gives_no_traceback():
    code = "from validator.cli import daemon; import signal; "
    code += "daemon._launch = lambda _: signal.default_int_handler(signal.SIGINT, None); daemon.main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (130, "")


def test_run_reads_the_file_and_its_own_options_win(tmp_path):
    (tmp_path / "node").mkdir()
    (tmp_path / "node/bitcoin.conf").write_text(CONF + "maxmempool=7\r\nminrelaytxfee=0.002\r\n")
    with running(tmp_path / "node", "--maxmempool", 8, "--permitbaremultisig=0", "--blocksonly") as node:
        client = node.client()
        pool, network = client.call("getmempoolinfo"), client.call("getnetworkinfo")
        client.close()
    assert (pool["maxmempool"], pool["minrelaytxfee"] * 1000, pool["permitbaremultisig"]) == (
        8_000_000,
        2,
        False,
    )
    assert "(from the file)" in network["subversion"] and not network["localrelay"]
