"""The calls that describe the node's connections, and those that open and close them."""

import re
import time
from collections.abc import Mapping
from typing import cast

from p2p.address import Address
from p2p.errors import Disconnect
from p2p.messages import PROTOCOL_VERSION, Message, Service
from p2p.peer import ConnectionType, Peer
from p2p.transport import COMMAND_SIZE
from validator.node.node import Node
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts, amount, real
from validator.node.rpc.errors import ErrorCode, RpcError, WrongUsage

# Clients choose their calls by this number, so it is that of the Core whose results ours match.
CORE_VERSION = 319_900
NETWORKS = ("ipv4", "ipv6", "onion", "i2p", "cjdns")

_REACHABLE = ("ipv4", "ipv6")
_SERVICE_NAMES = {service.value: name for name, service in Service.__members__.items()}
_UNSAFE = re.compile(r"[^A-Za-z0-9 .,;\-_/:?@()]")  # clients count on Core to leave these out of a user agent
_LARGEST_FRAME = 2**24 - 2 - COMMAND_SIZE  # a v2 packet gives its size in three bytes
_GIVEN_BY_OPERATOR = 4  # Core's score for an address of -externalip
_DIALLED_TYPES = {
    connection_type.value: connection_type
    for connection_type in ConnectionType
    if connection_type not in (ConnectionType.INBOUND, ConnectionType.NAMED)
}
# What holds of a peer until the part that keeps the figure has dealt with it.
_UNTOUCHED: Mapping[str, object] = {
    "last_inv_sequence": 0,
    "inv_to_send": 0,
    "minfeefilter": 0,
    "presynced_headers": -1,
    "inflight": [],
    "addr_relay_enabled": False,
    "addr_processed": 0,
    "addr_rate_limited": 0,
}


def _service_names(services: int) -> list[str]:
    return [_SERVICE_NAMES.get(1 << bit, f"UNKNOWN[2^{bit}]") for bit in range(64) if services >> bit & 1]


def describe_warnings(context: Context) -> list[str] | str:
    """The `warnings` of every call that has them."""
    warnings = [*context.node.alarm.warnings, *context.node.engine.handshake.warnings]
    return "".join(warnings[-1:]) if "warnings" in context.settings.rpc.deprecated else warnings


def getconnectioncount(context: Context) -> int:
    """The number of open connections, those still in their handshake included."""
    return len(context.node.swarm.connected())


def ping(context: Context) -> None:
    """Pings every peer. The results appear in getpeerinfo."""
    context.node.engine.liveness.ping_all()


def getpeerinfo(context: Context) -> list[Facts]:
    """Each open connection, with what is known of its peer.
    Its network is one of (ipv4, ipv6, onion, i2p, cjdns, not_publicly_routable)."""
    return [_describe_peer(context.node, peer) for peer in context.node.swarm.connected()]


def _describe_peer(node: Node, peer: Peer) -> Facts:
    chain, version = node.chain, peer.version
    best = chain.tree.get(peer.best.hash) if peer.best else None
    parts = {**_UNTOUCHED, **node.engine.describe(peer)}
    ping_wait = cast(float | None, parts.get("pingwait"))
    facts = {
        "id": peer.id,
        "addr": str(peer.address),
        "addrbind": str(peer.local_address) if peer.local_address else None,
        "addrlocal": str(version.receiver) if version and version.receiver else None,
        "network": peer.network,
        "services": f"{peer.services:016x}",
        "servicesnames": _service_names(peer.services),
        "relaytxes": peer.wants_transactions,
        "last_inv_sequence": parts["last_inv_sequence"],
        "inv_to_send": parts["inv_to_send"],
        "lastsend": int(peer.last_send_time),
        "lastrecv": int(peer.last_receive_time),
        "last_transaction": int(peer.last_transaction_time),
        "last_block": int(peer.last_block_time),
        "bytessent": peer.bytes_sent,
        "bytesrecv": peer.bytes_received,
        "conntime": int(peer.connected_time),
        "timeoffset": peer.time_offset,
        "pingtime": _seconds(peer.ping_seconds or None),
        "minping": _seconds(peer.least_ping_seconds),
        "pingwait": _seconds(ping_wait),
        "version": version.protocol if version else 0,
        "subver": _UNSAFE.sub("", version.user_agent) if version else "",
        "inbound": peer.inbound,
        "bip152_hb_to": peer.high_bandwidth_to,
        "bip152_hb_from": peer.high_bandwidth_from,
        "presynced_headers": parts["presynced_headers"],
        "synced_headers": best.height if best else -1,
        "synced_blocks": chain.tree.fork(chain.tip, best).height if best else -1,
        "inflight": parts["inflight"],
        "addr_relay_enabled": parts["addr_relay_enabled"],
        "addr_processed": parts["addr_processed"],
        "addr_rate_limited": parts["addr_rate_limited"],
        "permissions": peer.permissions.names,
        "minfeefilter": amount(cast(int, parts["minfeefilter"])),
        "bytessent_per_msg": dict(sorted(peer.sent_by_command.items())),
        "bytesrecv_per_msg": dict(sorted(peer.received_by_command.items())),
        "connection_type": peer.type.value,
        "transport_protocol_type": peer.transport,
        "session_id": peer.session_id.hex(),
    }
    return {name: value for name, value in facts.items() if value is not None}


def _seconds(value: float | None) -> object:
    return None if value is None else real(round(value, 6))


def getnettotals(context: Context) -> Facts:
    """The bytes that have passed between the node and its peers. Uploads have no limit."""
    stats = context.node.engine.stats
    return {
        "totalbytesrecv": stats.bytes_received,
        "totalbytessent": stats.bytes_sent,
        "timemillis": int(time.time() * 1_000),
        "uploadtarget": {
            "timeframe": 86_400,
            "target": 0,
            "target_reached": False,
            "serve_historical_blocks": True,
            "bytes_left_in_cycle": 0,
            "time_left_in_cycle": 0,
        },
    }


def getnetworkinfo(context: Context) -> Facts:
    """This node's versions, services and relay fees, how many connections it has, and which of the networks
    (ipv4, ipv6, onion, i2p, cjdns) it can reach."""
    engine, swarm, fees = context.node.engine, context.node.swarm, context.settings.pool
    total, inbound = len(swarm.connected()), len(swarm.connected(ConnectionType.INBOUND))
    return {
        "version": CORE_VERSION,
        "subversion": engine.options.user_agent,
        "protocolversion": PROTOCOL_VERSION,
        "localservices": f"{engine.services:016x}",
        "localservicesnames": _service_names(engine.services),
        "localrelay": engine.options.relay_transactions,
        "timeoffset": engine.handshake.time_offset,
        "networkactive": swarm.active,
        "connections": total,
        "connections_in": inbound,
        "connections_out": total - inbound,
        "networks": [
            {
                "name": name,
                "limited": name not in _REACHABLE,
                "reachable": name in _REACHABLE,
                "proxy": "",
                "proxy_randomize_credentials": False,
            }
            for name in NETWORKS
        ],
        "relayfee": amount(fees.min_relay_fee),
        "incrementalfee": amount(fees.incremental_relay_fee),
        "localaddresses": [
            {"address": address.host, "port": address.port, "score": _GIVEN_BY_OPERATOR}
            for address in engine.options.external_addresses
            if address.is_public
        ],
        "warnings": describe_warnings(context),
    }


def setnetworkactive(context: Context, state: bool) -> bool:
    """With false, closes every connection and makes or takes no more; true undoes that."""
    context.node.swarm.set_active(state)
    return state


def _address(context: Context, text: str) -> Address:
    try:
        return Address.parse(text, context.network.port)
    except ValueError as error:
        raise RpcError(ErrorCode.INVALID_PARAMETER, str(error)) from None


async def addnode(context: Context, node: str, command: str, v2transport: bool | None = None) -> None:
    """With the command "add", keeps a connection to HOST:PORT; "remove" ends that, and "onetry" dials once.
    The v2 transport is tried first, and then v1, unless v2transport is false."""
    if command not in ("add", "remove", "onetry"):
        raise WrongUsage
    if v2transport and not context.node.engine.options.v2_transport:
        message = "Error: v2transport requested but not enabled (see -v2transport)"
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    named, address, v2 = context.node.named, _address(context, node), v2transport is not False
    if command == "onetry":
        await named.try_once(address, ConnectionType.NAMED, v2).wait()
    elif command == "add" and not named.add(address, v2, label=node):
        raise RpcError(ErrorCode.NODE_ALREADY_ADDED, "Error: Node already added")
    elif command == "remove" and not named.remove(address):
        message = "Error: Node could not be removed. It has not been added previously."
        raise RpcError(ErrorCode.NODE_NOT_ADDED, message)


def getaddednodeinfo(context: Context, node: str | None = None) -> list[Facts]:
    """The peers that were given to addnode or -addnode, or only this one, and whether each is connected."""
    added = [
        named for named in context.node.named.all.values() if named.label and node in (None, named.label)
    ]
    if node is not None and not added:
        raise RpcError(ErrorCode.NODE_NOT_ADDED, "Error: Node has not been added.")
    rows: list[Facts] = []
    for named in added:
        peer = context.node.swarm.peer_at(named.address)
        direction = "inbound" if peer and peer.inbound else "outbound"
        addresses = [{"address": str(peer.address), "connected": direction}] if peer else []
        rows.append({"addednode": named.label, "connected": peer is not None, "addresses": addresses})
    return rows


async def addconnection(context: Context, address: str, connection_type: str, v2transport: bool) -> Facts:
    """On regtest, dials an address once as an "outbound-full-relay", "block-relay-only", "addr-fetch" or
    "feeler" connection."""
    if context.network.name != "regtest":
        raise RpcError(ErrorCode.MISC, "addconnection is for regression testing (-regtest mode) only.")
    if (wanted := _DIALLED_TYPES.get(connection_type.strip())) is None:
        raise RpcError(ErrorCode.INVALID_PARAMETER, context.calls["addconnection"].help)
    if v2transport and not context.node.engine.options.v2_transport:
        message = "Error: Adding v2transport connections requires -v2transport init flag to be set."
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    if not context.node.swarm.has_room_for(wanted):
        message = "Error: Already at capacity for specified connection type."
        raise RpcError(ErrorCode.NODE_CAPACITY_REACHED, message)
    await context.node.named.try_once(_address(context, address), wanted, v2transport).wait()
    return {"address": address, "connection_type": wanted.value}


def disconnectnode(context: Context, address: str | None = None, nodeid: int | None = None) -> None:
    """Closes one connection, given by its addr or its id in getpeerinfo."""
    if (address is None and nodeid is None) or (address and nodeid is not None):
        raise RpcError(ErrorCode.INVALID_PARAMS, "Only one of address and nodeid should be provided.")
    for peer in context.node.swarm.connected():
        if peer.id == nodeid or str(peer.address) == address:
            peer.drop(Disconnect("the operator closed it"))
            return
    raise RpcError(ErrorCode.NODE_NOT_CONNECTED, "Node not found in connected nodes")


def sendmsgtopeer(context: Context, peer_id: int, msg_type: str, msg: str) -> Facts:
    """Sends a peer any message, given by its type and its payload in hex. It is meant for testing peers."""
    if len(msg_type.encode()) > COMMAND_SIZE:
        raise RpcError(ErrorCode.INVALID_PARAMETER, f"Error: msg_type too long, max length is {COMMAND_SIZE}")
    try:
        payload = bytes.fromhex(msg)
    except ValueError:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Error parsing input for msg") from None
    peer = context.node.engine.peers.get(peer_id)
    if peer is None or not peer.ready or peer.ended or len(payload) > _LARGEST_FRAME:
        raise RpcError(ErrorCode.MISC, "Error: Could not send message to peer")
    peer.send(Message(msg_type, payload))
    return {}


CALLS = [
    Call(addnode),
    Call(disconnectnode),
    Call(getaddednodeinfo),
    Call(getconnectioncount),
    Call(getnettotals),
    Call(getnetworkinfo),
    Call(getpeerinfo),
    Call(ping),
    Call(setnetworkactive),
    Call(addconnection, hidden=True),
    Call(sendmsgtopeer, hidden=True),
]
