"""Private keys as people hold them (WIF), and the very signatures that Core would make with them."""

from dataclasses import dataclass, field

from btclib_secp256k1 import dsa, keys, recovery, ssa

from script.encoding import with_length
from script.hashes import hash256
from validator.consensus.networks import Network
from validator.descriptors.text import read_base58_check

_MESSAGE_MAGIC = with_length(b"Bitcoin Signed Message:\n")
# A message's signature starts with this number, plus the recovery id, plus a flag for a compressed key.
_MESSAGE_HEADER, _COMPRESSED = 27, 4


@dataclass(frozen=True)
class PrivateKey:
    """A secret, and its public key in the form that its owner uses."""

    secret: bytes = field(repr=False)
    public: bytes

    @staticmethod
    def read(text: str, network: Network) -> "PrivateKey | None":
        data = read_base58_check(text, 34) or b""
        secret, suffix = data[1:33], data[33:]
        if data[:1] != network.secret_key_prefix or len(secret) != 32 or suffix not in (b"", b"\x01"):
            return None
        if not keys.prvkey_verify(secret):
            return None
        return PrivateKey(secret, keys.pubkey_from_prvkey(secret, compressed=bool(suffix)))

    def ecdsa(self, digest: bytes) -> bytes:
        """It tries nonces until R is low, which saves a byte."""
        return dsa.sign(digest, self.secret, grind=True, verify=False)

    def schnorr(self, digest: bytes) -> bytes:
        return ssa.sign(digest, self.secret, bytes(32), verify=False)

    def sign_message(self, message: str) -> bytes:
        signature, recovery_id = recovery.sign(_message_digest(message), self.secret)
        return bytes([_MESSAGE_HEADER + recovery_id + _COMPRESSED * (len(self.public) == 33)]) + signature


def is_on_curve(public_key: bytes) -> bool:
    return keys.pubkey_verify(public_key)


def signer_of(message: str, signature: bytes) -> bytes | None:
    """The public key that this signature is good for."""
    if len(signature) != 65:
        return None
    header = signature[0] - _MESSAGE_HEADER
    try:
        return recovery.recover(
            _message_digest(message), signature[1:], header & 3, bool(header & _COMPRESSED)
        )
    except ValueError:
        return None


def _message_digest(message: str) -> bytes:
    return hash256(_MESSAGE_MAGIC + with_length(message.encode()))
