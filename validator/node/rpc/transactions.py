"""The calls that find, decode and build a transaction."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from script.block import Header
from script.encoding import DecodeError
from script.hashes import hash256, to_hex
from script.program import MAX_SCRIPT_SIZE, push
from script.transaction import NULL_OUTPOINT, SEQUENCE_FINAL, Transaction, TxIn, TxOut, outpoint, serialize
from validator.chain.tree import Entry
from validator.descriptors.addresses import AddressError, script_of
from validator.descriptors.text import read_hex
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Describer, Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.lookup import Found, find_transaction, indexed_in
from validator.node.rpc.scripts import has_valid_opcodes
from validator.node.rpc.stored import open_block
from validator.node.rpc.values import (
    INT64,
    TYPE_NAMES,
    UINT32,
    expect,
    integer,
    members,
    parse_amount,
    parse_hash,
    parse_hex,
    verbosity_level,
)
from validator.node.rpc.work import work_on

_GENESIS_COINBASE = (
    "The genesis block coinbase is not considered an ordinary transaction and cannot be retrieved"
)
_SEE_WALLET = ". Use gettransaction for wallet transactions."
_REPLACEABLE = SEQUENCE_FINAL - 2  # the highest sequence number that signals it (BIP125)
_VERSIONS = range(1, 4)


async def getrawtransaction(
    context: Context, txid: str, verbosity: object = 0, blockhash: str | None = None
) -> object:
    """A transaction of the given block, or else of the mempool or, with -txindex, of any block. Verbosity 0
    (the default) gives hex, 1 an object, and 2 also, for one in a block, its fee and what it spends."""
    wanted = parse_hash(txid, "parameter 1")
    if wanted == Header.parse(context.network.genesis).merkle_root:
        raise RpcError(ErrorCode.NOT_FOUND, _GENESIS_COINBASE)
    level = verbosity_level(verbosity)
    found: Found | str
    first: Facts = {}
    if blockhash is None:
        found = await find_transaction(context, wanted)
    else:
        given = context.entry(blockhash, "parameter 3", "Block hash not found")
        first["in_active_chain"] = context.view.is_active(given)
        if level > 1 or (indexed := indexed_in(context, given, wanted)) is None:
            return await _from_block(context, given, wanted, level, first)
        found = indexed
    if isinstance(found, str):
        raise RpcError(ErrorCode.NOT_FOUND, found + _SEE_WALLET)
    if level <= 0:
        return found.raw.hex()
    if level > 1 and found.block:
        return await _from_block(context, found.block, wanted, level, first)
    place = _place(context, found.block) if found.block else {}
    return first | await describe_raw(context, found.raw) | place


async def describe_raw(context: Context, raw: bytes) -> Facts:
    describer = Describer(context.network)
    return await work_on(
        context, len(raw), lambda: describer.transaction(Transaction.parse(raw), raw, (), False)
    )


async def _from_block(context: Context, entry: Entry, txid: bytes, level: int, first: Facts) -> Facts | str:
    stored, place = open_block(context, entry, "Block not available"), _place(context, entry)
    index = await work_on(context, stored.cost(with_coins=level > 1), lambda: stored.find(txid, level > 1))
    if index is None:
        raise RpcError(ErrorCode.NOT_FOUND, "No such transaction found in the provided block" + _SEE_WALLET)
    raw = stored.bytes_of(index)
    if level <= 0:
        return raw.hex()

    def describe() -> Facts:
        tx, spent = stored.transaction(index), stored.spent_by(index) if level > 1 else []
        return Describer(context.network).transaction(tx, raw, spent, with_prevouts=True)

    return first | await work_on(context, len(raw), describe) | place


def _place(context: Context, entry: Entry) -> Facts:
    place = {"blockhash": to_hex(entry.hash), "confirmations": 0}
    if context.view.is_active(entry):
        depth = context.view.tip.height - entry.height + 1
        place |= {"confirmations": depth, "time": entry.time, "blocktime": entry.time}
    return place


async def decoderawtransaction(context: Context, hexstring: str, iswitness: bool | None = None) -> Facts:
    """A transaction, given in hex, as an object. One without inputs can look like one with witnesses, and
    `iswitness` says which it is; by default the reading whose scripts make sense is taken."""

    def decode() -> Facts:
        tx = decode_transaction(hexstring, iswitness)
        facts = Describer(context.network).transaction(tx, b"", (), with_prevouts=False)
        del facts["hex"]
        return facts

    return await work_on(context, len(hexstring) // 2, decode)


def decode_transaction(text: str, is_witness: bool | None) -> Transaction:
    """As Core's DecodeHexTx, which also reads a transaction that has no inputs yet."""
    readings = list(_readings(read_hex(text) or b"", is_witness))
    if not readings:
        raise RpcError(ErrorCode.DESERIALIZATION, "TX decode failed")
    return readings[0] if len(readings) == 1 else max(readings, key=_makes_sense)


def _readings(raw: bytes, is_witness: bool | None) -> Iterator[Transaction]:
    """The two formats differ only where the count of inputs is zero."""
    is_marked = raw[4:5] == b"\x00"
    if is_witness is not False or not is_marked:
        with suppress(DecodeError):
            yield Transaction.parse(raw)
    if is_witness is not True and is_marked:
        with suppress(DecodeError):
            # The parser would take the zero for BIP144's marker, so it is lent an input.
            lent = Transaction.parse(raw[:4] + b"\x01" + NULL_OUTPOINT + bytes(5) + raw[5:])
            bare = replace(lent, outpoints=[], script_sigs=[], sequences=[], witnesses=[])
            yield replace(bare, txid=hash256(raw), wtxid=hash256(raw), base_size=len(raw), size=len(raw))


def _makes_sense(tx: Transaction) -> bool:
    scripts = tx.script_pubkeys if tx.is_coinbase else tx.script_sigs + tx.script_pubkeys
    return all(len(script) <= MAX_SCRIPT_SIZE and has_valid_opcodes(script) for script in scripts)


async def createrawtransaction(
    context: Context,
    inputs: list[Any],
    outputs: object,
    locktime: int = 0,
    replaceable: bool | None = None,
    version: int = 2,
) -> str:
    """An unsigned transaction, in hex. Each input is an object with `txid`, `vout` and perhaps `sequence`.
    The outputs are an object, or a list of objects with one key each: an address with its amount in coins, or
    "data" with hex for an OP_RETURN. The inputs signal replacement unless `replaceable` is false."""
    integer(version, UINT32)
    if locktime not in UINT32:
        raise _invalid("locktime out of range")
    if version not in _VERSIONS:
        raise _invalid(f"version out of range({_VERSIONS[0]}~{_VERSIONS[-1]})")
    sequence = _REPLACEABLE if replaceable is not False else SEQUENCE_FINAL - bool(locktime)

    def build() -> str:
        txins = [_read_input(expect(each, dict), sequence) for each in inputs]
        txouts = _read_outputs(context, _pairs(outputs))
        if replaceable and txins and all(txin.sequence > _REPLACEABLE for txin in txins):
            message = "Invalid parameter combination: Sequence number(s) contradict replaceable option"
            raise RpcError(ErrorCode.INVALID_PARAMETER, message)
        return serialize(txins, txouts, version, locktime).hex()

    return await work_on(
        context, 40 * (len(inputs) + (len(outputs) if isinstance(outputs, list | dict) else 0)), build
    )


def _read_input(fields: dict[str, Any], sequence: int) -> TxIn:
    txid = parse_hash(fields.get("txid"), "txid")
    if TYPE_NAMES[type(fields.get("vout"))] != "number":
        raise _invalid("missing vout key")
    if (index := integer(fields["vout"])) < 0:
        raise _invalid("vout cannot be negative")
    if TYPE_NAMES[type(fields.get("sequence"))] == "number":
        sequence = integer(fields["sequence"], INT64)
    if sequence not in UINT32:
        raise _invalid("sequence number is out of range")
    return TxIn(outpoint(txid, index), b"", sequence)


def _pairs(outputs: object) -> list[tuple[str, Any]]:
    if outputs is None:
        raise _invalid("output argument must be non-null")
    if isinstance(outputs, dict):
        return list(members(outputs))
    pairs: list[tuple[str, Any]] = []
    for output in expect(outputs, list):
        if not isinstance(output, dict):
            raise _invalid("key-value pair not an object as expected")
        if len(own := list(members(output))) != 1:
            raise _invalid("key-value pair must contain exactly one key")
        pairs += own
    return pairs


def _read_outputs(context: Context, pairs: list[tuple[str, Any]]) -> list[TxOut]:
    outputs: dict[bytes | None, TxOut] = {}  # by script, and the one data carrier under None
    for name, value in pairs:
        if name == "data":
            if None in outputs:
                raise _invalid("duplicate key: data")
            text = str(value) if TYPE_NAMES[type(value)] == "number" else value  # Core reads digits as hex
            outputs[None] = TxOut(0, b"\x6a" + push(parse_hex(text, "Data")))
            continue
        sats = parse_amount(value)
        try:
            script = script_of(name, context.network)
        except AddressError:
            raise RpcError(ErrorCode.NOT_FOUND, f"Invalid Bitcoin address: {name}") from None
        if script in outputs:
            raise _invalid(f"duplicated address: {name}")
        outputs[script] = TxOut(sats, script)
    return list(outputs.values())


def _invalid(fault: str) -> RpcError:
    return RpcError(ErrorCode.INVALID_PARAMETER, f"Invalid parameter, {fault}")


CALLS = [
    Call(createrawtransaction),
    Call(decoderawtransaction),
    Call(getrawtransaction, reads_pool=True, aliases={"verbosity": "verbose"}),
]
