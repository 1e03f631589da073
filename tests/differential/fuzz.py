"""A coverage-guided campaign against the kernel: `make fuzz`.

atheris evolves tapes, starting from the retained corpus. Afterwards the corpus becomes the few tapes, old and
new, that between them take every branch that any took.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click


def _fuzz(arguments):
    """Runs in a process of its own, as libFuzzer never returns."""
    import atheris

    with atheris.instrument_imports(include=["script", "validator.consensus"]):
        from tests.differential import harness

    def one(data):
        if harness.fails(data):
            raise harness.Disagreement(f"finding: {harness.keep_finding(data)}")

    atheris.Setup([sys.argv[0], *arguments], one)
    atheris.Fuzz()


def _branches(tapes):
    """For each tape, the jumps from line to line that it causes."""
    import coverage

    from tests.differential import harness

    cases = list(map(harness.case_from, tapes))
    meter = coverage.Coverage(data_file=None, branch=True, include=["script/*", "validator/consensus/*"])
    with meter.collect():
        for number, case in enumerate(cases):
            meter.switch_context(str(number))
            harness.compare(case)
    data, taken = meter.get_data(), {}
    for number, tape in enumerate(tapes):
        data.set_query_context(str(number))
        taken[tape] = {(name, arc) for name in data.measured_files() for arc in data.arcs(name)}
    return taken


def _fewest(tapes):
    taken, kept = _branches(sorted(tapes, key=lambda tape: (len(tape), tape))), []
    left = set().union(*taken.values())
    while left:
        kept.append(max(taken, key=lambda tape: len(taken[tape] & left)))
        left -= taken[kept[-1]]
    return sorted(map(_without_unread_end, kept))


def _without_unread_end(tape):
    from tests.differential.harness import case_from

    case = case_from(tape)
    return next(tape[:size] for size in range(1, len(tape) + 1) if case_from(tape[:size]) == case)


@click.command()
@click.option("--seconds", default=600, show_default=True)
def main(seconds):
    from tests.differential.harness import FIXTURES, TAPE_SIZE

    corpus = FIXTURES / "corpus.txt"
    with tempfile.TemporaryDirectory() as folder:
        for number, line in enumerate(corpus.read_text().split()):
            Path(folder, str(number)).write_bytes(bytes.fromhex(line))
        limits = [f"-max_total_time={seconds}", f"-max_len={TAPE_SIZE}", "-len_control=0"]
        code = "import sys; from tests.differential.fuzz import _fuzz; _fuzz(sys.argv[1:])"
        done = subprocess.run([sys.executable, "-c", code, *limits, f"-artifact_prefix={folder}/", folder])
        if done.returncode:
            sys.exit(done.returncode)
        tapes = _fewest({path.read_bytes() or b"\x00" for path in Path(folder).iterdir()})
    corpus.write_text("".join(f"{tape.hex()}\n" for tape in tapes))
    click.echo(f"no disagreement; {len(tapes)} tapes kept in {corpus}")


if __name__ == "__main__":
    main()
