"""The calls about peers."""

import time

from p2p.address import Address
from p2p.messages import PROTOCOL_VERSION
from p2p.peer import ConnectionType, Peer
from validator.node.node import Node
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError, WrongUsage

# Clients choose their calls by this number, so it is that of the Core whose results ours match.
CORE_VERSION = 319_900

_SERVICES = {
    0: "NETWORK",
    2: "BLOOM",
    3: "WITNESS",
    6: "COMPACT_FILTERS",
    10: "NETWORK_LIMITED",
    11: "P2P_V2",
}


def _service_names(services: int) -> list[str]:
    return [_SERVICES.get(bit, f"UNKNOWN[2^{bit}]") for bit in range(64) if services >> bit & 1]


def getpeerinfo(context: Context) -> list[Facts]:
    """Each peer that has completed its handshake."""
    return [_describe_peer(context.node, peer) for peer in context.node.peers]


def _describe_peer(node: Node, peer: Peer) -> Facts:
    assert peer.version
    chain, ip, epoch = node.chain, peer.address.ip, time.time() - node.engine.now()
    best = chain.tree.get(peer.best.hash) if peer.best else None
    asked_for = map(chain.tree.get, node.downloader.in_flight(peer))
    return {
        "id": peer.id,
        "addr": str(peer.address),
        "network": f"ipv{ip.version}" if ip and ip.is_global else "not_publicly_routable",
        "services": f"{peer.services:016x}",
        "servicesnames": _service_names(peer.services),
        "relaytxes": False,
        "lastsend": int(epoch + peer.sent_at),
        "lastrecv": int(epoch + peer.received_at),
        "bytessent": peer.bytes_sent,
        "bytesrecv": peer.bytes_received,
        "conntime": int(epoch + peer.connected_at),
        **({} if peer.ping_seconds is None else {"pingtime": peer.ping_seconds}),
        "version": peer.version.protocol,
        "subver": peer.version.user_agent,
        "inbound": peer.type is ConnectionType.INBOUND,
        "synced_headers": best.height if best else -1,
        "synced_blocks": chain.tree.fork(chain.tip, best).height if best else -1,
        "inflight": [entry.height for entry in asked_for if entry],
        "connection_type": peer.type.value,
        "transport_protocol_type": peer.transport,
        "session_id": peer.session_id.hex(),
    }


def getnetworkinfo(context: Context) -> Facts:
    """This node's versions and services, and how many peers it has."""
    peers, services = context.node.peers, int(context.node.engine.services)
    inbound = sum(peer.type is ConnectionType.INBOUND for peer in peers)
    return {
        "version": CORE_VERSION,
        "subversion": context.node.engine.options.user_agent,
        "protocolversion": PROTOCOL_VERSION,
        "localservices": f"{services:016x}",
        "localservicesnames": _service_names(services),
        "localrelay": False,
        "timeoffset": 0,
        "networkactive": True,
        "connections": len(peers),
        "connections_in": inbound,
        "connections_out": len(peers) - inbound,
        "networks": [
            {
                "name": name,
                "limited": False,
                "reachable": True,
                "proxy": "",
                "proxy_randomize_credentials": False,
            }
            for name in ("ipv4", "ipv6")
        ],
        "relayfee": 0,
        "incrementalfee": 0,
        "localaddresses": [],
        "warnings": [],
    }


def addnode(context: Context, node: str, command: str, v2transport: bool = True) -> None:
    """With the command "add", keeps a connection to HOST:PORT; "remove" ends that, and "onetry" dials once.
    The v2 transport is always tried first, then v1."""
    if command not in ("add", "remove", "onetry"):
        raise WrongUsage
    try:
        address = Address.parse(node, context.chain.network.port)
    except ValueError as error:
        raise RpcError(ErrorCode.INVALID_PARAMETER, str(error)) from None
    named = context.node.named
    if command == "onetry":
        named.try_once(address)
    elif command == "add" and not named.add(address):
        raise RpcError(ErrorCode.NODE_ALREADY_ADDED, "Error: Node already added")
    elif command == "remove" and not named.remove(address):
        message = "Error: Node could not be removed. It has not been added previously."
        raise RpcError(ErrorCode.NODE_NOT_ADDED, message)


CALLS = [
    Call(getpeerinfo),
    Call(getnetworkinfo),
    Call(addnode),
]
