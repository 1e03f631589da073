"""What every call is given first."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import trio

from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.clock import Clock
from validator.consensus.networks import Network
from validator.node.activity import Activity
from validator.node.node import Node
from validator.node.rpc.calls import Call
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import parse_hash

State = TypeVar("State")


class Context:
    """The node and its parts, and what calls share between them. There is one for each running node."""

    def __init__(self, node: Node, activity: Activity, sections: Mapping[str, Sequence[Call]]) -> None:
        self.node, self.activity = node, activity
        self.sections = sections
        self.calls = {call.name: call for calls in sections.values() for call in calls}
        self.in_progress: dict[object, tuple[str, float]] = {}  # each call's name and when it began
        self.changing = trio.Lock()  # each change to the chain gets its own answer
        # Calls that are long in Python run in a thread, one of each kind at a time: more would only share the
        # interpreter, and add up their memory.
        self.describing = trio.CapacityLimiter(1)
        self.hashing = trio.CapacityLimiter(1)
        self._states: dict[type, Any] = {}

    @property
    def chain(self) -> Chain:
        return self.node.chain

    @property
    def network(self) -> Network:
        return self.node.chain.network

    @property
    def clock(self) -> Clock:
        return self.node.clock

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
