"""The node: the consensus rules, the chain that they guard, the features built on it, and the commands.

docs/architecture.md gives the order in which its packages may import each other. Scripts, file formats and
the wire protocol are left to `script`, `storage` and `p2p`.
"""
