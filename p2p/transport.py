"""Message framing without I/O: what every transport offers, and the original plaintext one."""

import struct
from typing import Protocol

from p2p import limits
from p2p.errors import Misbehaviour
from p2p.messages import Message
from script.hashes import hash256

COMMAND_SIZE = 12
_FRAME = struct.Struct("<4s12sI4s")  # magic, command, payload size, checksum


class Transport(Protocol):
    """Turns one connection's messages into bytes, and its bytes into messages."""

    @property
    def name(self) -> str:
        """As in Core's getpeerinfo: v1, v2 or detecting."""

    @property
    def session_id(self) -> bytes:
        """Empty unless the connection is encrypted."""

    @property
    def can_send(self) -> bool:
        """Whether `frame` may be called yet."""

    @property
    def received_size(self) -> int:
        """The bytes that the last message took on the wire, or 0 if it was a decoy."""

    @property
    def buffered(self) -> int:
        """Bytes that were fed and are not yet part of a message."""

    def feed(self, data: bytes) -> None:
        """Take bytes from the wire. Call `next_message` until it gives None before feeding more."""

    def next_message(self) -> Message | None:
        """The next whole message, if there is one. One that is to be ignored has an empty command.

        Raises Misbehaviour if the stream cannot go on.
        """

    def take_handshake(self) -> bytes:
        """Bytes of the transport's own, which must be sent before any further frame."""

    def frame(self, message: Message) -> bytes: ...

    def close(self) -> None:
        """Let go of whatever was half received."""


def encode_command(command: str) -> bytes:
    return command.encode().ljust(COMMAND_SIZE, b"\0")


def decode_command(field: bytes) -> str:
    """Empty if the field is malformed."""
    command = field.rstrip(b"\0").decode("latin-1")
    return command if len(field) == COMMAND_SIZE and command.isascii() and command.isprintable() else ""


def take(buffer: bytearray, size: int, skip: int = 0) -> bytes:
    """Remove `skip + size` bytes from the front and return the last `size`, with a single copy."""
    with memoryview(buffer) as view:
        data = bytes(view[skip : skip + size])
    del buffer[: skip + size]
    return data


class V1Transport:
    """Each message stands in the clear behind a header with its size and checksum."""

    name = "v1"
    session_id = b""
    can_send = True

    def __init__(self, magic: bytes) -> None:
        self._magic = magic
        self._buffer = bytearray()
        self.received_size = 0

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next_message(self) -> Message | None:
        if len(self._buffer) < _FRAME.size:
            return None
        magic, command, size, checksum = _FRAME.unpack_from(self._buffer)
        if magic != self._magic:
            raise Misbehaviour(f"not a peer of this network (magic {magic.hex()})")
        if size > limits.MAX_PAYLOAD:
            raise Misbehaviour(f"oversize message of {size} bytes")
        if len(self._buffer) < _FRAME.size + size:
            return None
        payload = take(self._buffer, size, skip=_FRAME.size)
        self.received_size = _FRAME.size + size
        return Message(decode_command(command) if hash256(payload)[:4] == checksum else "", payload)

    def take_handshake(self) -> bytes:
        return b""

    def frame(self, message: Message) -> bytes:
        command, payload = message
        return _FRAME.pack(self._magic, encode_command(command), len(payload), hash256(payload)[:4]) + payload

    def close(self) -> None:
        self._buffer.clear()
