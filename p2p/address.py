"""Where a peer is."""

from __future__ import annotations

import functools
import ipaddress
import re
from typing import NamedTuple

IP = ipaddress.IPv4Address | ipaddress.IPv6Address
Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network


class Address(NamedTuple):
    """A host, by name or IP address, and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> Address:
        """Read HOST, HOST:PORT, an IPv6 address or [IPv6]:PORT. Raises ValueError."""
        host, port = text.strip(), str(default_port)
        if host.startswith("[") and host.endswith("]"):
            host = host[1:-1]
        elif host.startswith("[") and "]:" in host:
            host, port = host[1:].split("]:", 1)
        elif host.count(":") == 1:
            host, port = host.split(":")
        if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65_535):
            raise ValueError(f"{text!r} has no port between 0 and 65535")
        address = cls(host, int(port))
        if address.ip is None and not _is_host_name(host):
            raise ValueError(f"{text!r} has no valid host name or IP address")
        return address

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> IP | None:
        """None for a host name. An IPv4 address mapped into IPv6 is given as IPv4."""
        return _facts(self.host).ip

    @property
    def is_public(self) -> bool:
        """Gossip must not be able to point us at the operator's own network."""
        return _facts(self.host).public and self.port != 0

    @property
    def is_local(self) -> bool:
        """It is this machine."""
        return self.ip is not None and self.ip.is_loopback

    @property
    def is_overlay(self) -> bool:
        return self.host.lower().removesuffix(".").endswith((".onion", ".i2p"))

    @property
    def network(self) -> str:
        """Core's name for it."""
        ip, public, _ = _facts(self.host)
        return f"ipv{ip.version}" if ip and public else "not_publicly_routable"

    @property
    def group(self) -> str:
        """The /16 or /32 network. Addresses in different groups are costly for one party to hold."""
        return _facts(self.host).group


class _Facts(NamedTuple):
    ip: IP | None
    public: bool
    group: str


@functools.lru_cache(maxsize=16_384)  # room for the whole address book, which each choice of a peer may scan
def _facts(host: str) -> _Facts:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return _Facts(None, False, host)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return _Facts(ip, ip.is_global and not ip.is_multicast, ip.packed[: 2 if ip.version == 4 else 4].hex())


def parse_subnet(text: str) -> Subnet:
    """Read an IP address with an optional /prefix or /netmask. Raises ValueError."""
    host, slash, mask = text.partition("/")
    if (ip := _facts(host.removeprefix("[").removesuffix("]")).ip) is None:
        raise ValueError(f"{host!r} is no IP address")
    return ipaddress.ip_network(f"{ip}{slash}{mask}", strict=False)


def is_overlay_name(text: str) -> bool:
    """It has the form of a Tor or I2P address."""
    return re.fullmatch(r"[a-z2-7]{56}\.onion|[a-z2-7]{52}\.b32\.i2p", text.lower()) is not None


def _is_host_name(host: str) -> bool:
    labels = host.removesuffix(".").split(".")
    return all(
        len(label) < 64 and label.isascii() and label.replace("-", "").replace("_", "").isalnum()
        for label in labels
    )
