"""One call. Its parameters, their checks and its help all come from the signature of a Python function."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin

from validator.node.rpc.errors import ErrorCode, RpcError, WrongUsage
from validator.node.rpc.values import INT64, TYPE_NAMES, integer, members, mismatch

OPTIONS = "options"  # the parameter whose keys may also be given by name
_SHOWN_AS = {"scanobjects": "[scanobjects,...]"}  # in usage lines, which callers get as an error and match


class _Parameter(NamedTuple):
    name: str
    names: tuple[str, ...]  # the name and its alias
    kind: type  # `object` takes any value, and leaves the check to the handler
    required: bool
    takes_null: bool  # it has no default that a null could stand for: `...`, or none and `| None` in its type


class Call:
    """A function, plain or async, that takes a Context and then the call's parameters under Core's names.

    A `hidden` call is left out of the list that `help` gives. A `lasting` one may take minutes, and is
    cancelled if its caller hangs up. One that `reads_pool` waits for the end of a reorganisation. `aliases`
    gives a parameter a second name, and `options` lists the keys of the parameter `options` that a caller may
    pass as if they were parameters.
    """

    def __init__(
        self,
        handler: Callable[..., Any],
        *,
        name: str = "",
        hidden: bool = False,
        lasting: bool = False,
        reads_pool: bool = False,
        aliases: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
    ) -> None:
        self.handler, self.name = handler, name or handler.__name__
        self.hidden, self.lasting, self.reads_pool = hidden, lasting, reads_pool
        self.is_async = inspect.iscoroutinefunction(handler)
        self._aliases, self._options = aliases or {}, options

    @cached_property
    def parameters(self) -> list[_Parameter]:
        return [
            _Parameter(
                name,
                (name, self._aliases[name]) if name in self._aliases else (name,),
                _kind(parameter.annotation),
                parameter.default is parameter.empty,
                parameter.default is ...
                or (parameter.default is parameter.empty and NoneType in get_args(parameter.annotation)),
            )
            for name, parameter in list(inspect.signature(self.handler).parameters.items())[1:]
        ]

    @cached_property
    def _required(self) -> int:
        return sum(parameter.required for parameter in self.parameters)

    @property
    def usage(self) -> str:
        words = [f'"{each.name}"' if each.kind is str else each.name for each in self.parameters]
        words = [_SHOWN_AS.get(word, word) for word in words]
        required, optional = words[: self._required], words[self._required :]
        return " ".join([self.name, *required, *(["(", *optional, ")"] if optional else [])])

    @property
    def help(self) -> str:
        return f"{self.usage}\n\n{inspect.getdoc(self.handler)}"

    def arguments(self, params: list[Any] | dict[str, Any]) -> dict[str, Any]:
        """The handler's keyword arguments. A null stands for the default."""
        values = self._by_position(params) if isinstance(params, dict) else params
        parameters = self.parameters
        if not self._required <= len(values) <= len(parameters):
            raise WrongUsage
        arguments, mismatches, numbers = {}, {}, []
        for position, value in enumerate(values):
            name, names, kind, required, takes_null = parameters[position]
            if type(value) is kind and (kind is not int or value in INT64):  # by far the most common
                arguments[name] = value
                continue
            if value is None and not required and not takes_null:
                continue
            arguments[name] = value
            if kind is object or (value is None and takes_null):
                continue
            if TYPE_NAMES[type(value)] != TYPE_NAMES[kind]:
                mismatches[f"Position {position + 1} ({'|'.join(names)})"] = mismatch(value, TYPE_NAMES[kind])
            elif kind is int or kind is float:
                numbers.append((name, kind))
        if mismatches:
            raise RpcError(ErrorCode.TYPE, "Wrong type passed:\n" + json.dumps(mismatches, indent=4))
        for name, kind in numbers:
            arguments[name] = integer(arguments[name], INT64) if kind is int else float(str(arguments[name]))
        return arguments

    def _by_position(self, params: dict[str, Any]) -> list[Any]:
        """As in Core, the name `args` may carry the first few by position."""
        named: dict[str, Any] = {}
        for name, value in members(params):
            if name in named:
                raise _invalid(f"Parameter {name} specified multiple times")
            named[name] = value
        values = {}
        for position, parameter in enumerate(self.parameters):
            keys = self._options if parameter.name == OPTIONS else ()
            options = {key: named.pop(key) for key in keys if key in named}
            if given := next((name for name in parameter.names if name in named), None):
                if options:
                    raise _invalid(f"Parameter {given} conflicts with parameter {next(iter(options))}")
                values[position] = named.pop(given)
            elif options:
                values[position] = options
        if isinstance(first := named.pop("args", None), list):
            if values and min(values) < len(first):
                names = "|".join(self.parameters[min(values)].names)
                raise _invalid(f"Parameter {names} specified twice both as positional and named argument")
            values |= enumerate(first)
        if named:
            raise _invalid(f"Unknown named parameter {next(iter(named))}")
        return [values.get(position) for position in range(max(values, default=-1) + 1)]


def _kind(annotation: Any) -> type:
    """Of `list[str] | None` it is `list`."""
    if isinstance(annotation, UnionType):
        annotation = get_args(annotation)[0]
    kind: type = get_origin(annotation) or annotation
    return kind if kind in TYPE_NAMES else object


def _invalid(message: str) -> RpcError:
    return RpcError(ErrorCode.INVALID_PARAMETER, message)
