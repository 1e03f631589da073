"""What a signature signs, and that message field by field.

The bytes come from the code that hashes them for validation. This module only names their parts.
"""

from typing import NamedTuple

from script import sighash
from script.encoding import compact_size, read_compact_size
from script.errors import PrevoutsMissing, ScriptError
from script.machine import LEGACY, SEGWIT_V0
from script.script_code import ScriptCode
from script.sighash import ANYONECANPAY, NO_CODESEPARATOR, NONE, SINGLE, SignatureHasher
from script.trace import Attempt
from script.transaction import pack_u32

LEGACY_SIGHASH, BIP143, BIP341 = "legacy", "BIP143", "BIP341"

_MODES = {sighash.ALL: "ALL", NONE: "NONE", SINGLE: "SINGLE"}
_BLANK_INPUT_SIZE = 41


class Field(NamedTuple):
    name: str
    data: bytes
    meaning: str = ""


class Signing(NamedTuple):
    """All that a signer chooses in making a digest. A mistake is one of these with a field changed."""

    hasher: SignatureHasher
    version: str
    index: int  # type: ignore[assignment]  # hides a tuple's method
    hash_type: int
    script_code: bytes
    annex_hash: bytes = b""
    leaf_hash: bytes = b""
    codeseparator: int = NO_CODESEPARATOR

    @staticmethod
    def of(hasher: SignatureHasher, index: int, attempt: Attempt, sig: bytes) -> "Signing":
        if attempt.dialect not in (LEGACY, SEGWIT_V0):
            hash_type = sig[64] if len(sig) == 65 else sighash.DEFAULT
            parts = attempt.annex_hash, attempt.leaf_hash, attempt.codeseparator
            return Signing(hasher, BIP341, index, hash_type, b"", *parts)
        legacy, script = attempt.dialect == LEGACY, list(attempt.instructions)
        first = 0 if attempt.codeseparator == NO_CODESEPARATOR else attempt.codeseparator + 1
        code = ScriptCode(hasher, index, script, attempt.truncated, legacy)
        _, left_out = code.extent(first, attempt.sigs if legacy else ())
        signed = b"".join([each for each in script[first:] if each not in left_out]) + attempt.truncated
        return Signing(hasher, LEGACY_SIGHASH if legacy else BIP143, index, sig[-1], signed)

    def digest(self) -> bytes | None:
        """None where there is none: for a hash type that taproot refuses, or without every prevout."""
        hasher, version, index, hash_type, code = self[:5]
        if version != BIP341:
            return (hasher.segwit if version == BIP143 else hasher.legacy)(index, code, hash_type)
        try:
            return hasher.taproot(index, hash_type, self.annex_hash, self.leaf_hash, self.codeseparator)
        except (ScriptError, PrevoutsMissing):
            return None

    def message(self) -> bytes | None:
        """None too for a legacy SINGLE without its output, whose digest is the number one."""
        hasher, version, index, hash_type, code, annex_hash, leaf_hash, codeseparator = self
        if version == BIP143:
            return hasher.segwit_message(index, code, hash_type)
        if version != BIP341:
            start = hasher.legacy_message(index, code, hash_type)
            return start and start + pack_u32(hash_type)
        return self.digest() and hasher.taproot(index, hash_type, annex_hash, leaf_hash, codeseparator, bytes)

    def fields(self) -> list[Field]:
        """Joined, their data is the message."""
        if not (message := self.message()):
            return []
        cutter = _Cutter(message)
        {LEGACY_SIGHASH: _cut_legacy, BIP143: _cut_bip143, BIP341: _cut_bip341}[self.version](cutter, self)
        return cutter.fields


def hash_type_name(hash_type: int) -> str:
    mode = _MODES.get(hash_type & ~ANYONECANPAY)
    name = mode + "|ANYONECANPAY" * bool(hash_type & ANYONECANPAY) if mode else "undefined"
    return f"{name if hash_type else 'DEFAULT'} ({hash_type:02x})"


class _Cutter:
    def __init__(self, message: bytes) -> None:
        self._message, self._position = message, 0
        self.fields: list[Field] = []

    @property
    def left(self) -> int:
        return len(self._message) - self._position

    def take(self, name: str, size: int, meaning: str = "") -> None:
        if size:
            self.fields.append(Field(name, self._peek(size), meaning))
            self._position += size

    def number(self, name: str, size: int = 4, unit: str = "") -> None:
        self.take(name, size, f"{int.from_bytes(self._peek(size), 'little')}{unit}")

    def outpoint(self) -> None:
        self.take(
            "outpoint", 36, f"a txid, reversed, then output {int.from_bytes(self._peek(36)[32:], 'little')}"
        )

    def script(self, name: str) -> None:
        size, start = read_compact_size(self._message, self._position)
        self.take(name, start - self._position + size, f"its length, then {size} bytes")

    def hash(self, name: str, of: str) -> None:
        self.take(name, 32, f"hash of {of}" if any(self._peek(32)) else "zero under this hash type")

    def _peek(self, size: int) -> bytes:
        return self._message[self._position : self._position + size]


def _cut_legacy(cut: _Cutter, signing: Signing) -> None:
    tx, index, mode = signing.hasher.tx, signing.index, signing.hash_type & 0x1F
    before, after = (0, 0) if signing.hash_type & ANYONECANPAY else (index, len(tx.outpoints) - index - 1)
    blank = "without scripts" + " or sequence numbers" * (mode in (NONE, SINGLE))
    cut.number("version")
    cut.take("input count", len(compact_size(before + 1 + after)), str(before + 1 + after))
    cut.take("earlier inputs", before * _BLANK_INPUT_SIZE, f"{before}, {blank}")
    cut.outpoint()
    cut.script("script code")
    cut.number("sequence")
    cut.take("later inputs", after * _BLANK_INPUT_SIZE, f"{after}, {blank}")
    which = {NONE: "none", SINGLE: f"output {index}, after blank ones"}.get(mode, f"all {len(tx.outputs)}")
    cut.take("outputs", cut.left - 8, f"their count, then {which}")
    cut.number("lock time")
    cut.take("hash type", 4, hash_type_name(signing.hash_type))


def _cut_bip143(cut: _Cutter, signing: Signing) -> None:
    cut.number("version")
    cut.hash("hashPrevouts", "every outpoint")
    cut.hash("hashSequence", "every sequence number")
    cut.outpoint()
    cut.script("script code")
    cut.number("amount", 8, " sat")
    cut.number("sequence")
    cut.hash(
        "hashOutputs", f"output {signing.index}" if signing.hash_type & 0x1F == SINGLE else "every output"
    )
    cut.number("lock time")
    cut.take("hash type", 4, hash_type_name(signing.hash_type))


def _cut_bip341(cut: _Cutter, signing: Signing) -> None:
    alone, mode = signing.hash_type & ANYONECANPAY, signing.hash_type & 3
    cut.take("epoch", 1)
    cut.take("hash type", 1, hash_type_name(signing.hash_type))
    cut.number("version")
    cut.number("lock time")
    if not alone:
        cut.hash("sha_prevouts", "every outpoint")
        cut.hash("sha_amounts", "every spent amount")
        cut.hash("sha_scriptpubkeys", "every spent script")
        cut.hash("sha_sequences", "every sequence number")
    if mode not in (NONE, SINGLE):
        cut.hash("sha_outputs", "every output")
    path = "script path" if signing.leaf_hash else "key path"
    cut.take("spend type", 1, path + ", with an annex" * bool(signing.annex_hash))
    if alone:
        cut.outpoint()
        cut.number("amount", 8, " sat")
        cut.script("spent script")
        cut.number("sequence")
    else:
        cut.number("input index")
    if signing.annex_hash:
        cut.hash("sha_annex", "the annex")
    if mode == SINGLE:
        cut.hash("sha_single_output", f"output {signing.index}")
    if signing.leaf_hash:
        cut.hash("tapleaf hash", "the leaf's version and script")
        cut.take("key version", 1)
        is_none = signing.codeseparator == NO_CODESEPARATOR
        cut.take("code separator", 4, "none" if is_none else f"instruction {signing.codeseparator}")
