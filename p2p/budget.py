"""What inbound peers may cost us together, in memory, time and file descriptors."""

import logging
import resource

import trio

from p2p import limits
from p2p.errors import Disconnect
from p2p.peer import Peer
from p2p.permissions import Permission

log = logging.getLogger(__name__)


def _is_stranger(peer: Peer) -> bool:
    return peer.inbound and Permission.NOBAN not in peer.permissions


class TimeBudget:
    """Inbound peers that keep us busy queue for their turns, and one is served in each round of the loop.

    So however many there are, other peers, the chain and RPC wait for no more than one of them at a time. The
    one that has cost us least goes first, which gives each an equal share of time, however dear its messages.
    """

    def __init__(self) -> None:
        self._line: dict[trio.Event, float] = {}  # each with its peer's balance
        self._called: trio.Event | None = None

    async def wait_for_turn(self, peer: Peer) -> None:
        if (balance := peer.work.balance(trio.current_time())) >= 0 or not _is_stranger(peer):
            return
        turn = trio.Event()
        self._line[turn] = balance
        self._call_next()
        try:
            await turn.wait()
        finally:
            del self._line[turn]
            self._call_next()

    def _call_next(self) -> None:
        if self._line and self._called not in self._line:
            self._called = max(self._line, key=self._line.__getitem__)
            self._called.set()


class BufferBudget:
    """Bounds the bytes held for inbound peers: messages half received, and answers not yet taken.

    An honest peer soon finishes a large message or takes its block, so past the bound we drop the peers that
    have held much for the longest.
    """

    def __init__(self) -> None:
        self._large: dict[Peer, int] = {}  # in the order in which they grew large
        self._total = 0

    def report(self, peer: Peer, size: int) -> None:
        counts = _is_stranger(peer) and not peer.ended
        if size <= limits.SMALL_BUFFER_BYTES or not counts:
            self._total -= self._large.pop(peer, 0)
            return
        self._total += size - self._large.get(peer, 0)
        self._large[peer] = size
        while self._total > limits.INBOUND_BUFFER_BYTES:
            oldest = next(iter(self._large))
            self._total -= self._large.pop(oldest)
            oldest.drop(Disconnect("inbound peers hold too much of our memory, and it has for the longest"))


def connections_within_descriptors(wanted: int) -> int:
    """As many of the wanted connections as leave storage, the workers and RPC their descriptors."""
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if allowed == resource.RLIM_INFINITY or wanted <= allowed - limits.RESERVED_DESCRIPTORS:
        return wanted
    # Outbound peers come first, even under a limit that is low for everything else.
    fitting = min(wanted, max(allowed - limits.RESERVED_DESCRIPTORS, allowed // 8))
    if fitting < wanted:
        log.warning("keeping at most %d peers, since this process may open only %d files", fitting, allowed)
    return fitting
