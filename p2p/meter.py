"""How fast a peer's headers and blocks arrive, counting the message that is still on its way."""

from collections import deque

from p2p.peer import Peer

_WINDOW = 2.0  # seconds
_SIGN_OF_LIFE = 1_024  # bytes; fewer are a trickle that would never finish a block


class Meter:
    """Other messages are left out, so that a peer cannot seem busy by chattering."""

    def __init__(self, peer: Peer, now: float) -> None:
        self._peer = peer
        self._samples: deque[tuple[float, int]] = deque()
        self._heard = self.total
        self.heard_at = now  # when it last sent a fair amount
        self.resumed_at = now  # when it last did so after a pause
        self.rate = 0.0  # in bytes a second, of late
        self.best_rate = 0.0

    @property
    def partial(self) -> int:
        """The bytes that have come of a message that is not whole yet."""
        peer = self._peer
        return peer.bytes_received - peer.bytes_of_decoys - peer.received_by_command.total()

    @property
    def total(self) -> int:
        counts = self._peer.received_by_command
        return self.partial + counts["block"] + counts["headers"]

    def sample(self, now: float) -> None:
        total, samples = self.total, self._samples
        if total - self._heard >= _SIGN_OF_LIFE or self._peer.waits_for_us:
            self.resumed_at = now if now - self.heard_at > _WINDOW / 2 else self.resumed_at
            self._heard, self.heard_at = total, now
        samples.append((now, total))
        while now - samples[0][0] > _WINDOW:
            samples.popleft()
        self.rate = max(total - samples[0][1], 0) / max(now - samples[0][0], _WINDOW / 2)
        self.best_rate = max(self.best_rate, self.rate)
