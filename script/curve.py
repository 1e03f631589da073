"""One check at a time on secp256k1, by libsecp256k1.

A binding's own classes hash again, refuse high S, skip length checks and allocate on each call, so this
module calls the C library directly.
"""

from typing import Any

from script.der import is_strict_der, parse_lax_der
from script.secp256k1 import ffi, lib

ORDER = 0xFFFFFFFF_FFFFFFFF_FFFFFFFF_FFFFFFFE_BAAEDCE6_AF48A03B_BFD25E8C_D0364141
KEY_CACHE_SIZE = 8192

CONTEXT = lib.secp256k1_context_static
_PUBKEY = ffi.typeof("secp256k1_pubkey *")
_XONLY_PUBKEY = ffi.typeof("secp256k1_xonly_pubkey *")

Ecdsa = tuple[bytes, bytes, bytes, int, int]  # a signature, its key and digest, and its r and s


class Verifier:
    """Checks signatures and taproot tweaks. It owns scratch space, so give each thread its own."""

    def __init__(self) -> None:
        self._signature = ffi.new("secp256k1_ecdsa_signature *")
        # Parsing a key takes a square root, and real chains reuse keys heavily.
        self._keys: dict[bytes, Any] = {}
        self._xonly_keys: dict[bytes, Any] = {}

    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        """`sig` ends in its hash type. A key or signature that does not parse is simply false."""
        point = self._keys.get(key)
        if point is None:
            point = ffi.new(_PUBKEY)
            if not lib.secp256k1_ec_pubkey_parse(CONTEXT, point, key, len(key)):
                return False
            _remember(self._keys, key, point)
        parsed = self._signature
        if lib.secp256k1_ecdsa_signature_parse_der(CONTEXT, parsed, sig, len(sig) - 1):
            if lib.secp256k1_ecdsa_verify(CONTEXT, parsed, digest, point):
                return True
            # The library refuses a high S before it does any work, but that is valid.
            was_high = lib.secp256k1_ecdsa_signature_normalize(CONTEXT, parsed, parsed)
            if was_high and lib.secp256k1_ecdsa_verify(CONTEXT, parsed, digest, point):
                return True
        # The library's parser and the lax one read any strict signature alike.
        return not is_strict_der(sig) and self._lax_ecdsa(sig, point, digest)

    def decisive_ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        """`ecdsa`, for a caller whose script fails if the answer is false. A batch may defer such a check."""
        return self.ecdsa(sig, key, digest)

    def _lax_ecdsa(self, sig: bytes, point: Any, digest: bytes) -> bool:
        r, s = parse_lax_der(sig) or (0, 0)
        if not (0 < r < ORDER and 0 < s < ORDER):
            return False
        compact = r.to_bytes(32) + min(s, ORDER - s).to_bytes(32)
        lib.secp256k1_ecdsa_signature_parse_compact(CONTEXT, self._signature, compact)
        return bool(lib.secp256k1_ecdsa_verify(CONTEXT, self._signature, digest, point))

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        """BIP340, for a signature without a hash type."""
        point = self._xonly(key)
        if point is None or len(sig) != 64:
            return False
        return bool(lib.secp256k1_schnorrsig_verify(CONTEXT, sig, message, len(message), point))

    def tweak(self, output_key: bytes, parity: int, internal_key: bytes, tweak: bytes) -> bool:
        """BIP341: is the output key, with this parity, the internal key plus `tweak` times the generator?"""
        point = self._xonly(internal_key)
        if point is None or len(output_key) != 32 or len(tweak) != 32:
            return False
        return bool(lib.secp256k1_xonly_pubkey_tweak_add_check(CONTEXT, output_key, parity, point, tweak))

    def _xonly(self, key: bytes) -> Any:
        point = self._xonly_keys.get(key)
        if point is None:
            point = ffi.new(_XONLY_PUBKEY)
            if len(key) != 32 or not lib.secp256k1_xonly_pubkey_parse(CONTEXT, point, key):
                return None
            _remember(self._xonly_keys, key, point)
        return point


def _remember(cache: dict[bytes, Any], key: bytes, point: Any) -> None:
    if len(cache) >= KEY_CACHE_SIZE:
        cache.clear()
    cache[key] = point
