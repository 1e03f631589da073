import logging
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from validator.cli.lane import run_lane
from validator.cli.options import Settings, common_options
from validator.cli.output import DONE, INVALID, show
from validator.consensus.networks import REGTEST

if TYPE_CHECKING:
    from validator.node.blockserver import BlockServer

HEIGHT = 220
REPLAYED = 50


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the artifact here.  [default: a new temporary folder]",
)
@common_options
def command(settings: Settings, out: Path | None) -> None:
    """See the node work, offline and in seconds.

    Builds a small regtest chain, serves it on loopback, syncs it as a lane, replays a range, and is then
    offered a block with a bad signature. The state is removed at the end, unless --datadir names a new
    place for it.
    """
    from storage.datadir import Datadir

    named = click.get_current_context().get_parameter_source("datadir") is ParameterSource.COMMANDLINE
    if named and Datadir(settings.datadir, REGTEST.name).read_marker():
        raise click.UsageError(f"{settings.datadir} already holds a regtest chain; name a new --datadir")
    logging.getLogger().setLevel(logging.ERROR)  # the demo tells the story itself
    out = out.expanduser() if out else Path(tempfile.mkdtemp(prefix="t4node-demo-"))
    with tempfile.TemporaryDirectory() as scratch:
        datadir = settings.datadir if named else Path(scratch)
        facts = _tour(replace(settings, network=REGTEST, given_datadir=datadir), out)
    if settings.as_json:
        show(facts, as_json=True)
    else:
        click.echo(f"\nThe demo {facts['result']} in {facts['seconds']} s. Its chain is synthetic.")
        click.echo(f"Check the artifact:  t4node evidence check {facts['artifact']}")
        click.echo("Validate testnet4:   t4node sync")
    sys.exit(DONE if facts["result"] == "passed" else INVALID)


def _tour(settings: Settings, out: Path) -> dict[str, Any]:
    from script.hashes import to_hex
    from validator.evidence.lanes import Lane
    from validator.evidence.runner import Plan
    from validator.evidence.sources import Peers
    from validator.node.blockserver import serve_blocks
    from validator.synthetic.chains import build_chain
    from validator.synthetic.locks import ScriptType

    started = time.monotonic()
    blocks = build_chain(HEIGHT + 1, bad_height=HEIGHT + 1, bad_type=ScriptType.KEY_PATH).mined
    _tell(settings, "Built", f"{HEIGHT} regtest blocks that spend {len(ScriptType)} script types")
    lane = Lane("demo", "demo", "height", REGTEST.name, {HEIGHT: {"hash": to_hex(blocks[-2].hash)}}, HEIGHT)
    with serve_blocks(REGTEST, [block.raw for block in blocks[:-1]]) as server:
        _tell(settings, "Serving", f"them on {server.address}")
        facts = run_lane(settings, Plan(lane, Peers([server.address])), out)
        if facts["result"] != "passed":
            _tell(settings, "Failed", *facts["failures"])
        else:
            _tell(
                settings,
                "Synced",
                f"to height {facts['validated_height']} over P2P, checking {facts['inputs']:,} inputs",
                f"tip       {facts['validated_hash']}",
                f"UTXO set  {facts['hash_serialized_3']} ({facts['chainstate_utxo_count']} coins)",
            )
            facts |= _replay_and_reject(settings, server, blocks[-1].raw)
    return facts | {"synthetic": True, "seconds": round(time.monotonic() - started, 1)}


def _replay_and_reject(settings: Settings, server: "BlockServer", forged: bytes) -> dict[str, Any]:
    from validator.chain.replay import replay
    from validator.cli.session import writing
    from validator.node.node import PeerSettings
    from validator.node.sync import sync_chain

    first = HEIGHT - REPLAYED + 1
    with writing(settings) as (chain, _):
        again = replay(chain, first, HEIGHT)
        outcome = again.failure or f"{again.inputs:,} inputs pass again"
        _tell(settings, "Replayed", f"blocks {first} to {HEIGHT} from disk: {outcome}")
        server.extend([forged])
        rejection = sync_chain(chain, PeerSettings([server.address])).rejection
        held = chain.tip.height == HEIGHT
    refusal = rejection.to_json() if rejection else None
    if refusal:
        _tell(
            settings,
            "Rejected",
            f"block {refusal['height']}, in which one signature is forged",
            f"reason    {refusal['reason']}",
            f"input     {refusal['input_index']} of {refusal['txid']}",
            f"spends    {refusal['spent_script_pubkey']}",
        )
    result = "passed" if refusal and held and not again.failure else "failed"
    return {"result": result, "replayed_blocks": again.blocks, "rejection": refusal}


def _tell(settings: Settings, step: str, *lines: str) -> None:
    label = click.style(f"{step:>8}", bold=True)
    click.echo(f"{label}  " + f"\n{'':10}".join(lines), err=settings.as_json)
