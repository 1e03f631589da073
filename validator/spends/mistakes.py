"""The usual mistakes in signing. Each is a guess at what was signed or with which key; none is a finding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from script.curve import CONTEXT, ORDER
from script.encoding import with_length
from script.hashes import sha256
from script.program import is_witness_program
from script.secp256k1 import EC_COMPRESSED, ffi, lib
from script.sighash import NO_CODESEPARATOR, TAPROOT_HASH_TYPES, SignatureHasher
from script.taproot import tweak_hash
from script.templates import pay_to_pubkey_hash, redeem_script_of
from validator.spends.message import BIP143, BIP341, LEGACY_SIGHASH, Signing, hash_type_name
from validator.spends.records import Hints


class Cause(NamedTuple):
    code: str
    text: str


def wrong_digests(right: Signing, script: bytes) -> Iterator[tuple[Cause, bytes | None]]:
    """Those of this input. `script` is the whole script that is running, if any."""
    for cause, signing in _wrong_signings(right, script):
        yield cause, signing.digest()
    if (digest := right.digest()) is None:
        return
    yield Cause("digest-reversed", "It signs the right digest with its bytes reversed."), digest[::-1]
    again = "It signs a hash of the digest: the signing function hashed its argument again."
    yield Cause("digest-hashed-again", again), sha256(digest)
    if message := right.message():
        right_way = "the TapSighash tag" if right.version == BIP341 else "SHA-256 twice"
        once = f"It signs a plain SHA-256 of the message, where {right_way} is needed."
        yield Cause("message-hashed-once", once), sha256(message)


def _wrong_signings(right: Signing, script: bytes) -> Iterator[tuple[Cause, Signing]]:
    hasher, index = right.hasher, right.index
    for hash_type in sorted(TAPROOT_HASH_TYPES - {right.hash_type}):
        used, declared = hash_type_name(hash_type), hash_type_name(right.hash_type)
        text = f"It was made with hash type {used}, but it declares {declared}."
        yield Cause("hash-type", text), right._replace(hash_type=hash_type)

    spent = hasher.scripts[index]
    codes = {"the spent output's script": spent, "the whole script, across its code separators": script}
    if is_witness_program(program := redeem_script_of(hasher.tx.script_sigs[index])):
        codes["the nested witness program"] = program
    for version in (LEGACY_SIGHASH, BIP143, BIP341):
        if version != right.version:
            text = f"It signs the {version} message, but this input needs the {right.version} message."
            for code in dict.fromkeys(
                [right.script_code, *codes.values()][: 1 if version == BIP341 else None]
            ):
                for hash_type in {
                    right.hash_type,
                    right.hash_type or 1,
                    right.hash_type * (right.hash_type != 1),
                }:
                    wrong = right._replace(version=version, script_code=code, hash_type=hash_type)
                    yield Cause("sighash-version", text), wrong

    if right.version == BIP341:
        if right.leaf_hash:
            text = "It signs the key path's message, without the leaf's hash."
            yield Cause("sighash-version", text), right._replace(leaf_hash=b"")
        if right.annex_hash:
            yield Cause("annex", "It was made without the annex."), right._replace(annex_hash=b"")
        if right.codeseparator != NO_CODESEPARATOR:
            text = "It was made as if no OP_CODESEPARATOR had run."
            yield Cause("script-code", text), right._replace(codeseparator=NO_CODESEPARATOR)
    else:
        codes |= {"the script with a second length prefix": with_length(right.script_code), "no script": b""}
        for name, code in codes.items():
            text = f"It was made with {name} as the script code."
            yield Cause("script-code", text), right._replace(script_code=code)

    if right.version != LEGACY_SIGHASH:
        amount = hasher.amounts[index]
        near = [
            amount - 1,
            amount + 1,
            0,
            sum(hasher.tx.amounts),
            *hasher.tx.amounts[:2],
            *hasher.amounts[:4],
        ]
        for other in dict.fromkeys(each for each in near if -(2**63) <= each < 2**63):
            text = f"It was made for an amount of {other} sat, but the spent output has {amount} sat."
            yield Cause("amount", text), right._replace(hasher=_with_amount(hasher, index, other))


def other_inputs(right: Signing) -> Iterator[tuple[Cause, Signing]]:
    """The first, and then the nearest. BIP143 signers pass an amount too, which may be either input's."""
    hasher, index = right.hasher, right.index
    for other in sorted(range(len(hasher.amounts)), key=lambda n: n and abs(n - index)):
        if other == index:
            continue
        cause = Cause("input-index", f"It was made for input {other}, not for input {index}.")
        wrong, spent = right._replace(index=other), hasher.scripts[other]
        yield cause, wrong
        if right.version == BIP143:
            yield cause, wrong._replace(hasher=_with_amount(hasher, other, hasher.amounts[index]))
        if right.version != BIP341 and spent != hasher.scripts[index]:
            is_key_hash = len(spent) == 22 and spent.startswith(b"\x00\x14")
            yield cause, wrong._replace(script_code=pay_to_pubkey_hash(spent[2:]) if is_key_hash else spent)


def wrong_keys_on_the_key_path(output_key: bytes, hints: Hints) -> Iterator[tuple[Cause, bytes | None]]:
    """A Schnorr signature does not reveal its key, so only keys known from elsewhere can be tried."""
    roots = list(dict.fromkeys([b"", *hints.merkle_roots]))
    for key in dict.fromkeys([output_key, *hints.internal_keys]):
        whose = "the output's own key" if key == output_key else f"the key {key.hex()}"
        if key != output_key:
            text = f"It was made with {whose} as it is. If that is the internal key, its tweak was left out."
            yield Cause("untweaked-key", text), key
        for root in roots:
            how = f"with the merkle root {root.hex()}" if root else "for no script tree"
            text = f"It was made with {whose} tweaked {how}, which does not give the output's key."
            yield Cause("wrong-tweak", text), tweaked(key, tweak_hash(key, root))
            # Adding to the key with an odd y gives the same x as subtracting from the one with an even y.
            negated = (-int.from_bytes(tweak_hash(key, root)) % ORDER).to_bytes(32)
            text = (
                f"It was made with {whose} tweaked {how}, but its secret was not first negated for an even y."
            )
            yield Cause("wrong-tweak", text), tweaked(key, negated)


def wrong_keys_in_a_leaf(
    key: bytes, output_key: bytes, others: Sequence[bytes], hints: Hints
) -> Iterator[tuple[Cause, bytes | None]]:
    """`others` are the rest of the script's keys."""
    as_it_is = "A script's key signs as it is, with no tweak."
    yield Cause("wrong-tweak", f"It was made with the tweaked output key. {as_it_is}"), output_key
    for root in dict.fromkeys([b"", *hints.merkle_roots]):
        text = f"It was made with the script's key tweaked. {as_it_is}"
        yield Cause("wrong-tweak", text), tweaked(key, tweak_hash(key, root))
    for other in others:
        text = (
            f"It belongs to another key of the script, {other.hex()}. The witness needs one item for each "
            "key, with the first key's last."
        )
        yield Cause("signature-order", text), other
    for other in hints.internal_keys:
        yield Cause("wrong-key", f"It was made with the key {other.hex()}, not with the script's."), other


def tweaked(key: bytes, tweak: bytes) -> bytes | None:
    point, out, size = ffi.new("secp256k1_pubkey *"), ffi.new("unsigned char[33]"), ffi.new("size_t *", 33)
    if len(key) != 32 or not lib.secp256k1_ec_pubkey_parse(CONTEXT, point, b"\x02" + key, 33):
        return None
    if not lib.secp256k1_ec_pubkey_tweak_add(CONTEXT, point, tweak):
        return None
    lib.secp256k1_ec_pubkey_serialize(CONTEXT, out, size, point, EC_COMPRESSED)
    return bytes(out)[1:]


def _with_amount(hasher: SignatureHasher, index: int, amount: int) -> SignatureHasher:
    amounts = [*hasher.amounts[:index], amount, *hasher.amounts[index + 1 :]]
    return SignatureHasher(hasher.tx, amounts, hasher.scripts, hasher.complete)
