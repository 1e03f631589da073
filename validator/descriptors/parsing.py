"""Text to descriptors.

addr() and raw() are read here, because mining and scanning on regtest use little else, and the library that
reads keys takes longer to import than a node takes to start.
"""

from script.templates import solve
from validator.consensus.networks import Network
from validator.descriptors.addresses import AddressError, address_of, script_of
from validator.descriptors.checksums import DESCRIPTOR_CHARACTERS, descriptor_checksum, with_checksum
from validator.descriptors.descriptor import Descriptor, DescriptorError
from validator.descriptors.inference import infer
from validator.descriptors.text import read_hex


class _Fixed(Descriptor):
    def __init__(self, text: str, script: bytes, network: Network) -> None:
        self._text, self._script, self._network = text, script, network

    def __str__(self) -> str:
        return with_checksum(self._text)

    def scripts(self, index: int = 0) -> list[bytes]:
        return [self._script]

    def inferred(self, script: bytes, index: int = 0) -> str:
        return infer(script, solve(script), address_of(script, self._network))


def is_keyless(text: str) -> bool:
    """Whether `parse` needs no library, and so is quick even the first time."""
    return text.startswith(("addr(", "raw("))


def parse(text: str, network: Network, require_checksum: bool = False) -> list[Descriptor]:
    """One descriptor, or one for each path of a multipath descriptor. Raises DescriptorError."""
    body = _without_checksum(text, require_checksum)
    name, _, argument = body.removesuffix(")").partition("(")
    if not (is_keyless(body) and body.endswith(")")):
        from validator.descriptors.keyed import parse_keyed

        return parse_keyed(body, network)
    if name == "raw":
        if not (script := read_hex(argument)):
            raise DescriptorError("Raw script is not hex")
        return [_Fixed(f"raw({script.hex()})", script, network)]
    try:
        script = script_of(argument, network)
    except AddressError:
        raise DescriptorError("Address is not valid") from None
    return [_Fixed(f"addr({address_of(script, network)})", script, network)]


def _without_checksum(text: str, required: bool) -> str:
    body, mark, given = text.partition("#")
    if "#" in given:
        raise DescriptorError("Multiple '#' symbols")
    if required and not mark:
        raise DescriptorError("Missing checksum")
    if mark and (length := len(given.encode())) != 8:
        raise DescriptorError(f"Expected 8 character checksum, not {length} characters")
    if body.encode().translate(None, DESCRIPTOR_CHARACTERS):
        raise DescriptorError("Invalid characters in payload")
    if mark and given != (computed := descriptor_checksum(body)):
        raise DescriptorError(f"Provided checksum '{given}' does not match computed checksum '{computed}'")
    return body
