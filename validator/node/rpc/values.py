"""Reading the JSON values of a request, with Core's errors.

A number with a fraction or an exponent arrives as a Decimal, so an amount never passes through a float.
"""

import json
import re
from binascii import unhexlify
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NoReturn, TypeVar

import orjson

from script.hashes import from_hex
from validator.amounts import fixed_point
from validator.consensus.transactions import MAX_MONEY
from validator.node.rpc.errors import ErrorCode, RpcError

Value = TypeVar("Value")

INT32, UINT32 = range(-(2**31), 2**31), range(2**32)
INT64, UINT64 = range(-(2**63), 2**63), range(2**64)


class _RepeatedKeys(dict[str, Any]):
    """An object that has a key twice. As in Core, a lookup finds the first, and `members` gives both."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__()
        self.pairs = pairs
        for key, value in pairs:
            self.setdefault(key, value)


TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "bool",
    int: "number",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "array",
    dict: "object",
    _RepeatedKeys: "object",
}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    return found if len(found) == len(pairs) else _RepeatedKeys(pairs)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse_constant, object_pairs_hook=_object)
_SURROGATE = re.compile(r"\\u[dD]")


def decode_json(body: bytes | bytearray) -> Any:
    try:
        text = body.decode()
        if "\\" in text and _SURROGATE.search(text):
            orjson.loads(body)  # it refuses half a surrogate pair, which the standard library lets through
        return _DECODER.decode(text)
    except (ValueError, ArithmeticError, RecursionError):
        raise RpcError(ErrorCode.PARSE, "Parse error") from None


def encode_json(value: object, option: int = 0) -> bytes:
    return orjson.dumps(value, _encode_decimal, option)


def _encode_decimal(value: object) -> orjson.Fragment:
    if not isinstance(value, Decimal):
        raise TypeError(f"a {type(value).__name__} has no form in JSON")
    return orjson.Fragment(_written(value))


def _written(number: Decimal) -> str:
    """Without an exponent, unless that would make it enormous."""
    return f"{number:f}" if abs(number.adjusted()) < 100 else str(number)


def members(value: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    """Every key and value of an object, repeated keys included."""
    return value.pairs if isinstance(value, _RepeatedKeys) else value.items()


def mismatch(value: object, expected: str) -> str:
    return f"JSON value of type {TYPE_NAMES[type(value)]} is not of expected type {expected}"


def expect(value: object, kind: type[Value]) -> Value:
    """Core's get_str, get_bool, get_array and get_obj, for `str`, `bool`, `list` and `dict`."""
    if not isinstance(value, kind):
        raise RpcError(ErrorCode.TYPE, mismatch(value, TYPE_NAMES[kind]))
    return value


def integer(value: object, allowed: range = INT32) -> int:
    if type(value) is int and value in allowed:
        return value
    if TYPE_NAMES[type(value)] != "number":
        raise RpcError(ErrorCode.TYPE, mismatch(value, "number"))
    raise RpcError(ErrorCode.MISC, "JSON integer out of range")


def verbosity_level(value: object, allow_bool: bool = True) -> int:
    if not isinstance(value, bool):
        return integer(value)
    if not allow_bool:
        raise RpcError(ErrorCode.TYPE, "Verbosity was boolean but only integer allowed")
    return int(value)


def parse_amount(value: object, decimals: int = 8) -> int:
    """Satoshis, from a number or a string that is in coins."""
    if TYPE_NAMES[type(value)] not in ("number", "string"):
        raise RpcError(ErrorCode.TYPE, "Amount is not a number or string")
    sats = fixed_point(_written(value) if isinstance(value, Decimal) else str(value), decimals)
    if sats is None:
        raise RpcError(ErrorCode.TYPE, "Invalid amount")
    if not 0 <= sats <= MAX_MONEY:
        raise RpcError(ErrorCode.TYPE, "Amount out of range")
    return sats


def parse_hash(value: object, name: str) -> bytes:
    text = expect(value, str)
    if (length := len(text.encode())) != 64:
        message = f"{name} must be of length 64 (not {length}, for '{text}')"
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    try:
        return from_hex(text)
    except ValueError:
        raise _not_hexadecimal(text, name) from None


def parse_hex(value: object, name: str) -> bytes:
    """At least one byte."""
    text = value if isinstance(value, str) else ""
    try:
        if text:
            return unhexlify(text)
    except ValueError:
        pass
    raise _not_hexadecimal(text, name)


def _not_hexadecimal(text: str, name: str) -> RpcError:
    return RpcError(ErrorCode.INVALID_PARAMETER, f"{name} must be hexadecimal string (not '{text}')")


def check_fields(
    value: dict[str, Any], kinds: Mapping[str, type], allow_null: bool = False, strict: bool = False
) -> None:
    """Core's RPCTypeCheckObj. The kind `int` takes any number and `object` any value."""
    for name in sorted(kinds):
        field, expected = value.get(name), TYPE_NAMES.get(kinds[name])
        if field is None:
            if not allow_null:
                raise RpcError(ErrorCode.TYPE, f"Missing {name}")
        elif expected and (found := TYPE_NAMES[type(field)]) != expected:
            message = f"JSON value of type {found} for field {name} is not of expected type {expected}"
            raise RpcError(ErrorCode.TYPE, message)
    for name in value if strict else ():
        if name not in kinds:
            raise RpcError(ErrorCode.TYPE, f"Unexpected key {name}")
