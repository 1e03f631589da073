"""Where a node stands, and why: the source of `sync`'s exit, `status`, the log, RPC, metrics and the page."""

import enum
from dataclasses import dataclass

from script.hashes import to_hex
from validator.chain.tree import Entry


class State(enum.Enum):
    HEADERS = "headers"  # finding out what the peers have
    BLOCKS = "blocks"  # fetching or validating
    CURRENT = "current"  # on the best chain that there is good reason to believe in
    AT_LIMIT = "at_limit"  # at the height that the operator asked for
    WAITING = "waiting"  # not current, and no peer can take us further for now
    BLOCKED = "blocked"  # the peers' chain goes on with an invalid block


# RosettaBitcoin's word for each state, and the page's
_NAMES = {
    State.HEADERS: ("headers_syncing", "Fetching headers"),
    State.BLOCKS: ("blocks_syncing", "Syncing"),
    State.CURRENT: ("blocks_current", "At the tip"),
    State.AT_LIMIT: ("blocks_idle", "At the height limit"),
    State.WAITING: ("blocks_idle", "Waiting for peers"),
    State.BLOCKED: ("blocks_blocked", "Blocked by an invalid block"),
}


@dataclass(frozen=True)
class Standing:
    """The cause is a clause for a person, and may quote a peer. It is empty where the state says it all."""

    state: State
    cause: str = ""
    bodiless: tuple[Entry, ...] = ()  # when current: the few better headers whose blocks nobody supplies

    def __str__(self) -> str:
        return f"{self.title.lower()}: {self.cause}" if self.cause else self.title.lower()

    @property
    def sync_status(self) -> str:
        return _NAMES[self.state][0]

    @property
    def title(self) -> str:
        return _NAMES[self.state][1]

    @property
    def is_busy(self) -> bool:
        return self.state in (State.HEADERS, State.BLOCKS)

    @property
    def is_problem(self) -> bool:
        return self.state in (State.WAITING, State.BLOCKED)

    def to_json(self) -> dict[str, object]:
        return {
            "sync_state": self.state.value,
            "sync_cause": self.cause or None,
            "bodiless_headers": [{"height": e.height, "hash": to_hex(e.hash)} for e in self.bodiless],
        }
