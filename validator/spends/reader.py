"""Spend files: one transaction a line, as a JSON object or as bare hex."""

import io
import json
import lzma
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from script.encoding import DecodeError
from script.transaction import Transaction, TxOut
from validator.consensus.transactions import MAX_MONEY

# The largest transaction is 8 million hex digits; the rest is room for its prevouts.
MAX_LINE_LENGTH = 32_000_000


class UnreadableFile(Exception):
    """Nothing more can be read from the file."""


class Line(NamedTuple):
    number: int
    tx: Transaction
    prevouts: list[TxOut | None] | None  # None: the line has none, so they must be looked up
    fields: dict[str, Any]  # the whole JSON object


class BadLine(NamedTuple):
    number: int
    problem: str
    fields: dict[str, Any]  # the JSON object, if it was one


class _Malformed(Exception):
    pass


def read_spends(path: Path) -> Iterator[Line | BadLine]:
    """Each line that is not blank, as it is read. `-` is standard input; a name ending in .xz is unpacked."""
    with _open(path) as file:
        number = 0
        while text := file.readline(MAX_LINE_LENGTH + 1):
            number += 1
            if len(text) > MAX_LINE_LENGTH and not text.endswith("\n"):
                while (rest := file.readline(1 << 20)) and not rest.endswith("\n"):
                    pass
                yield BadLine(number, f"the line is longer than {MAX_LINE_LENGTH:,} characters", {})
            elif not text.isspace():
                yield parse_line(text, number)


def parse_line(text: str, number: int = 1) -> Line | BadLine:
    fields: dict[str, Any] = {}
    try:
        fields = _fields(text.strip())
        tx = _transaction(fields.get("tx"))
        given = fields.get("prevouts")
        return Line(number, tx, None if given is None else _prevouts(given, len(tx.outpoints)), fields)
    except _Malformed as error:
        return BadLine(number, str(error), fields)


@contextmanager
def _open(path: Path) -> Iterator[IO[str]]:
    opener = lzma.open if path.suffix.lower() == ".xz" else open
    try:
        with sys.stdin.buffer if str(path) == "-" else opener(path, "rb") as data:
            # A byte that is not UTF-8 spoils its own line only.
            yield io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace")
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise UnreadableFile(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _fields(text: str) -> dict[str, Any]:
    if "\0" in text:
        raise _Malformed("the line is not UTF-8 text")
    if text.startswith("["):
        raise _Malformed("the line is a JSON array; give one spend a line (JSON Lines)")
    if not text.startswith("{"):
        return {"tx": text}
    try:
        fields: dict[str, Any] = json.loads(text)
    except json.JSONDecodeError as error:
        raise _Malformed(f"not one whole JSON object: {error.msg} at column {error.colno}") from None
    except (RecursionError, ValueError):
        raise _Malformed("the JSON is nested too deeply, or has a number that is too long") from None
    return fields


def _hex(value: object, name: str) -> bytes:
    if value is None:
        raise _Malformed(f"{name} is missing")
    if isinstance(value, str):
        try:
            return bytes.fromhex(value.strip().removeprefix("0x"))
        except ValueError:
            pass
    raise _Malformed(f"{name} is not an even number of hex digits: {reprlib.repr(value)}")


def _transaction(value: object) -> Transaction:
    try:
        return Transaction.parse(_hex(value, "tx"))
    except DecodeError as error:
        raise _Malformed(f"tx is not a transaction: {error}") from None


def _prevouts(given: object, count: int) -> list[TxOut | None]:
    if not isinstance(given, list):
        raise _Malformed("prevouts is not a list")
    if len(given) != count:
        raise _Malformed(f"{len(given)} prevouts for {count} inputs; give null for one that is not known")
    return [None if item is None else _prevout(item, f"prevouts[{i}]") for i, item in enumerate(given)]


def _prevout(item: object, name: str) -> TxOut:
    if not isinstance(item, dict):
        raise _Malformed(f"{name} is not an object with amount and script_pubkey")
    amount = item.get("amount")
    if isinstance(amount, str) and amount.isdecimal() and len(amount) <= len(str(MAX_MONEY)):
        amount = int(amount)  # as programs write 64-bit numbers for JavaScript's sake
    # Even 1.0 is refused: it is more likely a coin than a satoshi.
    if type(amount) is not int or not 0 <= amount <= MAX_MONEY:
        found = "missing" if amount is None else reprlib.repr(amount)
        raise _Malformed(f"{name}.amount is {found}; give whole satoshis, from 0 to {MAX_MONEY}")
    return TxOut(amount, _hex(item.get("script_pubkey"), f"{name}.script_pubkey"))
