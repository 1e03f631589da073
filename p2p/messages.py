"""Message payloads. construct describes them, except the long uniform lists, which are sliced."""

import enum
import socket
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import construct as c

from p2p import limits
from p2p.address import Address
from p2p.errors import Disconnect, Malformed, Misbehaviour
from script.encoding import compact_size

PROTOCOL_VERSION = 70016
MIN_PROTOCOL_VERSION = 31800
# The first protocol version with each feature.
PONG_VERSION = 60001
SENDHEADERS_VERSION = 70012
FEEFILTER_VERSION = 70013
COMPACT_BLOCKS_VERSION = 70014
WTXID_RELAY_VERSION = ADDRV2_VERSION = 70016

NO_HASH = bytes(32)

# BIP324 numbers these from 1.
SHORT_COMMANDS = (
    *("addr", "block", "blocktxn", "cmpctblock", "feefilter", "filteradd", "filterclear", "filterload"),
    *("getblocks", "getblocktxn", "getdata", "getheaders", "headers", "inv", "mempool", "merkleblock"),
    *("notfound", "ping", "pong", "sendcmpct", "tx", "getcfilters", "cfilter", "getcfheaders", "cfheaders"),
    *("getcfcheckpt", "cfcheckpt", "addrv2"),
)
# Traffic is counted by these names, and the rest together, so that a peer cannot make the table grow.
COMMANDS = frozenset(
    (
        *SHORT_COMMANDS,
        "version",
        "verack",
        "sendaddrv2",
        "getaddr",
        "sendheaders",
        "wtxidrelay",
        "sendtxrcncl",
    )
)

INV_TX = 1
INV_BLOCK = 2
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
SERVES_BLOCKS = int(Service.NETWORK | Service.NETWORK_LIMITED)  # either will do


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
    overlay: int = 0  # BIP155's number for Tor, I2P or CJDNS, which we only pass on; the host is then in hex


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


_MAX_SIZE = 0x0200_0000  # of any list that Core decodes
_COUNT = _CompactSize(_MAX_SIZE)
_HASH = c.Bytes(32)
_ENDPOINT = c.Struct("services" / c.Int64ul, "ip" / c.Bytes(16), "port" / c.Int16ub)


def _unless_ended(layout: Any) -> Any:
    """The oldest clients stop their version message early."""
    return c.If(lambda fields: not c.stream_iseof(fields._io), layout)


_VERSION_START = c.Struct(
    "protocol" / c.Int32sl, "services" / c.Int64ul, "time" / c.Int64sl, "receiver" / _ENDPOINT
)
_VERSION_REST = {
    "sender": c.Struct("endpoint" / _ENDPOINT, "nonce" / c.Int64ul),
    "user_agent": c.Prefixed(_CompactSize(limits.MAX_USER_AGENT), c.GreedyBytes),
    "height": c.Int32sl,
    "relay": c.Flag,
}
_OUR_VERSION = _VERSION_START + c.Struct(**_VERSION_REST)
_THEIR_VERSION = _VERSION_START + c.Struct(**{name: _unless_ended(it) for name, it in _VERSION_REST.items()})
_GETHEADERS = c.Struct("protocol" / c.Int32sl, "locator" / c.PrefixedArray(_COUNT, _HASH), "stop" / _HASH)
_ADDRV2_ITEM = c.Struct(
    "time" / c.Int32ul,
    "services" / _CompactSize(2**64 - 1),
    "network" / c.Byte,
    "host" / c.Prefixed(_CompactSize(512), c.GreedyBytes),
    "port" / c.Int16ub,
)
_IPV4, _IPV6, _TOR, _I2P, _CJDNS = 1, 2, 4, 5, 6
_HOST_SIZES = {_IPV4: 4, _IPV6: 16, _TOR: 32, _I2P: 32, _CJDNS: 16}
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_ADDR_ITEM = struct.Struct("<IQ16s2s")  # time, services, IP address, port
_INVENTORY_ITEM = struct.Struct("<I32s")
_HEADERS_ITEM = struct.Struct("<80sx")  # each header is followed by a transaction count of zero


def parse_with(layout: Any, payload: bytes, name: str) -> Any:
    """Raises Malformed. As in Core, bytes beyond the layout's end are ignored."""
    try:
        return layout.parse(payload)
    except c.ConstructError as error:
        raise Malformed(f"malformed {name} message: {str(error).splitlines()[-1]}") from None


def _counted(payload: bytes, name: str) -> tuple[int, bytes]:
    """The count at the start of a list, and the bytes after it."""
    count = payload[0] if payload and payload[0] < 0xFD else parse_with(_COUNT, payload[:9], name)
    return count, payload[len(compact_size(count)) :]


def _check_count(count: int, limit: int, name: str) -> None:
    if count > limit:
        raise Misbehaviour(f"its {name} message has {count} items, more than the limit of {limit}")


def _rows(payload: bytes, item: struct.Struct, limit: int, name: str) -> Iterator[Any]:
    count, body = _counted(payload, name)
    if len(body) < count * item.size:
        raise Malformed(f"malformed {name} message: {len(body)} bytes for {count} items")
    _check_count(count, limit, name)
    return item.iter_unpack(body[: count * item.size])


def _host(packed: bytes) -> str:
    packed = packed.removeprefix(_IPV4_IN_IPV6)
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)


def _as_ipv6(address: Address | None) -> bytes:
    return (_IPV4_IN_IPV6 + address.ip.packed)[-16:] if address and address.ip else bytes(16)


def version(facts: Version) -> Message:
    receiver = facts.receiver
    nowhere = {"services": facts.services, "ip": bytes(16), "port": 0}
    fields = facts._asdict() | {
        "receiver": {"services": 0, "ip": _as_ipv6(receiver), "port": receiver.port if receiver else 0},
        "sender": {"endpoint": nowhere, "nonce": facts.nonce},
        "user_agent": facts.user_agent.encode(),
    }
    return Message("version", _OUR_VERSION.build(fields))


def parse_version(payload: bytes) -> Version:
    fields = parse_with(_THEIR_VERSION, payload, "version")
    host = _host(fields.receiver.ip)
    return Version(
        fields.protocol,
        fields.services,
        fields.time,
        fields.sender.nonce if fields.sender else 1,
        # The user agent ends up in logs and terminals, so only printable ASCII is kept.
        "".join(chr(byte) for byte in fields.user_agent or b"" if 0x20 <= byte < 0x7F),
        -1 if fields.height is None else fields.height,
        fields.relay is not False,
        None if host in ("::", "0.0.0.0") else Address(host, fields.receiver.port),
    )


def getheaders(locator: Sequence[bytes], stop: bytes = NO_HASH) -> Message:
    fields = {"protocol": PROTOCOL_VERSION, "locator": locator, "stop": stop}
    return Message("getheaders", _GETHEADERS.build(fields))


def parse_getheaders(payload: bytes) -> tuple[list[bytes], bytes]:
    """The locator and the hash to stop at. A getblocks message has the same layout."""
    count, rest = _counted(payload[4:], "getheaders")
    if count > limits.MAX_LOCATOR and len(rest) >= 32 * (count + 1):
        raise Disconnect(f"its locator has {count} hashes, more than the limit of {limits.MAX_LOCATOR}")
    fields = parse_with(_GETHEADERS, payload[: 64 * limits.MAX_LOCATOR], "getheaders")
    return list(fields.locator), fields.stop


def headers(raw_headers: Sequence[bytes]) -> Message:
    return Message("headers", compact_size(len(raw_headers)) + b"".join(map(_HEADERS_ITEM.pack, raw_headers)))


def parse_headers(payload: bytes) -> list[bytes]:
    _check_count(_counted(payload[:9], "headers")[0], limits.MAX_HEADERS, "headers")
    return [header for (header,) in _rows(payload, _HEADERS_ITEM, limits.MAX_HEADERS, "headers")]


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
    return _rows(payload, _INVENTORY_ITEM, limits.MAX_INVENTORY, "inventory")


def addr(entries: Sequence[Gossip]) -> Message:
    rows = (
        _ADDR_ITEM.pack(e.time, e.services, _as_ipv6(e.address), e.address.port.to_bytes(2)) for e in entries
    )
    return Message("addr", compact_size(len(entries)) + b"".join(rows))


def parse_addr(payload: bytes) -> list[Gossip]:
    return [
        Gossip(Address(_host(ip), int.from_bytes(port)), services, time)
        for time, services, ip, port in _rows(payload, _ADDR_ITEM, limits.MAX_ADDRESSES, "addr")
    ]


def addrv2(entries: Sequence[Gossip]) -> Message:
    rows = []
    for address, services, time, overlay in entries:
        host = bytes.fromhex(address.host) if overlay else _as_ipv6(address).removeprefix(_IPV4_IN_IPV6)
        network = overlay or (_IPV4 if len(host) == 4 else _IPV6)
        rows.append(
            {"time": time, "services": services, "network": network, "host": host, "port": address.port}
        )
    return Message("addrv2", c.PrefixedArray(_COUNT, _ADDRV2_ITEM).build(rows))


def parse_addrv2(payload: bytes) -> list[Gossip]:
    """Entries of a network that BIP155 does not know are left out."""
    count, body = _counted(payload, "addrv2")
    # One row past the limit is enough to tell a long list from a broken one.
    rows = parse_with(c.Array(min(count, limits.MAX_ADDRESSES + 1), _ADDRV2_ITEM), body, "addrv2")
    if any(len(row.host) != _HOST_SIZES.get(row.network, len(row.host)) for row in rows):
        raise Malformed("malformed addrv2 message: an address has the wrong size for its network")
    _check_count(count, limits.MAX_ADDRESSES, "addrv2")
    return [_gossip(row) for row in rows if row.network in _HOST_SIZES]


def _gossip(row: Any) -> Gossip:
    if row.network in (_IPV4, _IPV6):
        return Gossip(Address(_host(row.host), row.port), row.services, row.time)
    return Gossip(Address(row.host.hex(), row.port), row.services, row.time, row.network)
