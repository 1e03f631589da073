"""What every call is given first."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import trio

from validator.chain.tree import Entry
from validator.node.assembly import FullNode
from validator.node.rpc.calls import Call
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import parse_hash

State = TypeVar("State")


class Context:
    """The node and its parts, and what calls share between them. There is one for each running node."""

    def __init__(self, node: FullNode, sections: Mapping[str, Sequence[Call]]) -> None:
        self.node, self.activity = node, node.activity
        self.chain, self.view, self.network = node.chain, node.chain.view, node.chain.network
        self.clock, self.settings = node.clock, node.settings
        self.sections = sections
        self.calls = {call.name: call for calls in sections.values() for call in calls}
        self.in_progress: dict[object, tuple[str, float]] = {}  # each call's name and when it began
        self.changing = trio.Lock()  # each change to the chain gets its own answer
        # Calls that are long in Python run in a thread, one of each kind at a time: more would only share the
        # interpreter, and add up their memory.
        self.describing = trio.CapacityLimiter(1)
        self.computing = trio.CapacityLimiter(1)
        self.hashing = trio.CapacityLimiter(1)
        self._states: dict[type, Any] = {}

    def state(self, kind: type[State]) -> State:
        """The one instance of a class in which a module keeps something between calls."""
        if kind not in self._states:
            self._states[kind] = kind()
        state: State = self._states[kind]
        return state

    def entry(self, text: object, name: str = "blockhash", missing: str = "Block not found") -> Entry:
        entry = self.chain.tree.get(parse_hash(text, name))
        if entry is None:
            raise RpcError(ErrorCode.NOT_FOUND, missing)
        return entry
