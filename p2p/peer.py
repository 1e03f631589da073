"""What is known about one connection, and the messages waiting to go out on it."""

import enum
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from p2p import limits
from p2p.address import Address
from p2p.errors import Disconnect, Stall
from p2p.messages import Message, Version
from p2p.view import Entry

Clock = Callable[[], float]


class Kind(enum.Enum):
    """The values are Core's connection types."""

    NAMED = "manual"  # chosen by the operator, and so exempt from the defences against cheap headers
    OUTBOUND = "outbound-full-relay"
    INBOUND = "inbound"


class Allowance:
    """A token bucket that may go into debt."""

    def __init__(self, burst: float, rate: float) -> None:
        self._burst, self._rate = burst, rate
        self._tokens, self._updated = burst, 0.0

    def balance(self, now: float) -> float:
        if self._tokens < self._burst:
            self._tokens = min(self._burst, self._tokens + (now - self._updated) * self._rate)
        self._updated = now
        return self._tokens

    def spend(self, amount: float, now: float) -> None:
        self._tokens = self.balance(now) - amount

    def grant(self, amount: float) -> None:
        self._tokens += amount


@dataclass(eq=False)
class Peer:
    """Times are on the engine's clock."""

    id: int
    address: Address
    kind: Kind
    connected_at: float
    wake: Callable[[], None] = lambda: None  # tells the connection that there is something to do

    transport: str = "detecting"
    session_id: bytes = b""
    version: Version | None = None
    ready: bool = False  # the handshake is complete
    ended: Disconnect | None = None

    best: Entry | None = None  # the end of its chain, as far as it has shown us
    on_invalid_chain: bool = False  # its chain goes on beyond `best`, with an invalid block
    blocks_received: int = 0
    bytes_received: int = 0
    bytes_sent: int = 0
    received_at: float = 0.0
    sent_at: float = 0.0
    useful_at: float = 0.0  # when it last brought a new header or block
    ping_nonce: bytes | None = None
    pinged_at: float = 0.0
    ping_time: float | None = None

    chatter: Allowance = field(default_factory=lambda: Allowance(*limits.CHATTER))
    _outbox: deque[Message] = field(default_factory=deque)
    _outbox_bytes: int = 0

    def __str__(self) -> str:
        return f"peer {self.id} ({self.address})"

    @property
    def services(self) -> int:
        return self.version.services if self.version else 0

    def send(self, message: Message) -> None:
        if self._outbox_bytes > limits.SEND_QUEUE_BYTES:
            self.drop(Stall("it does not read what we send"))
            return
        self._outbox.append(message)
        self._outbox_bytes += _memory(message)
        self.wake()

    def next_queued(self) -> Message | None:
        if not self._outbox:
            return None
        self._outbox_bytes -= _memory(self._outbox[0])
        return self._outbox.popleft()

    def drop(self, reason: Disconnect) -> None:
        """Ask the connection to close. The first reason stands."""
        self.ended = self.ended or reason
        self.wake()


def _memory(message: Message) -> int:
    return len(message.payload) + 100  # or a flood of tiny replies would cost far more than it counts
