"""What a chain tells its listeners. They are called inside `Chain.poll`, so they must be quick.

While a listener runs, the chain's view shows the state that the event describes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from validator.chain.contents import Contents, Need
from validator.chain.tree import Entry
from validator.consensus.rejection import Rejection


class Connected(NamedTuple):
    """The block has passed every rule, and is the tip."""

    entry: Entry
    tx_count: int
    input_count: int
    size: int
    seconds: float  # of the workers' time
    contents: Contents
    sender: object


class Disconnected(NamedTuple):
    """The block was the tip, and now its parent is."""

    entry: Entry
    contents: Contents


class Settled(NamedTuple):
    """Blocks were connected or disconnected, and no reorganisation is half done: this is the new tip."""

    entry: Entry


class Rejected(NamedTuple):
    """Unless the rejection's kind is INVALID, the block is wanted again."""

    entry: Entry
    rejection: Rejection
    sender: object  # as given to `Chain.offer`; None after a restart
    coins: list[bytes | None] | None = None  # what it spent from earlier blocks, if it got that far
    raw: bytes | None = None  # the block, if it was rejected before it could be stored


class FoundDamaged(NamedTuple):
    """The stored copy is unreadable, and the block is wanted again."""

    entry: Entry
    message: str


class Committed(NamedTuple):
    """The state up to this tip is on disk, and a snapshot of the coins would show it."""

    entry: Entry


Event = Connected | Disconnected | Settled | Rejected | FoundDamaged | Committed
Listener = Callable[[Event], None]


@dataclass(eq=False)
class Subscription:
    """One listener's place among a chain's. `needs` may be changed at any time, and `with` cancels it."""

    _events: "Events"
    _listener: Listener | None
    needs: Need
    holds_tip: bool = False  # while it is set, no further block is connected or disconnected

    def cancel(self) -> None:
        if self._listener is not None:
            self._events.subscriptions.remove(self)
            self._events.listeners.remove(self._listener)
            self._listener = None  # its owner holds us, so this would be a cycle

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class Events:
    """A chain's listeners, in the order that they subscribed, and what they need."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.subscriptions: list[Subscription] = []

    def subscribe(self, listener: Listener, needs: Need = Need.NOTHING) -> Subscription:
        """Hear every event from now on, and have the workers prepare these parts of each block's contents."""
        self.listeners.append(listener)
        self.subscriptions.append(Subscription(self, listener, needs))
        return self.subscriptions[-1]

    @property
    def needs(self) -> int:
        needs = 0
        for subscription in self.subscriptions:
            needs |= subscription.needs.value
        return needs

    @property
    def holds_tip(self) -> bool:
        return any(subscription.holds_tip for subscription in self.subscriptions)

    def tell(self, event: Event) -> None:
        for listener in self.listeners.copy():  # a listener may cancel itself
            listener(event)
