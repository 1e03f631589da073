"""What an operator can choose about peers. Each comment names Core's option."""

import re
from dataclasses import dataclass

from p2p import limits
from p2p.address import Address
from p2p.permissions import Binding, Grant, Permission

CLIENT = "t4node:0.1.0"
_SAFE_COMMENT = re.compile(r"[A-Za-z0-9 .,;\-_?@]*")


@dataclass(frozen=True)
class PeerOptions:
    """Raises ValueError for values that cannot work."""

    connect: tuple[Address, ...] = ()  # -connect: with any, no other peers are looked for
    add_nodes: tuple[Address, ...] = ()  # -addnode
    seed_nodes: tuple[Address, ...] = ()  # -seednode
    automatic: bool = True  # false for -connect=0: dial only whom the operator names
    dns_seed: bool = True  # -dnsseed
    force_dns_seed: bool = False  # -forcednsseed
    fixed_seeds: bool = True  # -fixedseeds

    listen: tuple[Binding, ...] = ()  # -listen, -port, -bind and -whitebind
    external_addresses: tuple[Address, ...] = ()  # -externalip
    discover_address: bool = True  # -discover: without -externalip, advertise where peers see us
    whitelist: tuple[Grant, ...] = ()  # -whitelist
    whitelist_relay: bool = True  # -whitelistrelay
    whitelist_force_relay: bool = False  # -whitelistforcerelay

    serve: bool = False  # answer requests for headers and blocks, and announce our tip
    relay_transactions: bool = False  # false for -blocksonly, and for a node without a pool
    keep_named: bool = True  # false drops a named peer that misbehaves, so that a sync can end and say why
    network_active: bool = True  # -networkactive
    v2_transport: bool = True  # -v2transport
    user_agent_comments: tuple[str, ...] = ()  # -uacomment
    max_connections: int = limits.MAX_CONNECTIONS  # -maxconnections
    ban_time: int = limits.BAN_TIME  # -bantime
    peer_timeout: float = limits.PEER_TIMEOUT  # -peertimeout
    dial_timeout: float = limits.DIAL_TIMEOUT  # -timeout, which is in milliseconds

    # -minimumchainwork. The network's own, which None stands for, does not bind named peers.
    minimum_chain_work: int | None = None
    max_tip_age: int = 24 * 3_600  # -maxtipage: with an older tip, the node is in its initial download

    def __post_init__(self) -> None:
        for comment in self.user_agent_comments:
            if not _SAFE_COMMENT.fullmatch(comment):
                raise ValueError(f"User Agent comment ({comment}) contains unsafe characters.")
        if (size := len(self.user_agent)) > limits.MAX_USER_AGENT:
            raise ValueError(
                f"Total length of network version string ({size}) exceeds maximum length "
                f"({limits.MAX_USER_AGENT}). Reduce the number or size of uacomments."
            )
        if self.peer_timeout <= 0:
            raise ValueError("peertimeout must be a positive integer.")
        if self.max_connections < 0:
            raise ValueError("-maxconnections must be greater or equal than zero")
        if self.force_dns_seed and not self.dns_seed:
            raise ValueError("Cannot set -forcednsseed to true when setting -dnsseed to false.")

    @property
    def user_agent(self) -> str:
        comments = "; ".join(self.user_agent_comments)
        return f"/{CLIENT}({comments})/" if self.user_agent_comments else f"/{CLIENT}/"

    @property
    def discovers(self) -> bool:
        return self.automatic and not self.connect

    def permissions(self, address: Address | None, inbound: bool, bound: Permission | None) -> Permission:
        """Of a peer at `address`, if that is known, which has `bound` from the port that it called."""
        ip = address.ip if address else None
        granted = [bound] + [
            grant.permissions
            for grant in self.whitelist
            if (grant.inbound if inbound else grant.outbound) and ip is not None and ip in grant.subnet
        ]
        total = Permission.NONE
        for permissions in granted:
            total |= self._usual_permissions() if permissions is None else permissions
        return total

    def _usual_permissions(self) -> Permission:
        relay = Permission.RELAY if self.whitelist_relay else Permission.NONE
        force = Permission.FORCERELAY if self.whitelist_force_relay else Permission.NONE
        return Permission.NOBAN | Permission.MEMPOOL | relay | force
