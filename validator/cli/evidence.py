import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, INVALID, show

if TYPE_CHECKING:
    from validator.evidence.admission import Claim
    from validator.evidence.archive import Archive

log = logging.getLogger(__name__)

_FILE = click.Path(dir_okay=False, path_type=Path)
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


def _note_json(context: click.Context, _: object, as_json: bool) -> bool:
    context.meta["json"] = as_json
    return as_json


files_argument = click.argument("files", nargs=-1, type=_EXISTING_FILE, metavar="[FILE]...")
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_note_json, help="Print the result as JSON."
)
lanes_option = click.option(
    "--lanes",
    "lane_file",
    type=_EXISTING_FILE,
    metavar="FILE",
    help="Hold runs of your own lanes to this file, and not only to the copy that each carries.",
)
folder_option = click.option(
    "--dir",
    "folder",
    type=_FOLDER,
    default="benchmarks/evidence",
    show_default=True,
    metavar="DIR",
    help="The folder of admitted evidence.",
)


@click.group()
def command() -> None:
    """Check, admit and report artifacts."""


@command.command()
@files_argument
@folder_option
@lanes_option
@json_option
def check(files: tuple[Path, ...], folder: Path, lane_file: Path | None, as_json: bool) -> None:
    """Judge artifacts by their schemas and gates. Exits 1 if any is refused.

    With no FILE, checks everything that is indexed, and that no file has changed since.
    """
    from validator.evidence.archive import examine
    from validator.evidence.lanes import read_lanes

    if lane_file and not files:
        raise click.UsageError("--lanes goes with the FILEs to check")
    lanes = read_lanes(lane_file) if lane_file else None
    if files:
        _conclude(*_each(files, lambda data: examine(data, lanes)[1]), "valid", as_json)
    evidence, refused = _existing(folder).verify()
    _conclude({item.entry["path"]: item.claim for item in evidence if item.claim}, refused, "valid", as_json)


@command.command("import")
@files_argument
@folder_option
@click.option("--notes", default="", metavar="TEXT", help="Keep this beside each artifact in the index.")
@lanes_option
@json_option
def admit(files: tuple[Path, ...], folder: Path, notes: str, lane_file: Path | None, as_json: bool) -> None:
    """Admit valid artifacts as current evidence, and rebuild the database.

    Each is copied into the folder, and supersedes the earlier one for its gate. Exits 1 if any is refused.
    """
    from validator.evidence.archive import Archive
    from validator.evidence.database import rebuild_database
    from validator.evidence.lanes import read_lanes

    lanes = read_lanes(lane_file) if lane_file else None
    archive = Archive(folder) if files else _existing(folder)
    claims, refused = _each(files, lambda data: archive.admit(data, notes, lanes))
    if folder.exists():
        evidence, fallen = archive.verify()
        click.echo(f"rebuilt {rebuild_database(folder, evidence)}", err=True)
        refused |= fallen
    _conclude(claims, refused, "admitted", as_json)


@command.command()
@folder_option
@click.option("--html", type=_FILE, metavar="FILE", help="Also write one self-contained page, with charts.")
@click.option(
    "--readme", type=_EXISTING_FILE, metavar="FILE", help="Also write the status between its markers."
)
@json_option
def report(folder: Path, html: Path | None, readme: Path | None, as_json: bool) -> None:
    """Show lanes, evidence and capabilities. Exits 1 if anything indexed is refused."""
    from validator.evidence.page import as_page
    from validator.evidence.report import as_text, build_report, tables, with_status

    facts = build_report(*_existing(folder).verify())
    if html:
        html.write_text(as_page(facts), encoding="utf-8")
    if readme and not facts["refused"]:
        readme.write_text(with_status(readme.read_text(encoding="utf-8"), facts), encoding="utf-8")
    if as_json:
        show(facts, as_json)
    else:
        sections = [
            f"{click.style(name, bold=True)}\n{as_text(rows)}" for name, rows in tables(facts).items()
        ]
        click.echo("\n\n".join(sections))
    sys.exit(INVALID if facts["refused"] else DONE)


@command.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH..."
)
@click.option("--out", required=True, type=_FOLDER, metavar="DIR", help="Write the artifact here.")
@common_options
def storage(settings: Settings, paths: tuple[Path, ...], out: Path) -> None:
    """Import block files with a restart and with kills, and compare UTXO hashes.

    The state is kept in DIR and removed at the end. It takes about five times as long as one import.
    """
    from validator.evidence.artifact import write_artifact
    from validator.evidence.recovery import recovery_failures, run_recovery

    out.mkdir(parents=True, exist_ok=True)
    artifact = run_recovery(paths, settings.network, settings.workers, settings.dbcache, out)
    path = write_artifact(artifact, out, "storage")
    log.info("storage %s: wrote %s", artifact["result"], path)
    facts = {"result": artifact["result"], "failures": recovery_failures(artifact)} | artifact["reference"]
    show(facts | {"artifact": str(path)}, settings.as_json)
    sys.exit(INVALID if facts["failures"] else DONE)


def _existing(folder: Path) -> "Archive":
    from validator.evidence.archive import INDEX, Archive
    from validator.evidence.documents import BadDocument

    if not (folder / INDEX).exists():
        raise BadDocument(
            f"{folder} has no {INDEX}: name a folder with --dir, or `evidence import` an artifact"
        )
    return Archive(folder)


def _each(
    files: tuple[Path, ...], judge: Callable[[bytes], "Claim"]
) -> tuple[dict[str, "Claim"], dict[str, list[str]]]:
    from validator.evidence.admission import Refused
    from validator.evidence.documents import read_bytes

    claims, refused = {}, {}
    for path in files:
        try:
            claims[str(path)] = judge(read_bytes(path))
        except Refused as refusal:
            refused[str(path)] = refusal.reasons
    return claims, refused


def _conclude(claims: dict[str, "Claim"], refused: dict[str, list[str]], verb: str, as_json: bool) -> None:
    from validator.evidence.report import printable

    if as_json:
        passed: dict[str, Any] = {path: claim._asdict() for path, claim in claims.items()}
        show({verb: passed, "refused": refused}, as_json)
    else:
        lines = [(verb, path, [claim.text]) for path, claim in claims.items()]
        for word, path, details in lines + [("refused", path, why) for path, why in refused.items()]:
            click.echo("\n  ".join(map(printable, [f"{word}: {path}", *details])))
    sys.exit(INVALID if refused else DONE)
