"""Reaching the chain through the node that holds it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from p2p.address import Address
from storage.datadir import Datadir
from validator.chain.published import published_by_running_node
from validator.cli.options import Settings
from validator.cli.output import ENVIRONMENT, Failure
from validator.node.rpc.client import NoAnswer, RpcClient
from validator.node.rpc.cookie import COOKIE_FILE, authorization, basic
from validator.node.rpc.errors import RpcError

if TYPE_CHECKING:
    from validator.node.rpc.remote import RemoteChain


def client_of_running_node(settings: Settings) -> RpcClient | None:
    """None unless `t4node run` or `t4noded` is serving RPC for this data directory."""
    datadir = Datadir(settings.datadir, settings.network.name)
    published = published_by_running_node(datadir) if datadir.read_marker() else {}
    if not (address := published.get("rpc_address")):
        return None
    try:
        credentials = authorization(datadir.path, published.get("rpc_cookie_file", COOKIE_FILE))
    except FileNotFoundError:
        credentials = _configured_password(settings)
    return RpcClient(Address.parse(address, 0), datadir.path, credentials)


def _configured_password(settings: Settings) -> str:
    from validator.cli.config.sources import Sources

    sources = Sources({"includeconf", "rpcuser", "rpcpassword"})
    sources.read_files(settings.datadir, settings.network.chain_name)
    if not (password := sources.value("rpcpassword")):
        raise Failure("the running node has no cookie, and its bitcoin.conf has no rpcpassword", ENVIRONMENT)
    return basic(f"{sources.value('rpcuser') or ''}:{password}".encode(errors="surrogateescape"))


def no_running_node(settings: Settings) -> Failure:
    message = f"no node is serving RPC for {settings.datadir / settings.network.name}"
    return Failure(f"{message}. {settings.other_networks or 'Start one with `t4node run`.'}", ENVIRONMENT)


@contextmanager
def running_node(settings: Settings) -> Iterator["RemoteChain | None"]:
    client = client_of_running_node(settings)
    if client is None:
        yield None
        return
    from validator.chain.store import as_created
    from validator.node.rpc.remote import RemoteChain

    datadir = Datadir(settings.datadir, settings.network.name)
    try:
        with closing(client):
            yield RemoteChain(client, as_created(settings.network, datadir.read_marker() or {}, datadir.path))
    except NoAnswer as error:
        raise Failure(str(error), ENVIRONMENT) from None
    except RpcError as error:
        raise Failure(f"the running node answered: {error}", ENVIRONMENT) from None
