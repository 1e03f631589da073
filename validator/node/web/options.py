"""Where the HTTP server listens, and whom it lets in."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import NamedTuple

from validator.node.rpc.cookie import COOKIE_FILE


class Credential(NamedTuple):
    """A user, and the HMAC-SHA256 of the password under the salt, in hex."""

    user: str
    salt: str
    digest: str


@dataclass(frozen=True)
class RpcOptions:
    enabled: bool = True
    port: int | None = None  # None is the network's usual port
    port_may_move: bool = False  # take a free port if the usual one is taken
    bind: tuple[str, ...] = ()  # each is HOST or HOST:PORT; with none, loopback
    allow: tuple[IPv4Network | IPv6Network, ...] = ()  # besides loopback
    idle_seconds: int = 30
    rest: bool = False
    deprecated: tuple[str, ...] = ()  # the old fields that calls are still to give

    user: str = ""
    password: str = ""
    credentials: tuple[Credential, ...] = ()
    cookie_file: Path | None = Path(COOKIE_FILE)  # relative to the node's folder
    cookie_mode: int = 0o600
    whitelists: tuple[str, ...] = ()  # each is USER:CALL,CALL...
    whitelist_default: bool | None = None  # whether a user without a whitelist is refused every call
