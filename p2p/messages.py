"""Message payloads. construct describes them, except the long uniform lists, which are sliced."""

import enum
import ipaddress
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import construct as c

from p2p import limits
from p2p.address import Address
from p2p.errors import Misbehaviour
from script.encoding import compact_size

PROTOCOL_VERSION = 70016
MIN_PROTOCOL_VERSION = 31800
# The first protocol version with each feature.
PONG_VERSION = 60001
SENDHEADERS_VERSION = 70012
FEEFILTER_VERSION = 70013
COMPACT_BLOCKS_VERSION = 70014
WTXID_RELAY_VERSION = 70016

NO_HASH = bytes(32)

INV_TX = 1
INV_BLOCK = 2
INV_FILTERED_BLOCK = 3
INV_COMPACT_BLOCK = 4
INV_WTX = 5
INV_WITNESS_TX = 0x4000_0001
INV_WITNESS_BLOCK = 0x4000_0002

Item = tuple[int, bytes]  # of an inventory: one of the types above, and a hash
ITEM_SIZE = 36


class Service(enum.IntFlag):
    NETWORK = 1
    BLOOM = 4
    WITNESS = 8
    COMPACT_FILTERS = 64
    NETWORK_LIMITED = 1024
    P2P_V2 = 2048


FULL_NODE = Service.NETWORK | Service.WITNESS


class Message(NamedTuple):
    command: str
    payload: bytes = b""


class Version(NamedTuple):
    protocol: int
    services: int
    time: int
    nonce: int
    user_agent: str
    height: int
    relay: bool = False  # the sender wants to hear of transactions
    receiver: Address | None = None  # where the sender sees the other side


class Gossip(NamedTuple):
    """One entry of an addr or addrv2 message."""

    address: Address
    services: int
    time: int


class _CompactSize(c.Construct):  # type: ignore[misc]
    """Bitcoin's variable-length integer, in its shortest form and no greater than `limit`."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def _parse(self, stream: Any, context: Any, path: str) -> int:
        first = c.stream_read(stream, 1, path)
        rest = c.stream_read(stream, {0xFD: 2, 0xFE: 4, 0xFF: 8}.get(first[0], 0), path)
        value = int.from_bytes(rest or first, "little")
        if compact_size(value) != first + rest:
            raise c.ValidationError("a number is not in its shortest form")
        if value > self.limit:
            raise c.ValidationError(f"{value} items are more than the limit of {self.limit}")
        return value

    def _build(self, value: int, stream: Any, context: Any, path: str) -> int:
        stream.write(compact_size(value))
        return value


_HASH = c.Bytes(32)
_ENDPOINT = c.Padding(26)  # services, IP and port of either side: unreliable, so neither read nor told
_VERSION = c.Struct(
    "protocol" / c.Int32sl,
    "services" / c.Int64ul,
    "time" / c.Int64sl,
    _ENDPOINT,
    _ENDPOINT,
    "nonce" / c.Int64ul,
    "user_agent" / c.Prefixed(_CompactSize(limits.MAX_USER_AGENT), c.GreedyBytes),
    "height" / c.Int32sl,
    "relay" / c.Optional(c.Flag),
)
_GETHEADERS = c.Struct(
    "protocol" / c.Int32sl,
    "locator" / c.PrefixedArray(_CompactSize(limits.MAX_LOCATOR), _HASH),
    "stop" / _HASH,
)
_ADDR = c.PrefixedArray(
    _CompactSize(limits.MAX_ADDRESSES),
    c.Struct("time" / c.Int32ul, "services" / c.Int64ul, "ip" / c.Bytes(16), "port" / c.Int16ub),
)
_ADDRV2 = c.PrefixedArray(
    _CompactSize(limits.MAX_ADDRESSES),
    c.Struct(
        "time" / c.Int32ul,
        "services" / _CompactSize(2**64 - 1),
        "network" / c.Byte,
        "ip" / c.Prefixed(_CompactSize(512), c.GreedyBytes),
        "port" / c.Int16ub,
    ),
)
_ADDRV2_IP_SIZES = {1: 4, 2: 16}  # BIP155's other networks (Tor, I2P, CJDNS) are out of our reach
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_INVENTORY_ITEM = struct.Struct("<I32s")
_HEADERS_ITEM = struct.Struct("<80sx")  # each header is followed by a transaction count of zero


def _parse(layout: Any, payload: bytes, name: str) -> Any:
    try:
        return layout.parse(payload)
    except c.ConstructError as error:
        raise Misbehaviour(f"malformed {name} message: {str(error).splitlines()[-1]}") from None


def _list_body(payload: bytes, item_size: int, limit: int, name: str) -> bytes:
    count = _parse(_CompactSize(limit), payload[:9], name)
    body = payload[len(compact_size(count)) :]
    if len(body) != count * item_size:
        raise Misbehaviour(f"malformed {name} message: {len(body)} bytes for {count} items")
    return body


def version(facts: Version) -> Message:
    fields = facts._asdict() | {"user_agent": facts.user_agent.encode()}
    return Message("version", _VERSION.build(fields))


def parse_version(payload: bytes) -> Version:
    fields = _parse(_VERSION, payload, "version")
    # The user agent ends up in logs and terminals, so only printable ASCII is kept.
    agent = "".join(chr(byte) for byte in fields.user_agent if 0x20 <= byte < 0x7F)
    return Version(
        fields.protocol,
        fields.services,
        fields.time,
        fields.nonce,
        agent,
        fields.height,
        fields.relay is not False,
    )


def getheaders(locator: Sequence[bytes], stop: bytes = NO_HASH) -> Message:
    fields = {"protocol": PROTOCOL_VERSION, "locator": locator, "stop": stop}
    return Message("getheaders", _GETHEADERS.build(fields))


def parse_getheaders(payload: bytes) -> tuple[list[bytes], bytes]:
    fields = _parse(_GETHEADERS, payload, "getheaders")
    return list(fields.locator), fields.stop


def headers(raw_headers: Sequence[bytes]) -> Message:
    return Message("headers", compact_size(len(raw_headers)) + b"".join(map(_HEADERS_ITEM.pack, raw_headers)))


def parse_headers(payload: bytes) -> list[bytes]:
    body = _list_body(payload, _HEADERS_ITEM.size, limits.MAX_HEADERS, "headers")
    return [header for (header,) in _HEADERS_ITEM.iter_unpack(body)]


def parent_hash(header: bytes) -> bytes:
    return header[4:36]


def items_message(command: str, items: Sequence[Item]) -> Message:
    """An inv, getdata or notfound message."""
    return Message(
        command, compact_size(len(items)) + b"".join(_INVENTORY_ITEM.pack(*item) for item in items)
    )


def inventory(command: str, item_type: int, hashes: Sequence[bytes]) -> Message:
    """The same, for items of one type."""
    return items_message(command, [(item_type, item_hash) for item_hash in hashes])


def parse_inventory(payload: bytes) -> Iterator[Item]:
    """The size is checked at once, and the items are unpacked as they are taken."""
    return _INVENTORY_ITEM.iter_unpack(_list_body(payload, ITEM_SIZE, limits.MAX_INVENTORY, "inventory"))


def addr(entries: Iterable[Gossip]) -> Message:
    rows = [
        {"time": time, "services": services, "ip": (_IPV4_IN_IPV6 + ip.packed)[-16:], "port": address.port}
        for address, services, time in entries
        if (ip := address.ip) is not None
    ]
    return Message("addr", _ADDR.build(rows))


def parse_addr(payload: bytes) -> list[Gossip]:
    return [_gossip(row) for row in _parse(_ADDR, payload, "addr")]


def parse_addrv2(payload: bytes) -> list[Gossip]:
    rows = [row for row in _parse(_ADDRV2, payload, "addrv2") if row.network in _ADDRV2_IP_SIZES]
    if any(len(row.ip) != _ADDRV2_IP_SIZES[row.network] for row in rows):
        raise Misbehaviour("malformed addrv2 message: an address has the wrong size for its network")
    return [_gossip(row) for row in rows]


def _gossip(row: Any) -> Gossip:
    ip = ipaddress.ip_address(row.ip.removeprefix(_IPV4_IN_IPV6))
    return Gossip(Address(str(ip), row.port), row.services, row.time)
