"""Valid spends that are built to be slow. Tests count the work that they cause, and benchmarks time it."""

import random
from typing import NamedTuple

from script import opcodes as op
from script.curve import ORDER
from script.program import push, push_number
from script.sighash import SignatureHasher
from script.taproot import leaf_hash
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.scripts import BARE, KEYS, P2SH, P2WSH, TAPSCRIPT, Program, asm, der

_TRUE, _DROP = bytes([op.OP_1]), bytes([op.OP_DROP])
_IF, _ENDIF = bytes([op.OP_IF]), bytes([op.OP_ENDIF])

# Each gives a valid tapscript of about this many bytes.
TAPSCRIPTS = {
    "pushes": lambda size: (push(bytes(520)) + _DROP) * (size // 524) + _TRUE,
    "nested IF": lambda size: (_TRUE + _IF) * (size // 3) + _ENDIF * (size // 3) + _TRUE,
    "skipped IF": lambda size: b"\x00" + _IF * (size // 2) + _ENDIF * (size // 2) + _TRUE,
    "ROLL at depth 999": lambda size: (
        _TRUE * 999 + (push_number(998) + bytes([op.OP_ROLL])) * (size // 4 - 499) + _DROP * 998
    ),
    "arithmetic": lambda size: _TRUE + asm("DUP ADD 1SUB") * (size // 3),
    "hashing": lambda size: _TRUE + bytes([op.OP_SHA256]) * size,
    "hashing 520 bytes": lambda size: (
        (push(b"\x01" * 520) + asm("DUP DUP") + asm("3DUP SHA1 DROP HASH256 DROP HASH160 DROP") * (size // 7))
        + asm("2DROP")
    ),
}

ECDSA_KEYS = {
    "good": KEYS[0].public,
    "uncompressed": KEYS[0].uncompressed,
    "off the curve": b"\x02" + bytes(32),
    "bad prefix": b"\x05" + KEYS[0].xonly,
    "bad length": b"\x02",
}
# Each is well formed and false. Given a random number, it gives R and S.
ECDSA_NUMBERS = {
    "full": lambda n: (n, n // 3),
    "tiny": lambda n: (1, 1),
    "varied": lambda n: (n % 30_000 + 1, 1),
    "zero": lambda n: (0, 0),
}
# Bytes of script that are never run
PADDINGS = {
    "long pushes": lambda size: push(bytes(500)) * (size // 503),
    "short pushes": lambda size: push(b"\xab") * (size // 2),
    "zeros": lambda size: bytes(size),
}
# Each leaves the stack as it found it, given at least one item.
HASHING = [f"DUP {name} DROP" for name in ("SHA1", "SHA256", "HASH256", "RIPEMD160", "HASH160")]
HASHING += ["SHA256", "HASH160"]
CHEAP = ["NOP", "DUP DROP", "1 IF ENDIF", "SIZE DROP", "0 PICK DROP", "5 7 ADD DROP", "1 0 2 WITHIN VERIFY"]
CHEAP += ["TOALTSTACK FROMALTSTACK", "DUP DUP EQUALVERIFY", "DEPTH DROP", "0 CHECKLOCKTIMEVERIFY DROP"]
SIGNING = ["checksig", "checksig from the stack", "checksig of the next argument"]
SIGNING += ["multisig", "multisig with an empty signature"]
STEPS = [*SIGNING, "CODESEPARATOR", *HASHING, *CHEAP]


class Recipe(NamedTuple):
    """One transaction whose inputs all run the same script: some steps, again and again, then padding."""

    wrapper: str = BARE
    steps: tuple[str, ...] = ("checksig",)
    repeats: int = 1
    key: str = "good"
    numbers: str = "full"
    hash_types: tuple[int, ...] = (1,)  # taken in turn
    padding: str = "long pushes"
    padding_size: int = 0
    item_size: int = 32  # of the item that the steps work on
    inputs: int = 1
    outputs: int = 1
    output_bytes: int = 1  # in all

    def program(self, signature=bytes(64)):
        chance, turns = random.Random(0), iter(self.hash_types * (1 + 20 * self.repeats * len(self.steps)))
        key = KEYS[0].xonly if self.wrapper == TAPSCRIPT else ECDSA_KEYS[self.key]

        def sig():
            return der(*ECDSA_NUMBERS[self.numbers](chance.randrange(1, ORDER)), next(turns))

        def code(step):
            if step not in SIGNING:
                return asm(step)
            if self.wrapper == TAPSCRIPT:
                return asm("2 PICK 2 PICK CHECKSIGVERIFY")
            # Only a witness script has to clear its results away.
            after = _DROP if self.wrapper == P2WSH else b""
            if step == "checksig":
                return asm(sig(), key, "CHECKSIG") + after
            if step == "checksig from the stack":
                return asm("3DUP DROP CHECKSIG DROP")
            if step == "checksig of the next argument":
                arguments.append(sig())
                return asm(key, "CHECKSIG DROP")
            sigs = [b"", sig()] if "empty" in step else [sig()]
            return asm(0, *sigs, len(sigs), key, key, key, "3 CHECKMULTISIG") + after

        arguments = [signature if self.wrapper == TAPSCRIPT else sig(), key, b"\x01" * self.item_size]
        script = b"".join(code(step) for step in self.steps * self.repeats)
        if self.padding_size:
            script += asm("0 IF") + PADDINGS[self.padding](self.padding_size) + _ENDIF
        script += _TRUE if self.wrapper in (BARE, P2SH) else asm("2DROP DROP 1")
        return Program(self.wrapper, script, arguments)

    def spend(self, outpoints=None):
        """The transaction with the outputs that it spends, which hold nothing."""
        outpoints = outpoints or [outpoint(b"\x01" * 32, n) for n in range(self.inputs)]
        program = self.program()
        script_pubkey, script_sig, witness = program.wrapped()
        outputs = [TxOut(0, b"\x6a".ljust(self.output_bytes // self.outputs, b"\x00"))] * self.outputs
        tx = Transaction.build([TxIn(point, script_sig, 0, witness) for point in outpoints], outputs)
        hasher = SignatureHasher(tx, [0] * self.inputs, [script_pubkey] * self.inputs)
        if self.wrapper == TAPSCRIPT:
            leaf = leaf_hash(program.script)
            for index in range(self.inputs):
                tx.witnesses[index] = [KEYS[0].schnorr(hasher.taproot(index, 0, b"", leaf)), *witness[1:]]
        return SignatureHasher(Transaction.parse(tx.serialize()), hasher.amounts, hasher.scripts)


_MEGABYTE = {"output_bytes": 940_000}
COSTLY = {
    "keys of a bad length": Recipe(repeats=200, key="bad length", numbers="tiny", inputs=100, **_MEGABYTE),
    "keys with a bad prefix": Recipe(repeats=200, key="bad prefix", numbers="tiny", inputs=100, **_MEGABYTE),
    "hash types in turn": Recipe(
        steps=("checksig of the next argument",),
        repeats=100,
        numbers="tiny",
        hash_types=(1, 0x41),
        inputs=20,
        **_MEGABYTE,
    ),
    "padded scripts": Recipe(repeats=198, numbers="tiny", padding_size=1000, inputs=100),
    "padded scripts of many pushes": Recipe(
        steps=("checksig from the stack",), repeats=49, padding="zeros", padding_size=9700, inputs=100
    ),
    "code separators": Recipe(
        steps=("CODESEPARATOR", "checksig"), repeats=100, numbers="tiny", inputs=10, **_MEGABYTE
    ),
    "padded witness scripts": Recipe(
        P2WSH, ("CODESEPARATOR", "checksig"), repeats=65, numbers="tiny", padding_size=6500, inputs=300
    ),
    "tapscript signatures": Recipe(TAPSCRIPT, repeats=20_000, padding_size=1_000_000),
}


def tapscript_spend(shape, size, outpoints=None):
    script_pubkey, _, witness = Program(TAPSCRIPT, TAPSCRIPTS[shape](size)).wrapped()
    tx = Transaction.build([TxIn(outpoints[0] if outpoints else bytes(36), witness=witness)], [TxOut(0, b"")])
    return SignatureHasher(tx, [0], [script_pubkey])
