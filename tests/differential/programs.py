"""Random programs that get deep.

The kernel answers only yes or no, so a program ends by testing every item that our interpreter leaves on its
stacks: to say yes, the kernel must have computed the same. An instruction that fails is mostly taken out.
When it stays, the program ends in a way that passes on any stack, so that nothing else can be why it fails.
"""

from script import flags
from script import opcodes as op
from script.machine import Machine
from script.numbers import encode_number
from script.program import push, pushed_data, split
from tests.differential.signing import ecdsa_key, schnorr_key
from tests.support.scripts import BARE, KEYS, P2SH, TAPSCRIPT, WRAPPERS, Program, asm, outcome

_ROLES = {BARE: "script_pubkey", P2SH: "redeem_script", TAPSCRIPT: "tapscript"}
_NUMBERS = [0, 1, 2, 3, -1, 16, 17, 127, 128, -127, -128, 255, 256, 32767, 32768, 2**23, 2**31 - 1, 1 - 2**31]
_ODD_ITEMS = [
    b"\x00",
    b"\x80",
    b"\x00\x80",
    b"\x01\x00",
    b"\x80\x00",
    bytes(4),
    bytes(5),
    b"\x00\x00\x00\x80\x00",
]
_ITEMS = [*map(encode_number, _NUMBERS), *_ODD_ITEMS]
_STACK = asm(
    "TOALTSTACK FROMALTSTACK 2DROP 2DUP 3DUP 2OVER 2ROT 2SWAP IFDUP DEPTH DROP DUP NIP OVER ROT SWAP TUCK"
)
_UNARY = asm("SIZE 1ADD 1SUB NEGATE ABS NOT 0NOTEQUAL RIPEMD160 SHA1 SHA256 HASH160 HASH256 VERIFY")
_BINARY = bytes([op.OP_EQUAL, op.OP_EQUALVERIFY, op.OP_ADD, op.OP_SUB, *range(op.OP_BOOLAND, op.OP_WITHIN)])
_FETCH_ARGUMENT = asm("DEPTH 1SUB ROLL")  # the one at the bottom
_DROP_IF_ANY = asm("DEPTH 0NOTEQUAL IF DROP ENDIF")
_REPAIRS = 6


def any_item(tape):
    return tape.take(tape.pick([1, 2, 3, 4, 5, 20, 32, 33])) if tape.one_in(4) else tape.pick(_ITEMS)


def _any_push(tape, item):
    if tape.one_in(8):
        opcode, width = tape.pick([(op.OP_PUSHDATA1, 1), (op.OP_PUSHDATA2, 2), (op.OP_PUSHDATA4, 4)])
        return bytes([opcode]) + len(item).to_bytes(width, "little") + item
    return push(item)


class _Writer:
    """Each public method returns a few instructions."""

    def __init__(self, tape, blanks, wrapper, locktime, sequence, pieces):
        self._tape, self._blanks, self._wrapper, self._pieces = tape, blanks, wrapper, pieces
        self._locks = [(locktime, "CHECKLOCKTIMEVERIFY"), (sequence, "CHECKSEQUENCEVERIFY")]
        self.signatures = []

    def code(self, count):
        return b"".join([self._tape.pick(self._pieces)(self) for _ in range(count)])

    def item(self):
        tape = self._tape
        return asm(tape.below(18) - 1) if tape.one_in(3) else _any_push(tape, any_item(tape))

    def shuffle(self):
        return self.item() + bytes([self._tape.pick(_STACK)])

    def reach(self):
        return asm(self._tape.below(6) - 1, self._tape.pick(["PICK", "ROLL"]))

    def unary(self):
        return (b"" if self._tape.one_in(3) else self.item()) + bytes([self._tape.pick(_UNARY)])

    def binary(self):
        operands = self._tape.pick([self.item() + self.item(), self.item(), self.item() + asm("DUP")])
        return operands + bytes([self._tape.pick(_BINARY)])

    def within(self):
        return self.item() + self.item() + self.item() + asm("WITHIN")

    def opcode(self):
        return bytes([op.OP_1NEGATE + self._tape.below(177 if self._tape.one_in(4) else 108)])

    def branch(self):
        tape = self._tape
        condition = self.item() if tape.one_in(4) else asm(tape.below(2))
        halves = [self.code(tape.below(3)) for _ in range(tape.pick([1, 2, 2, 3]))]
        return condition + asm(tape.pick(["IF", "NOTIF"])) + asm("ELSE").join(halves) + asm("ENDIF")

    def separator(self):
        return asm("CODESEPARATOR")

    def false_separator(self):
        return self._tape.pick([asm("0 IF CODESEPARATOR ENDIF"), asm(self.separator(), "DROP")])

    def long_run(self):
        """About as many opcodes without data as make `split` take them all at once."""
        return asm("0 DROP") * 10 + asm("NOP") * self._tape.below(8)

    def lock(self):
        tape = self._tape
        value, opcode = tape.pick(self._locks)
        near = [
            value,
            value - 1,
            value + 1,
            0,
            -1,
            value ^ 1 << 22,
            value ^ 1 << 31,
            value ^ 1 << 16,
            value + 2**32,
        ]
        return asm(tape.pick(near), opcode)

    def checksig(self):
        tape, key = self._tape, KEYS[self._tape.one_in(8)]
        if self._wrapper != TAPSCRIPT:
            return self._signature(key) + asm(ecdsa_key(tape, key), tape.pick(["CHECKSIG", "CHECKSIGVERIFY"]))
        opcode = tape.pick(["CHECKSIG", "CHECKSIGVERIFY", "CHECKSIGADD"])
        count = self.item() if opcode == "CHECKSIGADD" else b""
        return self._signature(key) + count + asm(schnorr_key(tape, key), opcode)

    def multisig(self):
        tape = self._tape
        if self._wrapper == TAPSCRIPT and not tape.one_in(8):
            return self.checksig()
        keys = KEYS[: tape.below(4)]
        signers = [key for key in keys if tape.below(2)][:: -1 if tape.one_in(8) else 1]
        dummy = self.item() if tape.one_in(8) else asm(0)
        sig_count, key_count = (len(some) + tape.pick([0] * 30 + [1, -1]) for some in (signers, keys))
        listed = asm(sig_count, *[ecdsa_key(tape, key) for key in keys], key_count)
        opcode = asm(tape.pick(["CHECKMULTISIG", "CHECKMULTISIGVERIFY"]))
        return dummy + b"".join(map(self._signature, signers)) + listed + opcode

    def _signature(self, key):
        tape = self._tape
        if tape.one_in(10):
            return self.item() if tape.one_in(3) else asm(0)
        blank = (self._blanks.new_schnorr if self._wrapper == TAPSCRIPT else self._blanks.new_ecdsa)(key)
        if self._wrapper in (BARE, P2SH) and tape.one_in(3):
            return _any_push(tape, blank)  # signs its own script, by way of FindAndDelete
        self.signatures.append(blank)
        return _FETCH_ARGUMENT


_PIECES = [
    *[_Writer.item, _Writer.shuffle, _Writer.shuffle, _Writer.unary, _Writer.binary] * 3,
    *[_Writer.opcode, _Writer.branch, _Writer.checksig] * 2,
    *[_Writer.reach, _Writer.within, _Writer.separator, _Writer.lock, _Writer.multisig],
]
# A signature covers where the last separator stands, so these test how instructions are counted.
_POSITION_PIECES = [
    *[_Writer.separator, _Writer.false_separator, _Writer.checksig] * 2,
    *[_Writer.item, _Writer.long_run],
]


class _Rehearsal:
    """How far our interpreter gets in a program."""

    def __init__(self, draft, index, program, blanks):
        self._role = _ROLES.get(program.wrapper, "witness_script")
        self.started, self.failed_at = False, None
        self.machine = Machine(flags.CONSENSUS, blanks, self._watch)
        blanks.forget_digests()
        outcome(draft.spend(program, index).hasher(), index, machine=self.machine)

    def _watch(self, m, role):
        if role != self._role:
            yield from m.instructions
            return
        self.started = True
        for self.failed_at, instruction in enumerate(m.instructions):
            yield instruction
        self.failed_at = None


def separated_program(tape, blanks, draft, index):
    return random_program(tape, blanks, draft, index, _POSITION_PIECES)


def random_program(tape, blanks, draft, index, pieces=_PIECES):
    wrapper = tape.pick([*WRAPPERS, TAPSCRIPT])
    writer = _Writer(tape, blanks, wrapper, draft.tx.locktime, draft.tx.sequences[index], pieces)
    code = tape.take(tape.below(24)) if tape.one_in(16) else writer.code(tape.below(10))
    arguments = writer.signatures + [any_item(tape) for _ in range(tape.below(5))]
    program = Program(wrapper, code, arguments)
    if wrapper == TAPSCRIPT:
        version = tape.byte() & 0xFE if tape.one_in(32) else program.leaf_version
        path = tape.take(1) * 32 * tape.pick([0, 0, 1, 2])
        program = program._replace(annex=any_annex(tape), path=path, leaf_version=version)

    instructions, truncated = split(code)
    for repairs_left in range(0 if tape.one_in(4) else _REPAIRS, -1, -1):
        run = _Rehearsal(draft, index, program._replace(script=b"".join(instructions)), blanks)
        if not run.started:
            return program
        if run.failed_at is None or not repairs_left:
            break
        del instructions[run.failed_at]

    m = run.machine
    ending = asm("ENDIF") * (m.open_ifs - tape.one_in(32))
    if run.failed_at is None:
        ending += b"".join(_expect(item, blanks) for item in reversed(m.stack))
        ending += b"".join(asm("FROMALTSTACK") + _expect(item, blanks) for item in reversed(m.altstack))
        ending += asm("DEPTH NOT")
    else:
        del instructions[run.failed_at + 1 :]
        ending += asm("ENDIF") * (instructions[-1][0] in (op.OP_IF, op.OP_NOTIF))
        ending += _DROP_IF_ANY * (len(m.stack) + 3) + asm(1)
    return program._replace(script=b"".join(instructions) + ending + truncated)


def _expect(item, blanks):
    return asm("DROP") if item in blanks else asm(item, "EQUALVERIFY")


def any_annex(tape):
    return b"\x50" + tape.take(tape.below(3)) if tape.one_in(4) else b""


def signed(program, blanks):
    """The program with its blanks filled in, in its arguments and in its script."""
    script = program.script
    if program.wrapper in (BARE, P2SH):
        for instruction in split(script)[0]:
            if (data := pushed_data(instruction)) in blanks:
                sig = blanks.fill(data)
                longer = bytes([op.OP_PUSHDATA1, len(sig)]) + sig
                script = script.replace(instruction, push(sig) if instruction == push(data) else longer)
    return program._replace(script=script, arguments=list(map(blanks.fill, program.arguments)))
