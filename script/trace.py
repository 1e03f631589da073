"""One input's verification, step by step.

The real interpreter runs: a tracer hands it each instruction and looks at the machine afterwards, and a
verifier notes each signature and taproot commitment that it is asked about.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from script.curve import Verifier
from script.errors import ScriptError, ScriptErrorCode
from script.machine import Machine, Stack
from script.opcodes import NAMES, OP_ELSE, OP_ENDIF, OP_PUSHDATA1
from script.program import pushed_data
from script.sighash import SignatureHasher
from script.verify import verify_input

LAST_STEPS = 20  # always kept, so that a failure is seen with what led to it

# Steps that are not instructions
START = "start"  # a script begins, with the stack that it is given
KEY_PATH = "key path"
COMMITMENT = "commitment"  # of a taproot output key to the script
TRUNCATED = "truncated push"
RULE = "rule"  # a rule that stands outside any script fails, such as that the stack ends true

_OUTSIDE = "input"


class Check(NamedTuple):
    """A question put to the curve."""

    kind: str  # ecdsa, schnorr or tweak
    digest: bytes  # the signature hash, or the tweak
    key: bytes  # the public key, or the internal key
    proof: bytes  # the signature, or the output key
    valid: bool


class Top(NamedTuple):
    """The upper part of a stack, with the top item last."""

    size: int
    items: list[bytes]


class Step(NamedTuple):
    """One instruction or other action, and the machine after it."""

    number: int
    script: str  # its role: script_sig, script_pubkey, redeem_script, witness_script, tapscript; else "input"
    offset: int | None  # in bytes from the start of that script
    action: bytes | str  # an instruction, or one of the names above
    skipped: bool  # inside a branch that is not taken
    stack: Top  # after the step
    altstack: Top
    checks: list[Check]

    @property
    def name(self) -> str:
        if isinstance(self.action, str):
            return self.action
        opcode = self.action[0]
        return NAMES.get(opcode) or f"OP_{'PUSHBYTES' if opcode < OP_PUSHDATA1 else 'UNKNOWN'}_{opcode}"

    @property
    def data(self) -> bytes:
        return b"" if isinstance(self.action, str) else pushed_data(self.action)


@dataclass
class Trace:
    """The steps of one input's verification, and how it ended."""

    steps: list[Step] = field(default_factory=list)  # those that were kept
    step_count: int = 0
    error: ScriptErrorCode | None = None  # if there is one, the last step caused it


def trace_input(
    hasher: SignatureHasher, index: int, flags: int, keep: range = range(1000), stack_items: int = 8
) -> Trace:
    """Verify an input. Memory is bounded: only the steps numbered in `keep`, and the last few, are kept."""
    recorder = _Recorder(keep, stack_items)
    try:
        verify_input(Machine(flags, recorder, recorder.run), hasher, index)
    except ScriptError as error:
        return recorder.finish(error.code)
    return recorder.finish(None)


class _Recorder(Verifier):
    def __init__(self, keep: range, stack_items: int) -> None:
        super().__init__()
        self._keep, self._top = keep, slice(-stack_items, None) if stack_items else slice(0)
        self._kept: list[Step] = []
        self._last: deque[Step] = deque(maxlen=LAST_STEPS)
        self._count = 0
        self._checks: list[Check] = []
        self._role = _OUTSIDE
        self._stack: Stack = []
        self._altstack: Stack = []
        self._running: tuple[int | None, bytes | str, bool] | None = None  # begun, and not yet recorded

    def run(self, m: Machine, role: str) -> Iterator[bytes]:
        self._role, self._stack, self._altstack = role, m.stack, m.altstack
        self._record(None, START, False)
        offset = 0
        for instruction in m.instructions:
            # The ELSE and ENDIF of the outermost skipped branch belong to the code around it.
            skipped = m.skipped_ifs > (instruction[0] in (OP_ELSE, OP_ENDIF))
            self._running = (offset, instruction, skipped)
            yield instruction
            self._record(offset, instruction, skipped)
            offset += len(instruction)
        self._running = (offset, TRUNCATED, False) if m.truncated else None

    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        return self._note(Check("ecdsa", digest, key, sig, super().ecdsa(sig, key, digest)), KEY_PATH)

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        return self._note(Check("schnorr", message, key, sig, super().schnorr(sig, key, message)), KEY_PATH)

    def tweak(self, output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
        valid = super().tweak(output_key, parity, internal_key, tweak)
        return self._note(Check("tweak", tweak, internal_key, output_key, valid), COMMITMENT)

    def _note(self, check: Check, name_outside_a_script: str) -> bool:
        self._checks.append(check)
        if self._running is None:
            if check.valid:
                self._record(None, name_outside_a_script, False)
            else:
                self._running = (None, name_outside_a_script, False)
        return check.valid

    def _record(self, offset: int | None, action: bytes | str, skipped: bool) -> None:
        stack = Top(len(self._stack), self._stack[self._top])
        altstack = Top(len(self._altstack), self._altstack[self._top])
        step = Step(self._count, self._role, offset, action, skipped, stack, altstack, self._checks)
        self._last.append(step)
        if self._count in self._keep:
            self._kept.append(step)
        self._count += 1
        self._checks = []

    def finish(self, error: ScriptErrorCode | None) -> Trace:
        if error:
            if self._running is None:
                self._role = _OUTSIDE
            self._record(*self._running or (None, RULE, False))
        steps = {step.number: step for step in (*self._kept, *self._last)}
        return Trace([steps[number] for number in sorted(steps)], self._count, error)
