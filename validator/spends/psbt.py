"""The transaction in a finalised PSBT, of version 0 (BIP174) or 2 (BIP370).

Only the few fields that make the transaction are read, so a PSBT is never refused over any other.
"""

from collections.abc import Sequence

from script.encoding import DecodeError, read_compact_size
from script.templates import PAY_TO_ANCHOR
from script.transaction import SEQUENCE_FINAL, Transaction, TxIn, TxOut, pack_u32, serialize
from validator.spends.records import Hints, Line, Malformed

MAGIC = b"psbt\xff"

# The keys of the global map, of an input's, and of an output's
_UNSIGNED, _VERSION, _FALLBACK_LOCKTIME, _INPUT_COUNT, _OUTPUT_COUNT = (b"%c" % n for n in (0, 2, 3, 4, 5))
_PARENT, _SPENT, _SCRIPT_SIG, _WITNESS = (b"%c" % n for n in (0, 1, 7, 8))
_TXID, _INDEX, _SEQUENCE, _LEAST_TIME, _LEAST_HEIGHT = (b"%c" % n for n in range(0x0E, 0x13))
_INTERNAL_KEY, _MERKLE_ROOT = b"\x17", b"\x18"
_AMOUNT, _SCRIPT = b"\x03", b"\x04"
_SIGNATURE_TYPES = (0x02, 0x13, 0x14)
_INPUTS_NAMED = 5
_MOST_MAPS = 1_000_000 // 9  # a block's bytes over those of the smallest output

Map = dict[bytes, bytes]


class _Cursor:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data, self._position = data, position

    def count(self) -> int:
        count, self._position = read_compact_size(self._data, self._position)
        return count

    def item(self) -> bytes:
        size = self.count()
        start, self._position = self._position, self._position + size
        if self._position > len(self._data):
            raise DecodeError("data ends early")
        return self._data[start : self._position]

    def map(self) -> Map:
        pairs: Map = {}
        while key := self.item():
            if key in pairs:
                raise DecodeError("a key is repeated")
            pairs[key] = self.item()
        return pairs

    def end(self) -> None:
        if self._position != len(self._data):
            raise DecodeError("bytes follow the end of it, or of one of its fields")


def read_psbt(data: bytes, number: int) -> Line:
    """Raises DecodeError if it is damaged, and Malformed if it is whole but gives no transaction."""
    try:
        unsigned, inputs = _unsigned(_Cursor(data, len(MAGIC)))
    except KeyError as error:
        raise DecodeError(f"a required field, of type {error.args[0].hex()}, is missing") from None
    prevouts = [_prevout(fields, point) for fields, point in zip(inputs, unsigned.outpoints, strict=True)]
    require_final(
        {
            index: sum(key[0] in _SIGNATURE_TYPES for key in fields)
            for index, fields in enumerate(inputs)
            if _SCRIPT_SIG not in fields and _WITNESS not in fields
        },
        prevouts,
    )
    unsigned.script_sigs = [fields.get(_SCRIPT_SIG, b"") for fields in inputs]
    unsigned.witnesses = [_witness(fields.get(_WITNESS, b"\x00")) for fields in inputs]
    raw = unsigned.serialize()
    keys, roots = (tuple(f[key] for f in inputs if key in f) for key in (_INTERNAL_KEY, _MERKLE_ROOT))
    return Line(number, Transaction.parse(raw), raw, prevouts, {}, hints=Hints(keys, roots))


def require_final(signatures: dict[int, int], prevouts: Sequence[TxOut | None]) -> None:
    """`signatures` counts those of each input that has no final field. An anchor is spent without any."""
    lacking = [n for n in signatures if not ((out := prevouts[n]) and out.script_pubkey == PAY_TO_ANCHOR)]
    if not lacking:
        return
    named = [f"input {n} (signatures so far: {signatures[n]})" for n in lacking[:_INPUTS_NAMED]]
    others = f" and {len(lacking) - len(named)} more" * (len(lacking) > len(named))
    step = "finalise it" if all(signatures[n] for n in lacking) else "sign and finalise it"
    raise Malformed(
        "this is a PSBT that is not final: there is no final script or witness for "
        f"{', '.join(named)}{others}; {step} first"
    )


def _unsigned(cursor: _Cursor) -> tuple[Transaction, list[Map]]:
    head = cursor.map()
    if _UNSIGNED in head:
        tx = Transaction.parse(head[_UNSIGNED])
        counts = [len(tx.outpoints), len(tx.outputs)]
    else:
        counts = [_Cursor(head[key]).count() for key in (_INPUT_COUNT, _OUTPUT_COUNT)]
    if sum(counts) > _MOST_MAPS:
        raise Malformed(f"this is a PSBT with {sum(counts):,} inputs and outputs, more than a block can hold")
    inputs, outputs = ([cursor.map() for _ in range(count)] for count in counts)
    cursor.end()
    if _UNSIGNED not in head:
        txins = [
            TxIn(
                _sized(fields[_TXID], 32) + _sized(fields[_INDEX], 4),
                sequence=_u32(fields.get(_SEQUENCE, pack_u32(SEQUENCE_FINAL))),
            )
            for fields in inputs
        ]
        txouts = [(_amount(fields[_AMOUNT]), fields[_SCRIPT]) for fields in outputs]
        tx = Transaction.parse(serialize(txins, txouts, _u32(head[_VERSION]), _locktime(head, inputs)))
    return tx, inputs


def _locktime(head: Map, inputs: list[Map]) -> int:
    """BIP370: the latest that any input requires, of a kind that suits them all; a height if both do."""
    bound = [fields for fields in inputs if _LEAST_HEIGHT in fields or _LEAST_TIME in fields]
    if not bound:
        return _u32(head.get(_FALLBACK_LOCKTIME, bytes(4)))
    for kind in (_LEAST_HEIGHT, _LEAST_TIME):
        if all(kind in fields for fields in bound):
            return max(_u32(fields[kind]) for fields in bound)
    raise Malformed("this is a PSBT in which one input needs a lock time in blocks, and another in seconds")


def output_of_parent(parent: Transaction, point: bytes) -> TxOut:
    """The txid vouches for it, so it counts before a `witness_utxo`, which is only a claim."""
    index = _u32(point[32:])
    if parent.txid != point[:32] or index >= len(parent.outputs):
        raise Malformed("this is a PSBT in which an input's previous transaction is not the one it spends")
    return TxOut(parent.amounts[index], parent.script_pubkeys[index])


def _prevout(fields: Map, point: bytes) -> TxOut | None:
    if _PARENT in fields:
        return output_of_parent(Transaction.parse(fields[_PARENT]), point)
    if _SPENT not in fields:
        return None
    cursor = _Cursor(fields[_SPENT], 8)
    script = cursor.item()
    cursor.end()
    return TxOut(_amount(fields[_SPENT][:8]), script)


def _witness(data: bytes) -> list[bytes]:
    cursor = _Cursor(data)
    items = [cursor.item() for _ in range(cursor.count())]
    cursor.end()
    return items


def _sized(value: bytes, size: int) -> bytes:
    if len(value) != size:
        raise DecodeError(f"a field of {size} bytes has {len(value)}")
    return value


def _u32(value: bytes) -> int:
    return int.from_bytes(_sized(value, 4), "little")


def _amount(value: bytes) -> int:
    return int.from_bytes(_sized(value, 8), "little", signed=True)
