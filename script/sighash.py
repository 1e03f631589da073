"""What a signature signs: the legacy, BIP143 and BIP341 digests."""

import struct
from collections.abc import Callable, Sequence
from typing import Final

from script.encoding import compact_size, with_length
from script.errors import PrevoutsMissing, ScriptError, ScriptErrorCode
from script.hashes import Hasher, hash256, new_sha256, sha256, tagged_hash
from script.program import DATA_OFFSET, split
from script.transaction import Transaction, pack_amount, pack_u32, serialize_output

DEFAULT: Final = 0
ALL: Final = 1
NONE: Final = 2
SINGLE: Final = 3
ANYONECANPAY: Final = 0x80
TAPROOT_HASH_TYPES: Final = frozenset([DEFAULT, ALL, NONE, SINGLE, 0x81, 0x82, 0x83])
NO_CODESEPARATOR: Final = 0xFFFF_FFFF

_ZERO: Final = bytes(32)
_ONE: Final = b"\x01" + bytes(31)
_BLANK_OUTPUT: Final = serialize_output(-1, b"")
_BLANK_INPUT_SIZE: Final = 41
_CODESEPARATOR: Final = b"\xab"
_tap_sighash: Final = tagged_hash("TapSighash")
_pack_segwit_head: Final = struct.Struct("<I32s32s36s").pack
_pack_segwit_tail: Final = struct.Struct("<qI32sI").pack
_pack_taproot_head: Final = struct.Struct("<xBII").pack  # the pad byte is the epoch
_pack_taproot_input: Final = struct.Struct("<BI").pack


class SignatureHasher:
    """The digests of one transaction. Whatever its inputs share is hashed once.

    `amounts` and `scripts` describe the output that each input spends. Where some are placeholders, pass
    `complete=False`, and a digest that needs them all raises PrevoutsMissing.
    """

    __slots__ = (
        "_all_outputs",
        "_legacy",
        "_lists",
        "_output",
        "_segwit",
        "_taproot",
        "amounts",
        "complete",
        "scripts",
        "tx",
    )

    def __init__(
        self, tx: Transaction, amounts: Sequence[int], scripts: Sequence[bytes], complete: bool = True
    ) -> None:
        self.tx = tx
        self.amounts = amounts
        self.scripts = scripts
        self.complete = complete
        self._legacy: dict[bool, _BlankInputs] | None = None
        self._all_outputs = b""
        self._output: tuple[int, bytes] | None = None
        self._lists: tuple[bytes, bytes, bytes] | None = None
        self._segwit: tuple[bytes, bytes, bytes] | None = None
        self._taproot: tuple[bytes, bytes] | None = None

    def _hash_lists(self) -> tuple[bytes, bytes, bytes]:
        """The outpoints, sequence numbers and outputs. BIP341 signs these, and BIP143 their hashes."""
        tx = self.tx
        self._lists = (
            sha256(b"".join(tx.outpoints)),
            sha256(b"".join(map(pack_u32, tx.sequences))),
            sha256(b"".join(tx.outputs)),
        )
        return self._lists

    def legacy(self, index: int, script_code: bytes, hash_type: int) -> bytes:
        return finish_digest(self.legacy_midstate(index, _legacy_script(script_code), hash_type), hash_type)

    def legacy_message(self, index: int, script_code: bytes, hash_type: int) -> bytes | None:
        """The bytes behind `legacy_midstate`, for showing. A digest is made without ever joining them."""
        fresh = SignatureHasher(self.tx, self.amounts, self.scripts)  # ours keeps midstates of SHA-256
        transcript = fresh.legacy_midstate(index, _legacy_script(script_code), hash_type, _Transcript)
        return None if transcript is None else transcript.digest()

    def legacy_midstate(
        self, index: int, serialized_code: bytes, hash_type: int, new_hash: Callable[[], Hasher] | None = None
    ) -> Hasher | None:
        """The hash of all but the hash type. There is none for SINGLE without a matching output."""
        tx, mode, new_hash = self.tx, hash_type & 0x1F, new_hash or new_sha256
        if mode == SINGLE and index >= len(tx.outputs):
            return None
        signed = tx.outpoints[index] + serialized_code + pack_u32(tx.sequences[index])

        if hash_type & ANYONECANPAY:
            hasher = new_hash()
            hasher.update(pack_u32(tx.version) + b"\x01" + signed)
        else:
            self._legacy = self._legacy or {}
            keep_sequences = mode not in (NONE, SINGLE)
            if keep_sequences not in self._legacy:
                self._legacy[keep_sequences] = _BlankInputs(tx, keep_sequences, new_hash)
            others = self._legacy[keep_sequences]
            hasher = others.hash_before(index)
            hasher.update(signed)
            hasher.update(others.after(index))

        if mode == NONE:
            hasher.update(b"\x00")
        elif mode == SINGLE:
            hasher.update(compact_size(index + 1) + _BLANK_OUTPUT * index + tx.outputs[index])
        else:
            self._all_outputs = self._all_outputs or compact_size(len(tx.outputs)) + b"".join(tx.outputs)
            hasher.update(self._all_outputs)
        hasher.update(pack_u32(tx.locktime))
        return hasher

    def segwit(self, index: int, script_code: bytes, hash_type: int) -> bytes:
        return hash256(self.segwit_message(index, script_code, hash_type) + pack_u32(hash_type))

    def segwit_message(self, index: int, script_code: bytes, hash_type: int) -> bytes:
        """All but the hash type, which ends it."""
        tx, mode = self.tx, hash_type & 0x1F
        if self._segwit is None:
            outpoints, sequences, outputs = self._lists or self._hash_lists()
            self._segwit = sha256(outpoints), sha256(sequences), sha256(outputs)
        outpoints, sequences, outputs = self._segwit
        if hash_type & ANYONECANPAY:
            outpoints = sequences = _ZERO
        if NONE <= mode <= SINGLE:
            sequences = _ZERO
            has_output = mode == SINGLE and index < len(tx.outputs)
            outputs = sha256(self._output_hash(index)) if has_output else _ZERO
        return (
            _pack_segwit_head(tx.version, outpoints, sequences, tx.outpoints[index])
            + with_length(script_code)
            + _pack_segwit_tail(self.amounts[index], tx.sequences[index], outputs, tx.locktime)
        )

    def taproot(
        self,
        index: int,
        hash_type: int,
        annex_hash: bytes = b"",
        leaf_hash: bytes = b"",
        codeseparator: int = NO_CODESEPARATOR,
        finish: Callable[[bytes], bytes] = _tap_sighash,
    ) -> bytes:
        """A key path spend has no `leaf_hash`, and a spend without an annex no `annex_hash`.

        With `bytes` as `finish`, the result is the message itself.
        """
        tx, mode = self.tx, hash_type & 3
        if hash_type not in TAPROOT_HASH_TYPES or (mode == SINGLE and index >= len(tx.outputs)):
            raise ScriptError(ScriptErrorCode.SCHNORR_SIG_HASHTYPE)
        if self._taproot is None:
            outpoints, sequences, outputs = self._lists or self._hash_lists()
            amounts = sha256(b"".join(map(pack_amount, self.amounts)))
            scripts = sha256(b"".join(map(with_length, self.scripts)))
            self._taproot = outpoints + amounts + scripts + sequences, outputs
        inputs, outputs = self._taproot
        spend_type = (2 if leaf_hash else 0) + (1 if annex_hash else 0)
        if hash_type & ANYONECANPAY:
            spent = serialize_output(self.amounts[index], self.scripts[index])
            inputs, this = (
                b"",
                bytes([spend_type]) + tx.outpoints[index] + spent + pack_u32(tx.sequences[index]),
            )
        elif self.complete:
            this = _pack_taproot_input(spend_type, index)
        else:
            raise PrevoutsMissing
        message = _pack_taproot_head(hash_type, tx.version, tx.locktime) + inputs
        if mode <= ALL:
            message += outputs
        message += this + annex_hash
        if mode == SINGLE:
            message += self._output_hash(index)
        if leaf_hash:
            message += leaf_hash + b"\x00" + pack_u32(codeseparator)
        return finish(message)

    def _output_hash(self, index: int) -> bytes:
        """Kept, or a tapscript of many SINGLE signatures would cost their number times the output's size."""
        if self._output is None or self._output[0] != index:
            self._output = (index, sha256(self.tx.outputs[index]))
        return self._output[1]


class _Transcript:
    """Stands in for a hash, and gives back all that it was fed."""

    def __init__(self, data: bytes = b"") -> None:
        self._data = data

    def update(self, data: bytes | memoryview, /) -> None:
        self._data += bytes(data)

    def digest(self) -> bytes:
        return self._data

    def copy(self) -> "_Transcript":
        return _Transcript(self._data)


class _BlankInputs:
    """A transaction's inputs without their scripts, as the legacy digest has all but the signed one.

    That digest is quadratic by design. Resuming the hash of the inputs before the signed one halves it.
    """

    def __init__(self, tx: Transaction, keep_sequences: bool, new_hash: Callable[[], Hasher]) -> None:
        self._new_hash = new_hash
        self._head = pack_u32(tx.version) + compact_size(len(tx.outpoints))
        blank = [
            point + b"\x00" + pack_u32(sequence if keep_sequences else 0)
            for point, sequence in zip(tx.outpoints, tx.sequences, strict=True)
        ]
        self._inputs = memoryview(b"".join(blank))
        self._restart()

    def _restart(self) -> None:
        self._hasher, self._hashed = self._new_hash(), 0
        self._hasher.update(self._head)

    def hash_before(self, index: int) -> Hasher:
        end = index * _BLANK_INPUT_SIZE
        if end < self._hashed:
            self._restart()
        self._hasher.update(self._inputs[self._hashed : end])
        self._hashed = end
        return self._hasher.copy()

    def after(self, index: int) -> memoryview:
        return self._inputs[(index + 1) * _BLANK_INPUT_SIZE :]


def coverage_of(hash_type: int) -> int:
    """One of six numbers, for what an ECDSA signature covers. The other bits only end its message."""
    mode = hash_type & 0x1F
    return hash_type & ANYONECANPAY | (mode if mode in (NONE, SINGLE) else ALL)


def finish_digest(midstate: Hasher | None, hash_type: int) -> bytes:
    """An ECDSA digest. The midstate stays as it is, for other hash types with the same coverage."""
    if midstate is None:
        return _ONE  # the original client returned its error code as the digest
    hasher = midstate.copy()
    hasher.update(pack_u32(hash_type))
    return sha256(hasher.digest())


def blank_codeseparators(instructions: list[bytes]) -> list[bytes]:
    """A legacy digest leaves out every code separator. Each other instruction keeps its position."""
    return [b"" if instruction == _CODESEPARATOR else instruction for instruction in instructions]


def _legacy_script(script_code: bytes) -> bytes:
    instructions, truncated = split(script_code)
    return serialize_legacy_code(b"".join(blank_codeseparators(instructions)), truncated)


def serialize_legacy_code(kept: bytes, truncated: bytes) -> bytes:
    if not truncated:
        return with_length(kept)
    # Core counts a truncated push in the length, but writes only the part that its parser got through.
    offset = DATA_OFFSET[truncated[0]]
    return (
        compact_size(len(kept) + len(truncated))
        + kept
        + truncated[: offset if offset <= len(truncated) else 1]
    )
