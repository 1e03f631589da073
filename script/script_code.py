"""The part of a running script that its ECDSA signatures sign, and their digests.

One script may check 200 signatures, and a legacy digest covers the whole transaction. So the script is taken
apart once, and each different message is hashed once, whatever the order of the checks.
"""

from collections.abc import Sequence
from itertools import accumulate, count, filterfalse
from typing import Final

from script.hashes import Hasher, new_sha256
from script.opcodes import OP_CODESEPARATOR
from script.program import push
from script.sighash import (
    SignatureHasher,
    blank_codeseparators,
    coverage_of,
    finish_digest,
    serialize_legacy_code,
)

# Where the signed part starts, as the position of an instruction, and the pushes that are left out of it
Extent = tuple[int, frozenset[bytes]]

_NO_PUSHES: Final[frozenset[bytes]] = frozenset()


class ScriptCode:
    """Serves one run of one legacy or segwit v0 script.

    An extent fixes the signed bytes, and with the hash type's coverage it fixes all of the message but its
    last four bytes. Those two are therefore the whole key of a kept midstate.
    """

    def __init__(
        self, hasher: SignatureHasher, index: int, instructions: list[bytes], truncated: bytes, legacy: bool
    ) -> None:
        self._hasher, self._index, self._truncated, self._legacy = hasher, index, truncated, legacy
        self._instructions = self._pieces = instructions
        self._script = self._whole = b"".join(instructions)
        if legacy and OP_CODESEPARATOR in self._script:
            self._pieces = blank_codeseparators(instructions)
            self._whole = b"".join(self._pieces)
        self._offsets: list[int] = []
        self._last_position: dict[bytes, int] = {}
        self._midstates: dict[tuple[Extent, int], Hasher | None] = {}

    def extent(self, first: int, sigs: Sequence[bytes]) -> Extent:
        """Core's FindAndDelete: a legacy signature cannot sign itself, so exact pushes of it are left out."""
        found = _NO_PUSHES
        for sig in sigs:
            instruction = push(sig)
            # Bytes that are nowhere in the script are none of its instructions, so few scripts are indexed.
            if not self._last_position and instruction in self._script:
                self._last_position = dict(zip(self._instructions, count()))
            if self._last_position.get(instruction, -1) >= first:
                found |= {instruction}
        return first, found

    def digest(self, extent: Extent, hash_type: int) -> bytes:
        key = (extent, coverage_of(hash_type))
        if key not in self._midstates:
            self._midstates[key] = self._midstate(self._signed_bytes(extent), hash_type)
        return finish_digest(self._midstates[key], hash_type)

    def _signed_bytes(self, extent: Extent) -> bytes:
        first, left_out = extent
        if left_out:
            return b"".join(filterfalse(left_out.__contains__, self._pieces[first:]))
        if not first:
            return self._whole
        self._offsets = self._offsets or [0, *accumulate(map(len, self._pieces))]
        return self._whole[self._offsets[first] :]

    def _midstate(self, code: bytes, hash_type: int) -> Hasher | None:
        if self._legacy:
            serialized = serialize_legacy_code(code, self._truncated)
            return self._hasher.legacy_midstate(self._index, serialized, hash_type)
        midstate = new_sha256()
        midstate.update(self._hasher.segwit_message(self._index, code + self._truncated, hash_type)[:-4])
        return midstate
