import gc
import logging
from typing import TYPE_CHECKING

import click

from validator.cli.options import Settings, common_options, option
from validator.cli.output import ENVIRONMENT, Failure, show
from validator.cli.peers import connect_option, parse_address, parse_connect

if TYPE_CHECKING:
    from validator.cli.session import Session, StopRequest
    from validator.node.settings import NodeSettings

log = logging.getLogger(__name__)

COLLECT_SECONDS = 120


@click.command()
@connect_option
@option("--listen", metavar="HOST:PORT", help="Accept peers here, and serve blocks.  [default: off]")
@option(
    "--rpcport",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help="The port for RPC, the status page and metrics.  [default: Core's, or a free one if that is taken]",
)
@option(
    "--rpcbind",
    default="127.0.0.1",
    show_default=True,
    metavar="IP",
    help="The address for RPC and metrics. The status page answers only on loopback.",
)
@common_options
def command(
    settings: Settings, connect: tuple[str, ...], listen: str | None, rpcport: int | None, rpcbind: str
) -> None:
    """Sync, stay at the tip, and serve RPC and a status page.

    Waits for peers when there are none. Ctrl-C or SIGTERM saves the state and exits 0.
    """
    import trio

    from p2p.address import Address
    from p2p.errors import CannotListen
    from validator.cli.session import StopRequest, writing
    from validator.node.node import PeerSettings
    from validator.node.settings import NodeSettings
    from validator.node.web.options import RpcOptions

    listen_on = None if listen is None else parse_address(listen, settings.network, "--listen")
    peer_settings = PeerSettings(parse_connect(connect, settings.network), listen_on)
    if Address(rpcbind, 0).ip is None:
        raise click.BadParameter(f"{rpcbind!r} is no IP address", param_hint="--rpcbind")
    rpc = RpcOptions(port=rpcport, bind=(rpcbind,))
    node_settings = NodeSettings(settings.network, settings.datadir, peers=peer_settings, rpc=rpc)
    try:
        with StopRequest() as stop, writing(settings) as session:
            trio.run(_run, session, node_settings, stop)
    except CannotListen as error:
        raise Failure(str(error), ENVIRONMENT) from None
    show(session.tip_facts(), settings.as_json)


async def _run(session: "Session", settings: "NodeSettings", stop: "StopRequest") -> None:
    import trio

    from p2p.swarm import TICK
    from validator.node.assembly import open_full_node
    from validator.node.report import publish_status
    from validator.node.web.server import serving

    async with open_full_node(session.chain, settings) as node, serving(node) as address:
        session.status.publish(rpc_address=str(address))
        log.info("RPC, the status page and /metrics are at http://%s/", address)
        node.nursery.start_soon(_collect_cycles)
        shown = None
        while stop.keep_going() and not node.stop_requested:
            publish_status(node, session.status)
            if node.chain.tip is not shown and session.status.facts["sync_status"] == "blocks_current":
                shown = node.chain.tip
                log.info("at the tip: %s", shown)
            await trio.sleep(TICK)
        node.stop()  # calls that are waiting answer now
        session.status.publish(rpc_address=None)


async def _collect_cycles() -> None:
    """The collector's thresholds suit a sync. At the tip they would let months of small garbage pile up."""
    import trio

    while True:
        await trio.sleep(COLLECT_SECONDS)
        gc.collect()
