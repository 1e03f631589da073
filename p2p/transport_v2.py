"""The encrypted transport of BIP324, without I/O. As a responder it also accepts v1 peers."""

import os
import secrets
from collections.abc import Generator

from p2p import cipher, limits
from p2p.errors import Misbehaviour
from p2p.messages import SHORT_COMMANDS, Message
from p2p.transport import COMMAND_SIZE, V1Transport, decode_command, encode_command, take

MAX_GARBAGE = 4_095
_MAX_CONTENTS = 1 + COMMAND_SIZE + limits.MAX_PAYLOAD
_EXPANSION = cipher.LENGTH_SIZE + cipher.PACKET_OVERHEAD

_COMMANDS = dict(enumerate(SHORT_COMMANDS, 1))
_SHORT_IDS = {command: bytes([number]) for number, command in _COMMANDS.items()}
_IGNORED = Message("")


class V2Transport:
    """The receiving side is one generator that reads like the BIP; it yields None to wait for bytes.

    A peer of another network never finds our terminator, and waits for it. If the handshake is `padded`, it
    is long enough to make such a peer give up at once.
    """

    def __init__(self, magic: bytes, initiating: bool, padded: bool = False) -> None:
        self._magic = magic
        self._initiating = initiating
        self._padded = padded
        self._secret = self._public = self._garbage = self._handshake = b""
        self._buffer = bytearray()
        self._session: cipher.Session | None = None
        self._v1: V1Transport | None = None
        self._receiver = self._receive()
        self.name = "detecting"
        self.session_id = b""
        self.received_size = 0
        if initiating:
            self._send_key()

    @property
    def can_send(self) -> bool:
        return bool(self._session or self._v1)

    @property
    def buffered(self) -> int:
        return self._v1.buffered if self._v1 else len(self._buffer)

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
        self._buffer.clear()

    def _receive(self) -> Generator[Message | None, None, None]:
        if not self._initiating and (yield from self._peer_speaks_v1()):
            self._v1 = v1 = V1Transport(self._magic)
            self.name = v1.name
            v1.feed(take(self._buffer, len(self._buffer)))
            while True:
                yield self._next_from(v1)
        session = yield from self._exchange_keys()
        garbage = yield from self._read_garbage(session.their_terminator)
        # The first packet authenticates the garbage. The first real one is the version, as yet empty.
        while (yield from self._read_packet(session, garbage)) is None:
            garbage = b""
            yield _IGNORED
        self.name, self.session_id = "v2", session.id
        while True:
            yield self._decode((yield from self._read_packet(session, b"")))

    def _next_from(self, v1: V1Transport) -> Message | None:
        message = v1.next_message()
        self.received_size = v1.received_size
        return message

    def _decode(self, contents: memoryview | None) -> Message:
        self.received_size = 0 if contents is None else len(contents) + _EXPANSION
        if not contents:
            return _IGNORED
        if contents[0]:
            return Message(_COMMANDS.get(contents[0], ""), bytes(contents[1:]))
        end = 1 + COMMAND_SIZE
        return Message(decode_command(bytes(contents[1:end])), bytes(contents[end:]))

    def _wait_for(self, size: int) -> Generator[None, None, None]:
        while len(self._buffer) < size:
            yield None

    def _peer_speaks_v1(self) -> Generator[None, None, bool]:
        """Our key goes out at the first byte that a v1 peer would not send."""
        version = encode_command("version")
        prefix = self._magic + version
        while len(self._buffer) < len(prefix) and prefix.startswith(self._buffer):
            yield None
        if self._buffer.startswith(prefix):
            return True
        self._send_key()
        yield from self._wait_for(len(prefix))
        if self._buffer.startswith(version, len(self._magic)):
            raise Misbehaviour(f"not a peer of this network (magic {self._buffer[: len(self._magic)].hex()})")
        return False

    def _send_key(self) -> None:
        self._secret, self._public = cipher.new_key()
        self._garbage = os.urandom(secrets.randbelow(MAX_GARBAGE + 1))
        self._handshake += self._public + self._garbage

    def _exchange_keys(self) -> Generator[None, None, cipher.Session]:
        yield from self._wait_for(cipher.KEY_SIZE)
        theirs = take(self._buffer, cipher.KEY_SIZE)
        shared = cipher.shared_secret(self._secret, self._public, theirs, self._initiating)
        self._secret = b""
        self._session = session = cipher.Session(shared, self._magic, self._initiating)
        self._handshake += session.our_terminator
        garbage, self._garbage = self._garbage, b""
        if self._padded:
            decoy = bytes(MAX_GARBAGE - len(garbage) + secrets.randbelow(MAX_GARBAGE))
            self._handshake += session.encrypt(decoy, garbage, decoy=True)
            garbage = b""
        self._handshake += session.encrypt(b"", garbage)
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
