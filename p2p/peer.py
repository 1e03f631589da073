"""What is known about one connection, and the messages waiting to go out on it."""

import enum
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from p2p import limits
from p2p.address import Address
from p2p.errors import Disconnect, Misbehaviour, Stall
from p2p.messages import ITEM_SIZE, PROTOCOL_VERSION, SERVES_BLOCKS, Message, Version
from p2p.permissions import Permission
from p2p.view import Entry

CHATTER_HOLD = "chatter"
_ANSWER_BYTES = 1_000  # the memory of an answer that is still to be made


class ConnectionType(enum.Enum):
    """Who opened a connection, and what for. The values are Core's names."""

    INBOUND = "inbound"
    NAMED = "manual"  # chosen by the operator, and so exempt from the defences against cheap headers
    FULL_RELAY = "outbound-full-relay"
    BLOCK_RELAY = "block-relay-only"  # no transactions or addresses, which makes it hard to observe
    FEELER = "feeler"  # only tests an address, and ends at the peer's version
    ADDR_FETCH = "addr-fetch"  # only asks for addresses


class Allowance:
    """A token bucket that may go into debt."""

    def __init__(self, burst: float, rate: float) -> None:
        self._burst, self._rate = burst, rate
        self._tokens, self._updated = burst, 0.0

    def balance(self, now: float) -> float:
        if self._tokens < self._burst:
            self._tokens = min(self._burst, self._tokens + max(0.0, now - self._updated) * self._rate)
        self._updated = now
        return self._tokens

    def spend(self, amount: float, now: float) -> None:
        self._tokens = self.balance(now) - amount

    def grant(self, amount: float) -> None:
        self._tokens += amount


@dataclass(eq=False)
class Peer:
    """One connection. Fields that end in `_at` are on `Engine.now`, and those in `_time` are Unix times."""

    id: int
    address: Address
    type: ConnectionType
    permissions: Permission = Permission.NONE
    connected_at: float = 0.0
    connected_time: float = 0.0
    local_address: Address | None = None  # our end of the socket
    via_onion: bool = False
    wake: Callable[[], None] = lambda: None  # tells the connection that there is something to do

    transport: str = "detecting"
    session_id: bytes = b""
    offered_services: int | None = None  # by its version message, even if we refused that
    version: Version | None = None
    time_offset: int = 0  # its clock less ours, at the handshake
    ready: bool = False  # the handshake is complete
    ended: Disconnect | None = None
    punished: bool = False
    is_excused: bool = False  # the operator has vouched for it, so its misbehaviour is overlooked

    may_send_transactions: bool = False  # our version message allowed it to
    wants_transactions: bool = False  # its version message asked for them, and the connection's type allows
    wtxid_relay: bool = False  # BIP339
    prefers_headers: bool = False  # BIP130
    provides_compact: bool = False  # BIP152
    high_bandwidth_to: bool = False  # we asked it to push compact blocks
    high_bandwidth_from: bool = False  # it asked that of us

    best: Entry | None = None  # the end of its chain, as far as it has shown us
    shown: Entry | None = None  # the last header that we sent it
    on_invalid_chain: bool = False  # its chain goes on beyond `best`, with an invalid block
    protected: bool = False  # an outbound peer that has kept up with our tip, and is not to be evicted
    blocks_in_flight: int = 0
    blocks_received: int = 0
    useful_at: float = 0.0  # when it last brought a new header or block
    announced_at: float = 0.0  # when it last announced a header that was new and beyond our tip
    last_block_time: float = 0.0  # when it last brought a block that was new and stored
    last_transaction_time: float = 0.0  # when it last brought a transaction that entered the pool

    bytes_received: int = 0
    bytes_sent: int = 0
    bytes_of_decoys: int = 0  # received, and of no command (BIP324)
    received_by_command: Counter[str] = field(default_factory=Counter)  # bytes, with their framing
    sent_by_command: Counter[str] = field(default_factory=Counter)
    received_at: float = 0.0
    sent_at: float = 0.0
    last_receive_time: float = 0.0
    last_send_time: float = 0.0
    ping_seconds: float | None = None  # the latest round trip
    least_ping_seconds: float | None = None

    chatter: Allowance = field(default_factory=lambda: Allowance(*limits.CHATTER))
    work: Allowance = field(default_factory=lambda: Allowance(*limits.WORK_SECONDS))
    surcharge: int = 0  # a handler sets it for a costly message, which is then chatter even if wanted
    waiting: Message | None = None  # received, and held back
    held_for: str = ""  # the reason of the latest hold that kept a message back
    _holds: dict[str, tuple[Callable[[], object], Collection[str]]] = field(default_factory=dict)
    _outbox: deque[Message] = field(default_factory=deque)
    _outbox_bytes: int = 0
    _answers: deque[tuple[Iterator[Message], int]] = field(default_factory=deque)
    _open_requests: int = 0

    def __str__(self) -> str:
        return f"peer {self.id} ({self.address})"

    @property
    def inbound(self) -> bool:
        return self.type is ConnectionType.INBOUND

    @property
    def network(self) -> str:
        return "onion" if self.via_onion else self.address.network

    @property
    def services(self) -> int:
        return self.version.services if self.version else 0

    @property
    def protocol(self) -> int:
        """The highest protocol version that both sides speak, or 0 before its version message."""
        return min(self.version.protocol, PROTOCOL_VERSION) if self.version else 0

    @property
    def serves_blocks(self) -> bool:
        return bool(self.services & SERVES_BLOCKS)

    @property
    def preferred(self) -> bool:
        """We would rather download from it, since anyone can fill the inbound slots."""
        chosen = not self.inbound or Permission.NOBAN in self.permissions
        return chosen and self.type is not ConnectionType.ADDR_FETCH and self.serves_blocks

    @property
    def buffered(self) -> int:
        """Bytes that we hold for it here."""
        held = len(self.waiting.payload) if self.waiting else 0
        return (
            held + self._outbox_bytes + self._open_requests * ITEM_SIZE + len(self._answers) * _ANSWER_BYTES
        )

    # Output

    @property
    def has_output(self) -> bool:
        return bool(self._outbox or self._answers)

    def send(self, message: Message) -> None:
        if self._outbox_bytes > limits.SEND_QUEUE_BYTES:
            self.drop(Stall("it does not read what we send"))
            return
        self._outbox.append(message)
        self._outbox_bytes += _memory(message)
        self.wake()

    def answer(self, replies: Iterator[Message], requests: int = 1) -> None:
        """Send the replies after all earlier answers. Each is made only when the peer can take it."""
        # The answer under way is not counted, or the longest getdata would leave no room for a pong.
        if self._answers and self._open_requests - self._answers[0][1] > limits.MAX_INVENTORY:
            self.drop(Stall(f"it has more than {limits.MAX_INVENTORY} requests open"))
            return
        self._answers.append((replies, requests))
        self._open_requests += requests
        self.wake()

    def reply(self, message: Message) -> None:
        """Send a message that must not overtake the answers to earlier requests."""
        if self._answers:
            self.answer(iter((message,)), requests=1 + len(message.payload) // 32)
        else:
            self.send(message)

    def next_queued(self) -> Message | None:
        if self._outbox:
            self._outbox_bytes -= _memory(self._outbox[0])
            return self._outbox.popleft()
        while self._answers:
            if message := next(self._answers[0][0], None):
                return message
            self._open_requests -= self._answers.popleft()[1]
        return self.next_queued() if self._outbox else None

    # Input

    def hold(self, reason: str, until: Callable[[], object], letting: Collection[str] = ()) -> None:
        """Handle no further message of this peer until the condition is true, bar the commands in `letting`.

        Messages keep their order, so those behind a held one wait too. The condition is tested before each
        message and at each `Engine.advance`. A new hold replaces any with the same reason.
        """
        self._holds[reason] = (until, letting)

    @property
    def waits_for_us(self) -> bool:
        """We are not reading from it, and that is no fault of its own."""
        return self.waiting is not None and self.held_for != CHATTER_HOLD

    def is_held(self, command: str) -> bool:
        for reason, (until, letting) in list(self._holds.items()):
            if command not in letting:
                if not until():
                    self.held_for = reason
                    return True
                del self._holds[reason]
        return False

    # Endings

    def drop(self, reason: Disconnect) -> None:
        """Ask the connection to close. The first reason stands."""
        self.ended = self.ended or reason.with_traceback(None)  # the frames would keep buffers alive
        self.wake()

    def punish(self, reason: Misbehaviour) -> None:
        """Drop the peer and shun its address, unless the operator has vouched for it."""
        if not self.is_excused:
            self.punished = True
            self.drop(reason)

    def release(self) -> None:
        """Let go of all that refers back to this peer, since the cycle collector seldom runs."""
        self.wake, self.waiting = lambda: None, None
        self._holds.clear()
        self._outbox.clear()
        self._answers.clear()


def _memory(message: Message) -> int:
    return len(message.payload) + 100  # or a flood of tiny replies would cost far more than it counts
