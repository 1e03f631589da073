"""BIP341's commitment of an output key to a tree of scripts."""

from script.curve import Verifier
from script.encoding import with_length
from script.hashes import tagged_hash

ANNEX_TAG = b"\x50"
TAPSCRIPT_LEAF = 0xC0
MAX_PATH_LENGTH = 128

_leaf = tagged_hash("TapLeaf")
_branch = tagged_hash("TapBranch")
_tweak = tagged_hash("TapTweak")


def leaf_hash(script: bytes, leaf_version: int = TAPSCRIPT_LEAF) -> bytes:
    return _leaf(bytes([leaf_version]) + with_length(script))


def branch_hash(a: bytes, b: bytes) -> bytes:
    return _branch(a + b if a < b else b + a)


def tweak_hash(internal_key: bytes, merkle_root: bytes) -> bytes:
    return _tweak(internal_key + merkle_root)


def is_control_size(size: int) -> bool:
    """One byte of leaf version and parity, the internal key, and a hash for each level of the tree."""
    return 33 <= size <= 33 + 32 * MAX_PATH_LENGTH and size % 32 == 1


def commits_to(verifier: Verifier, output_key: bytes, control: bytes, leaf: bytes) -> bool:
    node = leaf
    for pos in range(33, len(control), 32):
        node = branch_hash(node, control[pos : pos + 32])
    internal_key = control[1:33]
    return verifier.tweak(output_key, control[0] & 1, internal_key, tweak_hash(internal_key, node))
