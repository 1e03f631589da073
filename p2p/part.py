"""The seam between the engine and the parts of the protocol."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from p2p.messages import Item, Message
from p2p.peer import Peer

# A handler returns true if the message brought something that we wanted; any other counts as chatter.
# It may raise Disconnect, or its kinds Misbehaviour and Stall. Raising Malformed has the message ignored.
Handler = Callable[[Peer, bytes], bool | None]
ItemsHandler = Callable[[Peer, list[Item]], bool | None]
# Returns the messages that answer one item of a getdata, or None to have it listed in a notfound.
Supplier = Callable[[Peer, Item], Sequence[Message] | None]


@dataclass(frozen=True)
class Routes:
    """What a part wants to be given. Several parts may ask for one message, and get it in turn."""

    messages: Mapping[str, Handler] = field(default_factory=dict)  # by command, after the peer's verack
    before_verack: Mapping[str, Handler] = field(default_factory=dict)  # between its version and verack
    # By inventory type. A handler that stands under several types gets their items in one call, in order.
    inv: Mapping[int, ItemsHandler] = field(default_factory=dict)
    notfound: Mapping[int, ItemsHandler] = field(default_factory=dict)
    # By inventory type. It is called only once the peer has taken the answers to its earlier requests.
    getdata: Mapping[int, Supplier] = field(default_factory=dict)


class Part:
    """One job of the protocol. A part overrides the hooks that it needs, and knows of no other part.

    Hooks run in the order in which the parts were added. Those that are given a peer may raise Disconnect,
    except `on_gone`; the others call `Peer.drop`.
    """

    services = 0  # the service bits that we may advertise because of this part

    def routes(self) -> Routes:
        """Asked once, when the part is added."""
        return Routes()

    def on_version(self, peer: Peer) -> None:
        """The peer's version is accepted. What is sent now goes before our verack."""

    def on_ready(self, peer: Peer) -> None:
        """The handshake is complete."""

    def on_gone(self, peer: Peer) -> None:
        """The connection has closed, perhaps before the peer was ready."""

    def on_turn(self, peer: Peer) -> None:
        """Send what is due to this ready peer: after a run of its messages, before a pong, on each tick."""

    def advance(self) -> None:
        """Act on what has changed for all peers: before any peer's turn, and after the chain has moved."""

    def tick(self) -> None:
        """Check timeouts. Called four times a second, and when the mock time has moved."""

    def describe(self, peer: Peer) -> Mapping[str, object]:
        """This part's fields of `getpeerinfo`, for a ready peer."""
        return {}
