"""Opening the RPC port and writing its cookie, which is quick and needs no event loop.

A node does this before it loads the rest, so an early client waits for its answer and is not turned away.
"""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from p2p.address import Address
from p2p.errors import CannotListen
from validator.node.rpc.cookie import fresh_cookie
from validator.node.web.options import RpcOptions

BACKLOG = 1024

log = logging.getLogger(__name__)


class Port(NamedTuple):
    listeners: list[socket.socket]
    address: Address  # at which this machine reaches it
    cookie_secret: str | None


@contextmanager
def open_port(options: RpcOptions, usual_port: int, folder: Path) -> Iterator[Port]:
    """Raises CannotListen."""
    with ExitStack() as stack:
        listeners, secret = _listen(options, usual_port, stack), None
        if options.cookie_file:
            secret = stack.enter_context(fresh_cookie(folder / options.cookie_file, options.cookie_mode))
        yield Port(listeners, _reachable(Address(*listeners[0].getsockname()[:2])), secret)


def _listen(options: RpcOptions, usual_port: int, stack: ExitStack) -> list[socket.socket]:
    port = usual_port if options.port is None else options.port
    wanted = [Address.parse(text, port) for text in options.bind] or [Address("127.0.0.1", port)]
    try:
        listeners = [stack.enter_context(_bind(wanted[0]))]
    except CannotListen as error:
        if options.port is not None or not options.port_may_move:
            raise
        # The usual port is Core's too, and Core on the same machine is the commonest peer.
        listeners = [stack.enter_context(_bind(wanted[0]._replace(port=0)))]
        moved_to = listeners[0].getsockname()[1]
        log.warning("%s; RPC is on port %d instead, and --rpcport sets another", error, moved_to)
    first_port = listeners[0].getsockname()[1]
    for address in wanted[1:]:
        try:
            own_port = first_port if address.port == wanted[0].port else address.port
            listeners.append(stack.enter_context(_bind(address._replace(port=own_port))))
        except CannotListen as error:
            log.warning("%s", error)
    if not options.bind:
        with suppress(CannotListen):  # the machine may have no IPv6
            listeners.append(stack.enter_context(_bind(Address("::1", first_port))))
    return listeners


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0].lower()
        raise CannotListen(f"cannot listen on {address}: {reason}") from None
    listener.setblocking(False)
    return listener


def _reachable(address: Address) -> Address:
    if address.ip and address.ip.is_unspecified:
        return Address("127.0.0.1" if address.ip.version == 4 else "::1", address.port)
    return address
