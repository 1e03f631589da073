"""Descriptors that hold keys, with miniscript and MuSig. btclib-wallet reads them; it is slow to import."""

from collections.abc import Callable

from btclib.exceptions import BTClibValueError
from btclib_wallet import descriptors as library
from btclib_wallet.descriptors import KeyExpression, SpendContext, miniscript

from script.templates import has_key_size
from script.transaction import Transaction
from validator.consensus.networks import Network
from validator.descriptors.checksums import with_checksum
from validator.descriptors.descriptor import Descriptor, DescriptorError
from validator.descriptors.refusals import check_as_core

MAX_LENGTH = 1_000_000


def _library_name(network: Network) -> str:
    """The test networks share their key prefixes, and differ only in how addresses start."""
    return "regtest" if network.bech32_prefix == "bcrt" else "testnet"


class _Keyed(Descriptor):
    is_solvable = True

    def __init__(self, text: str, network: Network) -> None:
        self._private: dict[str, str] = {}
        self._parsed = library.parse(text, _library_name(network), self._private)
        self.is_ranged = self._parsed.is_ranged
        self.has_private_keys = bool(self._private) or any(map(_is_wif, self._parsed.key_expressions))

    def __str__(self) -> str:
        return with_checksum(str(self._parsed))

    def scripts(self, index: int = 0) -> list[bytes]:
        try:
            found = self._parsed.script_pub_keys(index if self.is_ranged else 0, self._private)
        except BTClibValueError:
            raise DescriptorError("Cannot derive script without private keys") from None
        return [each.script for each in found]

    def inferred(self, script: bytes, index: int = 0) -> str:
        known = self._parsed.provider(index if self.is_ranged else 0, self._private)
        return library.infer_descriptor(script, known, self._parsed.network)


def _is_wif(key: KeyExpression) -> bool:
    return bool(key.wif_prefix) or any(map(_is_wif, key.participants))


def parse_keyed(text: str, network: Network) -> list[Descriptor]:
    most_paths = 1 + max(step.count(";") for step in text.split("<"))
    if len(text) * most_paths > MAX_LENGTH:
        raise DescriptorError(f"A descriptor with keys may have {MAX_LENGTH} characters, over all its paths")
    try:
        paths = library.multipath_descriptors(text, _library_name(network)) if "<" in text else [text]
        return [_Keyed(path, network) for path in paths]
    except ValueError as error:
        check_as_core(text, network)
        raise DescriptorError(str(error)) from None


def miniscript_of(script: bytes) -> str | None:
    """The expression that a P2WSH script spells, if it is one that a descriptor may hold."""
    try:
        node = miniscript.from_script(script, miniscript.P2WSH)
    except BTClibValueError:
        return None
    has_good_keys = all(has_key_size(key.pub_key or b"") for key in node.key_expressions)
    return str(node) if has_good_keys and node.is_sane() else None


def satisfy_miniscript(
    script: bytes,
    keys: dict[bytes, bytes],
    sign: Callable[[bytes], bytes | None],
    tx: Transaction,
    index: int,
) -> list[bytes] | None:
    """The witness items for a P2WSH script, if it is miniscript and can be met. `keys` are listed by hash."""
    try:
        node = miniscript.from_script(script, miniscript.P2WSH, dict(keys.items()))
        signers = [expression.sec() for expression in node.key_expressions]
        locks = SpendContext(locktime=tx.locktime, sequence=tx.sequences[index], version=tx.version)
        return node.satisfy({key: signature for key in signers if (signature := sign(key))}, locks)
    except BTClibValueError:
        return None
