"""The descriptor of a script about which nothing else is known, as Core's InferDescriptor gives it."""

from script.templates import OutputType, Solution
from validator.descriptors.checksums import with_checksum

_HYBRID = (6, 7)  # first bytes of keys that descriptors cannot hold


def infer(script: bytes, solution: Solution, address: str | None) -> str:
    """`getblock` needs this for every output, and has the solution and the address at hand."""
    fallback = f"addr({address})" if address else f"raw({script.hex()})"
    return with_checksum(with_keys(solution) or fallback)


def with_keys(solution: Solution) -> str | None:
    """For the scripts that spell their keys out. It has no checksum."""
    kind, payload = solution.type, solution.payload
    if kind is OutputType.WITNESS_V1_TAPROOT:
        from btclib_secp256k1.xonly import pubkey_verify

        return f"rawtr({payload.hex()})" if pubkey_verify(payload) else None
    if kind is OutputType.PUBKEY and payload[0] not in _HYBRID:
        return f"pk({payload.hex()})"
    if kind is OutputType.MULTISIG and not any(key[0] in _HYBRID for key in solution.keys):
        return f"multi({solution.required},{','.join(key.hex() for key in solution.keys)})"
    return None
