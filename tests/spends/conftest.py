import json

import pytest
from click.testing import CliRunner

from tests.support.cli import t4node
from validator.cli.main import cli
from validator.synthetic.chains import build_chain
from validator.synthetic.mining import write_blocks


@pytest.fixture(autouse=True)
def unwrapped(monkeypatch):
    """Or the output would follow the width of whatever terminal started the tests."""
    monkeypatch.setenv("COLUMNS", "0")


@pytest.fixture
def run(tmp_path):
    """A command in this process, with these lines on standard input and no chain unless one is named."""

    def invoke(command, *arguments, lines=(), status=0):
        text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
        arguments = [command, "--datadir", tmp_path / "none", *arguments]
        result = CliRunner().invoke(cli, list(map(str, arguments)), text, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """A chain of 102 blocks, and the options that name a data directory with the first 101."""
    chain, folder = build_chain(102), tmp_path_factory.mktemp("stored")
    options = ["--network", "regtest", "--datadir", folder]
    t4node("import", write_blocks(folder / "chain.blk", chain.blocks[:102]), "--workers", 0, *options)
    return chain, options
