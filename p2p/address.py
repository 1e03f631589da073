"""Where a peer is."""

from __future__ import annotations

import ipaddress
from typing import NamedTuple

IP = ipaddress.IPv4Address | ipaddress.IPv6Address
Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network


class Address(NamedTuple):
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
        try:
            ip = ipaddress.ip_address(self.host)
        except ValueError:
            return None
        return getattr(ip, "ipv4_mapped", None) or ip

    @property
    def is_public(self) -> bool:
        """Gossip must not be able to point us at the operator's own network."""
        ip = self.ip
        return ip is not None and ip.is_global and not ip.is_multicast and self.port != 0

    @property
    def group(self) -> str:
        """The /16 or /32 network. Addresses in different groups are costly for one party to hold."""
        ip = self.ip
        return self.host if ip is None else ip.packed[: 2 if ip.version == 4 else 4].hex()


def parse_subnet(text: str) -> Subnet:
    """Read an IP address with an optional /prefix or /netmask. Raises ValueError."""
    return ipaddress.ip_network(text, strict=False)


def _is_host_name(host: str) -> bool:
    labels = host.removesuffix(".").split(".")
    return all(
        len(label) < 64 and label.isascii() and label.replace("-", "").replace("_", "").isalnum()
        for label in labels
    )
