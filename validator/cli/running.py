"""Reaching the chain through the node that holds it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from p2p.address import Address
from storage.datadir import Datadir
from validator.chain.status import published_by_running_node
from validator.chain.store import as_created
from validator.cli.options import Settings
from validator.cli.output import ENVIRONMENT, Failure
from validator.node.rpc.client import NoAnswer, RpcClient
from validator.node.rpc.errors import RpcError
from validator.node.rpc.remote import RemoteChain


@contextmanager
def running_node(settings: Settings) -> Iterator[RemoteChain | None]:
    """None unless `t4node run` is serving this data directory."""
    datadir = Datadir(settings.datadir, settings.network.name)
    marker = datadir.read_marker()
    address = marker and published_by_running_node(datadir).get("rpc_address")
    if not marker or not address:
        yield None
        return
    network = as_created(settings.network, marker, datadir.path)
    try:
        with closing(RpcClient(Address.parse(address, 0), datadir.path)) as client:
            yield RemoteChain(client, network)
    except NoAnswer as error:
        raise Failure(str(error), ENVIRONMENT) from None
    except RpcError as error:
        raise Failure(f"the running node answered: {error}", ENVIRONMENT) from None
