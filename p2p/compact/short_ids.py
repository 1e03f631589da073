"""Short ids: 48 bits of SipHash-2-4 over a wtxid, under a key that differs for each compact block.

Rebuilding one block takes the short id of everything in the pool, so numpy works on all wtxids at once.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from script.hashes import sha256

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SHORT_ID_SIZE = 6
_INITIAL_STATE = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
_LENGTH_WORD = 32 << 56
_BATCH = 8192  # small enough for the state to stay in the processor's cache


def short_ids(salt: bytes, wtxids: Sequence[bytes]) -> bytes:
    """One for each wtxid, joined as on the wire. The salt is the block's header and the sender's nonce."""
    return b"".join(
        numbers.view("u1").reshape(-1, 8)[:, :SHORT_ID_SIZE].tobytes() for _, numbers in _hashed(salt, wtxids)
    )


def matches(salt: bytes, wanted: bytes, wtxids: Sequence[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each of the wtxids whose short id is among the `wanted`, after its place there."""
    if not wanted or not wtxids:
        return
    import numpy as np

    padded = np.zeros((len(wanted) // SHORT_ID_SIZE, 8), "u1")
    padded[:, :SHORT_ID_SIZE] = np.frombuffer(wanted, "u1").reshape(-1, SHORT_ID_SIZE)
    sought = padded.view("<u8").ravel()
    order = sought.argsort()
    sought = sought[order]
    for batch, numbers in _hashed(salt, wtxids):
        nearest = sought.searchsorted(numbers) % len(sought)
        hits = np.flatnonzero(sought[nearest] == numbers)
        yield from zip(order[nearest[hits]].tolist(), map(batch.__getitem__, hits.tolist()), strict=True)


def _hashed(salt: bytes, wtxids: Sequence[bytes]) -> Iterator[tuple[Sequence[bytes], NDArray[np.uint64]]]:
    key = struct.unpack_from("<2Q", sha256(salt))
    for start in range(0, len(wtxids), _BATCH):
        batch = wtxids[start : start + _BATCH]
        numbers = _siphash(key, batch)
        numbers &= (1 << 8 * SHORT_ID_SIZE) - 1
        yield batch, numbers


def _siphash(key: tuple[int, int], hashes: Sequence[bytes]) -> NDArray[np.uint64]:
    import numpy as np

    state: list[NDArray[np.uint64]] = [
        np.full(len(hashes), word ^ half, "<u8") for word, half in zip(_INITIAL_STATE, key * 2, strict=True)
    ]
    for word in (*np.frombuffer(b"".join(hashes), "<u8").reshape(-1, 4).T, _LENGTH_WORD):
        state[3] ^= word
        _mix(state, rounds=2)
        state[0] ^= word
    state[2] ^= 0xFF
    _mix(state, rounds=4)
    return state[0] ^ state[1] ^ state[2] ^ state[3]


def _mix(state: list[NDArray[np.uint64]], rounds: int) -> None:
    def rotate(words: NDArray[np.uint64], bits: int) -> None:
        carried = words >> 64 - bits
        words <<= bits
        words |= carried

    a, b, c, d = state
    for _ in range(rounds):
        for total, other, bits, swap_halves in (
            (a, b, 13, True),
            (c, d, 16, False),
            (a, d, 21, False),
            (c, b, 17, True),
        ):
            total += other
            rotate(other, bits)
            other ^= total
            if swap_halves:
                rotate(total, 32)
