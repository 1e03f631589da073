"""The one error that a broken rule raises."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from script.errors import ScriptErrorCode
from script.hashes import to_hex


class RejectionKind(Enum):
    """What a rejection says about the block's hash, and so what may be remembered of it."""

    INVALID = "invalid"  # true of any block with this hash, so the chain remembers it
    BAD_COPY = "bad_copy"  # says nothing of the hash, as another body may match the header: blame the sender
    TOO_EARLY = "too_early"  # may be valid later, or once its parent is known


@dataclass(eq=False)
class Rejection(Exception):
    """`reason` is Core's reject reason. The rest explains it, and is filled in by whoever knows it."""

    reason: str
    detail: str = ""
    kind: RejectionKind = RejectionKind.INVALID
    height: int | None = None
    block_hash: bytes | None = None
    tx_index: int | None = None
    txid: bytes | None = None
    input_index: int | None = None
    spent_script: bytes | None = None
    script_error: ScriptErrorCode | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Rejection, (self.reason,), self.__dict__

    def to_json(self) -> dict[str, Any]:
        return {
            "height": self.height,
            "block_hash": to_hex(self.block_hash) if self.block_hash else None,
            "txid": to_hex(self.txid) if self.txid else None,
            "input_index": self.input_index,
            "spent_script_pubkey": None if self.spent_script is None else self.spent_script.hex(),
            "reason": self.reason,
            "detail": self.detail,
            "script_error": self.script_error.name if self.script_error else None,
            "kind": self.kind.value,
        }

    def __str__(self) -> str:
        facts = self.to_json()
        labels = {
            "height": "height",
            "block_hash": "block",
            "txid": "txid",
            "input_index": "input",
            "spent_script_pubkey": "spent script",
        }
        where = ", ".join(f"{label} {facts[key]}" for key, label in labels.items() if facts[key] is not None)
        return self.reason + (f": {self.detail}" if self.detail else "") + (f" [{where}]" if where else "")
