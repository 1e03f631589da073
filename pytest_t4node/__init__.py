"""A private regtest node for other projects' tests: the pytest fixtures, and the class that they hand out.

The node runs in a process of its own. This package uses only the standard library and imports none of
`script`, `storage`, `p2p` and `validator`, because the project under test may have modules of those names.
"""

from pytest_t4node.node import RegtestNode
from pytest_t4node.process import NodeError, RpcError

__all__ = ["NodeError", "RegtestNode", "RpcError"]
