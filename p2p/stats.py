"""Counters and incidents, for progress displays and evidence."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

MAX_USER_AGENTS = 20

Incident = Literal["first_peer_byte", "peer_reconnect", "stall"]


@dataclass
class Stats:
    """Totals over all peers since the start, and the listeners who hear of each incident."""

    bytes_received: int = 0
    bytes_sent: int = 0
    blocks_fetched: int = 0
    block_bytes: int = 0
    fetch_seconds: float = 0.0  # wall time with at least one block request outstanding
    reconnects: int = 0  # handshakes with a named peer after its first
    stalls: int = 0  # times that a peer's block requests went to others, or it was dropped for silence
    user_agents: set[str] = field(default_factory=set)  # the first that peers gave
    listeners: list[Callable[[Incident], None]] = field(default_factory=list, repr=False)

    def count_received(self, size: int) -> None:
        if not self.bytes_received:
            self._emit("first_peer_byte")
        self.bytes_received += size

    def note_user_agent(self, agent: str) -> None:
        if len(self.user_agents) < MAX_USER_AGENTS:
            self.user_agents.add(agent)

    def count_reconnect(self) -> None:
        self.reconnects += 1
        self._emit("peer_reconnect")

    def count_stall(self) -> None:
        self.stalls += 1
        self._emit("stall")

    def _emit(self, incident: Incident) -> None:
        for listener in self.listeners:
            listener(incident)
