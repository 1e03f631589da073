import logging
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, ENVIRONMENT, INVALID, Failure, show
from validator.cli.peers import connect_option, peers_to_sync_from
from validator.consensus.networks import NETWORKS

if TYPE_CHECKING:
    from validator.evidence.lanes import Lane
    from validator.evidence.runner import Plan

DEFAULT_WINDOW = 1800  # seconds; testnet4 has a block at least every twenty minutes
MAX_WINDOW = 7 * 24 * 3600

log = logging.getLogger(__name__)


@click.command()
@click.argument("gate")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the artifact here.",
)
@connect_option
@click.option(
    "--blocks",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="Take blocks from this file or Core blocks folder, not from peers. Repeatable.",
)
@click.option(
    "--lanes",
    "lane_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Take GATE from a lane file of your own.",
)
@click.option("--on-the-way", is_flag=True, help="Also write the artifacts of the lower fixed-height lanes.")
@click.option(
    "--window",
    type=click.IntRange(1, MAX_WINDOW),
    metavar="SECONDS",
    help=f"How long a maintenance lane stays at the tip.  [default: {DEFAULT_WINDOW}]",
)
@common_options
def command(
    settings: Settings,
    gate: str,
    out: Path,
    connect: tuple[str, ...],
    blocks: tuple[Path, ...],
    lane_file: Path | None,
    on_the_way: bool,
    window: int | None,
) -> None:
    """Run a lane, and write its artifact, passed or failed.

    GATE is baseline_5k, shakedown_50k, performance_100k, post_100k_to_tip, tip_once, tip_maintenance, or one
    of --lanes. Without --datadir, the state is kept in DIR and removed at the end, unless the run failed for
    want of peers. Existing state is never wiped.
    """
    from validator.evidence.lanes import official_lanes, read_lanes
    from validator.evidence.runner import Plan
    from validator.evidence.sources import Files, Peers

    lanes = read_lanes(lane_file) if lane_file else official_lanes()
    if gate not in lanes:
        raise click.BadParameter(f"{gate!r} is not one of {', '.join(lanes)}", param_hint="GATE")
    lane = lanes[gate]
    settings = _on_network_of(lane, settings)
    misuses = {
        "give --connect or --blocks, not both": connect and blocks,
        f"{gate} follows peers, so it cannot take --blocks": blocks and lane.kind == "maintenance",
        "--window is for a maintenance lane": window and lane.kind != "maintenance",
        "--on-the-way is for a lane that starts from no state": on_the_way and not lane.from_nothing,
        f"{gate} resumes earlier state: give its --datadir": lane.resumes and not settings.given_datadir,
    }
    for message in filter(misuses.get, misuses):
        raise click.UsageError(message)

    source = Files(blocks) if blocks else Peers(peers_to_sync_from(connect, settings))
    lower = [other for other in lanes.values() if on_the_way and other is not lane]
    plan = Plan(lane, source, lower, window or DEFAULT_WINDOW)
    # On a terminal, the progress bar takes the place of lines that are meant for a harness.
    facts = run_lane(settings, plan, out.expanduser(), with_lines=not sys.stderr.isatty())
    show(facts, settings.as_json)
    sys.exit(DONE if facts["result"] == "passed" else INVALID)


def run_lane(settings: Settings, plan: "Plan", out: Path, with_lines: bool = False) -> dict[str, Any]:
    """Returns the main facts of the artifact."""
    from contextlib import ExitStack
    from shutil import rmtree
    from tempfile import mkdtemp

    from validator.cli.session import StopRequest, writing
    from validator.evidence.artifact import write_artifact
    from validator.evidence.runner import LaneRun

    written: list[tuple[Path, dict[str, Any]]] = []

    def deliver(artifact: dict[str, Any]) -> None:
        written.append((write_artifact(artifact, out, artifact["benchmark_gate"]), artifact))
        log.info("%s %s: wrote %s", artifact["benchmark_gate"], artifact["result"], written[-1][0])

    def emit(line: str) -> None:
        if with_lines:
            sys.stderr.write(line + "\n")

    out.mkdir(parents=True, exist_ok=True)
    with StopRequest() as stop, ExitStack() as stack:
        # Made in any case, to learn now that `out` is writable. The system's folder is often held in memory.
        scratch, keeps_scratch = Path(mkdtemp(prefix="state-", dir=out)), False
        stack.callback(lambda: None if keeps_scratch else rmtree(scratch))
        session = stack.enter_context(
            writing(replace(settings, given_datadir=settings.given_datadir or scratch))
        )
        options = {"workers": settings.workers, "dbcache_mib": settings.dbcache}
        if plan.lane.synthetic:
            options |= session.chain.network.activations
        run = LaneRun(plan, session.chain, session.status, options, deliver, emit, stop.keep_going)
        run.run()
        keeps_download = run.lacked_peer and session.chain.tip.height > 0
        keeps_scratch = keeps_download and not settings.given_datadir
    path, artifact = written[-1]
    stop.raise_if_stopped(f"stopped at height {artifact['validated_height']}")
    if run.lacked_peer:
        advice = _advice(plan.lane, settings.given_datadir or scratch) if keeps_download else ""
        raise Failure(artifact["failures"][0] + advice, ENVIRONMENT)
    timing = artifact["timing_summary"]
    shown = ("result", "failures", "validated_height", "validated_hash", "chainstate_utxo_count")
    return (
        {"gate": plan.lane.gate}
        | {name: artifact[name] for name in shown}
        | {
            "hash_serialized_3": artifact["hash_serialized_3"],
            "inputs": artifact["inputs"],
            "telemetry_quality": artifact["telemetry_summary"]["telemetry_quality"],
            "sync_seconds": round(timing["total_ms"] / 1000, 2),
            "hashing_seconds": round(timing["utxo_hashing_ms"] / 1000, 2),
            "artifact": str(path),
            "on_the_way": [str(path) for path, _ in written[:-1]],
        }
    )


def _advice(lane: "Lane", datadir: Path) -> str:
    kept, where = f"\nWhat was fetched is kept in {datadir}.", shlex.quote(str(datadir))
    if not lane.from_nothing:
        return f"{kept} The lane goes on from there with `--datadir {where}`."
    to_goal = "" if lane.height is None else f" --to-height {lane.height}"
    # A node below the minimum work sends no headers, and the lane's goal may lie far below that work.
    return (
        f"{kept} `t4node sync --network {lane.network} --datadir {where}{to_goal}` completes it. This lane "
        "starts from no state, so to run it on those blocks, serve them with `t4node run "
        f"--network {lane.network} --datadir {where} --connect 0 --minimumchainwork 0 "
        "--listen 127.0.0.1:PORT`, and give the lane `--connect 127.0.0.1:PORT`."
    )


def _on_network_of(lane: "Lane", settings: Settings) -> Settings:
    if settings.network.name == lane.network:
        return settings
    if click.get_current_context().get_parameter_source("network") is not ParameterSource.DEFAULT:
        raise click.UsageError(f"{lane.gate} is a lane of {lane.network}, not of {settings.network.name}")
    return replace(settings, network=NETWORKS[lane.network])
