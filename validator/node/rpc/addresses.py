"""The calls about addresses, single scripts and signed messages. None of them reads the chain."""

from base64 import b64decode, b64encode
from typing import TYPE_CHECKING

from script.hashes import hash160, sha256
from script.machine import MAX_ITEM_SIZE
from script.opcodes import SUCCESS_OPCODES
from script.program import MAX_MULTISIG_KEYS, split
from script.templates import (
    OutputType,
    is_unspendable,
    pay_to_multisig,
    pay_to_script_hash,
    pay_to_witness_program,
    solve,
)
from validator.consensus.networks import Network
from validator.descriptors.addresses import AddressError, address_of, script_of
from validator.descriptors.checksums import with_checksum
from validator.descriptors.inference import infer, with_keys
from validator.descriptors.text import read_hex
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.scripts import describe_output_script, has_valid_opcodes
from validator.node.rpc.values import expect, integer, parse_hex
from validator.node.rpc.work import load_descriptors, work_on

if TYPE_CHECKING:
    from validator.descriptors.keys import PrivateKey

_KEY_HASHES = (OutputType.PUBKEYHASH, OutputType.WITNESS_V0_KEYHASH)
_FIT_FOR_SEGWIT = (OutputType.MULTISIG, OutputType.NONSTANDARD, OutputType.PUBKEY, OutputType.PUBKEYHASH)
_FIT_FOR_P2SH = (*_FIT_FOR_SEGWIT, OutputType.WITNESS_V0_KEYHASH, OutputType.WITNESS_V0_SCRIPTHASH)
_FELL_BACK = "Unable to make chosen address type, please ensure no uncompressed public keys are present."


# A call without parameters gets the help as its error, and clients match its first sentence, which is Core's.
def validateaddress(context: Context, address: str) -> Facts:
    """Return information about the given bitcoin address. That is its script if it is an address of this
    network, and otherwise why it is not, and where the typos are."""
    try:
        script = script_of(address, context.network)
    except AddressError as error:
        return {"isvalid": False, "error_locations": error.locations, "error": str(error)}
    solution = solve(script)
    facts: Facts = {
        "isvalid": True,
        "address": address_of(script, context.network),
        "scriptPubKey": script.hex(),
    }
    if solution.type is not OutputType.WITNESS_UNKNOWN:
        facts["isscript"] = solution.type not in _KEY_HASHES
    facts["iswitness"] = solution.version is not None
    if solution.version is not None and solution.type is not OutputType.ANCHOR:
        facts |= {"witness_version": solution.version, "witness_program": solution.payload.hex()}
    return facts


async def decodescript(context: Context, hexstring: str) -> Facts:
    """A script's opcodes, type and descriptor, and the P2SH and segwit addresses that would wrap it."""
    script = parse_hex(hexstring, "argument") if hexstring else b""
    if solve(script).type is OutputType.NONSTANDARD:
        await load_descriptors(context)  # it may be miniscript
    return await work_on(context, 10 * len(script), lambda: _decode_script(script, context.network))


def _decode_script(script: bytes, network: Network) -> Facts:
    facts: Facts = describe_output_script(script, network)
    del facts["hex"]
    solution = solve(script)
    if solution.type not in _FIT_FOR_P2SH or is_unspendable(script):
        return facts
    if not has_valid_opcodes(script) or any(each[0] in SUCCESS_OPCODES for each in set(split(script)[0])):
        return facts
    facts["p2sh"] = address_of(_p2sh(script), network)
    keys = (solution.payload,) if solution.type is OutputType.PUBKEY else solution.keys
    if solution.type not in _FIT_FOR_SEGWIT or any(len(key) != 33 for key in keys):
        return facts
    if solution.type is OutputType.PUBKEY:
        program = pay_to_witness_program(0, hash160(solution.payload))
    else:
        program = pay_to_witness_program(0, solution.payload or sha256(script))
    segwit: Facts = describe_output_script(program, network)
    if solution.type is OutputType.MULTISIG:
        segwit["desc"] = with_checksum(f"wsh({with_keys(solution)})")
    elif solution.type is OutputType.NONSTANDARD:
        from validator.descriptors.keyed import miniscript_of

        if miniscript := miniscript_of(script):
            segwit["desc"] = with_checksum(f"wsh({miniscript})")
    return facts | {"segwit": segwit | {"p2sh-segwit": address_of(_p2sh(program), network)}}


def createmultisig(context: Context, nrequired: int, keys: list[str], address_type: str = "legacy") -> Facts:
    """The address, script and descriptor that need `nrequired` signatures from these public keys, given in
    hex. The type is legacy (the default), p2sh-segwit or bech32."""
    required, publics = integer(nrequired), [_public_key(expect(key, str)) for key in keys]
    if address_type == "bech32m":
        raise RpcError(ErrorCode.NOT_FOUND, "createmultisig cannot create bech32m multisig addresses")
    if address_type not in ("legacy", "p2sh-segwit", "bech32"):
        raise RpcError(ErrorCode.NOT_FOUND, f"Unknown address type '{address_type}'")
    _check_counts(required, len(publics))
    made = address_type if all(len(key) == 33 for key in publics) else "legacy"
    script = inner = pay_to_multisig(required, publics)
    if made == "legacy" and len(inner) > MAX_ITEM_SIZE:
        message = f"redeemScript exceeds size limit: {len(inner)} > {MAX_ITEM_SIZE}"
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    descriptor = with_keys(solve(inner))
    if made != "legacy":
        script, descriptor = pay_to_witness_program(0, sha256(script)), descriptor and f"wsh({descriptor})"
    if made != "bech32":
        script, descriptor = _p2sh(script), descriptor and f"sh({descriptor})"
    address = address_of(script, context.network)
    return {
        "address": address,
        "redeemScript": inner.hex(),
        "descriptor": with_checksum(descriptor) if descriptor else infer(script, solve(script), address),
        **({"warnings": [_FELL_BACK]} if made != address_type else {}),
    }


def _check_counts(required: int, count: int) -> None:
    if required < 1:
        message = "a multisignature address must require at least one key to redeem"
    elif count < required:
        message = f"not enough keys supplied (got {count} keys, but need at least {required} to redeem)"
    elif count > MAX_MULTISIG_KEYS:
        message = f"Number of keys involved in the multisignature address creation > {MAX_MULTISIG_KEYS}"
        message += "\nReduce the number"
    else:
        return
    raise RpcError(ErrorCode.INVALID_PARAMETER, message)


def _public_key(text: str) -> bytes:
    from validator.descriptors.keys import is_on_curve

    if (key := read_hex(text)) is None:
        fault = "be a hex string"
    elif len(key) not in (33, 65):
        fault = "have a length of either 33 or 65 bytes"
    elif not is_on_curve(key):
        fault = "be cryptographically valid."
    else:
        return key
    raise RpcError(ErrorCode.NOT_FOUND, f'Pubkey "{text}" must {fault}')


def _p2sh(script: bytes) -> bytes:
    return pay_to_script_hash(hash160(script))


def private_key(value: object, network: Network) -> "PrivateKey":
    from validator.descriptors.keys import PrivateKey

    if key := PrivateKey.read(expect(value, str), network):
        return key
    raise RpcError(ErrorCode.NOT_FOUND, "Invalid private key")


def signmessagewithprivkey(context: Context, privkey: str, message: str) -> str:
    """The Base64 signature of a message by a private key in WIF. The key is not kept."""
    return b64encode(private_key(privkey, context.network).sign_message(message)).decode()


def verifymessage(context: Context, address: str, signature: str, message: str) -> bool:
    """Whether the key of this P2PKH address made this Base64 signature of the message."""
    from validator.descriptors.keys import signer_of

    try:
        solution = solve(script_of(address, context.network))
    except AddressError:
        raise RpcError(ErrorCode.NOT_FOUND, "Invalid address") from None
    if solution.type is not OutputType.PUBKEYHASH:
        raise RpcError(ErrorCode.TYPE, "Address does not refer to key")
    try:
        raw = b64decode(signature)
    except ValueError:
        raw = None
    if raw is None or b64encode(raw).decode() != signature:  # Core takes only the one way of writing it
        raise RpcError(ErrorCode.TYPE, "Malformed base64 encoding")
    signer = signer_of(message, raw)
    return signer is not None and hash160(signer) == solution.payload


CALLS = [
    Call(createmultisig),
    Call(decodescript),
    Call(signmessagewithprivkey),
    Call(validateaddress),
    Call(verifymessage),
]
