"""A wheel knows the commit that it was built from."""

import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.support.cli import ROOT
from validator.evidence.commit import STAMP, commit_of


def test_a_wheel_carries_the_commit(tmp_path):
    pytest.importorskip("hatchling")
    if commit_of(ROOT) is None:
        pytest.skip("this is no git checkout")
    line = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(line, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        archive.extract(STAMP, tmp_path / "installed")
    assert commit_of(tmp_path / "installed") == commit_of(ROOT) and not (ROOT / STAMP).exists()
