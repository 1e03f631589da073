"""A scripted v1 peer on a blocking socket, so that a benchmark times the node and not an event loop."""

import secrets
import socket

from p2p import messages
from p2p.messages import Message
from p2p.transport import V1Transport
from tests.support.bitcoind import HOST
from validator.consensus.networks import REGTEST


class Wire:
    """Dials a regtest node on loopback, and shakes hands."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.traffic = 0  # bytes, both ways
        self._transport = V1Transport(REGTEST.magic)
        self.send(messages.version(messages.Version(70016, 9, 0, secrets.randbits(64), "/benchmark/", 0)))
        self.wait_for("verack")
        self.send(Message("verack"))

    def framed(self, *sent: Message) -> bytes:
        return b"".join(map(self._transport.frame, sent))

    def send(self, *sent: Message) -> None:
        self.socket.sendall(data := self.framed(*sent))
        self.traffic += len(data)

    def wait_for(self, command: str) -> Message:
        while (message := self._transport.next_message()) is None or message.command != command:
            if message is None:
                data = self.socket.recv(1 << 16)
                assert data, "the node hung up"
                self.traffic += len(data)
                self._transport.feed(data)
        return message

    def ping(self) -> None:
        """Returns once the node has acted on all that was sent."""
        self.send(Message("ping", bytes(8)))
        self.wait_for("pong")

    def close(self) -> None:
        self.socket.close()
