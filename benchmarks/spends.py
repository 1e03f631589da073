"""`t4node verify-tx` beside the kernel on the same spend files: python -m benchmarks.spends FILE...

Each side is a whole process that reads the same JSON Lines, parses each transaction and verifies each input
under all consensus flags, on one core.
"""

import json
import lzma
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.kernel import kernel_accepts


def run_kernel(path: str) -> None:
    with open(path) as file:
        for line in map(json.loads, file):
            prevouts = [(out["amount"], bytes.fromhex(out["script_pubkey"])) for out in line["prevouts"]]
            if not kernel_accepts(bytes.fromhex(line["tx"]), prevouts):
                sys.exit(f"the kernel rejects {line['txid']}")


def _cpu_seconds(*command: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--runs", default=5, show_default=True)
@click.option("--beside", metavar="COMMAND", help="Compare with this other t4node, instead of the kernel.")
def main(files: Sequence[Path], runs: int, beside: str | None) -> None:
    """FILES, plain or .xz, must hold only valid spends."""
    text = b"".join(lzma.decompress(f.read_bytes()) if f.suffix == ".xz" else f.read_bytes() for f in files)
    inputs = sum(len(json.loads(line)["prevouts"]) for line in text.splitlines())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spends.jsonl")
        path.write_bytes(text)
        arguments = ["verify-tx", "--json", "--datadir", folder, str(path)]  # no chain
        own = [sys.executable, "-c", "from validator.cli.main import main; main()", *arguments]
        kernel = [
            sys.executable,
            "-c",
            f"from benchmarks.spends import run_kernel; run_kernel({str(path)!r})",
        ]
        other = [beside, *arguments] if beside else kernel
        pairs = [(_cpu_seconds(*own), _cpu_seconds(*other)) for _ in range(runs)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    name = beside or "the kernel"
    click.echo(f"{inputs:,} inputs: verify-tx {ours:.2f} s of CPU, {name} {theirs:.2f} s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
