"""The table of calls. A call's parameters, their checks and its help all come from its Python signature."""

import inspect
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

import trio

from script.hashes import from_hex
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.node.activity import Activity
from validator.node.node import Node
from validator.node.rpc.errors import Code, RpcError
from validator.node.rpc.stored import StoredBlock

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

INT32, UINT32 = range(-(2**31), 2**31), range(2**32)

_TYPE_NAMES = {
    type(None): "null",
    bool: "bool",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ALIASES = {"verbosity": "verbose"}


@dataclass
class Context:
    """What every call is given first."""

    node: Node
    activity: Activity
    changing: trio.Lock = field(default_factory=trio.Lock)  # each change to the chain gets its own answer
    # Calls that are long in Python run in a thread, one of each kind at a time: more would only share the
    # interpreter, and add up their memory.
    describing: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    hashing: trio.CapacityLimiter = field(default_factory=lambda: trio.CapacityLimiter(1))
    last_block: StoredBlock | None = None

    @property
    def chain(self) -> Chain:
        return self.node.chain

    def entry(self, text: str, name: str = "blockhash", missing: str = "Block not found") -> Entry:
        entry = self.chain.tree.get(parse_hash(text, name))
        if entry is None:
            raise RpcError(Code.NOT_FOUND, missing)
        return entry


class Method:
    def __init__(self, handler: Callable[..., Awaitable[Any]], lasting: bool) -> None:
        self.handler = handler
        self.lasting = lasting  # it may take minutes, and is given up if its caller hangs up
        self._parameters = list(inspect.signature(handler).parameters.values())[1:]
        self._required = sum(parameter.default is parameter.empty for parameter in self._parameters)
        # None for a parameter of type `object`, which the handler checks itself
        self._types = [
            _TYPE_NAMES.get((*get_args(parameter.annotation), parameter.annotation)[0])
            for parameter in self._parameters
        ]

    @property
    def usage(self) -> str:
        words = [
            f'"{parameter.name}"' if kind == "string" else parameter.name
            for parameter, kind in zip(self._parameters, self._types, strict=True)
        ]
        required, optional = words[: self._required], words[self._required :]
        return " ".join([self.handler.__name__, *required, *(["(", *optional, ")"] if optional else [])])

    @property
    def help(self) -> str:
        return f"{self.usage}\n\n{inspect.getdoc(self.handler)}"

    def arguments(self, params: list[Any] | dict[str, Any]) -> dict[str, Any]:
        """The handler's keyword arguments. A null stands for the default."""
        values = self._by_position(params) if isinstance(params, dict) else params
        if not self._required <= len(values) <= len(self._parameters):
            raise RpcError(Code.MISC, self.help)
        arguments, mismatches = {}, {}
        for position, value in enumerate(values):
            name, expected = self._parameters[position].name, self._types[position]
            if value is None and position >= self._required:
                continue
            if expected and _TYPE_NAMES[type(value)] != expected:
                mismatches[f"Position {position + 1} ({name})"] = _mismatch(value, expected)
            arguments[name] = value
        if mismatches:
            raise RpcError(Code.TYPE, "Wrong type passed:\n" + json.dumps(mismatches, indent=4))
        return arguments

    def _by_position(self, named: dict[str, Any]) -> list[Any]:
        """As in Core, the name `args` may carry the first few by position."""
        named = dict(named)
        first = named.pop("args", None)
        values = dict(enumerate(first)) if isinstance(first, list) else {}
        for position, parameter in enumerate(self._parameters):
            names = [parameter.name, *filter(None, [_ALIASES.get(parameter.name)])]
            if given := next((name for name in names if name in named), None):
                if position in values:
                    twice = "specified twice both as positional and named argument"
                    raise RpcError(Code.INVALID_PARAMETER, f"Parameter {'|'.join(names)} {twice}")
                values[position] = named.pop(given)
        if named:
            raise RpcError(Code.INVALID_PARAMETER, f"Unknown named parameter {next(iter(named))}")
        return [values.get(position) for position in range(max(values, default=-1) + 1)]


METHODS: dict[str, Method] = {}


def method(lasting: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        METHODS[handler.__name__] = Method(handler, lasting)
        return handler

    return register


def _mismatch(value: object, expected: str) -> str:
    return f"JSON value of type {_TYPE_NAMES[type(value)]} is not of expected type {expected}"


def integer(value: object, allowed: range = INT32) -> int:
    if _TYPE_NAMES[type(value)] != "number":
        raise RpcError(Code.TYPE, _mismatch(value, "number"))
    if not isinstance(value, int) or value not in allowed:
        raise RpcError(Code.MISC, "JSON integer out of range")
    return value


def verbosity_level(value: object) -> int:
    return int(value) if isinstance(value, bool) else integer(value)


def parse_hash(text: str, name: str) -> bytes:
    if (length := len(text.encode())) != 64:
        raise RpcError(Code.INVALID_PARAMETER, f"{name} must be of length 64 (not {length}, for '{text}')")
    try:
        return from_hex(text)
    except ValueError:
        raise RpcError(Code.INVALID_PARAMETER, f"{name} must be hexadecimal string (not '{text}')") from None
