"""The choices of a generator, read from bytes.

So one generator serves seeded runs (random bytes), the fuzzer (bytes that it evolves) and shrinking (fewer
and smaller bytes). Past its end a tape reads zeros, and zero is always the plainest choice.
"""

from itertools import chain, islice, repeat


class Tape:
    def __init__(self, data):
        self._given = iter(data)
        self._bytes = chain(self._given, repeat(0))
        self.byte = self._bytes.__next__

    def below(self, count):
        return (self.byte() if count <= 256 else self.byte() | self.byte() << 8) % count

    def pick(self, options):
        return options[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def take(self, size):
        return bytes(islice(self._bytes, size))

    def rest(self, most):
        return bytes(islice(self._given, most))

    def damage(self, data):
        """The bytes with one small change."""
        pos = self.below(len(data) + 1)
        before, this, after = data[:pos], data[pos : pos + 1], data[pos + 1 :]
        match self.below(8):
            case 0 | 1 | 2 if this:
                return before + bytes([this[0] ^ 1 << self.below(8)]) + after
            case 3:
                return (
                    before
                    + self.pick([b"\x00", b"\x01", b"\x80", b"\xfc", b"\xfd", b"\xfe", b"\xff"])
                    + after
                )
            case 4:
                return before + after
            case 5:
                return before
            case 6:  # were this a length, its next longer spelling
                return before + b"\xfd" + this + b"\x00" + after
        return before + self.take(1) + this + after
