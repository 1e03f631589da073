"""The state of the script machine."""

from collections.abc import Callable, Iterable
from typing import Final

from script.curve import Verifier
from script.script_code import ScriptCode
from script.sighash import SignatureHasher

MAX_ITEM_SIZE: Final = 520
MAX_STACK_SIZE: Final = 1000
MAX_OPS: Final = 201

# The three dialects of script (Core's SigVersion)
LEGACY: Final = "legacy"
SEGWIT_V0: Final = "segwit_v0"
TAPSCRIPT: Final = "tapscript"

# Given the machine at the start of a script and that script's role, yields the instructions to run. The
# machine runs each before asking for the next, so a tracer sees every step, and no tracer costs nothing.
# A tracer may put another instruction in the place of any but a code separator.
Tracer = Callable[["Machine", str], Iterable[bytes]]


class Machine:
    """Everything that an opcode may read or change. One machine serves any number of inputs in turn."""

    __slots__ = (
        "altstack",
        "annex_hash",
        "codeseparator",
        "dialect",
        "flags",
        "hasher",
        "index",
        "instructions",
        "leaf_hash",
        "open_ifs",
        "ops_left",
        "past_separators",
        "script_code",
        "signature_budget",
        "skipped_ifs",
        "stack",
        "stack_room",
        "tracer",
        "truncated",
        "verifier",
    )

    # The input being checked
    hasher: SignatureHasher
    index: int
    annex_hash: bytes
    leaf_hash: bytes
    signature_budget: int
    # The script being run
    dialect: str
    instructions: list[bytes]
    truncated: bytes
    stack: list[bytes]
    altstack: list[bytes]
    stack_room: int  # the most items that the stack may hold beside those of the altstack
    ops_left: int
    open_ifs: int
    skipped_ifs: int  # how many of the open IFs lie at or inside the outermost branch not taken
    codeseparator: int  # position of the last one run
    past_separators: int  # the position after the last one met, whether run or skipped
    script_code: ScriptCode | None  # made by the first ECDSA check

    def __init__(self, flags: int, verifier: Verifier | None = None, tracer: Tracer | None = None) -> None:
        self.flags = flags
        self.verifier = verifier or Verifier()
        self.tracer = tracer


Stack = list[bytes]
Handler = Callable[[Machine, Stack], None]
