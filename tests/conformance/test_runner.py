"""The runner itself, on a stand-in for Core's framework."""

import pytest

from tests.conformance import run

FRAMEWORK = {
    "__init__.py": "",
    "test_framework.py": "import os\nclass BitcoinTestFramework:\n    _initialize_chain = None\n",
    "test_node.py": (
        "class TestNode:\n"
        "    def assert_start_raises_init_error(self, extra_args=None, expected_msg=None):\n"
        "        assert extra_args == ['-bad'] and expected_msg is None\n"
    ),
}
TESTS = {
    "good": (
        "import socket, sys\n"
        "assert '--randomseed=1' in sys.argv\n"
        "from test_framework.test_node import TestNode\n"
        "assert [name for _, name in socket.if_nameindex() if name.startswith(('eth', 'en', 'wl'))] == []\n"
        "socket.create_server(('127.0.0.1', 0)).close()\n"
        "TestNode().assert_start_raises_init_error(['-bad'], expected_msg='in other words')\n"
    ),
    "bad": "from test_framework.test_node import TestNode\nTestNode().assert_start_raises_init_error([])\n",
    "unwilling": "raise SystemExit(77)\n",
}


def test_groups_and_tests_are_chosen_by_name():
    assert run.chosen(["rpc_uptime.py", "chain", "other"])[:2] == ["rpc_uptime", "feature_block"]
    assert len(run.chosen(["chain", "mempool", "relay"])) == 43


def test_without_cores_tests_it_skips_and_says_why(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(run, "SHARED", tmp_path / "absent")
    assert run.main([]) == 0
    assert capsys.readouterr().out.startswith("skipped: Core's tests were not found; give CORE=")


def test_only_a_test_that_passes_counts(monkeypatch, tmp_path, capsys):
    if reason := run.obstacle(tmp_path):
        pytest.skip(reason)
    functional = tmp_path / "test/functional"
    (functional / "test_framework").mkdir(parents=True)
    for name, text in FRAMEWORK.items():
        (functional / "test_framework" / name).write_text(text)
    for name, text in TESTS.items():
        (functional / f"{name}.py").write_text(text)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert run.main(["--core", str(tmp_path), "--node", "true", *TESTS]) == 1
    assert capsys.readouterr().out.endswith("1 passed, 1 failed, 1 skipped\n")
    assert {path.parent.name for path in tmp_path.glob("conformance-*/*/output.txt")} == {"bad", "unwilling"}
