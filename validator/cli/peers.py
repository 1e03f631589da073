"""The options that name peers."""

import os

import click

from p2p.address import Address
from validator.cli.options import Settings, option
from validator.consensus.networks import Network

connect_option = option(
    "--connect",
    multiple=True,
    metavar="HOST:PORT",
    help="Use this peer, and discover no others. Repeatable.",
)


def parse_address(text: str, network: Network, option_name: str) -> Address:
    try:
        return Address.parse(text, network.port)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option_name) from None


def _parse_connect(texts: tuple[str, ...], network: Network) -> list[Address]:
    return [parse_address(text, network, "--connect") for text in texts]


def peers_to_sync_from(connect: tuple[str, ...], settings: Settings) -> list[Address]:
    """With none, peers are discovered. A bitcoin.conf that limits whom the node dials limits `sync` too."""
    if not os.path.exists(settings.datadir / "bitcoin.conf"):
        return _parse_connect(connect, settings.network)
    from validator.cli.config.kinds import ConfigError
    from validator.cli.config.sources import CHAIN_OPTIONS, Sources
    from validator.cli.config.unhonoured import REFUSED_ROUTES, check_none_is_refused, names

    sources = Sources({*CHAIN_OPTIONS, *names(REFUSED_ROUTES), "connect", "dnsseed", "networkactive"})
    sources.command_line["connect"] += connect
    file = sources.read_files(settings.datadir, settings.network.chain_name)
    check_none_is_refused(sources, REFUSED_ROUTES)
    if named := connect or tuple(text for text in sources.values("connect") if text != "0"):
        return _parse_connect(named, settings.network)
    may_search = sources.switch("dnsseed", True) and sources.switch("networkactive", True)
    if sources.is_set("connect") or not may_search:
        raise ConfigError(f"{file} turns off the search for peers; name one with --connect")
    return []
