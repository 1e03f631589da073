"""Transactions: the one parser, and its inverse."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from script.encoding import DecodeError, compact_size, read_compact_size, with_length
from script.hashes import hash256, to_hex

NULL_OUTPOINT: Final = bytes(32) + b"\xff" * 4
LOCKTIME_THRESHOLD: Final = 500_000_000  # a lock time below this is a height, otherwise a Unix time
SEQUENCE_FINAL: Final = 0xFFFF_FFFF
# BIP68's reading of an input's sequence number
SEQUENCE_DISABLE: Final = 1 << 31
SEQUENCE_IS_TIME: Final = 1 << 22
SEQUENCE_VALUE: Final = 0xFFFF

pack_u32: Final = struct.Struct("<I").pack
pack_amount: Final = struct.Struct("<q").pack
_read_u32: Final = struct.Struct("<I").unpack_from
_read_head: Final = struct.Struct("<IBB").unpack_from
_read_sequence_only: Final = struct.Struct("<36sBI").unpack_from
_read_output_head: Final = struct.Struct("<qB").unpack_from


class TxIn(NamedTuple):
    outpoint: bytes
    script_sig: bytes = b""
    sequence: int = SEQUENCE_FINAL
    witness: Sequence[bytes] = ()


class TxOut(NamedTuple):
    amount: int
    script_pubkey: bytes


@dataclass(slots=True, init=False)  # mypyc would leave a generated `__init__` to the interpreter
class Transaction:
    """Inputs and outputs are held as one list a field, which spares an object for each of them.

    The fields from `outputs` down describe the bytes that were parsed, and do not follow later edits.
    """

    version: int  # unsigned
    outpoints: list[bytes]  # 36 bytes: txid, then output index
    script_sigs: list[bytes]
    sequences: list[int]
    witnesses: list[Sequence[bytes]]
    amounts: list[int]  # signed
    script_pubkeys: list[bytes]
    locktime: int
    outputs: list[bytes]  # each one serialised, as signatures and coins hold it
    txid: bytes
    wtxid: bytes
    base_size: int  # without witnesses
    size: int

    def __init__(
        self,
        version: int,
        outpoints: list[bytes],
        script_sigs: list[bytes],
        sequences: list[int],
        witnesses: list[Sequence[bytes]],
        amounts: list[int],
        script_pubkeys: list[bytes],
        locktime: int,
        outputs: list[bytes],
        txid: bytes,
        wtxid: bytes,
        base_size: int,
        size: int,
    ) -> None:
        self.version, self.locktime, self.sequences = version, locktime, sequences
        self.outpoints, self.script_sigs, self.witnesses = outpoints, script_sigs, witnesses
        self.amounts, self.script_pubkeys, self.outputs = amounts, script_pubkeys, outputs
        self.txid, self.wtxid = txid, wtxid
        self.base_size, self.size = base_size, size

    @staticmethod
    def parse(data: bytes) -> "Transaction":
        tx = read_transaction(data, 0)
        if tx.size != len(data):
            raise DecodeError("bytes follow the transaction")
        return tx

    @staticmethod
    def build(
        inputs: Sequence[TxIn], outputs: Sequence[TxOut], version: int = 2, locktime: int = 0
    ) -> "Transaction":
        return Transaction.parse(serialize(inputs, outputs, version, locktime))

    def serialize(self, with_witness: bool = True) -> bytes:
        witnesses = self.witnesses if with_witness else [()] * len(self.outpoints)
        inputs = list(zip(self.outpoints, self.script_sigs, self.sequences, witnesses, strict=True))
        outputs = list(zip(self.amounts, self.script_pubkeys, strict=True))
        return serialize(inputs, outputs, self.version, self.locktime)

    @property
    def is_coinbase(self) -> bool:
        return len(self.outpoints) == 1 and self.outpoints[0] == NULL_OUTPOINT

    @property
    def has_witness(self) -> bool:
        return self.size != self.base_size

    @property
    def weight(self) -> int:
        return 3 * self.base_size + self.size


def outpoint(txid: bytes, index: int) -> bytes:
    return txid + pack_u32(index)


def format_outpoint(point: bytes) -> str:
    return f"{to_hex(point[:32])}:{int.from_bytes(point[32:], 'little')}"


def serialize_output(amount: int, script_pubkey: bytes) -> bytes:
    return pack_amount(amount) + with_length(script_pubkey)


def serialize_witness(witness: Sequence[bytes]) -> bytes:
    return compact_size(len(witness)) + b"".join(map(with_length, witness))


def witness_size(witness: Sequence[bytes]) -> int:
    """Its length when serialised."""
    total = len(compact_size(len(witness)))
    for item in witness:
        size = len(item)
        total += size + (1 if size < 253 else len(compact_size(size)))
    return total


def serialize(
    inputs: Sequence[tuple[bytes, bytes, int, Sequence[bytes]]],
    outputs: Sequence[tuple[int, bytes]],
    version: int = 2,
    locktime: int = 0,
) -> bytes:
    has_witness = any(witness for *_, witness in inputs)
    witnesses: Iterable[bytes] = (serialize_witness(txin[3]) for txin in inputs) if has_witness else ()
    return b"".join(
        [
            pack_u32(version),
            b"\x00\x01" if has_witness else b"",
            compact_size(len(inputs)),
            *[point + with_length(script) + pack_u32(sequence) for point, script, sequence, _ in inputs],
            compact_size(len(outputs)),
            *[serialize_output(amount, script) for amount, script in outputs],
            *witnesses,
            pack_u32(locktime),
        ]
    )


def read_transaction(data: bytes, start: int, with_ids: bool = True) -> Transaction:
    """Parse the transaction at `start`, as Core's UnserializeTransaction does.

    Hashing is a third of the work, so without `with_ids` the txid and wtxid are left empty.

    This runs for every byte of the chain, so one-byte lengths are read in line. A slice past the end is
    silently short, but each is followed by a read that is not, the lock time last of all.
    """
    outpoints, script_sigs, sequences, amounts, script_pubkeys, outputs = [], [], [], [], [], []
    witnesses: list[Sequence[bytes]]
    flag: int
    count: int
    size: int
    try:
        version, count, flag = _read_head(data, start)
        if count or not flag:
            body, flag = start + 4, 0
        elif flag == 1:  # no inputs, then a non-zero byte: BIP144's format
            body = start + 6
        else:
            raise DecodeError("unknown optional transaction data")

        count, pos = data[body], body + 1
        if count > 252:
            count, pos = read_compact_size(data, body)
        while count:
            count -= 1
            point, size, sequence = _read_sequence_only(data, pos)
            if size:
                size, pos = read_compact_size(data, pos + 36)
                script_sigs.append(data[pos : pos + size])
                (sequence,) = _read_u32(data, pos + size)
                pos += size + 4
            else:
                script_sigs.append(b"")
                pos += 41
            outpoints.append(point)
            sequences.append(sequence)

        count, pos = data[pos], pos + 1
        if count > 252:
            count, pos = read_compact_size(data, pos - 1)
        while count:
            count -= 1
            amount, size = _read_output_head(data, pos)
            script = pos + 9
            if size > 252:
                size, script = read_compact_size(data, pos + 8)
            end = script + size
            amounts.append(amount)
            script_pubkeys.append(data[script:end])
            outputs.append(data[pos:end])
            pos = end
        base_size = pos - body + 8

        if flag:
            witnesses = []
            for _ in outpoints:
                count, pos = data[pos], pos + 1
                if count > 252:
                    count, pos = read_compact_size(data, pos - 1)
                witness = []
                while count:
                    count -= 1
                    size, item = data[pos], pos + 1
                    if size > 252:
                        size, item = read_compact_size(data, pos)
                    pos = item + size
                    witness.append(data[item:pos])
                witnesses.append(witness)
            if not any(witnesses):
                raise DecodeError("witness flag set, but every witness is empty")
        else:
            witnesses = [()] * len(outpoints)
        (locktime,) = _read_u32(data, pos)
    except (IndexError, struct.error):
        raise DecodeError("data ends early") from None

    size = pos + 4 - start
    txid = txid_at(data, start, size, base_size) if with_ids else b""
    wtxid = hash256(data[start : start + size]) if with_ids and flag else txid
    return Transaction(
        version,
        outpoints,
        script_sigs,
        sequences,
        witnesses,
        amounts,
        script_pubkeys,
        locktime,
        outputs,
        txid,
        wtxid,
        base_size,
        size,
    )


def txid_at(data: bytes, start: int, size: int, base_size: int) -> bytes:
    """The txid of a transaction that was read at `start`: the hash of all but its flag and witnesses."""
    end = start + size
    if size == base_size:
        return hash256(data[start:end])
    return hash256(data[start : start + 4] + data[start + 6 : start + base_size - 2] + data[end - 4 : end])
