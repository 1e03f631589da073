import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from validator.cli.config.honoured import GROUPS, LAUNCH
from validator.cli.options import Settings, common_options, option
from validator.cli.output import show

log = logging.getLogger(__name__)

_SHARED = [each for options in GROUPS.values() if options is not LAUNCH for each in options]


def _node_options(function: Callable[..., None]) -> Callable[..., None]:
    """A switch may stand alone, or take 0 or 1 as it does for bitcoind."""
    for each in reversed(_SHARED):
        form = (
            {"metavar": each.metavar}
            if each.metavar
            else {"metavar": "[0|1]", "is_flag": False, "flag_value": "1"}
        )
        text = each.help + " Repeatable." * each.many
        # Kubernetes sets T4NODE_PORT to a URL wherever a service is named t4node.
        declare = click.option if each.name == "port" else option
        function = declare(f"--{each.name}", multiple=each.many, help=text, **form)(function)
    return function


@click.command()
@option("--listen", metavar="HOST:PORT", help="Accept peers at this address.  [default: off]")
@common_options
@_node_options
def command(settings: Settings, listen: str | None, **given: Any) -> None:
    """Sync, stay at the tip, relay transactions, and serve RPC and a status page.

    Waits for peers when there are none. Ctrl-C or SIGTERM saves the state and exits 0. A bitcoin.conf in the
    data directory is read too, and the options here overrule it. Their defaults are in parentheses.
    """
    from p2p.permissions import Binding
    from validator.cli.config.kinds import ConfigError
    from validator.cli.config.resolve import resolve
    from validator.cli.configured import configured
    from validator.cli.peers import parse_address
    from validator.cli.serving import run_node

    try:
        sources, datadir = configured(
            settings, {name.replace("_", "-"): value for name, value in given.items()}
        )
        if given["rpcbind"] and not sources.values("rpcallowip"):  # here, binding elsewhere is leave enough
            sources.command_line["rpcallowip"] += ["0.0.0.0/0", "::/0"]
        node = resolve(sources, datadir, listen_by_default=False)
    except ConfigError as error:
        raise click.UsageError(str(error)) from None
    for note in sources.warnings + sources.notes:
        log.warning("%s", note)

    bindings = [] if listen is None else [Binding(parse_address(listen, node.network, "--listen"))]
    node = replace(
        node,
        peers=replace(node.peers, listen=(*bindings, *node.peers.listen)),
        rpc=replace(node.rpc, port_may_move=True),
        log_file=click.get_current_context().params["log_file"],
    )
    show(run_node(node), settings.as_json)
