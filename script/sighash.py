"""What a signature signs: the legacy, BIP143 and BIP341 digests."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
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
_pack_segwit_tail: Final = struct.Struct("<qI32sII").pack
_pack_taproot_head: Final = struct.Struct("<xBII").pack  # the pad byte is the epoch
_pack_taproot_input: Final = struct.Struct("<BI").pack
_pack_leaf_extension: Final = struct.Struct("<32sxI").pack  # the pad byte is the key version
_FEW_SEQUENCES: Final = 32


def _hash_sequences(sequences: tuple[int, ...]) -> tuple[bytes, bytes]:
    """Once for BIP341, and twice for BIP143."""
    once = sha256(b"".join(map(pack_u32, sequences)))
    return once, sha256(once)


# Wallets use very few sequence numbers, so the same short lists come again and again.
_hash_few_sequences: Final = lru_cache(maxsize=256)(_hash_sequences)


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
        "_segwit_outputs",
        "_segwit_start",
        "_segwit_type",
        "_spent",
        "_taproot_start",
        "_taproot_type",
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
        self._lists: tuple[bytes, bytes, bytes, bytes] | None = None
        self._spent = b""
        # The parts of a message that all inputs share, for the hash type that was last used
        self._segwit_type = self._taproot_type = -1
        self._segwit_start = self._segwit_outputs = self._taproot_start = b""

    def _hash_lists(self) -> tuple[bytes, bytes, bytes, bytes]:
        """The outpoints, the outputs, the sequence numbers, and those again. BIP143 hashes each twice."""
        tx = self.tx
        hash_sequences = _hash_few_sequences if len(tx.sequences) <= _FEW_SEQUENCES else _hash_sequences
        once, twice = hash_sequences(tuple(tx.sequences))
        lists = self._lists = sha256(b"".join(tx.outpoints)), sha256(b"".join(tx.outputs)), once, twice
        return lists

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
        return hash256(self.segwit_message(index, script_code, hash_type))

    def segwit_message(self, index: int, script_code: bytes, hash_type: int) -> bytes:
        if hash_type != self._segwit_type:
            self._start_segwit(hash_type)
        tx, outputs = self.tx, self._segwit_outputs
        if hash_type & 0x1F == SINGLE and index < len(tx.outputs):
            outputs = sha256(self._output_hash(index))
        tail = _pack_segwit_tail(self.amounts[index], tx.sequences[index], outputs, tx.locktime, hash_type)
        return self._segwit_start + tx.outpoints[index] + with_length(script_code) + tail

    def _start_segwit(self, hash_type: int) -> None:
        outpoints, outputs, _, sequences = self._lists or self._hash_lists()
        outpoints, outputs = sha256(outpoints), sha256(outputs)
        if hash_type & ANYONECANPAY:
            outpoints = sequences = _ZERO
        if NONE <= hash_type & 0x1F <= SINGLE:
            sequences = outputs = _ZERO
        self._segwit_start = pack_u32(self.tx.version) + outpoints + sequences
        self._segwit_outputs, self._segwit_type = outputs, hash_type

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
        tx, is_single = self.tx, hash_type & 3 == SINGLE
        if hash_type not in TAPROOT_HASH_TYPES or (is_single and index >= len(tx.outputs)):
            raise ScriptError(ScriptErrorCode.SCHNORR_SIG_HASHTYPE)
        if hash_type != self._taproot_type:
            self._start_taproot(hash_type)
        spend_type = (2 if leaf_hash else 0) + (1 if annex_hash else 0)
        if hash_type & ANYONECANPAY:
            spent = serialize_output(self.amounts[index], self.scripts[index])
            this = bytes([spend_type]) + tx.outpoints[index] + spent + pack_u32(tx.sequences[index])
        else:
            this = _pack_taproot_input(spend_type, index)
        output = self._output_hash(index) if is_single else b""
        extension = _pack_leaf_extension(leaf_hash, codeseparator) if leaf_hash else b""
        return finish(b"".join((self._taproot_start, this, annex_hash, output, extension)))

    def _start_taproot(self, hash_type: int) -> None:
        outpoints, outputs, sequences, _ = self._lists or self._hash_lists()
        start = _pack_taproot_head(hash_type, self.tx.version, self.tx.locktime)
        if not hash_type & ANYONECANPAY:
            start += outpoints + (self._spent or self._hash_spent()) + sequences
        self._taproot_start = start + outputs if hash_type & 3 <= ALL else start
        self._taproot_type = hash_type

    def _hash_spent(self) -> bytes:
        """The hash of the amounts that the inputs spend, and then that of the scripts."""
        if not self.complete:
            raise PrevoutsMissing
        scripts = []
        for script in self.scripts:
            scripts.append(with_length(script))
        self._spent = sha256(b"".join(map(pack_amount, self.amounts))) + sha256(b"".join(scripts))
        return self._spent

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
