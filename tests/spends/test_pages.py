"""The examples in the manual."""

import doctest
import re

from tests.support.cli import ROOT, t4node


def test_the_library_page(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile("docs/library.md", module_relative=False)
    assert attempted and not failed


def test_the_commands_on_the_scripts_page(monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("T4NODE_DATADIR", str(tmp_path))
    examples = re.findall(
        r"```console\n\$ t4node (.*?)\n(.*?)```", (ROOT / "docs/scripts.md").read_text(), re.S
    )
    assert len(examples) == 2
    for arguments, output in examples:
        assert t4node(*arguments.split(), status=1, cwd=ROOT).stdout == output
