"""What a parsed descriptor can tell, whoever parsed it."""

from abc import ABC, abstractmethod


class DescriptorError(ValueError):
    """Why text is no descriptor, or gives no script."""


class Descriptor(ABC):
    """One output descriptor with a single derivation path. `str` gives its public form, with a checksum."""

    is_ranged = False
    is_solvable = False  # it says how to spend its scripts, given the private keys
    has_private_keys = False

    @abstractmethod
    def scripts(self, index: int = 0) -> list[bytes]:
        """One script, or combo()'s two or four. Raises DescriptorError if a private key is needed."""

    @abstractmethod
    def inferred(self, script: bytes, index: int = 0) -> str:
        """A descriptor for just this one of `scripts(index)`, with the origin of each key."""
