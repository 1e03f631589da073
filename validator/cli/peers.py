"""The options that name peers."""

import click

from p2p.address import Address
from validator.cli.options import option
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


def parse_connect(texts: tuple[str, ...], network: Network) -> list[Address]:
    return [parse_address(text, network, "--connect") for text in texts]
