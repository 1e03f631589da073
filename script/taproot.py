"""BIP341's commitment of an output key to a tree of scripts."""

from typing import Final

from script.curve import Verifier
from script.encoding import with_length
from script.hashes import tagged_hash
from script.opcodes import SUCCESS_OPCODES
from script.program import split

ANNEX_TAG: Final = b"\x50"
TAPSCRIPT_LEAF: Final = 0xC0
MAX_PATH_LENGTH: Final = 128

# At worst the kept leaves take about 20 MiB.
_KEPT_LEAVES: Final = 1024
_KEPT_LEAF_SIZE: Final = 800
_SUCCESS_INSTRUCTIONS: Final = frozenset(bytes([opcode]) for opcode in SUCCESS_OPCODES)

_leaf: Final = tagged_hash("TapLeaf")
_branch: Final = tagged_hash("TapBranch")
_tweak: Final = tagged_hash("TapTweak")


def leaf_hash(script: bytes, leaf_version: int = TAPSCRIPT_LEAF) -> bytes:
    return _leaf(leaf_version.to_bytes(1, "little") + with_length(script))


def branch_hash(a: bytes, b: bytes) -> bytes:
    return _branch(a + b if a < b else b + a)


def tweak_hash(internal_key: bytes, merkle_root: bytes) -> bytes:
    return _tweak(internal_key + merkle_root)


def is_control_size(size: int) -> bool:
    """One byte of leaf version and parity, the internal key, and a hash for each level of the tree."""
    return 33 <= size <= 33 + 32 * MAX_PATH_LENGTH and size % 32 == 1


class Leaf:
    """All that follows from a script and a control block of a legal size. Nothing here is a verdict."""

    __slots__ = (
        "has_op_success",
        "hash",
        "instructions",
        "internal_key",
        "parity",
        "truncated",
        "tweak",
        "version",
    )

    def __init__(self, script: bytes, control: bytes) -> None:
        self.version, self.parity = control[0] & 0xFE, control[0] & 1
        self.internal_key = control[1:33]
        self.hash = node = leaf_hash(script, self.version)
        for pos in range(33, len(control), 32):
            node = branch_hash(node, control[pos : pos + 32])
        self.tweak = tweak_hash(self.internal_key, node)  # of the internal key, to the output key
        # Other leaf versions are not scripts as we know them.
        self.instructions, self.truncated = split(script if self.version == TAPSCRIPT_LEAF else b"")
        self.has_op_success = not _SUCCESS_INSTRUCTIONS.isdisjoint(self.instructions)


_recent_leaves: Final[dict[tuple[bytes, bytes], Leaf]] = {}


def read_leaf(script: bytes, control: bytes) -> Leaf:
    """Real chains spend the same few leaves again and again, so small ones are kept.

    A leaf depends on these two arguments alone, and nobody changes it. Each spend still asks its verifier
    whether its own output key commits to the leaf, so no answer is ever remembered.
    """
    key = (script, control)
    leaf = _recent_leaves.get(key)
    if leaf is None:
        leaf = Leaf(script, control)
        if len(script) + len(control) <= _KEPT_LEAF_SIZE:
            if len(_recent_leaves) >= _KEPT_LEAVES:
                _recent_leaves.clear()
            _recent_leaves[key] = leaf
    return leaf


def commits_to(verifier: Verifier, output_key: bytes, leaf: Leaf) -> bool:
    return verifier.tweak(output_key, leaf.parity, leaf.internal_key, leaf.tweak)
