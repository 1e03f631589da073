"""Running the real command in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The code beside these tests, whatever else is installed.
COMMAND = [
    sys.executable,
    "-c",
    f"import sys; sys.path[0] = {str(ROOT)!r}; from validator.cli.main import main; main()",
]


def command_line(*arguments: object) -> list[str]:
    return [*COMMAND, *map(str, arguments)]


def t4node(*arguments, status=0, **options):
    """Runs the command, and checks its exit status and that it left no traceback."""
    done = subprocess.run(command_line(*arguments), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, (done.returncode, done.stderr)
    return done


def t4node_json(*arguments, **options):
    return json.loads(t4node(*arguments, "--json", **options).stdout)


def files_in(folder):
    """All that a folder holds, to show that a command left it alone."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
