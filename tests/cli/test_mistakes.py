"""What the command line says when it is used as bitcoind would be, or on the wrong network."""

import subprocess

import pytest
from click.testing import CliRunner

from tests.support.cli import command_line
from tests.support.forge import GENESIS, extend, feed, framed
from validator.chain.chain import Chain
from validator.cli.main import cli
from validator.consensus.networks import REGTEST

BLOCKS = extend(GENESIS, 2).line()


@pytest.fixture
def datadir(tmp_path):
    with Chain(str(tmp_path), REGTEST) as chain:
        feed(chain, BLOCKS)
    return tmp_path


def said(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    return result.exit_code, result.output


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("-regtest status", "--network regtest"),
        ("status -testnet4", "--network testnet4"),
        ("sync --testnet", "--network testnet3"),
        ("run -chain=regtest", "--network regtest"),
        ("run -txindex=1", "--txindex`, with two dashes"),
    ],
)
def test_bitcoinds_spelling_gets_ours(arguments, advice):
    status, text = said(*arguments.split())
    assert status == 2 and advice in text


@pytest.mark.parametrize(
    ("command", "status"), [(["status"], 0), (["utxo-stats"], 2), (["rpc", "uptime"], 3)]
)
def test_the_network_that_the_directory_holds_is_named(datadir, command, status):
    done = subprocess.run(command_line(*command, "--datadir", datadir), capture_output=True, text=True)
    assert done.returncode == status and "holds regtest: give --network regtest" in done.stdout + done.stderr


def test_export_to_standard_output(datadir):
    line = command_line("export", "-", "--network", "regtest", "--datadir", datadir)
    assert subprocess.check_output(line, cwd=datadir) == framed(BLOCKS) and not (datadir / "-").exists()


def test_status_lists_only_the_options_that_it_uses():
    listed = {word for word in said("status", "--help")[1].split() if word.startswith("--")}
    assert listed == {"--network", "--datadir", "--json", "--help"}
