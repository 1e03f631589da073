"""The opcodes that check signatures."""

from typing import Final

from script import flags, sighash
from script.curve import ORDER
from script.der import is_strict_der, parse_lax_der
from script.encoding import with_length
from script.errors import ScriptError, ScriptErrorCode
from script.machine import LEGACY, SEGWIT_V0, TAPSCRIPT, Machine, Stack
from script.numbers import FALSE, TRUE, decode_number, encode_number
from script.operations import require_items
from script.program import MAX_MULTISIG_KEYS
from script.script_code import Extent, ScriptCode
from script.sighash import finish_digest
from script.templates import has_key_size

SIGNATURE_COST: Final = 50  # BIP342: what each non-empty signature takes from the input's budget

_NEEDS_STRICT_DER: Final = flags.DERSIG | flags.LOW_S | flags.STRICTENC
_ENCODING_POLICY: Final = flags.LOW_S | flags.STRICTENC | flags.WITNESS_PUBKEYTYPE


def checksig(m: Machine, stack: Stack) -> None:
    sig, key = stack[-2], stack[-1]
    if m.dialect == TAPSCRIPT:
        valid = _check_tapscript(m, sig, key)
    else:
        code, extent = _signed_part(m, [sig])
        valid = _check_ecdsa(m, sig, key, code, extent) or _false_unless_nullfail(m, sig)
    stack.pop()
    stack[-1] = TRUE if valid else FALSE


def signs_key_hash_script(m: Machine, sig: bytes, key: bytes, script: bytes, dialect: str) -> bool:
    """What the CHECKSIG that ends a P2PKH script would give. The caller must fail the input if it is false.

    The signature signs all of that script, which has no code separator and must hold no push of it.
    """
    m.dialect = dialect
    if _could_match(m, sig, key):
        if dialect == SEGWIT_V0:
            digest = m.hasher.segwit(m.index, script, sig[-1])
        else:
            digest = finish_digest(m.hasher.legacy_midstate(m.index, with_length(script), sig[-1]), sig[-1])
        if m.verifier.decisive_ecdsa(sig, key, digest):
            return True
    return _false_unless_nullfail(m, sig)


def _false_unless_nullfail(m: Machine, sig: bytes) -> bool:
    if sig and m.flags & flags.NULLFAIL:
        raise ScriptError(ScriptErrorCode.NULLFAIL)
    return False


def checksigadd(m: Machine, stack: Stack) -> None:
    if m.dialect != TAPSCRIPT:
        raise ScriptError(ScriptErrorCode.BAD_OPCODE)
    require_items(stack, 3)
    sig, count, key = stack[-3:]
    total = decode_number(count, m.flags & flags.MINIMALDATA) + _check_tapscript(m, sig, key)
    stack[-3:] = [encode_number(total)]


def checkmultisig(m: Machine, stack: Stack) -> None:
    """From the top of the stack: key count, keys, signature count, signatures, and one unused item."""
    if m.dialect == TAPSCRIPT:
        raise ScriptError(ScriptErrorCode.TAPSCRIPT_CHECKMULTISIG)
    minimal = m.flags & flags.MINIMALDATA
    require_items(stack, 1)
    key_count = decode_number(stack[-1], minimal)
    if not 0 <= key_count <= MAX_MULTISIG_KEYS:
        raise ScriptError(ScriptErrorCode.PUBKEY_COUNT)
    m.ops_left -= key_count
    if m.ops_left < 0:
        raise ScriptError(ScriptErrorCode.OP_COUNT)
    require_items(stack, key_count + 2)
    sig_count = decode_number(stack[-key_count - 2], minimal)
    if not 0 <= sig_count <= key_count:
        raise ScriptError(ScriptErrorCode.SIG_COUNT)
    used = key_count + sig_count + 3
    require_items(stack, used)
    keys, sigs = stack[-key_count - 1 : -1], stack[1 - used : -key_count - 2]

    # Both lists are walked from the top, stopping as soon as too few keys remain: an item that is never
    # reached is never checked for its encoding.
    code, extent = _signed_part(m, sigs)
    unmatched = sigs.copy()
    while 0 < len(unmatched) <= len(keys):
        if _check_ecdsa(m, unmatched[-1], keys.pop(), code, extent):
            unmatched.pop()

    if unmatched and m.flags & flags.NULLFAIL and any(sigs):
        raise ScriptError(ScriptErrorCode.NULLFAIL)
    if stack[-used] and m.flags & flags.NULLDUMMY:
        raise ScriptError(ScriptErrorCode.SIG_NULLDUMMY)
    stack[-used:] = [FALSE if unmatched else TRUE]


def _signed_part(m: Machine, sigs: list[bytes]) -> tuple[ScriptCode, Extent]:
    """What these signatures sign: the script from its last code separator, less any legacy push of them."""
    if m.script_code is None:
        m.script_code = ScriptCode(m.hasher, m.index, m.instructions, m.truncated, m.dialect == LEGACY)
    first = 0 if m.codeseparator == sighash.NO_CODESEPARATOR else m.codeseparator + 1
    extent = m.script_code.extent(first, sigs if m.dialect == LEGACY else ())
    if extent[1] and m.flags & flags.CONST_SCRIPTCODE:
        raise ScriptError(ScriptErrorCode.SIG_FINDANDDELETE)
    return m.script_code, extent


def _check_ecdsa(m: Machine, sig: bytes, key: bytes, code: ScriptCode, extent: Extent) -> bool:
    return _could_match(m, sig, key) and m.verifier.ecdsa(sig, key, code.digest(extent, sig[-1]))


def _could_match(m: Machine, sig: bytes, key: bytes) -> bool:
    """A bad encoding fails the script. An empty signature or a malformed key is only false.

    As in Core, that is known before the digest is made, which may mean hashing a megabyte.
    """
    if sig and m.flags & _NEEDS_STRICT_DER and not is_strict_der(sig):
        raise ScriptError(ScriptErrorCode.SIG_DER)
    if m.flags & _ENCODING_POLICY:
        _check_encoding_policy(m, sig, key)
    return bool(sig) and has_key_size(key)


def _check_encoding_policy(m: Machine, sig: bytes, key: bytes) -> None:
    if sig and m.flags & flags.LOW_S:
        r, s = parse_lax_der(sig) or (0, 0)
        if r < ORDER and ORDER // 2 < s < ORDER:  # Core reads an overflowing signature as zero, which is low
            raise ScriptError(ScriptErrorCode.SIG_HIGH_S)
    compressed = len(key) == 33 and key[0] in (2, 3)
    if m.flags & flags.STRICTENC:
        if sig and not sighash.ALL <= sig[-1] & ~sighash.ANYONECANPAY <= sighash.SINGLE:
            raise ScriptError(ScriptErrorCode.SIG_HASHTYPE)
        if not compressed and not (len(key) == 65 and key[0] == 4):
            raise ScriptError(ScriptErrorCode.PUBKEYTYPE)
    if m.flags & flags.WITNESS_PUBKEYTYPE and m.dialect == SEGWIT_V0 and not compressed:
        raise ScriptError(ScriptErrorCode.WITNESS_PUBKEYTYPE)


def _check_tapscript(m: Machine, sig: bytes, key: bytes) -> bool:
    """BIP342: only an empty signature is false; any other either passes or fails the script."""
    if sig:
        m.signature_budget -= SIGNATURE_COST
        if m.signature_budget < 0:
            raise ScriptError(ScriptErrorCode.TAPSCRIPT_VALIDATION_WEIGHT)
    if len(key) == 32:
        if sig:
            require_schnorr(m, sig, key, m.leaf_hash, m.codeseparator)
    elif not key:
        raise ScriptError(ScriptErrorCode.TAPSCRIPT_EMPTY_PUBKEY)
    elif m.flags & flags.DISCOURAGE_UPGRADABLE_PUBKEYTYPE:
        raise ScriptError(ScriptErrorCode.DISCOURAGE_UPGRADABLE_PUBKEYTYPE)
    return bool(sig)


def require_schnorr(
    m: Machine, sig: bytes, key: bytes, leaf_hash: bytes = b"", codeseparator: int = sighash.NO_CODESEPARATOR
) -> None:
    hash_type = sighash.DEFAULT
    if len(sig) != 64:
        if len(sig) != 65:
            raise ScriptError(ScriptErrorCode.SCHNORR_SIG_SIZE)
        sig, hash_type = sig[:64], sig[64]
        if hash_type == sighash.DEFAULT:
            raise ScriptError(ScriptErrorCode.SCHNORR_SIG_HASHTYPE)
    digest = m.hasher.taproot(m.index, hash_type, m.annex_hash, leaf_hash, codeseparator)
    if not m.verifier.schnorr(sig, key, digest):
        raise ScriptError(ScriptErrorCode.SCHNORR_SIG)
