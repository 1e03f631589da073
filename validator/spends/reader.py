"""Cuts a file, standard input or an argument into records, and reads each in whatever form it has.

A record is one line if that line is whole. Otherwise it takes in the lines that follow, as indented JSON and
wrapped hex or base64 need, but never a line that is whole itself. So one torn line spoils no other.
"""

import codecs
import errno
import io
import json
import lzma
import os
import re
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

from script.encoding import DecodeError
from script.transaction import read_transaction
from validator.spends import psbt
from validator.spends.forms import from_json
from validator.spends.records import BadLine, Line, Malformed, Record
from validator.spends.serialised import BASE64_PSBT, Undecodable, from_bytes, from_text

__all__ = ["BadLine", "Line", "UnreadableFile", "parse_line", "read_argument", "read_spends"]

# Of one record. The largest block is 8 million hex digits; the rest is room for prevouts and for JSON.
MAX_LINE_LENGTH = 128_000_000

_SHORTEST_TRANSACTION = 120  # in hex digits; a shorter piece of a wrapped one could parse by chance
_PSBT_STARTS = (BASE64_PSBT, psbt.MAGIC.hex(), psbt.MAGIC.hex().upper())
_REMARKS = ("#", "// ", "```")  # comments, and the fences around what was copied from a page
_NO_KNOWN_FORM = "a transaction, a block, a PSBT, a txid, or Core's or Esplora's JSON"

_decode_json = json.JSONDecoder(parse_float=Decimal).decode
_has_control_byte = re.compile(rb"[\x00-\x08]").search
_is_hex = re.compile(r"(?:0[xX])?[0-9a-fA-F \t]+").fullmatch
_is_base64 = re.compile(r"[0-9a-zA-Z+/=]+").fullmatch
_json_marks = re.compile(r'\\.|["\[\]{}]').findall


class UnreadableFile(Exception):
    """Nothing more can be read from the file."""


def read_argument(argument: str) -> Iterator[Record]:
    """The name of a file, or else what such a file would hold."""
    text = argument.strip().removeprefix("\ufeff").strip("'")  # cmd.exe passes single quotes on
    is_hex = len(text) >= 20 and _is_hex("".join(text.split()))
    if (is_hex or text.startswith(("{", "[", '"', BASE64_PSBT))) and not os.path.exists(argument):
        return _Records(io.StringIO(text, newline=None)).read()
    return read_spends(Path(argument))


def read_spends(path: Path) -> Iterator[Record]:
    """Each record, as it is read. `-` is standard input; a name ending in .xz is unpacked."""
    with _open(path) as data:
        head = data.peek(128)[:128]
        if head.startswith(psbt.MAGIC) or _has_control_byte(head):
            yield from _of_bytes(data.read(MAX_LINE_LENGTH // 2))
        else:  # a byte that is not UTF-8 spoils its own line only
            yield from _Records(io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace")).read()


def parse_line(text: str) -> Record:
    """The first record of a text that is not blank."""
    return next(_Records(io.StringIO(text)).read())


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    opener = lzma.open if path.suffix.lower() == ".xz" else open
    try:
        if str(path) == "-":
            stdin: Any = sys.stdin.buffer
            yield stdin if hasattr(stdin, "peek") else io.BufferedReader(stdin)
        else:
            with opener(path, "rb") as data:
                yield data
    except (OSError, EOFError, lzma.LZMAError) as error:
        if getattr(error, "errno", None) == errno.ENAMETOOLONG:  # so it was meant as the text itself
            problem = f"{reprlib.repr(str(path))} is neither a file's name nor {_NO_KNOWN_FORM}"
            raise UnreadableFile(problem) from None
        raise UnreadableFile(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _of_bytes(data: bytes) -> list[Record]:
    try:
        return from_bytes(data, 1)
    except Malformed as error:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            problem = "the file is not UTF-8 text but UTF-16, as Windows PowerShell's > writes it"
            return [BadLine(1, f"{problem}; save it as UTF-8, as `| Out-File -Encoding utf8` does", {})]
        preface = "" if data.startswith(psbt.MAGIC) else "the file is not UTF-8 text, and as bytes, "
        return [BadLine(1, f"{preface}{error}", {})]


class _Records:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._number = 0  # of the last line that was taken
        self._put_back: str | None = None

    def read(self) -> Iterator[Record]:
        strange: list[BadLine] = []  # a run of lines of no known form, which gets one message
        while line := self._take():
            text, number = line.strip().removeprefix("\ufeff"), self._number
            is_too_long = len(line) > MAX_LINE_LENGTH + 1
            if (not text or text.startswith(_REMARKS)) and not is_too_long:
                continue
            if not (is_too_long or text.startswith(("{", "[", '"', BASE64_PSBT)) or _is_hex(text)):
                problem = f"tx is not an even number of hex digits: {reprlib.repr(text)}"
                strange[1:] = [BadLine(number, problem, {})]
                continue
            if strange:
                yield _of_no_known_form(strange)
                strange = []
            if is_too_long:
                yield BadLine(number, f"the line is longer than {MAX_LINE_LENGTH:,} characters", {})
            elif text[0] in '{["':
                yield from self._json(line.lstrip().removeprefix("\ufeff").rstrip("\n"), number)
            else:
                yield from self._encoded(text, number)
        if strange:
            yield _of_no_known_form(strange)

    def _take(self) -> str:
        """Of a line that is too long, only as much as shows that."""
        line, self._put_back = self._put_back or self._file.readline(MAX_LINE_LENGTH + 2), None
        self._number += 1
        rest = line
        while len(line) > MAX_LINE_LENGTH + 1 and rest and not rest.endswith("\n"):
            rest = self._file.readline(1 << 20)
        return line

    def _leave(self, line: str) -> None:
        self._put_back = line + "\n" * (not line.endswith("\n"))
        self._number -= 1

    def _json(self, first: str, number: int) -> list[Record]:
        lines = [first]
        try:
            try:
                value = _decode_json(first)
            except json.JSONDecodeError:
                self._gather_json(lines)
                value = _decode_json("".join(lines))  # a line may have been wrapped inside a string
        except json.JSONDecodeError as error:
            starts = [start for start in accumulate(map(len, lines[:-1]), initial=0) if start <= error.pos]
            where = f"line {number + len(starts) - 1}, column {error.pos - starts[-1] + 1}"
            kind = {"{": "object", "[": "array"}.get(first[0], "string")
            return [
                BadLine(number, f"not one whole JSON {kind}: {error.msg.removesuffix(' at')} at {where}", {})
            ]
        except (RecursionError, ValueError, ArithmeticError):
            return [BadLine(number, "the JSON is nested too deeply, or has a number that is too long", {})]
        except Malformed as error:
            return [BadLine(number, str(error), {})]
        return from_json(value, number)

    def _gather_json(self, lines: list[str]) -> None:
        """Add lines until the brackets close."""
        depth, in_string, size, is_array = 0, False, 0, lines[0][0] == "["
        line = lines.pop()
        while True:
            size += len(line) + 1
            if size <= MAX_LINE_LENGTH:
                lines.append(line)
            for mark in _json_marks(line):
                if mark == '"':
                    in_string = not in_string
                elif not in_string:
                    depth += (mark in "[{") - (mark in "]}")
            if (depth <= 0 and not in_string) or not (line := self._take()):
                break
            if _is_whole_encoding(line.strip()) or (not is_array and _is_whole_object(line)):
                self._leave(line)
                break
            line = line.rstrip("\n")
        if size > MAX_LINE_LENGTH:
            raise Malformed(f"the JSON is longer than {MAX_LINE_LENGTH:,} characters; give one spend a line")

    def _encoded(self, first: str, number: int) -> list[Record]:
        try:
            found = from_text(first, number)
            if isinstance(found[0], Line):  # what looks like a txid may be the first of lines 64 wide
                return found
        except Undecodable:
            pass
        except Malformed as error:
            return [BadLine(number, str(error), {})]
        lines, size = [first], len(first)
        fits = _is_base64 if first.startswith(BASE64_PSBT) else _is_hex
        while size < MAX_LINE_LENGTH and (line := self._take()):
            text = line.strip()
            if not fits(text) or text.startswith(_PSBT_STARTS) or _is_whole_encoding(text):
                self._leave(line)
                break
            lines.append(text)
            size += len(line)
        return _unwrapped(lines, number)


def _attempt(text: str, number: int) -> list[Record]:
    try:
        return from_text(text, number)
    except Malformed as error:
        return [BadLine(number, str(error), {})]


def _unwrapped(lines: list[str], number: int) -> list[Record]:
    """The lines as one thing, or as transactions that each end with a line, or else each by itself."""
    whole = _attempt("".join(lines), number)
    if len(lines) == 1 or isinstance(whole[0], Line) or lines[0].startswith(_PSBT_STARTS):
        return whole
    with suppress(DecodeError, ValueError, KeyError):
        digits = ["".join(line.split()) for line in lines]
        numbers = {start: n for n, start in enumerate(accumulate(map(len, digits), initial=0), number)}
        data, start, found = bytes.fromhex("".join(digits)), 0, list[Record]()
        while start < len(data) and (tx := read_transaction(data, start)).outpoints:
            found.append(Line(numbers[2 * start], tx, data[start : (start := start + tx.size)], None, {}))
        if start == len(data):
            return found
    widths = list(map(len, lines))
    is_wrapped = set(widths[:-1]) == {widths[0]} and widths[-1] <= widths[0] and set(widths) != {64}
    if is_wrapped:
        return whole
    return [record for n, line in enumerate(lines, number) for record in _attempt(line, n)]


def _is_whole_encoding(text: str) -> bool:
    return len(text) >= _SHORTEST_TRANSACTION and isinstance(_attempt(text, 0)[0], Line)


def _is_whole_object(line: str) -> bool:
    try:
        return line.startswith("{") and bool(_decode_json(line))
    except (RecursionError, ValueError, ArithmeticError):
        return False


def _of_no_known_form(run: list[BadLine]) -> BadLine:
    """`run` has the first line and the last."""
    first, last = run[0], run[-1]
    which = "it is not" if first is last else f"nothing from here to line {last.number} is"
    return first._replace(problem=f"{first.problem}; {which} {_NO_KNOWN_FORM}")
