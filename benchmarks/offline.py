"""Every artifact that needs no network: `python -m benchmarks.offline OUT [PUBLIC_TEST_DATA]`."""

from contextlib import ExitStack
from pathlib import Path

import click

from storage.blockfiles import open_block_files
from tests.evidence.capabilities import run_capability_tests
from tests.evidence.planted import FAULTS, faulty_verifier
from tests.evidence.shadow import run_shadow
from tests.evidence.standin import run_standin_lanes, run_t4node
from validator.consensus.networks import NETWORKS
from validator.evidence.artifact import write_artifact
from validator.evidence.corpus import from_file, run_corpus
from validator.evidence.rejects import run_rejects
from validator.node.blockserver import serve_blocks

REAL_LANE = Path(__file__).with_name("testnet4-629.json")


def run_real_lane(data: Path, out: Path) -> None:
    network = NETWORKS["testnet4"]
    with ExitStack() as stack:
        [file] = open_block_files(data / "chains/testnet4-0-629.blk", stack, out)
        blocks = [record.read() for record in file.scan(network.magic, {network.magic: network.name})]
        server = stack.enter_context(serve_blocks(network, blocks))
        run_t4node("lane", "testnet4_629", "--lanes", REAL_LANE, "--connect", server.address, "--out", out)


def run_corpus_checks(data: Path, out: Path) -> None:
    found = from_file(data / "corpus/rosetta-45.jsonl")
    artifacts = {"corpus": run_corpus(found), "rejects": run_rejects(found)}
    artifacts |= {mode: run_rejects(found, faulty_verifier(mode), mode) for mode in FAULTS}
    artifacts["shadow"] = run_shadow(found, data / "vectors/bip340.csv")
    for subject, artifact in artifacts.items():
        click.echo(f"{subject}: wrote {write_artifact(artifact, out, subject)}")


@click.command(help=__doc__)
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.argument("data", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(out: Path, data: Path | None) -> None:
    run_standin_lanes(out)
    if data:
        run_real_lane(data, out)
        run_corpus_checks(data, out)
    else:
        click.echo("No public test data: leaving out the real blocks and the corpus.")
    write_artifact(run_capability_tests(), out, "capabilities")


if __name__ == "__main__":
    main()
