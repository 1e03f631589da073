"""What a chain and its pool say of one transaction."""

from typing import Any, NamedTuple

from script.transaction import TxOut


class Answer(NamedTuple):
    allowed: bool | None  # None: it could not be told
    reason: str | None = None  # Core's
    detail: str = ""
    advice: str = ""  # what would change the answer
    opens_at_height: int | None = None  # of the first block that its locks and its coins' ages allow
    opens_at_time: int | None = None  # the least median time past of that block's parent
    missing_fee: int | None = None  # in satoshis

    def __str__(self) -> str:
        word = {True: "yes", False: "no", None: "not known"}[self.allowed]
        why = ", ".join(filter(None, (self.reason, self.detail)))
        return word + (f": {why}" if why else "") + (f". {self.advice}" if self.advice else "")


class Outlook(NamedTuple):
    """`next_block` covers every rule but the scripts, which whoever asked runs under `flags`."""

    height: int  # of the next block
    flags: int
    prevouts: list[TxOut | None]  # None where it is missing or spent
    next_block: Answer
    relay: Answer

    def to_json(self) -> dict[str, Any]:
        return {
            "height": self.height,
            "flags": self.flags,
            "prevouts": [out and [out.amount, out.script_pubkey.hex()] for out in self.prevouts],
            "next_block": self.next_block._asdict(),
            "relay": self.relay._asdict(),
        }

    @staticmethod
    def from_json(facts: dict[str, Any]) -> "Outlook":
        prevouts = [out and TxOut(out[0], bytes.fromhex(out[1])) for out in facts["prevouts"]]
        answers = Answer(**facts["next_block"]), Answer(**facts["relay"])
        return Outlook(facts["height"], facts["flags"], prevouts, *answers)
