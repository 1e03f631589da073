"""Where the parts of a stored block's transactions lie.

Stepping over a block takes a fifth of the time of parsing it, and is enough for a call that wants only its
txids, its totals or a few of its transactions. It judges nothing: validation uses the parser alone.
"""

from itertools import pairwise
from operator import sub

from script.block import HEADER_SIZE
from script.encoding import DecodeError, read_compact_size
from script.hashes import hash256


class Outline:
    """The inputs and outputs of all the transactions, each in one list.

    `starts`, `first_inputs` and `first_outputs` have an item for each transaction, and one for the end.
    """

    def __init__(self, raw: bytes) -> None:
        self._raw = raw
        self.starts: list[int] = []  # offsets in the block
        self.first_inputs, self.first_outputs = [0], [0]
        self.outpoints: list[bytes] = []
        self.outputs: list[bytes] = []  # serialised
        self.scripts: list[bytes] = []  # of the outputs
        self._bodies: list[tuple[int, int]] = []  # the offsets of what lies between version and witnesses
        try:
            self._walk(raw)
        except IndexError:
            raise DecodeError("data ends early") from None
        if self.starts[-1] > len(raw):
            raise DecodeError("data ends early")

    def _walk(self, raw: bytes) -> None:
        """One-byte lengths are read in line, since a call for each would double the time."""
        outpoints, outputs, scripts = self.outpoints, self.outputs, self.scripts
        count, pos = read_compact_size(raw, HEADER_SIZE)
        for _ in range(count):
            self.starts.append(pos)
            has_witness = not raw[pos + 4] and raw[pos + 5]
            body = pos + (6 if has_witness else 4)
            inputs, pos = (raw[body], body + 1) if raw[body] < 253 else read_compact_size(raw, body)
            for _ in range(inputs):
                outpoints.append(raw[pos : (pos := pos + 36)])
                size, pos = (raw[pos], pos + 1) if raw[pos] < 253 else read_compact_size(raw, pos)
                pos += size + 4
            items, pos = (raw[pos], pos + 1) if raw[pos] < 253 else read_compact_size(raw, pos)
            for _ in range(items):
                size, script = (
                    (size, pos + 9) if (size := raw[pos + 8]) < 253 else read_compact_size(raw, pos + 8)
                )
                outputs.append(raw[pos : (pos := script + size)])
                scripts.append(raw[script:pos])
            self._bodies.append((body, pos))
            for _ in range(inputs if has_witness else 0):
                items, pos = (raw[pos], pos + 1) if raw[pos] < 253 else read_compact_size(raw, pos)
                for _ in range(items):
                    pos += size + 1 if (size := raw[pos]) < 253 else sum(read_compact_size(raw, pos)) - pos
            pos += 4
            self.first_inputs.append(len(outpoints))
            self.first_outputs.append(len(outputs))
        self.starts.append(pos)

    def txids(self) -> list[bytes]:
        raw = self._raw
        return [
            hash256(raw[start : start + 4] + raw[body:body_end] + raw[end - 4 : end])
            for (start, end), (body, body_end) in zip(pairwise(self.starts), self._bodies, strict=True)
        ]

    def sizes(self) -> list[int]:
        return list(map(sub, self.starts[1:], self.starts))

    def base_sizes(self) -> list[int]:
        """Without witnesses."""
        return [end - start + 8 for start, end in self._bodies]
