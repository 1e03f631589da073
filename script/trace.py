"""One input's verification, step by step.

The real interpreter runs: a tracer hands it each instruction and looks at the machine afterwards, and a
verifier notes each signature and taproot commitment that it is asked about.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import length_hint
from typing import NamedTuple

from script.curve import Verifier
from script.errors import ScriptError, ScriptErrorCode
from script.machine import TAPSCRIPT, Machine, Stack
from script.numbers import decode_number
from script.opcodes import (
    NAMES,
    OP_CHECKMULTISIG,
    OP_CHECKMULTISIGVERIFY,
    OP_CHECKSIG,
    OP_CHECKSIGADD,
    OP_CHECKSIGVERIFY,
    OP_ELSE,
    OP_ENDIF,
    OP_PUSHDATA1,
)
from script.program import MAX_MULTISIG_KEYS, MAX_SCRIPT_SIZE, pushed_data
from script.sighash import NO_CODESEPARATOR, SignatureHasher
from script.verify import verify_input

LAST_STEPS = 20  # always kept, so that a failure is seen with what led to it
LAST_ATTEMPTS = 4

# Steps that are not instructions
START = "start"  # a script begins, with the stack that it is given
KEY_PATH = "key path"
COMMITMENT = "commitment"  # of a taproot output key to the script
TRUNCATED = "truncated push"
RULE = "rule"  # a rule that stands outside any script fails, such as that the stack ends true

_OUTSIDE = "input"
_WATCHED = MAX_SCRIPT_SIZE  # instructions at a script's end; so every script but a tapscript is watched whole
_SIGNATURE_OPCODES = (
    OP_CHECKSIG,
    OP_CHECKSIGVERIFY,
    OP_CHECKMULTISIG,
    OP_CHECKMULTISIGVERIFY,
    OP_CHECKSIGADD,
)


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


class Attempt(NamedTuple):
    """An operation on signatures that failed or gave false, with all that its messages are made of."""

    step: int
    dialect: str  # a machine's, or KEY_PATH
    sigs: list[bytes]
    keys: list[bytes]
    instructions: Sequence[bytes] = ()
    truncated: bytes = b""
    codeseparator: int = NO_CODESEPARATOR
    annex_hash: bytes = b""
    leaf_hash: bytes = b""


@dataclass
class Trace:
    """The steps of one input's verification, and how it ended."""

    steps: list[Step] = field(default_factory=list)  # those that were kept
    step_count: int = 0
    error: ScriptErrorCode | None = None  # if there is one, the last step caused it
    attempts: list[Attempt] = field(default_factory=list)  # the last few
    top: bytes = b""  # of the stack at the end, however little of it the steps keep


def trace_input(
    hasher: SignatureHasher, index: int, flags: int, keep: range = range(1000), stack_items: int = 8
) -> Trace:
    """Verify an input. Memory is bounded: only the steps numbered in `keep`, and the last few, are kept.

    Most of a long tapscript runs unwatched, at full speed. If it fails there, it is run again, and watched
    up to that step.
    """
    recorder = _Recorder(keep, stack_items)
    trace = recorder.verify(hasher, index, flags)
    if recorder.unwatched_failure is None:
        return trace
    return _Recorder(keep, stack_items, recorder.unwatched_failure).verify(hasher, index, flags)


class _Recorder(Verifier):
    def __init__(self, keep: range, stack_items: int, fails_at: int | None = None) -> None:
        super().__init__()
        self._keep, self._top = keep, slice(-stack_items, None) if stack_items else slice(0)
        self._fails_at = fails_at  # as a position in the long script
        self._kept: list[Step] = []
        self._last: deque[Step] = deque(maxlen=LAST_STEPS)
        self._attempts: deque[Attempt] = deque(maxlen=LAST_ATTEMPTS)
        self._count = 0
        self._checks: list[Check] = []
        self._role = _OUTSIDE
        self._stack: Stack = []
        self._altstack: Stack = []
        self._running: tuple[int | None, bytes | str, bool] | None = None  # begun, and not yet recorded
        self._attempt: Attempt | None = None  # of the running instruction
        self._is_watching = True
        self._rest: Iterator[bytes] = iter(())  # the instructions that the machine has yet to ask for
        self.unwatched_failure: int | None = None

    def verify(self, hasher: SignatureHasher, index: int, flags: int) -> Trace:
        m = Machine(flags, self, self._run)
        try:
            verify_input(m, hasher, index)
        except ScriptError as error:
            code = error.code
        else:
            return self._finish(None)
        if not self._is_watching:
            self.unwatched_failure = len(m.instructions) - length_hint(self._rest) - 1
        elif self._role == _OUTSIDE and code.name.startswith("SCHNORR_SIG"):
            sig, key = hasher.tx.witnesses[index][0], hasher.scripts[index][2:]
            self._attempt = Attempt(self._count, KEY_PATH, [sig], [key], annex_hash=m.annex_hash)
        return self._finish(code)

    def _run(self, m: Machine, role: str) -> Iterator[bytes]:
        self._role, self._stack, self._altstack = role, m.stack, m.altstack
        self._record(None, START, False)
        return chain.from_iterable(self._stretches(m))

    def _stretches(self, m: Machine) -> Iterator[Iterator[bytes]]:
        """The script's instructions, in stretches that are watched and stretches that are not."""
        script, first = m.instructions, self._count
        end = len(script) if self._fails_at is None else self._fails_at + 1
        watched = [(self._keep.start - first, self._keep.stop - first), (end - _WATCHED, len(script))]
        self._rest = rest = iter(script)
        done = 0
        for start, stop in sorted(watched):
            start, stop = min(max(start, done), len(script)), min(max(stop, done), len(script))
            self._is_watching = False
            yield islice(rest, start - done)
            self._is_watching, self._count = True, first + start
            yield self._watch(m, islice(rest, max(stop - start, 0)), sum(map(len, islice(script, start))))
            done = max(start, stop)
        self._running = (sum(map(len, script)), TRUNCATED, False) if m.truncated else None

    def _watch(self, m: Machine, instructions: Iterator[bytes], offset: int) -> Iterator[bytes]:
        for instruction in instructions:
            opcode = instruction[0]
            # The ELSE and ENDIF of the outermost skipped branch belong to the code around it.
            skipped = m.skipped_ifs > (opcode in (OP_ELSE, OP_ENDIF))
            self._running = (offset, instruction, skipped)
            if opcode in _SIGNATURE_OPCODES and not skipped:
                self._attempt = _attempt_at(m, opcode, self._count)
            yield instruction
            if self._attempt and opcode in (OP_CHECKSIG, OP_CHECKMULTISIG) and not m.stack[-1]:
                self._attempts.append(self._attempt)
            self._attempt = None
            self._record(offset, instruction, skipped)
            offset += len(instruction)

    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        return self._note(Check("ecdsa", digest, key, sig, super().ecdsa(sig, key, digest)), KEY_PATH)

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        return self._note(Check("schnorr", message, key, sig, super().schnorr(sig, key, message)), KEY_PATH)

    def tweak(self, output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
        valid = super().tweak(output_key, parity, internal_key, tweak)
        return self._note(Check("tweak", tweak, internal_key, output_key, valid), COMMITMENT)

    def _note(self, check: Check, name_outside_a_script: str) -> bool:
        if not self._is_watching:
            return check.valid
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

    def _finish(self, error: ScriptErrorCode | None) -> Trace:
        if error:
            if self._attempt:
                self._attempts.append(self._attempt)
            if self._running is None:
                self._role = _OUTSIDE
            self._record(*self._running or (None, RULE, False))
        steps = {step.number: step for step in (*self._kept, *self._last)}
        top = self._stack[-1] if self._stack else b""
        return Trace([steps[n] for n in sorted(steps)], self._count, error, list(self._attempts), top)


def _attempt_at(m: Machine, opcode: int, step: int) -> Attempt | None:
    """None if the stack does not hold what the opcode takes, or holds only empty signatures."""
    stack = m.stack
    try:
        if opcode in (OP_CHECKMULTISIG, OP_CHECKMULTISIGVERIFY):
            key_count = decode_number(stack[-1])
            sig_count = decode_number(stack[-key_count - 2])
            if m.dialect == TAPSCRIPT or not 0 <= sig_count <= key_count <= MAX_MULTISIG_KEYS:
                return None
            sigs, keys = stack[-key_count - 2 - sig_count : -key_count - 2], stack[-key_count - 1 : -1]
        else:
            sigs, keys = [stack[-3 if opcode == OP_CHECKSIGADD else -2]], [stack[-1]]
    except (IndexError, ScriptError):
        return None
    if not any(sigs):
        return None
    hashes = (m.annex_hash, m.leaf_hash) if m.dialect == TAPSCRIPT else (b"", b"")
    return Attempt(step, m.dialect, sigs, keys, m.instructions, m.truncated, m.codeseparator, *hashes)
