"""Core's REST interface: what anyone may read of the chain and the mempool, as JSON, hex or bytes."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import orjson

from script.coin import amount_of, height_of, output_of, script_of
from script.encoding import compact_size, with_length
from script.hashes import from_hex, to_hex
from script.transaction import outpoint, pack_u32
from storage.errors import Damaged, StorageError
from validator.chain.tree import Entry
from validator.descriptors.text import read_hex
from validator.indexes.filters import FilterIndex
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Describer, Facts, amount, describe_header
from validator.node.rpc.errors import RpcError
from validator.node.rpc.lookup import find_transaction
from validator.node.rpc.stored import StoredBlock
from validator.node.rpc.transactions import describe_raw
from validator.node.rpc.values import encode_json
from validator.node.rpc.work import work_on
from validator.node.web.messages import Request, Response

MAX_HEADERS = 2000
MAX_OUTPOINTS = 15

_FORMATS = {"bin": "application/octet-stream", "hex": "text/plain", "json": "application/json"}
_URI = re.compile(r"(?:[\w\-.~!$&'()*+,;=:@/?#]|%[0-9a-fA-F]{2})*", re.ASCII)
_OUTPOINT_SIZE = 36
_BASIC_FILTER = b"\x00"


class _Refusal(Exception):
    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


def _not_found(message: str) -> _Refusal:
    return _Refusal(message, HTTPStatus.NOT_FOUND)


@dataclass
class _Ask:
    """One request. `subject` is its path between the route's name and the extension."""

    context: Context
    request: Request
    subject: str
    format: str

    def wants_json(self, only: bool = False) -> bool:
        """A route asks this once it has found its subject, which is Core's order of complaints."""
        if self.format != "json" and (only or not self.format):
            raise _not_found(
                f"output format not found (available: {'json' if only else '.bin, .hex, .json'})"
            )
        return self.format == "json"

    def parameter(self, name: str, default: str = "") -> str:
        if not _URI.fullmatch(self.request.target):
            raise _Refusal("URI parsing failed, it likely contained RFC 3986 invalid characters")
        pairs = parse_qsl(self.request.query, keep_blank_values=True)
        return next((value for key, value in pairs if key == name), default)

    def switch(self, name: str, default: str) -> bool:
        if (value := self.parameter(name, default)) not in ("true", "false"):
            raise _Refusal(f'The "{name}" query parameter must be either "true" or "false".')
        return value == "true"

    def entry(self, text: str) -> Entry:
        if entry := self.context.view.lookup(_hash(text)):
            return entry
        raise _not_found(f"{text} not found")

    async def call(self, name: str, *params: object) -> Any:
        call = self.context.calls[name]
        if call.reads_pool:
            await self.context.node.pool.until_in_step()
        result = call.handler(self.context, *params)
        return await result if call.is_async else result


async def answer_rest(request: Request, context: Context) -> Response:
    path = request.path.removeprefix("/rest/")
    name = next((name for name in ROUTES if path.startswith(name)), None)
    if name is None:
        return Response(HTTPStatus.NOT_FOUND)
    subject, dot, extension = path[len(name) :].rpartition(".")
    if not dot or extension not in _FORMATS:
        subject, extension = path[len(name) :], ""
    try:
        result = await ROUTES[name](_Ask(context, request, subject, extension))
    except _Refusal as refusal:
        return Response(refusal.status, f"{refusal}\r\n".encode(), "text/plain")
    except (RpcError, StorageError) as error:
        return Response(HTTPStatus.INTERNAL_SERVER_ERROR, f"{error}\r\n".encode(), "text/plain")
    if extension == "json":
        result = encode_json(result) + b"\n"
    elif extension == "hex":
        result = result.hex().encode() + b"\n"
    return Response(HTTPStatus.OK, result, _FORMATS[extension])


def _hash(text: str) -> bytes:
    if len(text) != 64 or not read_hex(text):
        raise _Refusal(f"Invalid hash: {text}")
    return from_hex(text)


def _number(text: str, bits: int) -> int | None:
    is_short = text.isascii() and text.isdigit() and len(text) < 100
    return int(text) if is_short and int(text) < 1 << bits else None


async def _transaction(ask: _Ask) -> object:
    found = await find_transaction(ask.context, _hash(ask.subject))
    if isinstance(found, str):
        raise _not_found(f"{ask.subject} not found")
    if not ask.wants_json():
        return found.raw
    facts = await describe_raw(ask.context, found.raw)
    last = {"hex": facts.pop("hex")}
    return facts | ({"blockhash": to_hex(found.block.hash)} if found.block else {}) | last


def _stored(ask: _Ask) -> StoredBlock:
    entry = ask.entry(ask.subject)
    if not entry.stored:
        raise _not_found(f"{ask.subject} not available (not fully downloaded)")
    try:
        return StoredBlock(ask.context.view, entry)
    except Damaged:
        raise _Refusal(f"I/O error reading {ask.subject}", HTTPStatus.INTERNAL_SERVER_ERROR) from None


async def _block(ask: _Ask, verbosity: int = 3) -> object:
    raw = _stored(ask).raw
    return await ask.call("getblock", ask.subject, verbosity) if ask.wants_json() else raw


async def _block_part(ask: _Ask) -> object:
    offset, size = _number(ask.parameter("offset"), 64), _number(ask.parameter("size"), 64)
    if offset is None or size is None:
        raise _Refusal(f"Block part {'offset' if offset is None else 'size'} missing or invalid")
    raw = _stored(ask).raw
    if not size or offset + size > len(raw):
        raise _Refusal(f"Bad block part offset/size {offset}/{size} for {ask.subject}")
    if ask.wants_json():
        raise _Refusal("JSON output is not supported for this request type")
    return raw[offset : offset + size]


async def _spent_outputs(ask: _Ask) -> object:
    if "/" in ask.subject:
        raise _Refusal("Invalid URI format. Expected /rest/spenttxouts/<hash>.<ext>")
    entry = ask.entry(ask.subject)
    if entry.height and entry.undo is None:
        raise _not_found(f"{ask.subject} undo not available")
    stored, as_json, describer = _stored(ask), ask.wants_json(), Describer(ask.context.network)

    def describe() -> object:
        if not as_json:
            return _serialize_spent(stored)
        outputs = [orjson.dumps(_describe_output(coin, describer)) for coin in stored.coins]
        lists = [b",".join(outputs[start:end]) for start, end in stored.spans_of_coins()]
        return orjson.Fragment(b"[[%b]]" % b"],[".join([b"", *lists]))

    return await work_on(ask.context, len(stored.raw) // (1 if as_json else 20), describe, on_block=True)


def _serialize_spent(stored: StoredBlock) -> bytes:
    outputs = list(map(output_of, stored.coins))
    for start, end in stored.spans_of_coins():  # none is empty
        outputs[start] = compact_size(end - start) + outputs[start]
    return compact_size(stored.tx_count) + compact_size(0) + b"".join(outputs)


def _counted(items: Sequence[bytes]) -> bytes:
    return compact_size(len(items)) + b"".join(items)


def _describe_output(coin: bytes, describer: Describer) -> Facts:
    return {"value": amount(amount_of(coin)), "scriptPubKey": describer.script(script_of(coin))}


def _run_of_blocks(ask: _Ask, parts: list[str], usage: str) -> Sequence[Entry]:
    """Active blocks, from one hash on. Their count is in the query or, in the older form, before the hash."""
    if len(parts) not in (1, 2):
        raise _Refusal(f"Invalid URI format. Expected /rest/{usage}.<ext>?count=<count>")
    text = parts[0] if len(parts) == 2 else ask.parameter("count", "5")
    count = _number(text, 64)
    if not count or count > MAX_HEADERS:
        raise _Refusal(f"Header count is invalid or out of acceptable range (1-{MAX_HEADERS}): {text}")
    view = ask.context.view
    first = view.lookup(_hash(parts[-1]))
    return view.active[first.height : first.height + count] if first and view.is_active(first) else []


async def _headers(ask: _Ask) -> object:
    entries = _run_of_blocks(ask, ask.subject.split("/"), "headers/<hash>")
    if ask.wants_json():
        return [describe_header(ask.context.chain, entry) for entry in entries]
    return b"".join(entry.header for entry in entries)


def _filter_index(ask: _Ask, kind: str) -> FilterIndex:
    if kind != "basic":
        raise _Refusal(f"Unknown filtertype {kind}")
    if (index := ask.context.node.indexes.filters) is None:
        raise _Refusal(f"Index is not enabled for filtertype {kind}")
    return index


async def _filter_headers(ask: _Ask) -> object:
    kind, *parts = ask.subject.split("/")
    entries = _run_of_blocks(ask, parts, "blockfilterheaders/<filtertype>/<blockhash>")
    index = _filter_index(ask, kind)
    await ask.context.node.caught_up(index)
    headers = index.headers(entries)
    if len(headers) < len(entries):
        raise _not_found("Filter not found. Block filters are still in the process of being indexed.")
    return list(map(to_hex, headers)) if ask.wants_json() else b"".join(headers)


async def _filter(ask: _Ask) -> object:
    if ask.subject.count("/") != 1:
        raise _Refusal("Invalid URI format. Expected /rest/blockfilter/<filtertype>/<blockhash>")
    kind, text = ask.subject.split("/")
    _hash(text)
    _filter_index(ask, kind)
    entry = ask.entry(text)
    try:
        encoded = (await ask.call("getblockfilter", text))["filter"]
    except RpcError as error:
        raise _not_found(error.message) from None
    if ask.wants_json():
        return {"filter": encoded}
    return _BASIC_FILTER + entry.hash + with_length(bytes.fromhex(encoded))


async def _chain_info(ask: _Ask) -> object:
    ask.wants_json(only=True)
    return await ask.call("getblockchaininfo")


async def _deployments(ask: _Ask) -> object:
    ask.wants_json(only=True)
    if not ask.subject:
        return await ask.call("getdeploymentinfo")
    if not ask.context.view.lookup(_hash(ask.subject)):
        raise _Refusal("Block not found")
    return await ask.call("getdeploymentinfo", ask.subject)


async def _mempool(ask: _Ask) -> object:
    if ask.subject not in ("info", "contents"):
        raise _Refusal("Invalid URI format. Expected /rest/mempool/<info|contents>.json")
    ask.wants_json(only=True)
    if ask.subject == "info":
        return await ask.call("getmempoolinfo")
    verbose, with_sequence = ask.switch("verbose", "true"), ask.switch("mempool_sequence", "false")
    if verbose and with_sequence:
        raise _Refusal('Verbose results cannot contain mempool sequence values. (hint: set "verbose=false")')
    return await ask.call("getrawmempool", verbose, with_sequence)


async def _unspent(ask: _Ask) -> object:
    with_pool, points = _wanted_outpoints(ask)
    if len(points) > MAX_OUTPOINTS:
        raise _Refusal(f"Error: max outpoints exceeded (max: {MAX_OUTPOINTS}, tried: {len(points)})")
    view, pool = ask.context.view, ask.context.node.pool
    if with_pool:
        await pool.until_in_step()
        looked_up = [None if point in pool.spenders else pool.coin(point) for point in points]
    else:
        looked_up = list(map(view.coin, points))
    coins, bitmap = list(filter(None, looked_up)), "".join("1" if coin else "0" for coin in looked_up)
    if ask.wants_json():
        describer = Describer(ask.context.network)
        return {
            "chainHeight": view.tip.height,
            "chaintipHash": to_hex(view.tip.hash),
            "bitmap": bitmap,
            "utxos": [{"height": height_of(coin)} | _describe_output(coin, describer) for coin in coins],
        }
    bits = int(bitmap[::-1] or "0", 2).to_bytes((len(bitmap) + 7) // 8, "little")
    outputs = [
        bytes(4) + pack_u32(height_of(coin)) + output_of(coin) for coin in coins
    ]  # after a blank version
    return pack_u32(view.tip.height) + view.tip.hash + with_length(bits) + _counted(outputs)


def _wanted_outpoints(ask: _Ask) -> tuple[bool, list[bytes]]:
    """Whether to look in the mempool too, and for what: from the path, or from a body in BIP64's form."""
    parts, body = ask.subject[1:].split("/") if ask.subject[1:] else [], bytes(ask.request.body)
    with_pool = parts[:1] == ["checkmempool"]
    points = list(map(_outpoint, parts[with_pool:]))
    if not points and (parts or not body or ask.wants_json()):
        raise _Refusal("Error: empty request")
    if ask.wants_json() or not body:
        return with_pool, points
    if points:
        raise _Refusal("Combination of URI scheme inputs and raw post data is not allowed")
    if ask.format == "hex":
        body = read_hex(body.strip().decode("latin-1")) or b""
    points = [body[at : at + _OUTPOINT_SIZE] for at in range(2, len(body), _OUTPOINT_SIZE)]
    if len(body) != 2 + _OUTPOINT_SIZE * len(points) or body[1] != len(points):
        raise _Refusal("Parse error")
    return bool(body[0]), points


def _outpoint(text: str) -> bytes:
    txid, _, digits = text.partition("-")
    if len(txid) != 64 or not read_hex(txid) or (index := _number(digits, 32)) is None:
        raise _Refusal("Parse error")
    return outpoint(from_hex(txid), index)


async def _hash_at_height(ask: _Ask) -> object:
    if (height := _number(ask.subject, 31)) is None:
        safe = re.sub(r"[^\w!*'();:@&=+$,/?#\[\].~%-]", "", ask.subject, flags=re.ASCII)
        raise _Refusal(f"Invalid height: {safe}")
    if (entry := ask.context.view.at(height)) is None:
        raise _not_found("Block height out of range")
    if ask.wants_json():
        return {"blockhash": to_hex(entry.hash)}
    return entry.hash[::-1] if ask.format == "hex" else entry.hash  # in hex, it is as people write it


# The first whose name starts the path is taken. A route gives bytes or, for .json, any JSON value.
ROUTES: dict[str, Callable[[_Ask], Awaitable[Any]]] = {
    "tx/": _transaction,
    "block/notxdetails/": lambda ask: _block(ask, verbosity=1),
    "block/": _block,
    "blockpart/": _block_part,
    "blockfilter/": _filter,
    "blockfilterheaders/": _filter_headers,
    "chaininfo": _chain_info,
    "mempool/": _mempool,
    "headers/": _headers,
    "getutxos": _unspent,
    "deploymentinfo/": _deployments,
    "deploymentinfo": _deployments,
    "blockhashbyheight/": _hash_at_height,
    "spenttxouts/": _spent_outputs,
}
