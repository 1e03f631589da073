"""What the operator lets certain peers do, as in Core's -whitelist and -whitebind."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from p2p.address import Address, Subnet, parse_subnet


# Without KEEP, early releases of Python 3.11 drop from a union each bit that has no name of its own.
class Permission(enum.Flag, boundary=enum.KEEP):
    """Test with `in`, as in `Permission.DOWNLOAD in peer.permissions`: two of them imply another."""

    NONE = 0
    BLOOMFILTER = 1
    RELAY = 2  # its transactions are taken even with -blocksonly, and any number of its announcements
    FORCERELAY = 4 | RELAY  # its transactions are announced even if they were in the pool already
    DOWNLOAD = 8  # it gets headers during our first sync
    NOBAN = 16 | DOWNLOAD  # it is never dropped, banned or evicted for what it does
    MEMPOOL = 32
    ADDR = 64  # it gets fresh addresses, and may send any number
    ALL = 127

    @property
    def names(self) -> list[str]:
        return [name for name in _LISTED if _BY_NAME[name] in self]


_LISTED = ("bloomfilter", "noban", "forcerelay", "relay", "mempool", "download", "addr")
_BY_NAME = {name.lower(): flag for name, flag in Permission.__members__.items() if flag} | {
    "bloom": Permission.BLOOMFILTER
}


@dataclass(frozen=True)
class Grant:
    """Permissions for the peers of a subnet. None stands for the usual ones."""

    subnet: Subnet
    permissions: Permission | None = None
    inbound: bool = True
    outbound: bool = False  # which means named peers only

    @classmethod
    def parse(cls, text: str) -> Grant:
        """Read -whitelist's [permissions@]subnet. Raises ValueError."""
        permissions, directions, rest = _split(text)
        try:
            subnet = parse_subnet(rest)
        except ValueError:
            raise ValueError(f"Invalid netmask specified in -whitelist: '{rest}'") from None
        return cls(subnet, permissions, directions != {"out"}, "out" in directions)


@dataclass(frozen=True)
class Binding:
    """An address to listen on, and the permissions of all who call it. None stands for the usual ones."""

    address: Address
    permissions: Permission | None = Permission.NONE
    onion: bool = False  # a Tor proxy forwards to it, so its callers' addresses say nothing about them
    optional: bool = False  # the node may start without it, as it may without IPv6

    @classmethod
    def parse_bind(cls, text: str, default_port: int) -> Binding:
        """Read -bind's host[:port][=onion]. Raises ValueError."""
        onion = text.endswith("=onion")
        return cls(_numeric("bind", text.removesuffix("=onion"), default_port + onion), onion=onion)

    @classmethod
    def parse_whitebind(cls, text: str) -> Binding:
        """Read -whitebind's [permissions@]host:port. Raises ValueError."""
        permissions, directions, rest = _split(text)
        if "out" in directions:
            raise ValueError('whitebind may only be used for incoming connections ("out" was passed)')
        address = _numeric("whitebind", rest, 0)
        if not address.port:
            raise ValueError(f"Need to specify a port with -whitebind: '{rest}'")
        return cls(address, permissions)


def _numeric(option: str, text: str, default_port: int) -> Address:
    try:
        if (address := Address.parse(text, default_port)).ip is not None:
            return address
    except ValueError:
        pass
    raise ValueError(f"Cannot resolve -{option} address: '{text}'")


def _split(text: str) -> tuple[Permission | None, set[str], str]:
    """The permissions and directions before an @, and the text after it."""
    listed, at, rest = text.partition("@")
    if not at:
        return None, set(), text
    permissions, directions = Permission.NONE, set()
    for name in filter(None, listed.split(",")):
        if name in ("in", "out"):
            directions.add(name)
        elif name in _BY_NAME:
            permissions |= _BY_NAME[name]
        else:
            raise ValueError(f"Invalid P2P permission: '{name}'")
    if directions and not permissions:
        raise ValueError(f"Only direction was set, no permissions: '{text}'")
    return permissions, directions, rest
