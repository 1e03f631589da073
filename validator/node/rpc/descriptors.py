"""The calls about descriptors, and the scripts that a scan looks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import trio

from script.templates import OutputType, solve
from validator.descriptors.addresses import address_of_solution
from validator.descriptors.checksums import descriptor_checksum
from validator.descriptors.descriptor import Descriptor, DescriptorError
from validator.descriptors.parsing import is_keyless, parse
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import INT64, TYPE_NAMES, expect, integer
from validator.node.rpc.work import load_descriptors, work_on

MAX_RANGE = 1_000_000  # Core's limit on one range
MAX_DERIVATIONS = 4_000_000  # in one call, over all its descriptors, paths and ranges
DEFAULT_SCAN_RANGE = range(1001)

_QUICK = 1500  # characters of descriptors that can be derived without leaving the loop
_TURN = 0.005  # seconds of parsing before other tasks get the loop

Result = TypeVar("Result")


class Origin(NamedTuple):
    """Where a script that a scan looks for comes from."""

    descriptor: Descriptor
    position: int


async def getdescriptorinfo(context: Context, descriptor: str) -> Facts:
    """A descriptor in its usual public form, the checksum of the text as given, and what kind it is."""
    paths = await _parse(context, descriptor)
    texts = await work_on(context, len(descriptor) * len(paths), lambda: list(map(str, paths)))
    return {
        "descriptor": texts[0],
        **({"multipath_expansion": texts} if len(texts) > 1 else {}),
        "checksum": descriptor_checksum(descriptor.partition("#")[0]),
        "isrange": paths[0].is_ranged,
        "issolvable": paths[0].is_solvable,
        "hasprivatekeys": paths[0].has_private_keys,
    }


async def deriveaddresses(context: Context, descriptor: str, range: object = None) -> object:
    """The addresses of a descriptor, which must have its checksum. A ranged one needs `range`: its last
    index, or [first, last]. A multipath descriptor gives a list for each path."""
    indexes = _parse_range(0 if range is None else range)
    paths = await _parse(context, descriptor, require_checksum=True)
    if range is not None and not paths[0].is_ranged:
        raise _invalid("Range should not be specified for an un-ranged descriptor")
    if range is None and paths[0].is_ranged:
        raise _invalid("Range must be specified for a ranged descriptor")
    count = _within_limit(len(paths) * len(indexes))

    def derive(check: Callable[[], None]) -> list[list[str]]:
        return [
            [each for index in indexes for each in _addresses(context, path, index, check)] for path in paths
        ]

    with _as_rpc_error():
        lists = await _derive(count * len(descriptor), derive)
    return lists if len(lists) > 1 else lists[0]


def _addresses(
    context: Context, descriptor: Descriptor, index: int, check: Callable[[], None]
) -> Iterator[str]:
    check()
    scripts = descriptor.scripts(index)
    for solution in map(solve, scripts):
        if address := address_of_solution(solution, context.network):
            yield address
        elif len(scripts) == 1 or solution.type is not OutputType.PUBKEY:  # combo()'s bare key is left out
            raise RpcError(ErrorCode.NOT_FOUND, "Descriptor does not have a corresponding address")


async def scripts_to_find(
    context: Context, scanobjects: list[Any], is_aborted: Callable[[], bool] = lambda: False
) -> dict[bytes, Origin]:
    """Each scan object is a descriptor, or an object with `desc` and perhaps `range`."""
    wanted: list[tuple[str, list[Descriptor], range]] = []
    count, turn_ends = 0, trio.current_time() + _TURN
    for scanobject in scanobjects:
        text, indexes = _read_scan_object(scanobject)
        paths = await _parse(context, text)
        wanted.append((text, paths, indexes := indexes if paths[0].is_ranged else range(1)))
        count = _within_limit(count + len(paths) * len(indexes))
        if trio.current_time() > turn_ends:
            await trio.lowlevel.checkpoint()
            turn_ends = trio.current_time() + _TURN

    def derive(check: Callable[[], None]) -> dict[bytes, Origin]:
        origins: dict[bytes, Origin] = {}
        for text, paths, indexes in wanted:
            with _as_rpc_error(f": '{text}'"):
                for origin in (Origin(path, index) for index in indexes for path in paths):
                    check()
                    if is_aborted():
                        return {}
                    for script in origin.descriptor.scripts(origin.position):
                        origins.setdefault(script, origin)
        return origins

    return await _derive(sum(len(text) * len(paths) * len(each) for text, paths, each in wanted), derive)


def _read_scan_object(value: object) -> tuple[str, range]:
    if isinstance(value, str):
        return value, DEFAULT_SCAN_RANGE
    if not isinstance(value, dict):
        raise _invalid("Scan object needs to be either a string or an object")
    if value.get("desc") is None:
        raise _invalid("Descriptor needs to be provided in scan object")
    text = expect(value["desc"], str)
    return text, DEFAULT_SCAN_RANGE if value.get("range") is None else _parse_range(value["range"])


def _parse_range(value: object) -> range:
    bounds = value if isinstance(value, list) else [0, value]
    if len(bounds) != 2 or any(TYPE_NAMES[type(bound)] != "number" for bound in bounds):
        raise _invalid("Range must be specified as end or as [begin,end]")
    first, last = (integer(bound, INT64) for bound in bounds)
    if first > last and isinstance(value, list):
        raise _invalid("Range specified as [begin,end] must not have begin after end")
    if first < 0:
        raise _invalid("Range should be greater or equal than 0")
    if last >> 31:
        raise _invalid("End of range is too high")
    if last >= first + MAX_RANGE:
        raise _invalid("Range is too large")
    return range(first, last + 1)


def _within_limit(derivations: int) -> int:
    if derivations > MAX_DERIVATIONS:
        raise _invalid(f"One call may derive at most {MAX_DERIVATIONS} indexes, over all its descriptors")
    return derivations


async def _parse(context: Context, text: str, require_checksum: bool = False) -> list[Descriptor]:
    if not is_keyless(text):
        await load_descriptors(context)
    with _as_rpc_error():
        size = 3 * len(text) * (1 + text.count(";"))
        return await work_on(context, size, lambda: parse(text, context.network, require_checksum))


async def _derive(characters: int, derive: Callable[[Callable[[], None]], Result]) -> Result:
    """A wide range takes minutes, so `derive` is given a function that raises once the caller has gone."""
    if characters <= _QUICK:
        return derive(lambda: None)
    return await trio.to_thread.run_sync(derive, trio.from_thread.check_cancelled)


@contextmanager
def _as_rpc_error(suffix: str = "") -> Iterator[None]:
    try:
        yield
    except DescriptorError as error:
        raise RpcError(ErrorCode.NOT_FOUND, f"{error}{suffix}") from None


def _invalid(message: str) -> RpcError:
    return RpcError(ErrorCode.INVALID_PARAMETER, message)


CALLS = [Call(deriveaddresses, lasting=True), Call(getdescriptorinfo)]
