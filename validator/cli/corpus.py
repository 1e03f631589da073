import logging
import sys
from pathlib import Path

import click

from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, INVALID, USAGE, Failure, show
from validator.cli.spend_source import open_spend_source

log = logging.getLogger(__name__)


@click.command()
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
)
@click.option("--reject", is_flag=True, help="Spoil each fixture instead, and require that it then fails.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the artifact here.",
)
@common_options
def command(settings: Settings, file: Path | None, reject: bool, out: Path | None) -> None:
    """Run RosettaBitcoin's 45-case script corpus.

    The bytes come from FILE, in the JSON Lines that `verify-tx` reads, or else from the stored testnet4
    chain. Exits 1 unless all 45 are there and pass.
    """
    from validator.evidence import corpus
    from validator.evidence.artifact import write_artifact
    from validator.evidence.rejects import run_rejects
    from validator.spends.reader import UnreadableFile

    if file:
        try:
            found = corpus.from_file(file)
        except UnreadableFile as error:
            raise Failure(str(error), USAGE) from None
    elif settings.network.name != "testnet4":
        raise click.UsageError("the fixtures are on testnet4; give a FILE, or leave --network out")
    else:
        with open_spend_source(settings) as source:
            found = corpus.from_chain(source)

    artifact = run_rejects(found) if reject else corpus.run_corpus(found)
    for row in artifact["results"]:
        if row.get("accepted"):
            log.warning("accepted: %s", row["case_id"])
        elif not reject and row["result"] != "passed":
            log.warning("%s: %s: %s", row["result"], row["fixture_id"], row["failure"])
    if out:
        out.mkdir(parents=True, exist_ok=True)
        log.info("wrote %s", write_artifact(artifact, out, artifact["category"]))
    counts = ("result", "fixture_count", "passed", "failed", "missing", "rejected", "accepted")
    show(artifact if settings.as_json else {name: artifact.get(name) for name in counts}, settings.as_json)
    sys.exit(DONE if artifact["result"] == "passed" else INVALID)
