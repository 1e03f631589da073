"""Which commit the code is. The build runs this file by itself, so it imports nothing of ours."""

import subprocess
from contextlib import suppress
from pathlib import Path

STAMP = "validator/evidence/data/commit.txt"  # only in a wheel or a source archive
_PACKAGES = ("script", "storage", "p2p", "validator")


def commit_of(root: Path) -> str | None:
    """Of the packages in `root`, with "-dirty" if they differ from it."""
    if (root / STAMP).exists():
        return (root / STAMP).read_text(encoding="ascii").strip()
    if (root / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            dirty = _git(root, "status", "--porcelain", "--", *_PACKAGES)
            return _git(root, "rev-parse", "HEAD") + ("-dirty" if dirty else "")
    return None


def _git(root: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
