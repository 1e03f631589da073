"""Targets, their compact form ("bits"), and the work that they stand for."""

from functools import lru_cache

_SIGN = 0x0080_0000


def target_from_bits(bits: int) -> int:
    """May be negative, or overflow 256 bits: neither lies within any network's limit."""
    target = (bits & (_SIGN - 1)) << (8 * (bits >> 24)) >> 24
    return -target if bits & _SIGN else target


def bits_from_target(target: int) -> int:
    """Keeps the top three bytes only, so this does not round-trip."""
    size = target.bit_length() // 8 + 1 if target else 0  # with room for the sign
    return size << 24 | target << 24 >> (8 * size)


@lru_cache(maxsize=64)
def work_from_bits(bits: int) -> int:
    """The expected number of hashes needed to meet a valid target."""
    return (1 << 256) // (target_from_bits(bits) + 1)
