"""Scripts as text, the wrappers that they are spent through, and keys that sign for them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from btclib_secp256k1 import dsa, keys, ssa, xonly

from script import flags as script_flags
from script.curve import ORDER
from script.errors import ScriptError
from script.hashes import sha256
from script.machine import Machine
from script.opcodes import NAMES
from script.program import push, push_number
from script.sighash import SignatureHasher
from script.taproot import TAPSCRIPT_LEAF, branch_hash, leaf_hash, tweak_hash
from script.transaction import Transaction, TxIn, TxOut, outpoint
from script.verify import verify_input
from validator.synthetic.locks import wrap_in_p2sh, wrap_in_p2wsh

BARE, P2SH, P2WSH, NESTED_P2WSH, TAPSCRIPT = "bare", "p2sh", "p2wsh", "nested p2wsh", "tapscript"
WRAPPERS = (BARE, P2SH, P2WSH, NESTED_P2WSH, TAPSCRIPT)
# In these two the script is a witness program, and the arguments are the whole witness.
NATIVE, NESTED = "native", "nested"

_OPCODES = {name.removeprefix("OP_"): value for value, name in NAMES.items()} | {"NOP2": 0xB1, "NOP3": 0xB2}


def asm(*parts):
    """Text as in Core's vectors: numbers, 0x raw bytes, 'strings' and opcode names. Bytes are pushed."""
    return b"".join(
        push(part) if isinstance(part, bytes) else b"".join(map(_word, str(part).split())) for part in parts
    )


@lru_cache(maxsize=1024)
def _word(word):
    if re.fullmatch(r"-?\d+", word):
        return push_number(int(word))
    if word.startswith("0x"):
        return bytes.fromhex(word[2:])
    return push(word[1:-1].encode()) if word.startswith("'") else bytes([_OPCODES[word.removeprefix("OP_")]])


class Key:
    """Signs with a library's own functions, so it shares no code with the verifier."""

    def __init__(self, secret):
        self._key = secret
        self.public = keys.pubkey_from_prvkey(secret)
        self.uncompressed = keys.pubkey_from_prvkey(secret, compressed=False)
        self.hybrid = bytes([self.public[0] + 4]) + self.uncompressed[1:]
        self.xonly = self.public[1:]

    def numbers(self, digest):
        """ECDSA's R and low S."""
        compact = dsa.sign(digest, self._key, compact=True, verify=False)
        return int.from_bytes(compact[:32]), int.from_bytes(compact[32:64])

    def ecdsa(self, digest, hash_type=1):
        return der(*self.numbers(digest), hash_type)

    def schnorr(self, digest):
        return ssa.sign(digest, self._key, bytes(32), verify=False)


KEYS = [Key(int.from_bytes(sha256(bytes([n]))) % ORDER) for n in range(4)]


def der(r, s, hash_type=1, padding=0):
    numbers = [n.to_bytes(n.bit_length() // 8 + 1 + padding) for n in (r, s)]
    body = b"".join(b"\x02%c%b" % (len(number), number) for number in numbers)
    return b"\x30%c%b%c" % (len(body), body, hash_type)


@lru_cache(maxsize=16)
def tweaked(internal_key, merkle_root):
    """BIP341's output key and its parity."""
    return xonly.tweak_add(internal_key, tweak_hash(internal_key, merkle_root))


class Program(NamedTuple):
    wrapper: str
    script: bytes
    arguments: Sequence[bytes] = ()
    annex: bytes = b""
    path: bytes = b""  # the hashes between a tapscript and the root
    leaf_version: int = TAPSCRIPT_LEAF

    def wrapped(self):
        """The output script, then the input script and the witness that spend it."""
        wrapper, script, arguments = self[:3]
        if wrapper == BARE:
            return script, asm(*arguments), []
        if wrapper == P2SH:
            return wrap_in_p2sh(script), asm(*arguments, script), []
        if wrapper == TAPSCRIPT:
            node = leaf_hash(script, self.leaf_version)
            for pos in range(0, len(self.path), 32):
                node = branch_hash(node, self.path[pos : pos + 32])
            output_key, parity = tweaked(KEYS[0].xonly, node)
            control = bytes([self.leaf_version | parity]) + KEYS[0].xonly + self.path
            script, arguments = asm(1, output_key), [*arguments, script, control]
        elif wrapper in (P2WSH, NESTED_P2WSH):
            script, arguments = wrap_in_p2wsh(script), [*arguments, script]
        witness = [*arguments, self.annex] if self.annex else list(arguments)
        if wrapper in (NESTED, NESTED_P2WSH):
            return wrap_in_p2sh(script), push(script), witness
        return script, b"", witness


class Draft:
    """A transaction with the outputs that it spends, open to editing."""

    def __init__(self, inputs=1, outputs=1, version=2, locktime=0, sequence=0):
        txins = [TxIn(outpoint(bytes([n + 1]) * 32, n), sequence=sequence) for n in range(inputs)]
        self.tx = Transaction.build(txins, [TxOut(n, b"\x51" * n) for n in range(outputs)], version, locktime)
        self.amounts = [1000 + n for n in range(inputs)]
        self.scripts = [b"\x51"] * inputs

    def spend(self, program, index=0):
        self.scripts[index], self.tx.script_sigs[index], self.tx.witnesses[index] = program.wrapped()
        return self

    def hasher(self):
        return SignatureHasher(self.tx, self.amounts, self.scripts)

    def line(self):
        """As `verify-tx` reads it."""
        spent = zip(self.amounts, self.scripts, strict=True)
        prevouts = [{"amount": amount, "script_pubkey": script.hex()} for amount, script in spent]
        return {"tx": self.tx.serialize().hex(), "prevouts": prevouts}


def outcome(hasher, index=0, flags=script_flags.CONSENSUS, machine=None):
    """Core's name for the script error, or OK. Any other exception is a bug, and passes through."""
    try:
        verify_input(machine or Machine(flags), hasher, index)
    except ScriptError as error:
        return error.code.name
    return "OK"
