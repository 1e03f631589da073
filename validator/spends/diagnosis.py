"""Why an input fails. A mistake in signing is named only if the signature verifies once it is assumed."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any, NamedTuple

from script import taproot
from script.curve import ORDER, Verifier
from script.der import is_strict_der, parse_lax_der
from script.errors import ScriptErrorCode
from script.numbers import decode_number
from script.opcodes import OP_CHECKLOCKTIMEVERIFY
from script.sighash import ALL
from script.trace import COMMITMENT, KEY_PATH, Attempt, Trace
from validator.spends import mistakes
from validator.spends.locks import absolute_lock_fault, relative_lock_fault
from validator.spends.message import BIP341, Field, Signing
from validator.spends.mistakes import Cause
from validator.spends.records import Hints
from validator.spends.spend import Spend

# For one input. Each guess may hash the whole transaction, so a large one gets fewer.
MAX_GUESSES = 4000
MAX_GUESSED_BYTES = 200_000_000
MAX_KEYS = 200


class Message(NamedTuple):
    """What a signature that failed should have signed."""

    step: int
    version: str
    digest: bytes
    fields: list[Field]


class Diagnosis(NamedTuple):
    causes: list[Cause]
    message: Message | None = None
    hint: str = ""  # what more would help to find a cause

    def to_json(self) -> dict[str, Any]:
        message = self.message and {
            "step": self.message.step,
            "version": self.message.version,
            "sighash": self.message.digest.hex(),
            "fields": [{"name": n, "hex": data.hex(), "meaning": m} for n, data, m in self.message.fields],
        }
        return {"causes": [cause._asdict() for cause in self.causes], "message": message, "hint": self.hint}


def diagnose(spend: Spend, index: int, trace: Trace, hints: Hints = Hints()) -> Diagnosis | None:  # noqa: B008
    """`trace` is of that input. None if it passes, or if there is nothing to add to its error."""
    if trace.error is None:
        return None
    last = trace.steps[-1]
    if trace.error is ScriptErrorCode.UNSATISFIED_LOCKTIME:
        fault = absolute_lock_fault if last.action[0] == OP_CHECKLOCKTIMEVERIFY else relative_lock_fault
        return Diagnosis([Cause("lock", fault(spend.tx, index, decode_number(trace.top, max_size=5)))])
    search = _Search(spend, index, hints, trace.error)
    if last.action == COMMITMENT:
        return Diagnosis(causes) if (causes := list(islice(search.of_commitment(), 1))) else None
    causes, message = [], None
    for attempt in reversed(trace.attempts):
        with suppress(_OutOfGuesses):
            if search.is_sound(attempt):  # the fault lies elsewhere, as in a multisig's dummy item
                continue
        message = message or search.message(attempt)
        with suppress(_OutOfGuesses):
            for cause in search.of_attempt(attempt):
                causes.append(cause)
    needs_a_key = not causes and last.action == KEY_PATH and not hints.internal_keys
    hint = "To test for a missing or wrong tweak, give the output's internal key." * needs_a_key
    return Diagnosis(list(dict.fromkeys(causes)), message, hint) if causes or message else None


def has_high_s(sig: bytes) -> bool:
    return ORDER // 2 < (parse_lax_der(sig) or (0, 0))[1] < ORDER


class _OutOfGuesses(Exception):
    pass


class _Search:
    def __init__(self, spend: Spend, index: int, hints: Hints, error: ScriptErrorCode) -> None:
        self._tx, self._hasher, self._index = spend.tx, spend.hasher(), index
        self._hints, self._error, self._verifier = hints, error, Verifier()
        self._guesses = MAX_GUESSES
        self._digests = MAX_GUESSED_BYTES // (spend.tx.base_size + 200 * len(spend.tx.outpoints))

    def is_sound(self, attempt: Attempt) -> bool:
        """Whether each signature is well encoded, and fits a later key than the one before it does."""
        keys = attempt.keys
        for sig in attempt.sigs:
            signer = self._signer(sig, self._signing(attempt, sig), keys) if sig else None
            if signer is None or self._of_encoding(sig):
                return False
            keys = keys[signer + 1 :]
        return True

    def message(self, attempt: Attempt) -> Message | None:
        """Of the first signature that fits none of the keys, or else of the first."""
        signings = [(sig, self._signing(attempt, sig)) for sig in attempt.sigs if sig]
        with suppress(_OutOfGuesses):
            signings.sort(key=lambda pair: self._signer(pair[0], pair[1], attempt.keys) is not None)
        signing = signings[0][1]
        digest = signing.digest()
        return Message(attempt.step, signing.version, digest, signing.fields()) if digest else None

    def of_attempt(self, attempt: Attempt) -> Iterator[Cause]:
        signers = []
        for place, sig in enumerate(attempt.sigs):
            if not sig:
                continue
            name = (
                f"Signature {place + 1} of {len(attempt.sigs)}" if len(attempt.sigs) > 1 else "The signature"
            )
            right = self._signing(attempt, sig)
            if (signer := self._signer(sig, right, attempt.keys)) is not None:
                signers.append(signer)
                cause = self._of_encoding(sig)
            else:
                cause = next(self._of_signature(sig, right, attempt), None)
            if cause:
                yield cause._replace(text=name + cause.text.removeprefix("It"))
        numbers = ", ".join(str(signer + 1) for signer in signers)
        if len(set(signers)) < len(signers):
            yield Cause(
                "signature-repeated", f"One key signs twice: the signatures are those of keys {numbers}."
            )
        elif any(a > b for a, b in pairwise(signers)):
            text = f"The signatures are those of keys {numbers}, but they must come in the order of the keys."
            yield Cause("signature-order", text)

    def _of_encoding(self, sig: bytes) -> Cause | None:
        """For a signature that is right in itself."""
        if self._error is ScriptErrorCode.SIG_HIGH_S and has_high_s(sig):
            return Cause("high-s", "It verifies, but has a high S. Replace S with the curve's order less S.")
        if self._error is ScriptErrorCode.SIG_DER and not is_strict_der(sig):
            return Cause("encoding", "It verifies, but is not in strict DER, which BIP66 requires.")
        if self._error is ScriptErrorCode.SCHNORR_SIG_HASHTYPE and sig[64:] == b"\x00":
            return Cause("hash-type", "It verifies, but ends in 00. The default hash type takes no byte.")
        return None

    def _of_signature(self, sig: bytes, right: Signing, attempt: Attempt) -> Iterator[Cause]:
        keys, is_schnorr = attempt.keys, right.version == BIP341
        if not is_schnorr and is_strict_der(whole := sig + bytes([ALL])):
            if self._signer(whole, right._replace(hash_type=ALL), keys) is not None:
                yield Cause("hash-type", "It lacks its last byte, the hash type: add 01, for ALL.")
            return
        # A tapscript is no script code, and may be megabytes; only a small one is tried as such.
        script = b"".join(attempt.instructions) if len(attempt.instructions) <= 10_000 else b""
        for cause, digest in mistakes.wrong_digests(right, script[:10_000]):
            self._spend_a_digest()
            if any(self._verifies(sig, key, digest, is_schnorr) for key in keys):
                yield cause
        if is_schnorr:
            digest = right.digest()
            yield from (
                cause for cause, key in self._wrong_keys(attempt) if self._verifies(sig, key, digest, True)
            )
        for cause, wrong in mistakes.other_inputs(right):
            self._spend_a_digest()
            its_key = [self._hasher.scripts[wrong.index][2:]] * (attempt.dialect == KEY_PATH)
            if self._signer(sig, wrong, list(dict.fromkeys(keys + its_key))) is not None:
                yield cause

    def _wrong_keys(self, attempt: Attempt) -> Iterator[tuple[Cause, bytes | None]]:
        key, hints = attempt.keys[0], self._hints.joined(self._revealed())
        if attempt.dialect == KEY_PATH:
            return mistakes.wrong_keys_on_the_key_path(key, hints)
        pushes = (each[1:] for each in attempt.instructions if each[0] == 32)
        others = [other for other in dict.fromkeys(islice(pushes, MAX_KEYS)) if other != key]
        return mistakes.wrong_keys_in_a_leaf(key, self._hasher.scripts[self._index][2:], others, hints)

    def _revealed(self) -> Hints:
        """The keys and trees that this input's witness shows, and then the others'."""
        keys, roots = [], []
        for index in dict.fromkeys([self._index, *range(min(len(self._tx.witnesses), 20))]):
            witness = self._tx.witnesses[index]
            if leaf := self._leaf_of(index):
                keys.append(leaf[1][1:33])
                roots.append(_nodes(*leaf)[-1])
            elif len(witness) == 2 and len(witness[1]) == 33:
                keys.append(witness[1][1:])
        return Hints(tuple(keys), tuple(roots))

    def _leaf_of(self, index: int) -> tuple[bytes, bytes] | None:
        """The script and the control block of a script path spend."""
        stack = list(self._tx.witnesses[index][-3:])
        if len(stack) > 1 and stack[-1].startswith(taproot.ANNEX_TAG):
            stack.pop()
        is_taproot = self._hasher.scripts[index].startswith(b"\x51\x20")
        is_leaf = is_taproot and len(stack) > 1 and taproot.is_control_size(len(stack[-1]))
        return (stack[-2], stack[-1]) if is_leaf else None

    def of_commitment(self) -> Iterator[Cause]:
        leaf = self._leaf_of(self._index)
        assert leaf
        output_key, key, nodes = self._hasher.scripts[self._index][2:], leaf[1][1:33], _nodes(*leaf)

        def is_the_root(root: bytes) -> bool:
            return mistakes.tweaked(key, taproot.tweak_hash(key, root)) == output_key

        if is_the_root(nodes[-1]):
            yield Cause(
                "control-parity", "The control block is right but for the parity bit of its first byte."
            )
        if key == output_key:
            text = (
                "The control block's internal key is the output's own key: one of them lacks or has a tweak."
            )
            yield Cause("untweaked-key", text)
        if is_the_root(b""):
            yield Cause(
                "wrong-tweak", "The output's key was tweaked for no script tree, so it has no script path."
            )
        for depth, node in enumerate(nodes[:-1]):
            if is_the_root(node):
                text = (
                    f"The output commits to the leaf with only the first {depth} hashes of the control block."
                )
                yield Cause("wrong-tweak", text)

    def _signing(self, attempt: Attempt, sig: bytes) -> Signing:
        return Signing.of(self._hasher, self._index, attempt, sig)

    def _signer(self, sig: bytes, signing: Signing, keys: list[bytes]) -> int | None:
        digest, is_schnorr = signing.digest(), signing.version == BIP341
        return next((n for n, key in enumerate(keys) if self._verifies(sig, key, digest, is_schnorr)), None)

    def _verifies(self, sig: bytes, key: bytes | None, digest: bytes | None, is_schnorr: bool) -> bool:
        self._guesses -= 1
        if self._guesses < 0:
            raise _OutOfGuesses
        if not key or not digest:
            return False
        if is_schnorr:
            return len(sig) <= 65 and self._verifier.schnorr(sig[:64], key, digest)
        return self._verifier.ecdsa(sig, key, digest)

    def _spend_a_digest(self) -> None:
        self._digests -= 1
        if self._digests < 0:
            raise _OutOfGuesses


def _nodes(script: bytes, control: bytes) -> list[bytes]:
    """The hashes on the way from a leaf to its root."""
    nodes = [taproot.leaf_hash(script, control[0] & 0xFE)]
    for start in range(33, len(control), 32):
        nodes.append(taproot.branch_hash(nodes[-1], control[start : start + 32]))
    return nodes
