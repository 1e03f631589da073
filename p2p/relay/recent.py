"""Remembering the latest of many hashes, in little memory."""

_BUCKET_ITEMS = 64
_FINGERPRINT = 8  # bytes


class RecentHashes:
    """Holds about the last `capacity` hashes, at some ten bytes each. A set would take a hundred.

    A hash is kept as Python's own salted hash of it, so another is mistaken for it once in 2**45 lookups.
    """

    def __init__(self, capacity: int) -> None:
        self._bucket_count = capacity // _BUCKET_ITEMS + 1
        self._buckets: dict[int, bytes] = {}  # fingerprints, newest first

    def __contains__(self, item: bytes) -> bool:
        number = hash(item)
        bucket = self._buckets.get(number % self._bucket_count)
        return bucket is not None and number.to_bytes(_FINGERPRINT, signed=True) in bucket

    def add(self, item: bytes) -> None:
        number = hash(item)
        place, fingerprint = number % self._bucket_count, number.to_bytes(_FINGERPRINT, signed=True)
        bucket = self._buckets.get(place, b"")
        if fingerprint not in bucket:
            self._buckets[place] = fingerprint + bucket[: (_BUCKET_ITEMS - 1) * _FINGERPRINT]

    def clear(self) -> None:
        self._buckets.clear()
