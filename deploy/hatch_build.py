"""Writes the commit into a wheel or source archive, so that a lane's artifact can name it."""

import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StampCommit(BuildHookInterface):
    def initialize(self, version, build_data):
        root, self._scratch = Path(self.root), TemporaryDirectory()
        names = runpy.run_path(str(root / "validator/evidence/commit.py"))
        # An editable install asks git each time, and a source archive has its stamp already.
        if (
            version != "editable"
            and not (root / names["STAMP"]).exists()
            and (commit := names["commit_of"](root))
        ):
            stamp = Path(self._scratch.name, "commit.txt")
            stamp.write_text(commit + "\n", encoding="ascii")
            build_data["force_include"][str(stamp)] = names["STAMP"]

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
