"""The HTTP parser on mangled requests: it refuses or parses, and the same way however the bytes are cut."""

import random
from itertools import pairwise

from p2p.address import Address
from validator.node.web.framing import RequestReader

REQUESTS = [
    b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhello",
    b"GET /rest/chaininfo.json?x=1 HTTP/1.0\nConnection: keep-alive\n\n",
    b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n",
    b"\r\nPOST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 0\r\n\r\n",
]
PIECES = [
    b"",
    b"\r",
    b"\n",
    b"\r\n",
    b" ",
    b":",
    b"0",
    b"9",
    b"f",
    b"-",
    b"\x00",
    b"\xb2",
    b"Content-Length: 1\n",
]


def mangled(rng):
    data = bytearray(b"".join(rng.choices(REQUESTS, k=3)))
    for _ in range(rng.randrange(4)):
        start = rng.randrange(len(data))
        data[start : start + rng.randrange(3)] = rng.choice(PIECES)
    return bytes(data)


def outcome(pieces):
    reader = RequestReader(Address("127.0.0.1", 1), lambda request: 100)
    for piece in pieces:
        reader.feed(piece)
    return list(reader.ready), reader.refusal


def test_the_outcome_does_not_depend_on_how_the_bytes_arrive():
    rng, parsed, refused = random.Random(0), 0, 0
    for _ in range(3000):
        data = mangled(rng)
        cuts = [0, *sorted(rng.sample(range(len(data)), 20)), len(data)]
        requests, refusal = outcome([data])
        assert outcome(data[start:end] for start, end in pairwise(cuts)) == (requests, refusal)
        parsed, refused = parsed + len(requests), refused + bool(refusal)
    assert parsed > 3000
    assert refused > 500
