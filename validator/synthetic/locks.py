"""Each script type: how an output is locked, and how an input opens it."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from script import opcodes as op
from script.hashes import hash160, sha256
from script.program import push
from script.sighash import ALL, DEFAULT, SignatureHasher
from script.taproot import TAPSCRIPT_LEAF, branch_hash, leaf_hash, tweak_hash
from script.templates import pay_to_multisig, pay_to_pubkey, pay_to_pubkey_hash, pay_to_script_hash
from validator.synthetic.keys import Key, Signer

_CHECKSIG = bytes([op.OP_CHECKSIG])
_ALL = bytes([ALL])


class ScriptType(Enum):
    """The ways of locking and spending a coin that a synthetic chain uses."""

    P2PK = auto()
    P2PKH = auto()
    BARE_MULTISIG = auto()  # each multisig is 2 of 3
    P2SH_MULTISIG = auto()
    P2WSH_MULTISIG = auto()
    P2WPKH = auto()
    NESTED_P2WPKH = auto()
    KEY_PATH = auto()
    TAPSCRIPT = auto()


class Lock(NamedTuple):
    """An output script, and what it takes to spend it."""

    type: ScriptType
    script_pubkey: bytes
    keys: Sequence[Key]  # those that sign
    script: bytes = b""  # the script that is signed, where that is not `script_pubkey`
    control: bytes = b""


def new_lock(signer: Signer, script_type: ScriptType, key: Key | None = None) -> Lock:
    """A lock that `key` signs for; by default a fresh key."""
    key = key or signer.fresh_key()
    keys = (key,)
    match script_type:
        case ScriptType.P2WPKH:
            key_hash = hash160(key.public)
            return Lock(script_type, b"\x00\x14" + key_hash, keys, pay_to_pubkey_hash(key_hash))
        case ScriptType.KEY_PATH:  # no verifier can tell whether an output key was tweaked
            return Lock(script_type, b"\x51\x20" + key.xonly, keys)
        case ScriptType.TAPSCRIPT:
            return tapscript_lock(signer, push(key.xonly) + _CHECKSIG, keys)
        case ScriptType.P2PK:
            return Lock(script_type, pay_to_pubkey(key.public), keys)
        case ScriptType.P2PKH:
            return Lock(script_type, pay_to_pubkey_hash(hash160(key.public)), keys)
        case ScriptType.NESTED_P2WPKH:
            inner = new_lock(signer, ScriptType.P2WPKH, key)
            return Lock(script_type, wrap_in_p2sh(inner.script_pubkey), keys, inner.script)
    return _multisig_lock(script_type, [key, signer.fresh_key(), signer.fresh_key()])


def tapscript_lock(signer: Signer, script: bytes, keys: Sequence[Key], depth: int = 1) -> Lock:
    """`script` as a leaf `depth` levels down. It starts with a signature of each key on the stack."""
    internal = signer.fresh_key()
    node, path = leaf_hash(script), b""
    for _ in range(depth):
        sibling = sha256(internal.public + node)
        node, path = branch_hash(node, sibling), path + sibling
    output = signer.tweaked(internal, tweak_hash(internal.xonly, node))
    control = bytes([TAPSCRIPT_LEAF | output.public[0] & 1]) + internal.xonly + path
    return Lock(ScriptType.TAPSCRIPT, b"\x51\x20" + output.xonly, keys, script, control)


def wrap_in_p2sh(script: bytes) -> bytes:
    return pay_to_script_hash(hash160(script))


def wrap_in_p2wsh(script: bytes) -> bytes:
    return b"\x00\x20" + sha256(script)


def _multisig_lock(script_type: ScriptType, keys: list[Key]) -> Lock:
    script = pay_to_multisig(2, [key.public for key in keys])
    script_pubkey = {
        ScriptType.BARE_MULTISIG: script,
        ScriptType.P2SH_MULTISIG: wrap_in_p2sh(script),
        ScriptType.P2WSH_MULTISIG: wrap_in_p2wsh(script),
    }[script_type]
    # Leaving out the middle key makes one check fail in a script that passes.
    return Lock(script_type, script_pubkey, keys[::2], script)


def unlock(
    signer: Signer, lock: Lock, hasher: SignatureHasher, index: int, forge: bool = False
) -> tuple[bytes, Sequence[bytes]]:
    """The script and witness of input `index`. Forged signatures are well formed, but for another digest."""
    script_type, script_pubkey, keys, script, control = lock
    spoil: Callable[[bytes], bytes] = sha256 if forge else bytes
    if script_type is ScriptType.KEY_PATH:
        return b"", [signer.schnorr(keys[0], spoil(hasher.taproot(index, DEFAULT)))]
    if script_type is ScriptType.TAPSCRIPT:
        digest = spoil(hasher.taproot(index, DEFAULT, leaf_hash=leaf_hash(script)))
        return b"", [*[signer.schnorr(key, digest) for key in keys], script, control]

    segwit = script_type in (ScriptType.P2WPKH, ScriptType.NESTED_P2WPKH, ScriptType.P2WSH_MULTISIG)
    digest = spoil((hasher.segwit if segwit else hasher.legacy)(index, script or script_pubkey, ALL))
    sigs = [signer.ecdsa(key, digest) + _ALL for key in keys]
    match script_type:
        case ScriptType.P2WPKH:
            return b"", [*sigs, keys[0].public]
        case ScriptType.NESTED_P2WPKH:
            return push(b"\x00\x14" + hash160(keys[0].public)), [*sigs, keys[0].public]
        case ScriptType.P2WSH_MULTISIG:
            return b"", [b"", *sigs, script]
        case ScriptType.P2PK:
            pushed = sigs
        case ScriptType.P2PKH:
            pushed = [*sigs, keys[0].public]
        case ScriptType.BARE_MULTISIG:
            pushed = [b"", *sigs]
        case _:
            pushed = [b"", *sigs, script]
    return b"".join(map(push, pushed)), ()
