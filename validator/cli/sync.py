import logging
import sys
import time

import click

from validator.cli.config.kinds import work
from validator.cli.indexing import index_options, keeping_indexes
from validator.cli.options import Settings, common_options, option, to_height_option
from validator.cli.output import DONE, ENVIRONMENT, INVALID, Failure, show
from validator.cli.peers import connect_option, peers_to_sync_from

log = logging.getLogger(__name__)


@click.command()
@connect_option
@to_height_option
@click.option("--repair", is_flag=True, help="First read every stored block, and fetch damaged ones again.")
@option(
    "--minimumchainwork",
    "minimum_work",
    type=work,
    metavar="HEX",
    help="The work that a chain needs to count as the network's.  [default: Core's for the network]",
)
@index_options
@common_options
def command(
    settings: Settings,
    connect: tuple[str, ...],
    to_height: int | None,
    repair: bool,
    minimum_work: int | None,
    **indexes: bool,
) -> None:
    """Fetch and validate blocks up to the tip, then exit.

    Exits 1 if the peers' chain goes on with an invalid block, and 3 if no peer is reachable or none can
    supply the rest.
    """
    from validator.cli.session import StopRequest, writing

    peers = peers_to_sync_from(connect, settings)
    started = time.monotonic()
    with StopRequest() as stop, writing(settings, to_height) as session:
        # These load while the workers start.
        from validator.node.node import Node, PeerSettings
        from validator.node.report import Reporter, log_disk_need, publish_standing
        from validator.node.standing import State
        from validator.node.sync import Ending, sync_chain

        def watch(node: Node) -> None:
            reporter.report(node)
            if not stop.keep_going():
                node.stop()

        chain, reporter = session.chain, Reporter(session.status)
        log_disk_need(chain)
        for entry in chain.active[1:] if repair else ():
            if stop.keep_going():
                chain.is_intact(entry)
        with keeping_indexes(chain, indexes, stop.keep_going):
            result = sync_chain(chain, PeerSettings(peers, minimum_chain_work=minimum_work), watch=watch)
        publish_standing(session.status, standing := result.standing)
    stop.raise_if_stopped(f"stopped at height {chain.tip.height}; the same command resumes")
    if result.outcome is Ending.NO_PEER:
        raise Failure(result.problem, ENVIRONMENT)

    if result.problem:
        log.error("%s", result.problem)
    elif standing.state is State.CURRENT and to_height is not None:
        log.warning("the peers' chain ends at height %d, below --to-height", chain.tip.height)
    if standing.bodiless:
        log.warning("%s", standing.cause)
    facts = session.tip_facts() | {
        "blocks_fetched": result.stats.blocks_fetched,
        "seconds": round(time.monotonic() - started, 2),
    }
    if settings.as_json:
        facts["rejections"] = [result.rejection.to_json()] if result.rejection else []
        facts |= standing.to_json()
    show(facts, settings.as_json)
    sys.exit(INVALID if result.outcome is Ending.INVALID else DONE)
