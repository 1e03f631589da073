"""The encrypted transport of BIP324, without I/O. As a responder it also accepts v1 peers."""

import os
import secrets
from collections.abc import Generator

from p2p import cipher, limits
from p2p.errors import Misbehaviour
from p2p.messages import Message
from p2p.transport import COMMAND_SIZE, V1Transport, decode_command, encode_command, take

MAX_GARBAGE = 4_095
_MAX_CONTENTS = 1 + COMMAND_SIZE + limits.MAX_PAYLOAD

# The one-byte message types that we use. Others, like decoys, are delivered with an empty command.
_COMMANDS = {
    1: "addr",
    2: "block",
    11: "getdata",
    12: "getheaders",
    13: "headers",
    14: "inv",
    17: "notfound",
    18: "ping",
    19: "pong",
    28: "addrv2",
}
_SHORT_IDS = {command: bytes([number]) for number, command in _COMMANDS.items()}
_IGNORED = Message("")


class V2Transport:
    """The receiving side is one generator that reads like the BIP; it yields None to wait for bytes."""

    def __init__(self, magic: bytes, initiating: bool) -> None:
        self._magic = magic
        self._initiating = initiating
        self._secret, self._public = cipher.new_key()
        self._garbage = os.urandom(secrets.randbelow(MAX_GARBAGE + 1))
        self._handshake = self._public + self._garbage if initiating else b""
        self._buffer = bytearray()
        self._session: cipher.Session | None = None
        self._v1: V1Transport | None = None
        self._receiver = self._receive()

    @property
    def name(self) -> str:
        return "v1" if self._v1 else "v2" if self._session else "detecting"

    @property
    def session_id(self) -> bytes:
        return self._session.id if self._session else b""

    @property
    def can_send(self) -> bool:
        return self.name != "detecting"

    def feed(self, data: bytes) -> None:
        if self._v1:
            self._v1.feed(data)
        else:
            self._buffer += data

    def next_message(self) -> Message | None:
        return next(self._receiver)

    def take_handshake(self) -> bytes:
        data, self._handshake = self._handshake, b""
        return data

    def frame(self, message: Message) -> bytes:
        if self._v1:
            return self._v1.frame(message)
        assert self._session
        kind = _SHORT_IDS.get(message.command) or b"\0" + encode_command(message.command)
        return self._session.encrypt(kind + message.payload)

    def close(self) -> None:
        self._receiver.close()  # it refers back to us, and that cycle would keep the buffers

    def _receive(self) -> Generator[Message | None, None, None]:
        if not self._initiating and (yield from self._peer_speaks_v1()):
            self._v1 = V1Transport(self._magic)
            self._v1.feed(take(self._buffer, len(self._buffer)))
            while True:
                yield self._v1.next_message()
        session = yield from self._exchange_keys()
        garbage = yield from self._read_garbage(session.their_terminator)
        # The first packet authenticates the garbage. The first real one is the version, as yet empty.
        while (yield from self._read_packet(session, garbage)) is None:
            garbage = b""
            yield _IGNORED
        while True:
            contents = yield from self._read_packet(session, b"")
            yield _IGNORED if contents is None else _decode(contents)

    def _wait_for(self, size: int) -> Generator[None, None, None]:
        while len(self._buffer) < size:
            yield None

    def _peer_speaks_v1(self) -> Generator[None, None, bool]:
        """A v1 peer of another network counts too, so that V1Transport can say what is wrong."""
        start = len(self._magic)
        yield from self._wait_for(start + COMMAND_SIZE)
        return self._buffer.startswith(encode_command("version"), start)

    def _exchange_keys(self) -> Generator[None, None, cipher.Session]:
        if not self._initiating:
            self._handshake += self._public + self._garbage
        yield from self._wait_for(cipher.KEY_SIZE)
        theirs = take(self._buffer, cipher.KEY_SIZE)
        shared = cipher.shared_secret(self._secret, self._public, theirs, self._initiating)
        self._secret = b""
        self._session = session = cipher.Session(shared, self._magic, self._initiating)
        # A peer of another network never finds our terminator. This much more makes it give up at once.
        decoy = bytes(MAX_GARBAGE - len(self._garbage) + secrets.randbelow(MAX_GARBAGE))
        self._handshake += session.our_terminator + session.encrypt(decoy, self._garbage, decoy=True)
        self._handshake += session.encrypt(b"")
        return session

    def _read_garbage(self, terminator: bytes) -> Generator[None, None, bytes]:
        limit = MAX_GARBAGE + len(terminator)
        while (size := self._buffer.find(terminator, 0, limit)) < 0:
            if len(self._buffer) >= limit:
                raise Misbehaviour("no v2 garbage terminator: not a peer of this network")
            yield None
        return take(self._buffer, size + len(terminator))[:size]

    def _read_packet(self, session: cipher.Session, aad: bytes) -> Generator[None, None, memoryview | None]:
        yield from self._wait_for(cipher.LENGTH_SIZE)
        size = session.decrypt_length(take(self._buffer, cipher.LENGTH_SIZE))
        if size > _MAX_CONTENTS:
            raise Misbehaviour(f"oversize message of {size} bytes")
        yield from self._wait_for(size + cipher.PACKET_OVERHEAD)
        return session.decrypt(take(self._buffer, size + cipher.PACKET_OVERHEAD), aad)


def _decode(contents: memoryview) -> Message:
    if not contents:
        raise Misbehaviour("malformed message type")
    if contents[0]:
        return Message(_COMMANDS.get(contents[0], ""), bytes(contents[1:]))
    end = 1 + COMMAND_SIZE
    return Message(decode_command(bytes(contents[1:end])), bytes(contents[end:]))
