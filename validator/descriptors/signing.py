"""Completing the inputs of a transaction, from private keys or from the signatures in other copies of it.

It follows Core's script/sign.cpp, so that even a half-signed transaction comes out with the same bytes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from script import sighash
from script.errors import PrevoutsMissing, ScriptError, ScriptErrorCode
from script.hashes import hash160, ripemd160
from script.machine import Machine
from script.numbers import decode_number
from script.program import push, push_number, pushed_data, split
from script.sighash import SignatureHasher
from script.templates import OutputType, pay_to_pubkey_hash, solve
from script.transaction import Transaction, TxOut
from script.verify import verify_input
from validator.descriptors.keys import PrivateKey

Stack = list[bytes]


@dataclass
class Knowledge:
    """What may help to complete an input."""

    keys: dict[bytes, PrivateKey] = field(default_factory=dict)  # by the hash of the public key
    scripts: dict[bytes, bytes] = field(default_factory=dict)  # redeem and witness scripts, by HASH160
    hash_type: int = sighash.DEFAULT

    def add_key(self, key: PrivateKey) -> None:
        self.keys[hash160(key.public)] = key

    def add_script(self, script: bytes) -> None:
        self.scripts[hash160(script)] = script


class TransactionSigner:
    """Changes the input scripts and witnesses of one transaction in place. `spent` has None where unknown."""

    def __init__(self, tx: Transaction, spent: Sequence[TxOut | None], flags: int) -> None:
        amounts = [output.amount if output else 0 for output in spent]
        scripts = [output.script_pubkey if output else b"" for output in spent]
        self.tx, self.hasher = tx, SignatureHasher(tx, amounts, scripts, complete=all(spent))
        self.machine = Machine(flags)

    def failure(self, index: int) -> ScriptErrorCode | None:
        try:
            verify_input(self.machine, self.hasher, index)
        except ScriptError as error:
            return error.code
        except PrevoutsMissing:
            return ScriptErrorCode.SCHNORR_SIG_HASHTYPE  # what Core says of any digest that it cannot make
        return None

    def sign(self, index: int, known: Knowledge) -> ScriptErrorCode | None:
        """Adds to the input whatever it can, and tells why it still fails."""
        failure = self.failure(index)
        lacks_output = known.hash_type & ~sighash.ANYONECANPAY == sighash.SINGLE and index >= len(
            self.tx.outputs
        )
        if failure is None or lacks_output:
            return failure
        attempt = _Attempt(self, index, known)
        attempt.learn_from(self)
        attempt.write()
        return self.failure(index)

    def merge(self, index: int, copies: Iterable["TransactionSigner"]) -> None:
        """Takes the input from the first copy in which it is complete, or else joins their signatures."""
        attempt = _Attempt(self, index, Knowledge())
        for copy in copies:
            if copy.failure(index) is None:
                self.tx.script_sigs[index] = copy.tx.script_sigs[index]
                self.tx.witnesses[index] = copy.tx.witnesses[index]
                return
            attempt.learn_from(copy)
        attempt.write()


class _Attempt:
    """One pass over one input, from its output script inwards."""

    def __init__(self, signer: TransactionSigner, index: int, known: Knowledge) -> None:
        self._tx, self._hasher, self._index, self._known = signer.tx, signer.hasher, index, known
        self._signatures: dict[bytes, bytes] = {}  # by public key
        self._scripts: dict[bytes, bytes] = {}  # those that the input already shows

    def learn_from(self, copy: TransactionSigner) -> None:
        """Keeps the scripts that an unfinished input shows, and the good signatures of its multisig."""
        script, is_segwit = self._hasher.scripts[self._index], False
        stack = list(map(pushed_data, split(copy.tx.script_sigs[self._index])[0]))
        if solve(script).type is OutputType.SCRIPTHASH and stack:
            script = stack.pop()
            self._scripts[hash160(script)] = script
        if solve(script).type is OutputType.WITNESS_V0_SCRIPTHASH and copy.tx.witnesses[self._index]:
            *stack, script = copy.tx.witnesses[self._index]
            self._scripts[hash160(script)], is_segwit = script, True
        digest = copy.hasher.segwit if is_segwit else copy.hasher.legacy
        keys, is_valid = solve(script).keys, copy.machine.verifier.ecdsa
        for signature in [item for item in stack if item][-len(keys) :]:
            for key in keys:
                if is_valid(signature, key, digest(self._index, script, signature[-1])):
                    self._signatures.setdefault(key, signature)
                    break

    def write(self) -> None:
        script, redeem, witness = self._hasher.scripts[self._index], Stack(), Stack()
        solution = solve(script)
        if solution.type is OutputType.SCRIPTHASH and (inner := self._script(solution.payload)) is not None:
            script, redeem, solution = inner, [inner], solve(inner)
        stack = self._satisfy(script, is_segwit=False)
        if solution.type is OutputType.WITNESS_V0_KEYHASH:
            witness = self._satisfy(pay_to_pubkey_hash(solution.payload), is_segwit=True)
        elif solution.type is OutputType.WITNESS_V0_SCRIPTHASH:
            if (inner := self._script(ripemd160(solution.payload))) is not None:
                witness = [*(self._satisfy(inner, is_segwit=True) or self._satisfy_miniscript(inner)), inner]
        elif solution.type is OutputType.WITNESS_V1_TAPROOT and not redeem:
            witness = self._sign_key_path(solution.payload) or list(self._tx.witnesses[self._index])
        self._tx.script_sigs[self._index] = b"".join(map(_shortest_push, stack + redeem))
        self._tx.witnesses[self._index] = witness

    def _script(self, digest: bytes) -> bytes | None:
        return self._known.scripts.get(digest, self._scripts.get(digest))

    def _satisfy(self, script: bytes, is_segwit: bool) -> Stack:
        """What a key, a key hash or a multisig takes, as far as it can be made."""
        solution = solve(script)
        if solution.type is OutputType.PUBKEY:
            signature = self._sign(solution.payload, script, is_segwit)
            return [signature] if signature else []
        if solution.type is OutputType.PUBKEYHASH and (key := self._known.keys.get(solution.payload)):
            signature = self._sign(key.public, script, is_segwit)
            return [signature, key.public] if signature else []
        if solution.type is OutputType.MULTISIG:
            made = filter(None, (self._sign(public, script, is_segwit) for public in solution.keys))
            signatures = [signature for _, signature in zip(range(solution.required), made, strict=False)]
            # Core's loop leaves a blank for only every second signature that is missing.
            return [b"", *signatures, *[b""] * ((solution.required - len(signatures) + 1) // 2)]
        return []

    def _satisfy_miniscript(self, script: bytes) -> Stack:
        from validator.descriptors.keyed import satisfy_miniscript

        keys = {digest: key.public for digest, key in self._known.keys.items()}
        found = satisfy_miniscript(
            script, keys, lambda key: self._sign(key, script, True), self._tx, self._index
        )
        return found or []

    def _sign(self, public: bytes, script: bytes, is_segwit: bool) -> bytes | None:
        if public in self._signatures:
            return self._signatures[public]
        key, hash_type = self._known.keys.get(hash160(public)), self._known.hash_type or sighash.ALL
        if key is None or (is_segwit and len(public) != 33):
            return None
        digest = self._hasher.segwit if is_segwit else self._hasher.legacy
        return key.ecdsa(digest(self._index, script, hash_type)) + bytes([hash_type])

    def _sign_key_path(self, output_key: bytes) -> Stack:
        """Nothing tells of an internal key or a tree, so only the output key itself can sign, as in
        rawtr()."""
        keys, hash_type = self._known.keys, self._known.hash_type
        key = keys.get(hash160(b"\x02" + output_key)) or keys.get(hash160(b"\x03" + output_key))
        if key is None or not self._hasher.complete:
            return []
        suffix = bytes([hash_type]) if hash_type else b""
        return [key.schnorr(self._hasher.taproot(self._index, hash_type)) + suffix]


def _shortest_push(item: bytes) -> bytes:
    has_own_opcode = len(item) == 1 and (1 <= item[0] <= 16 or item[0] == 0x81)
    return push_number(decode_number(item)) if has_own_opcode else push(item)
