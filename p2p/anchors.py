"""The last run's block-relay peers. They are dialled first, so a restart is no chance to eclipse us."""

import contextlib
from pathlib import Path
from typing import Any

from p2p import limits
from p2p.address import Address
from p2p.errors import Stopping
from p2p.files import load_json, save_json
from p2p.messages import Gossip
from p2p.part import Part
from p2p.peer import ConnectionType, Peer


class Anchors(Part):
    """The file is deleted once it is read, so that a peer that crashes the node is not dialled again."""

    def __init__(self, file: Path | None) -> None:
        self.to_dial = (load_json(file, _read) or [])[: limits.BLOCK_RELAY_PEERS]
        self._file = file
        self._kept: dict[str, int] = {}
        if file:
            with contextlib.suppress(OSError):
                file.unlink()

    def on_gone(self, peer: Peer) -> None:
        if peer.type is ConnectionType.BLOCK_RELAY and peer.ready and isinstance(peer.ended, Stopping):
            self._kept[str(peer.address)] = peer.services
            save_json(self._file, self._kept)


def _read(rows: Any) -> list[Gossip]:
    return [Gossip(Address.parse(text, 0), int(services), 0) for text, services in rows.items()]
