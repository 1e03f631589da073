"""The calls about the ban list and the address book."""

from p2p.address import Address, is_overlay_name
from p2p.bans import covers, parse_target
from p2p.errors import Disconnect
from p2p.messages import FULL_NODE, Gossip
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError, WrongUsage
from validator.node.rpc.network import NETWORKS
from validator.node.rpc.values import INT64, integer


def setban(context: Context, subnet: str, command: str, bantime: int = 0, absolute: bool = False) -> None:
    """With the command "add", bans an IP address or a subnet and closes its connections; "remove" lifts it.
    A ban lasts for bantime seconds, or until that Unix time if absolute is true, or else as -bantime says."""
    if command not in ("add", "remove"):
        raise WrongUsage
    try:
        target = parse_target(subnet)
    except ValueError:
        raise RpcError(ErrorCode.INVALID_IP_OR_SUBNET, "Error: Invalid IP/Subnet") from None
    engine, now = context.node.engine, int(context.clock())
    if command == "remove":
        if not engine.bans.remove(target):
            message = "Error: Unban failed. Requested address/subnet was not previously manually banned."
            raise RpcError(ErrorCode.INVALID_IP_OR_SUBNET, message)
        return
    if target in engine.bans.current() or engine.bans.is_banned(Address(subnet, 0)):
        raise RpcError(ErrorCode.NODE_ALREADY_ADDED, "Error: IP/Subnet already banned")
    if absolute and bantime < now:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Error: Absolute timestamp is in the past")
    until = bantime if absolute else now + (bantime if bantime > 0 else engine.options.ban_time)
    engine.bans.add(target, min(until, INT64[-1]))
    for peer in context.node.swarm.connected():
        if covers(target, peer.address):
            peer.drop(Disconnect("the operator banned it"))


def listbanned(context: Context) -> list[Facts]:
    """The bans that were made with setban and have not expired."""
    return [
        {
            "address": str(target),
            "ban_created": ban.created,
            "banned_until": ban.until,
            "ban_duration": ban.until - ban.created,
            "time_remaining": ban.until - int(context.clock()),
        }
        for target, ban in context.node.engine.bans.current().items()
    ]


def clearbanned(context: Context) -> None:
    """Lifts every ban."""
    context.node.engine.bans.clear()


def getnodeaddresses(context: Context, count: int = 1, network: str | None = None) -> list[Facts]:
    """Addresses from the book that were seen in the last 30 days, at random. A count of 0 gives them all."""
    if integer(count) < 0:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Address count out of range")
    if network is not None and network.lower() not in NETWORKS:
        raise RpcError(ErrorCode.INVALID_PARAMETER, f"Network not recognized: {network}")
    engine = context.node.engine
    return [
        {
            "time": time,
            "services": services,
            "address": address.host,
            "port": address.port,
            "network": address.network,
        }
        for address, services, time, _ in engine.book.sample(count or None, network and network.lower())
        if not engine.bans.shuns(address)
    ]


def addpeeraddress(context: Context, address: str, port: int, tried: bool = False) -> Facts:
    """Puts a public IP address into the book, as one that has worked if tried is true."""
    given = Address(address, integer(port, range(2**16)))
    if given.ip is None and not is_overlay_name(address):
        raise RpcError(ErrorCode.INVALID_IP_OR_SUBNET, "Invalid IP address")
    book = context.node.engine.book
    entry = Gossip(given._replace(host=str(given.ip or address)), int(FULL_NODE), int(context.clock()))
    if not book.add([entry], entry.address.group):
        return {"error": "failed-adding-to-new", "success": False}
    if tried:
        book.reached(entry.address, entry.services)
    return {"success": True}


def getaddrmaninfo(context: Context) -> Facts:
    """How many addresses the book has for each network: tried ones, which have worked, and new ones."""
    census = context.node.engine.book.census()

    def count(*networks: str) -> Facts:
        new, tried = (sum(census[name, worked] for name in networks) for worked in (False, True))
        return {"new": new, "tried": tried, "total": new + tried}

    return {name: count(name) for name in NETWORKS} | {"all_networks": count(*NETWORKS)}


CALLS = [
    Call(clearbanned),
    Call(getaddrmaninfo),
    Call(getnodeaddresses),
    Call(listbanned),
    Call(setban),
    Call(addpeeraddress, hidden=True),
]
